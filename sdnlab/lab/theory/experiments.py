"""The Theory lab's five experiments. Each gives the layers of both stages, and its readings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import torch

from sdnlab.data.clouds import Clouds
from sdnlab.dynamics import Sinkhorn
from sdnlab.ink import ink
from sdnlab.lab.components.layers import Layer, Lines, Points, circle, handles, segments
from sdnlab.lab.components.readings import count, figure, table
from sdnlab.lab.components.style import RAMP
from sdnlab.lab.inputs import examples, models, strokes
from sdnlab.lab.inputs.framing import fitted, with_mass
from sdnlab.lab.theory.settings import BLURS, TheorySettings
from sdnlab.measure import Measure
from sdnlab.theory import blocks, universality
from sdnlab.transport import wasserstein

DOT = 0.0125

_EXAMPLE = 30  # a 3
_BRUSH = 0.11
_ATOMS = {"inside": 160, "tensorization": 60, "robustness": 100, "universality": 120}


@dataclass(frozen=True)
class Result:
    topic: str = ""
    inputs: Sequence[Layer] = ()
    outputs: Sequence[Layer] = ()
    readings: str = ""
    finding: str = "Nothing to measure yet."
    marks: Mapping[str, tuple[Sequence[float], Sequence[float]]] = field(default_factory=dict)
    """Series of the topic's chart that follow the pointer."""


def experiment(state: TheorySettings) -> Result:
    """Return what answers at once to the pointer."""
    if state.topic == "distance":
        return _distance(state)
    if (cloud := cloud_of(state)) is None:
        return Result(state.topic)
    return _EXPERIMENTS[state.topic](state, cloud)


def cloud_of(state: TheorySettings) -> Measure | None:
    wide = state.topic == "inside" and state.block == "tensorization"
    return _cloud(state.drawing, _ATOMS.get(state.block if wide else state.topic))


@lru_cache(maxsize=64)
def _cloud(drawing: str | None, most: int | None) -> Measure | None:
    """Return the cloud in the square ±½, with `most` atoms at most, spread evenly."""
    if drawing is None:
        cloud = fitted(examples.digits()[_EXAMPLE])
    elif drawn := strokes.decode(drawing):
        cloud = ink(drawn, _BRUSH)
    else:
        return None
    if most:
        rng = np.random.default_rng(0)
        cloud = Clouds.pack([cloud], [0]).sample(np.zeros(1, int), most, rng)[0]
    return cloud.with_points(cloud.points.clamp(-0.5, 0.5)).to(torch.float32)


def _inside(state: TheorySettings, cloud: Measure) -> Result:
    i = int((cloud.points - torch.tensor([state.at_x, state.at_y])).norm(dim=1).argmin())
    if state.block == "trained":
        return _trained(state, cloud, i)
    output, terms, shares = blocks.inside(state.block, cloud, i, state.radius)
    used, mean, chosen = shares > 0, shares @ terms, cloud.points[i]
    inputs, outputs = list[Layer](), list[Layer]()
    if state.block != "integration":
        inputs.append(Lines(segments(chosen, cloud.points[used]), "warm", width=0.8, alpha=0.35))
    if state.block == "local":
        inputs.append(Lines([circle(chosen, state.radius)], "warm", width=1.2))
    inputs += [
        Points(cloud, ("neutral", "text"), shades=used, radius=DOT),
        handles(chosen[None], "warm"),
    ]
    many = output.size > 500
    outputs.append(
        Points(output.points, pixels=1.2, alpha=0.4) if many else Points(output, radius=DOT)
    )
    outputs.append(Points(terms[used], "warm", pixels=2.6))
    finding = f"The tapped point is in {count(int(used.sum()), 'pair')}, in orange."
    if state.block != "tensorization":
        outputs.insert(1, Lines(segments(mean, terms[used]), "warm", width=0.8, alpha=0.3))
        outputs.append(handles(mean[None], "warm"))
        finding = f"The large orange point is the mean of {count(int(used.sum()), 'small one')}."
    readings = table(["Points in", f"{cloud.size:,}"], ["Points out", f"{output.size:,}"])
    return Result(state.topic, inputs, outputs, readings, finding)


