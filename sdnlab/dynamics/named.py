"""The interactions that the command and the Flow lab offer by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from sdnlab.dynamics.energy import Energy
from sdnlab.dynamics.pairs import Gaussian, Morse, PowerLaw

FAMILIES: dict[str, Callable[..., Energy]] = {
    "power": lambda attraction, repulsion, softening=1e-3, **_: PowerLaw(
        attraction, repulsion, softening=softening
    ),
    "gaussian": lambda reach, **_: Gaussian(reach),
    "morse": lambda reach, **_: Morse(core=reach),
}
"""Each family takes what it needs of `attraction`, `repulsion`, `reach` and `softening`."""


@dataclass(frozen=True)
class Preset:
    family: str
    numbers: Mapping[str, float]
    in_lab: Mapping[str, float] = field(default_factory=dict)
    """These numbers replace the command's in the lab's preset. Links and scripts rely on both."""

    def energy(self) -> Energy:
        return FAMILIES[self.family](**self.numbers)


INTERACTIONS = {
    "ring": Preset("power", {"attraction": 3, "repulsion": 2}),
    "disk": Preset("power", {"attraction": 2, "repulsion": 0}),
    "clusters": Preset("gaussian", {"reach": 0.3}, in_lab={"reach": 0.2}),
    "morse": Preset("morse", {"reach": 0.3}),
}
