"""The pictures of the view inside: a cloud, each block's output, and a block's channels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.builtin.shapes import SHAPES
from sdnlab.errors import InputError, collected
from sdnlab.ink import BRUSH, ink
from sdnlab.lab.components.layers import Labels, Layer, Lines, Points, segments
from sdnlab.lab.components.readings import Verdict, count, figure, percent
from sdnlab.lab.inputs import examples, models, strokes
from sdnlab.lab.inputs.framing import from_canvas, planar
from sdnlab.lab.inputs.models import StoredModel
from sdnlab.lab.manifold.codes import MNIST_BRUSH
from sdnlab.lab.train.data import data_of
from sdnlab.lab.train.settings import TrainSettings
from sdnlab.measure import Measure
from sdnlab.models import Classifier
from sdnlab.models.encoder import Encoder
from sdnlab.models.inside import Activation, look_inside, most_points
from sdnlab.perturb import subsample
from sdnlab.projection import principal_plane

MODELS = {
    "run": "Your model",
    "digits": "Shipped: digits",
    "shapes": "Shipped: shapes",
    "shapes-any-pose": "Shipped: any pose",
    "pointnet": "Shipped: PointNet",
}
DRAWING = -1
"""This stands for the drawing in place of a cloud's number, and for the first cloud without one."""

_MOST_POINTS, _MOST_VALUES = 256, 1 << 20  # so that a picture follows a stroke
_CLOUDS, _PAGE, _SMALL = 24, 16, 128  # on offer; channels on show; points of a small picture
_COLOURS, _STRENGTHS = ("warm", "neutral", "accent"), 4
_OBLIQUE = np.array([[0.76, -0.25], [0.64, 0.3], [0, 0.92]])


class Choice(NamedTuple):
    """What a visitor has chosen to see, each by its number."""

    cloud: int
    block: int
    channel: int
    place: tuple[float, float] | None
    """The point nearest to it is the listener."""


@dataclass(frozen=True)
class Grid:
    """Small pictures in rows, in cells of side 1. Each stands for one of `numbers`."""

    numbers: Sequence[int] = (0,)
    layers: Sequence[Layer] = ()
    caption: str = ""

    @property
    def centres(self) -> NDArray:
        rows, columns = np.divmod(np.arange(len(self.numbers)), self._columns)
        return np.stack([columns, -rows], 1).astype(float)

    @property
    def view(self) -> tuple[float, float, float, float]:
        width, height = self._columns, math.ceil(len(self.numbers) / self._columns)
        return (width - 1) / 2, (1 - height) / 2 - 0.06 * height, width / 2, 0.57 * height

    def at(self, place: NDArray) -> int:
        return self.numbers[np.linalg.norm(self.centres - place, axis=1).argmin()]

    def frame(self, number: int) -> Lines:
        corners = 0.48 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])
        return Lines([self.centres[self.numbers.index(number)] + corners], "accent", width=2)

    @property
    def _columns(self) -> int:
        return math.ceil(len(self.numbers) ** 0.5)


@dataclass(frozen=True)
class Pictures:
    """All that the view inside shows."""

    cloud: Sequence[Layer] = ()
    caption: str = ""
    blocks: Grid = field(default_factory=Grid)
    channels: Grid = field(default_factory=Grid)
    width: int = 1
    """The chosen block has this many channels."""
    clouds: dict[str, int] = field(default_factory=dict)
    """These are on offer, by their titles."""
    is_planar: bool = False
    words: str = ""