def _trained(state: TheorySettings, cloud: Measure, i: int) -> Result:
    model = models.shipped("digits")
    features = blocks.features(model, cloud)[state.layer - 1]
    scores = blocks.main_directions(features, cloud, 3)
    scores = scores / (scores.abs().amax(0) + 1e-9)
    tints = [
        f"oklab({0.64 + 0.14 * c:.3f} {0.17 * b:.3f} {0.17 * a:.3f})" for a, b, c in scores.tolist()
    ]
    inputs, outputs = (
        [
            Points(each, tints, shades=np.arange(cloud.size), radius=DOT),
            handles(each.points[i, None], "warm"),
        ]
        for each in (cloud, cloud.with_points(0.44 * scores[:, :2]))
    )
    width, label = features.shape[1], model.classes[int(model.predict(cloud).argmax())]
    finding = (
        f"After block {state.layer}, each point has {width} features. "
        "Points that they describe alike get like colours."
    )
    readings = table(["Features of a point", str(width)], ["Read as", label])
    return Result(state.topic, inputs, outputs, readings, finding)


def _measures(state: TheorySettings, cloud: Measure) -> Result:
    rng, x, w = np.random.default_rng(state.seed), cloud.points, cloud.weights.double()
    if state.resample:
        x = x[rng.choice(len(x), state.resample, p=(w / w.sum()).numpy())]
        w = w.new_full((len(x),), 1 / len(x))
    outlier = x.new_tensor([[state.outlier_x, state.outlier_y]])
    # The exact solver needs no copies: they make the same measure.
    distinct = Measure(
        torch.cat([x, outlier]), torch.cat([(1 - state.mass) * w, w.new_tensor([state.mass])])
    )
    rows = np.append(np.repeat(np.arange(len(x)), state.copies), len(x))
    rows = rng.permutation(rows) if state.shuffle else rows
    changed = Measure(
        distinct.points[rows], distinct.weights.numpy()[rows] / np.bincount(rows)[rows]
    )
    columns = []
    for name in ("digits", "pointnet"):
        before, after = (models.shipped(name).predict(each) for each in (cloud, changed))
        change = (after - before).abs().sum().item() / 2
        answers = (f"{int(p.argmax())} ({p.max().item():.0%})" for p in (before, after))
        columns.append([*answers, "<0.1%" if 0 < change < 5e-4 else f"{change:.1%}"])
    readings = table(
        *zip(("Before", "After", "Belief moved"), *columns, strict=True),
        head=("", "Ours", "PointNet"),
    )
    moved = wasserstein(cloud.to(torch.float64), distinct.to(torch.float64), 1).item()
    apart = 0.007 if state.copies > 1 or state.resample else 0  # so that copies can be seen
    nudge = apart * rng.uniform(-1, 1, (changed.size, 2))
    outputs = [
        Points(
            changed.points.numpy() + nudge,
            RAMP,
            shades=np.linspace(0, 2, changed.size),
            weights=changed.weights,
            radius=DOT / state.copies**0.5,
        ),
        Lines([circle(outlier[0], 0.02)], "warm", width=1.2),
    ]
    finding = (
        f"The measure moved by W₁ = {figure(moved, 2)}, in {count(changed.size, 'row')}. "
        f"Belief moved: ours {columns[0][-1]}, PointNet’s {columns[1][-1]}."
    )
    inputs = [Points(cloud, "text", radius=DOT), handles(outlier, "warm")]
    return Result(state.topic, inputs, outputs, readings, finding)


