"""Clouds, batches, plans and trajectories as HoloViews objects.

HoloViews is imported at the first call.
"""

from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from sdnlab.errors import InputError
from sdnlab.measure import Measure
from sdnlab.perturb import subsample
from sdnlab.transport import wasserstein

if TYPE_CHECKING:
    import holoviews as hv

MAX_POINTS, MAX_CLOUDS, MAX_FRAMES, MAX_LINES = 20_000, 12, 2000, 5000
"""Beyond these limits a picture is thinned or cut, and its title says so."""

Axes = tuple[int | str, int | str]

_TRAILS = 200
_BLUE, _ORANGE, _GREY = "#2460d8", "#c85a00", "#8a8f9e"


def plot(
    cloud: Measure | Iterable[Measure],
    target: Measure | None = None,
    plan: torch.Tensor | ArrayLike | bool | None = None,
    *,
    axes: Axes = (0, 1),
) -> "hv.Dimensioned":
    """Plot a cloud as points whose area is their weight, or a batch as a grid of such plots.

    Args:
        cloud: a measure, or the states of a trajectory in order.
        target: a second cloud to draw beside a single one.
        plan: a coupling `[n, m]` between the two, drawn as lines; True finds the optimal one.
        axes: the two coordinates to show, by place or by the name of their column.
    """
    import holoviews as hv

    hv.renderer("bokeh")
    _keep_styles_inline()
    plan = None if plan is False else plan
    if plan is not None and target is None:
        raise InputError("a plan needs both of its clouds: plot(cloud, target, plan)")
    if target is not None:
        picture = _pair(_single(cloud), _single(target), plan, axes)
    elif not isinstance(cloud, Measure):
        picture = _trajectory(cloud, axes)
    elif cloud.batched:
        shown = min(len(cloud), MAX_CLOUDS)
        panels = [_framed(_points(cloud[k], axes), 170).opts(title=str(k)) for k in range(shown)]
        title = f"The first {shown} of {len(cloud):,} clouds" if shown < len(cloud) else ""
        return hv.Layout(panels).cols(4).opts(title=title, shared_axes=False)
    else:
        picture = _points(cloud, axes)
    return _framed(picture, 320)


def displayed(cloud: Measure) -> object:
    """Return what a notebook shows for a measure, loading Bokeh from the package if need be."""
    import holoviews as hv

    if not hv.extension._loaded:
        hv.extension("bokeh", inline=True, logo=False)
    return plot(cloud)._repr_mimebundle_()


@cache
def _keep_styles_inline() -> None:
    """Make `inline=True` hold for HoloViews' pictures, which would fetch Panel's style sheets."""
    import panel as pn
    from panel.io.notebook import patch_inline_stylesheets

    def inline(view: pn.viewable.Viewable, root: Any) -> None:
        if pn.config.inline and not pn.state.curdoc:
            for model in root.references():
                if hasattr(model, "stylesheets"):
                    patch_inline_stylesheets(model)

    pn.viewable.Viewable._preprocessing_hooks.append(inline)


def _single(cloud: object) -> Measure:
    if not isinstance(cloud, Measure) or cloud.batched:
        raise InputError(f"expected a single Measure here, not {cloud!r:.60}")
    return cloud


def _places(cloud: Measure, axes: Axes) -> NDArray:
    """Return the two coordinates to draw, `[n, 2]`. A cloud on a line is drawn at height zero."""
    points = cloud.points.detach().cpu().numpy()
    points = np.pad(points, [(0, 0), (0, int(cloud.dimension == 1))])
    known: dict[int | str, int] = {k: k for k in range(points.shape[1])}
    known |= {name: k for k, name in enumerate(cloud.columns)}
    if len(axes) != 2 or not all(axis in known for axis in axes):
        named = f", or of {', '.join(cloud.columns)}" if cloud.columns else ""
        raise InputError(f"axes must be two of 0 to {points.shape[1] - 1}{named}, not {axes}")
    return points[:, [known[axis] for axis in axes]]