def pictures(state: TrainSettings, latest: StoredModel | None, choice: Choice) -> Pictures:
    """Return the pictures of the chosen model and cloud, or words on why there are none."""
    is_own = state.inside == "run" and latest is not None
    name = state.inside.replace("run", "digits")
    model = latest.model if latest and is_own else models.shipped(name)
    if not isinstance(model, Encoder):
        return Pictures(words="This model does not read a cloud block by block: choose another.")
    offered, drawn = _clouds(state, model, is_own), strokes.decode(state.drawing)
    titles = {title: k for k, title in enumerate(offered)}
    most = min(_MOST_POINTS, most_points(model, _MOST_VALUES))
    if drawn and model.dimension == 2:
        titles = {"Your drawing": DRAWING, **titles}
    if choice.cloud == DRAWING and DRAWING in titles.values():
        whole = ink(drawn, MNIST_BRUSH if is_own and state.data == "mnist-sample" else BRUSH)
        shown = subsample(whole, most, np.random.default_rng(0))
        cloud, places = from_canvas(shown, model.scaling), shown.points.numpy()
        whole = from_canvas(whole, model.scaling)
    elif offered:
        whole = [*offered.values()][max(choice.cloud, 0) % len(offered)]
        cloud = subsample(whole, most, np.random.default_rng(0))
        places = 0.76 * _fitted(_flat(model.scaling(cloud)))
    else:
        words = f"It reads {model.dimension}-D clouds: choose its data, or try a file on it."
        return Pictures(words=words, is_planar=model.dimension == 2)

    found = look_inside(model.eval(), cloud)
    k = min(choice.block, len(found) - 1)
    block, channel = found[k], min(choice.channel, found[k].channels - 1)
    values = block.on_points(channel).numpy()
    lines, heard = _listening(block, places, choice.place)
    sentences = [
        "" if is_own or state.inside != "run" else "Until you train, this is the shipped digits.",
        f"It is given {cloud.size} of the {whole.size:,} points."
        if cloud.size < whole.size
        else "",
        _answer(model, cloud),
        f"Block {k + 1}, {block.kind}, gives {_shape(block)}.",
        "The colour is each point’s influence on the channel." if block.kind == "dense" else "",
        heard,
    ]
    return Pictures(
        [*lines, _shaded(places, _shades(values), size=1.4)],
        f"Channel {channel + 1}: orange {figure(values.min())}, blue {figure(values.max())}",
        _blocks(found, k, values),
        _channels(block, channel, places),
        block.channels,
        titles,
        model.dimension == 2,
        " ".join(filter(None, sentences)),
    )


def _clouds(state: TrainSettings, model: Encoder, is_own: bool) -> dict[str, Measure]:
    """Return clouds that the model reads, by title: a tried file's, the data's or bundled ones."""
    named: list[tuple[str, Measure]] = []
    if state.tried:
        named = [(each.name, each.cloud) for each in state.tried.value[:_CLOUDS]]
    named = [each for each in named if each[1].dimension == model.dimension]
    try:
        data = data_of(state) if is_own and not named else None
    except InputError:
        data = None
    if isinstance(data, list) and data[0].train.dimension == model.dimension:
        clouds, classes = data[0].validation or data[0].train, data[0].classes
        for k in _by_turns(clouds.labels):
            label = "" if data[0].targets else classes[clouds.labels[k]]
            named.append((f"{clouds.names[k] if clouds.names else ''} {label}".strip(), clouds[k]))
    elif not named and model.dimension == 2:
        digits = examples.digits()
        named = [(f"digit {digits.labels[k]}", digits[k]) for k in _by_turns(digits.labels)]
    elif not named and model.dimension == 3:
        named = [(name, examples.shape(name)) for name in SHAPES]
    return {f"{k}. {name or 'cloud'}": cloud for k, (name, cloud) in enumerate(named, 1)}


def _by_turns(labels: NDArray) -> list[int]:
    """Return the first few clouds' numbers, one of each class in turn."""
    each = [np.flatnonzero(labels == label)[:_CLOUDS] for label in np.unique(labels)]
    return [int(own[k]) for k in range(_CLOUDS) for own in each if k < len(own)][:_CLOUDS]


def _answer(model: Encoder, cloud: Measure) -> str:
    if not isinstance(model, Classifier):
        return ""
    with collected():  # the pad says it
        verdict = Verdict.of(model, cloud)
    return f"It answers “{verdict.label}” ({percent(max(verdict.chances))})."


def _shape(block: Activation) -> str:
    if isinstance(block.output, Measure):
        return f"{count(block.output.size, 'atom')} in {count(block.channels, 'channel')}"
    return f"a vector of {block.channels:,}"


def _listening(
    block: Activation, places: NDArray, place: tuple[float, float] | None
) -> tuple[list[Layer], str]:
    """Return lines to the points that the chosen one listens to, and a sentence about them."""
    if block.messages is None:
        return [], "It reads a vector, in which no point is left."
    if place is None:
        return [], "Tap a point to see whom it listens to."
    i = int(np.linalg.norm(places - place, axis=1).argmin())
    is_point = isinstance(block.output, Measure)
    listener = places[i] if is_point else places.mean(0)
    sizes = block.messages(i).norm(dim=1).numpy()
    strengths = np.ceil(_STRENGTHS * sizes / (sizes.max() or 1))
    lines: list[Layer] = [
        Lines(segments(listener, places[strengths == k]), "green", width=0.5 * k, alpha=0.2 * k)
        for k in np.unique(strengths[strengths > 0]).tolist()
    ]
    lines.append(Points([listener], "card", pixels=9, edge="green", edge_width=3))
    who = "The ringed point" if is_point else "The vector, drawn as a ring,"
    if is_point and not np.delete(sizes, i).any():
        return lines, f"{who} listens to no other."
    heard = f"{np.count_nonzero(sizes)} of the {len(sizes)} points"
    return lines, f"{who} listens to {heard}: a thicker line is a larger term of its sum."


