"""The Flow lab's parameters and presets, and the energy that they stand for."""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

from sdnlab import dynamics
from sdnlab.dynamics import Energy
from sdnlab.dynamics.landscapes import LANDSCAPES
from sdnlab.dynamics.named import FAMILIES, INTERACTIONS
from sdnlab.lab.flow.own import Tuned, tunable
from sdnlab.lab.settings import Settings
from sdnlab.measure import Measure

MAX_POINTS = 1200
WITH_REACH = "unbalanced", "gaussian", "laplacian"
"""These distances ignore what lies much farther off than their `width`."""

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
    "outlier": ("Outlier", {**_MORPH, "points": 200, "compare": True, "match_b": "unbalanced"}),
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
    width: float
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
        elif target and self.match == "unbalanced":
            parts.append(self.unbalanced(target))
        elif target and self.match in ("gaussian", "laplacian"):
            parts.append(dynamics.KernelDistance(target, self.width, self.match))  # type: ignore[arg-type]
        elif target and self.match == "energy":
            parts.append(dynamics.EnergyDistance(target))
        return reduce(add, parts)

    def unbalanced(self, target: Measure) -> dynamics.Sinkhorn:
        return dynamics.Sinkhorn(target, self.width / 8, reach=self.width, tolerance=0.01)


TERMS = Terms._fields[:-1]
RIGHT_TERMS = tuple(f"{name}_b" for name in TERMS)


class FlowSettings(Settings):
    def sides(self) -> tuple[Terms, ...]:
        own = None if self.energy is None else tunable(self.energy).at(self.tuning or {})
        names = (TERMS, RIGHT_TERMS) if self.compare else (TERMS,)
        return tuple(Terms._make([*self.values(side).values(), own]) for side in names)
