"""The Flow lab: a cloud runs down an energy, or along a flow that was learnt from snapshots.

As in the Flock lab, the server keeps no run: the page asks for the frames after one that it holds.
"""

import copy
from functools import cache
from typing import Any

import numpy as np
import torch

from sdnlab.dynamics.landscapes import LANDSCAPES
from sdnlab.errors import InputError
from sdnlab.lab import flow_film, flow_learnt, flow_scenes
from sdnlab.lab.base import Lab
from sdnlab.lab.channel import pack
from sdnlab.lab.charts import Series, chart
from sdnlab.lab.contours import contours
from sdnlab.lab.flow_settings import PRESETS, FlowSettings, Terms
from sdnlab.lab.sharing import shared
from sdnlab.lab.upload import LOST, describe
from sdnlab.measure import Measure
from sdnlab.models import LearntFlow
from sdnlab.perturb import subsample

_KEPT = 20_000  # points of a file
_IMAGES = (".png", ".jpg", ".jpeg")


class FlowLab(Lab):
    title = "Flow"
    summary = "Draw two clouds and watch one flow into the other, down an energy of your choice."
    settings = FlowSettings
    actions = ("scene", "frames", "still", "distances", "open_file")
    shows = LearntFlow

    def __init__(self) -> None:
        super().__init__()
        self._files: dict[int, tuple[Measure, bool]] = {}  # by side: −1 the source, 1 the target

    @classmethod
    def preload(cls) -> None:
        cls().open({})
        cls().open({"mode": "learnt"})

    def first_view(self, state: FlowSettings, notices: list[str]) -> dict[str, Any]:
        if state.trained:
            state.mode = "learnt"
        return {
            "names": {name: label for name, (label, _) in PRESETS.items()},
            "terms": Terms._fields,
            "unit": flow_scenes.UNIT,
            "maxPainted": flow_film.MAX_PAINTED,
            "scene": self.scene(state),
            "charts": {
                "energy": chart(Series("left"), Series("right", "warm", "dashed")),
                "force": chart(Series("force")),
            },
        }

    def scene(self, state: FlowSettings) -> dict[str, Any]:
        """The first frame, if there is a source, and all that stands still."""
        if state.mode == "learnt":
            return _learnt(self.model(state, "flow"), state.interaction, state.seed)
        source, target, sides = self._source(state), self._target(state), state.sides()
        scene = {
            "half": flow_scenes.half(state.preset),
            "probes": pack(flow_film.PROBES),
            "target": target and pack(target.points),
            "contours": [_contours(terms.potential) for terms in sides],
        }
        if source is None:
            return {**scene, "frames": [], "tags": ""}
        hues = (source.points @ torch.tensor([1, -0.6])).argsort().argsort() / source.size
        tags = pack(torch.stack([source.weights, hues], 1))
        first = self.still(state, pack(source.points.repeat(1, len(sides))), tags)
        return {**scene, "frames": [first], "tags": tags}

    def frames(
        self, state: FlowSettings, step: int, points: str, tags: str, time: float, painted: str = ""
    ) -> dict[str, Any]:
        """The next batch after the page's frame, with the points painted in since."""
        sides, layers = state.sides(), (state.field, state.plan)
        frame = flow_film.painted_in(points, tags, len(sides), painted)
        step = min(max(int(step), 0), 10**6)
        return flow_film.frames(*frame, step, time, sides, self._target(state), *layers, state.seed)

    def still(self, state: FlowSettings, points: str, tags: str, step: int = 0) -> dict[str, Any]:
        """The page's frame again, with the energy and the layers as they are now."""
        target = self._target(state)
        return flow_film.still(points, tags, state.sides(), target, state.field, state.plan)

    def distances(self, state: FlowSettings, points: str, tags: str, step: int = 0) -> list[float]:
        target = self._target(state)
        return flow_film.distances(points, tags, len(state.sides()), target) if target else []

    def open_file(self, state: FlowSettings, side: int = -1, **options: Any) -> dict[str, Any]:
        reading = self.upload.read(**options)
        is_image = self.upload.name.lower().endswith(_IMAGES)
        about = describe(
            self.upload.name, reading, min(reading.cloud.size, state.points), sampled=False
        )
        if reading.cloud.dimension != 2:
            problem = f"its points have dimension {reading.cloud.dimension}, and the lab shows 2"
            return {**about, "problem": problem}
        cloud = subsample(reading.cloud, _KEPT, np.random.default_rng(0))
        live = cloud.weights > 0
        cloud = Measure(cloud.points[live], cloud.weights[live])
        self._files[1 if side > 0 else -1] = cloud, is_image or bool(reading.strokes)
        return about

    def _source(self, state: FlowSettings) -> Measure | None:
        if state.file:
            return self._file(-1, state)
        return flow_scenes.source(state.preset, state.source, state.points, state.seed)

    def _target(self, state: FlowSettings) -> Measure | None:
        if all(terms.match == "none" for terms in state.sides()):
            return None
        if state.target_file:
            return self._file(1, state)
        return flow_scenes.target(state.preset, state.target, state.points, state.seed)

    def _file(self, side: int, state: FlowSettings) -> Measure:
        if side not in self._files:
            raise InputError(LOST)
        cloud, pixels = self._files[side]
        centre = flow_scenes.home(state.preset, side)
        return flow_scenes.placed(cloud, centre, state.points, state.seed, pixels=pixels)


@cache
def _contours(potential: str) -> list:
    return contours(LANDSCAPES[potential], 3.6, 2.8) if potential in LANDSCAPES else []


@shared(8)
def _learnt(model: LearntFlow, interaction: bool, seed: int) -> dict[str, Any]:
    if not interaction:
        model = copy.deepcopy(model)
        model.strengths.data.zero_()
    return flow_learnt.film(model, seed)