def _distance(state: TheorySettings) -> Result:
    first, second = state.handles("first"), state.handles("second")
    points = [handles(first, "accent"), handles(second, "warm")]
    if not (len(first) and len(second)):
        return Result(state.topic, points)
    a, b = Measure(first), Measure(second)
    (w1, plan1), (w2, plan2) = (wasserstein(a, b, p, plan=True) for p in (1, 2))
    energy = Sinkhorn(b, state.blur, tolerance=1e-4)
    root, most = energy(a).sqrt().item(), max(a.size, b.size)
    plan = most * {"w1": plan1, "w2": plan2, "sinkhorn": energy.plan(a)}[state.cost].numpy()
    lines = [
        Lines(
            [[first[i], second[j]]],
            "muted",
            width=0.6 + 5 * plan[i, j],
            alpha=0.25 + plan[i, j] / 2,
        )
        for i, j in np.argwhere(plan > 0.004)
    ]
    side = 0.8 / most
    x, y = (
        (np.arange(b.size) + 0.5 - b.size / 2) * side + 0.03,
        (a.size / 2 - np.arange(a.size) - 0.5) * side - 0.02,
    )
    cells = np.stack(np.meshgrid(x, y), -1).reshape(-1, 2)
    outputs = [
        Points(cells, "hover", radius=0.47 * side, square=True),
        Points(
            cells,
            "muted",
            weights=plan.ravel(),
            radius=0.47 * side * plan.max() ** 0.5,
            square=True,
        ),
        handles([[x[0] - side / 2 - 0.04, place] for place in y], "accent"),
        handles([[place, y[0] + side / 2 + 0.04] for place in x], "warm"),
    ]
    values = {"W₁, exact": w1.item(), "W₂, exact": w2.item(), "√ Sinkhorn": root}
    readings = table(*([name, figure(value)] for name, value in values.items()))
    finding = "A square’s area, like a line’s width, is the mass sent from blue to orange."
    marks = {"exact": (BLURS, [w2.item()] * 2), "now": ([state.blur], [root])}
    return Result(state.topic, [*lines, *points], outputs, readings, finding, marks)


def _robustness(state: TheorySettings, cloud: Measure) -> Result:
    """Return the cloud alone, since the rest of this experiment takes many runs."""
    return Result(state.topic, [Points(cloud, "text", radius=DOT)], finding="Perturbing the cloud…")


def _universality(state: TheorySettings, cloud: Measure) -> Result:
    grid = universality.discretise(cloud, state.nodes)
    shown = universality.rebuild(grid, state.rebuilt, state.seed) if state.rebuilt else grid
    places, rows = shown.points.unique(dim=0, return_inverse=True)
    merged = with_mass(Measure(places, torch.bincount(rows, shown.weights)))
    apart, exact = wasserstein(cloud, merged, 1).item(), universality.functional(cloud).item()
    error = abs(universality.functional(grid).item() - exact)
    errors = [[f"Grid of {state.nodes} × {state.nodes}", f"{error:.4f}", ""]]
    for order, name in zip(universality.ORDERS, ("Single points", "Pairs", "Triples"), strict=True):
        error = abs(universality.tensorized(cloud, order) - exact)
        errors.append([name, f"{error:.4f}", f"{universality.fitted(order)[1]:.4f}"])
    bound = universality.lemma_bound(state.nodes)
    finding = f"The mass’s mean move, W₁, is {figure(apart, 2)}; Lemma 1 allows {figure(bound, 2)}."
    if state.rebuilt:
        finding = f"{state.rebuilt} draws of noise rebuild the cloud to W₁ = {figure(apart, 2)}."
    across = np.array([[[t, -0.5], [t, 0.5]] for t in np.linspace(-0.5, 0.5, state.nodes)])
    lattice = Lines(np.concatenate([across, across[..., ::-1]]), "line", width=1)
    return Result(
        state.topic,
        [lattice, Points(cloud, "text", radius=DOT)],
        [lattice, Points(merged, "green" if state.rebuilt else "accent", radius=0.3 / state.nodes)],
        table(*errors, head=(f"F = {exact:.3f}", "Error", "Usually")),
        finding,
        {"now": ([state.nodes], [apart])},
    )


_EXPERIMENTS: dict[str, Callable[[TheorySettings, Measure], Result]] = {
    "inside": _inside,
    "measures": _measures,
    "robustness": _robustness,
    "universality": _universality,
}