def _blocks(found: Sequence[Activation], chosen: int, values: NDArray) -> Grid:
    """Draw a measure by its principal components, in its points' colours, and a vector as bars."""
    grid, rng = Grid(range(len(found))), np.random.default_rng(0)
    dots, shades, bars = [np.zeros((0, 2))], [np.zeros(0)], [np.zeros((0, 2, 2))]
    for centre, block in zip(grid.centres - [0, 0.1], found, strict=True):
        if isinstance(output := block.output, Measure):
            rows = np.sort(rng.permutation(output.size)[: 3 * _SMALL])
            dots.append(centre + 0.62 * _fitted(_principal(output.points[rows].numpy())))
            shades.append(_shades(values)[rows // (output.size // len(values))])
        else:
            heights = output.numpy()[:_SMALL]
            feet = centre + np.outer(np.linspace(-0.38, 0.38, len(heights)), [1, 0]) - [0, 0.28]
            tops = np.outer(0.55 * abs(heights) / (abs(heights).max() or 1), [0, 1])
            bars.append(segments(feet, feet + tops))
    names = [f"{k} {block.kind}" for k, block in enumerate(found, 1)]
    layers = [
        grid.frame(chosen),
        _shaded(np.concatenate(dots), np.concatenate(shades), pixels=1.6),
        Lines(np.concatenate(bars), "muted", width=1),
        Labels(grid.centres + np.array([0, 0.35]), names, "line"),
    ]
    return Grid(grid.numbers, layers, "After each block, by principal components")


def _channels(block: Activation, chosen: int, places: NDArray) -> Grid:
    """Draw the cloud in the colours of each of a page of channels, or a dense block's as discs."""
    first = chosen - chosen % _PAGE
    grid = Grid(range(first, min(first + _PAGE, block.channels)))
    if block.kind == "dense" and isinstance(block.output, torch.Tensor):
        sizes = block.output[grid.numbers].numpy()
        dots = Points(grid.centres, weights=sizes + 0.01 * (sizes.max() or 1), radius=0.3)
    else:
        rows = np.random.default_rng(0).permutation(len(places))[:_SMALL]
        small = grid.centres[:, None] + 0.7 * _fitted(places[rows])
        shades = [_shades(block.on_points(k).numpy())[rows] for k in grid.numbers]
        dots = _shaded(small.reshape(-1, 2), np.concatenate(shades), pixels=1.8)
    caption = f"Channels {first + 1} to {grid.numbers[-1] + 1} of {block.channels:,}"
    return Grid(grid.numbers, [grid.frame(chosen), dots], caption)


def _shaded(places: NDArray, shades: NDArray, **size: float) -> Points:
    order = shades.argsort()  # a canvas is slow to change its colour
    return Points(places[order], _COLOURS, shades=shades[order], **size)  # type: ignore[arg-type]


def _shades(values: NDArray) -> NDArray:
    """Spread values over the colours. Those that differ only by round-off are all neutral."""
    if (span := np.ptp(values)) <= 1e-5 * abs(values).max():
        return np.ones(len(values))
    return 2 * (values - values.min()) / span


def _flat(cloud: Measure) -> NDArray:
    points = cloud.points.numpy()
    return points @ _OBLIQUE if cloud.dimension == 3 else _principal(points)


def _principal(points: NDArray) -> NDArray:
    if points.shape[1] <= 2:
        return planar(torch.from_numpy(points)).numpy()
    centre, axes = principal_plane(points[:: max(1, len(points) // 48)])
    return (points - centre) @ axes


def _fitted(places: NDArray) -> NDArray:
    """Return places in the square ±½, with their shape kept."""
    low, high = places.min(0), places.max(0)
    return (places - (low + high) / 2) / max((high - low).max(), 1e-4)