def _points(cloud: Measure, axes: Axes, colour: str = _BLUE, label: str = "") -> "hv.Points":
    import holoviews as hv

    live = cloud.weights > 0
    whole = Measure(_places(cloud, axes)[live.cpu().numpy()], cloud.weights[live].detach().cpu())
    shown = subsample(whole, MAX_POINTS, np.random.default_rng(0))
    weights = shown.weights.numpy()
    largest = float(np.clip(110 / shown.size**0.5, 1.5, 12))
    return hv.Points((*shown.points.numpy().T, weights), _names(axes), "weight", label=label).opts(
        size=largest * (hv.dim("weight") / float(weights.max())) ** 0.5,
        color=colour,
        line_color=None,
        alpha=0.8,
        tools=["hover"],
        title=f"{shown.size:,} of {whole.size:,} points" if shown.size < whole.size else "",
    )


def _names(axes: Axes) -> list[str]:
    few = all(isinstance(axis, str) or axis < 3 for axis in axes)
    return [k if isinstance(k, str) else "xyz"[k] if few else f"x{k + 1}" for k in axes]


def _pair(a: Measure, b: Measure, plan: Any, axes: Axes) -> "hv.Overlay":
    import holoviews as hv

    clouds = _points(a, axes, _BLUE, "source") * _points(b, axes, _ORANGE, "target")
    if plan is None:
        return clouds
    plan = wasserstein(a, b, plan=True) if plan is True else plan
    if isinstance(plan, tuple) and len(plan) == 2 and np.ndim(plan[1]) == 2:
        plan = plan[1]  # a distance and its plan
    mass = torch.as_tensor(plan).detach().cpu().numpy()
    if mass.shape != (a.size, b.size):
        raise InputError(f"the plan must have shape {[a.size, b.size]}, not {list(mass.shape)}")
    i, j = np.nonzero(mass > 1e-3 * mass.max())
    kept = np.argsort(-mass[i, j], kind="stable")[:MAX_LINES]
    title = f"The {len(kept):,} heaviest of {len(i):,} moves" if len(kept) < len(i) else ""
    i, j = i[kept], j[kept]
    ends = [*_names(axes), *(f"to {name}" for name in _names(axes))]
    lines = hv.Segments((*_places(a, axes)[i].T, *_places(b, axes)[j].T, mass[i, j]), ends, "mass")
    strength = hv.dim("mass") / float(mass.max() or 1)
    return (lines.opts(color=_GREY, alpha=0.1 + 0.6 * strength) * clouds).opts(title=title)


def _trajectory(states: Iterable[Measure], axes: Axes) -> "hv.Overlay":
    import holoviews as hv

    if not isinstance(states, Iterable) or isinstance(states, np.ndarray | torch.Tensor | str):
        raise InputError(f"plot takes a Measure, or several in order, not {type(states).__name__}")
    frames = [_single(state) for state in islice(states, MAX_FRAMES + 1)]
    if len({frame.size for frame in frames}) != 1:
        raise InputError("a trajectory is one or more clouds with the same number of points")
    title = f"The first {MAX_FRAMES:,} states" if len(frames) > MAX_FRAMES else ""
    frames = frames[:MAX_FRAMES]
    live = np.flatnonzero(frames[0].weights.detach().cpu())
    followed = np.random.default_rng(0).permutation(live)[:_TRAILS]
    paths = np.stack([_places(frame, axes)[followed] for frame in frames], 1)
    trails = hv.Path(list(paths), _names(axes)).opts(color=_GREY, alpha=0.4, line_width=1)
    ends = _points(frames[0], axes, _BLUE, "first") * _points(frames[-1], axes, _ORANGE, "last")
    return (trails * ends).opts(title=title)


def _framed(picture: "hv.Dimensioned", side: int) -> "hv.Dimensioned":
    sizes = {"frame_width": side, "frame_height": side, "data_aspect": 1, "padding": 0.08}
    return picture.opts(**sizes, shared_axes=False, legend_position="top")
