"""The Flow lab's parameters and presets, and the energy that they stand for."""

import copy
from functools import reduce
from operator import add
from typing import Any, ClassVar, NamedTuple

import param

from sdnlab import dynamics
from sdnlab.dynamics import Energy
from sdnlab.dynamics.landscapes import LANDSCAPES
from sdnlab.dynamics.named import FAMILIES, INTERACTIONS
from sdnlab.lab.common.state import File, Given, ModelState, speed
from sdnlab.lab.common.strokes import Strokes
from sdnlab.lab.flow.own import Tuned, tunable
from sdnlab.measure import Measure

MAX_POINTS = 1200

_MORPH = {"pair": "none", "match": "sinkhorn", "points": 500}


def _named(name: str) -> dict[str, Any]:
    known = INTERACTIONS[name]
    return {"pair": known.family, **known.numbers, **known.in_lab, "match": "none"}


PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "morph": ("Morph", _MORPH),
    **{name: (name.title(), _named(name)) for name in ("ring", "disk", "clusters")},
    "double-well": ("Two wells", {"potential": "double-well", "noise": 0.08, "match": "none"}),
    "distances": ("Distances", {**_MORPH, "compare": True, "match_b": "energy"}),
    "blurs": ("Blurs", {**_MORPH, "compare": True, "blur_b": 0.4}),
}


class Terms(NamedTuple):
    """The settings that make one side's energy."""

    pair: str
    attraction: float
    repulsion: float
    reach: float
    potential: str
    depth: float
    noise: float
    match: str
    blur: float
    own: Tuned | None = None

    def energy(self, target: Measure | None) -> Energy:
        parts: list[Energy] = [dynamics.Entropy(self.noise)]
        if self.own:
            parts.append(self.own.energy())
        if self.pair != "none":
            parts.append(FAMILIES[self.pair](**self._asdict(), softening=5e-3))
        if self.potential != "none":
            parts.append(self.depth * dynamics.Potential(LANDSCAPES[self.potential]))
        if target and self.match == "sinkhorn":
            parts.append(dynamics.Sinkhorn(target, self.blur, tolerance=4e-3))
        elif target and self.match == "energy":
            parts.append(dynamics.EnergyDistance(target))
        return reduce(add, parts)


TERMS = Terms._fields[:-1]
RIGHT_TERMS = tuple(f"{name}_b" for name in TERMS)


class FlowState(ModelState):
    bundles: ClassVar = {name: {"points": 1000, **values} for name, (_, values) in PRESETS.items()}

    unlinked = ("tool", "side", "sprayed")

    energy = Given(doc="One's own: an `Energy`, or a function from numbers to one")
    tuning = Given(doc="Values for its numbers, by name")

    mode: param.Selector[str] = param.Selector(objects=["watch", "learnt"], label="Mode")
    preset: param.Selector[str] = param.Selector(objects=list(PRESETS))
    source = Strokes(None, allow_None=True, doc="Drawn, in place of the preset's")
    target = Strokes(None, allow_None=True, doc="Drawn, in place of the preset's")
    target_file = File(doc="The file that the visitor dropped as the target")
    tool: param.Selector[str] = param.Selector(
        objects=["source", "target"], label="Draw or load the"
    )
    sprayed = Strokes("", doc="The points painted into this run")
    points = param.Integer(500, bounds=(10, MAX_POINTS), step=10, label="Points")

    pair: param.Selector[str] = param.Selector(objects=["none", *FAMILIES], label="Pairs")
    attraction = param.Number(
        3,
        bounds=(2, 5),
        step=0.1,
        label="Pull a",
        doc="An exponent: the higher, the harder far points attract",
    )
    repulsion = param.Number(
        1,
        bounds=(0, 2),
        step=0.1,
        label="Push b",
        doc="An exponent: the lower, the harder near points repel",
    )
    reach = param.Number(0.3, bounds=(0.1, 1), step=0.05, label="Range ℓ")
    potential: param.Selector[str] = param.Selector(
        objects=["none", *LANDSCAPES], label="Potential"
    )
    depth = param.Number(1, bounds=(0.1, 3), step=0.1, label="Depth c")
    noise = param.Number(0, bounds=(0, 0.3), step=0.01, label="Noise T", doc="The temperature")
    match: param.Selector[str] = param.Selector(
        objects=["sinkhorn", "energy", "none"], label="To target"
    )
    blur = param.Number(0.02, bounds=(0.01, 0.6), step=0.01, label="Blur", doc="Hides finer detail")

    compare = param.Boolean(False, label="Compare", doc="Run two energies on one clock")
    side: param.Selector[str] = param.Selector(objects=["left", "right"], label="Side")
    pair_b, attraction_b, repulsion_b, reach_b = map(
        copy.copy, (pair, attraction, repulsion, reach)
    )
    potential_b, depth_b, noise_b = map(copy.copy, (potential, depth, noise))
    match_b, blur_b = map(copy.copy, (match, blur))

    interaction = param.Boolean(True, label="Interaction", doc="Switch off what was learnt of it")
    trails = param.Boolean(False, label="Trails")
    field = param.Boolean(False, label="Velocity", doc="Where a point would go from each place")
    plan = param.Boolean(False, label="Plan", doc="The optimal transport plan to the target")
    contours = param.Boolean(True, label="Contours", doc="The potential’s level lines")
    speed = speed()

    def sides(self) -> tuple[Terms, ...]:
        own = None if self.energy is None else tunable(self.energy).at(self.tuning or {})
        names = (TERMS, RIGHT_TERMS) if self.compare else (TERMS,)
        return tuple(Terms._make([*self.values(side).values(), own]) for side in names)
