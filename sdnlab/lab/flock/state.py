"""The Flock lab's parameters."""

from typing import NamedTuple

import param
from numpy.typing import NDArray

from sdnlab.data.painting import Flock
from sdnlab.data.tracks import Tracks
from sdnlab.dynamics import CuckerSmale
from sdnlab.lab.common.state import ModelState, speed
from sdnlab.lab.common.strokes import Strokes
from sdnlab.lab.flock import scenes
from sdnlab.lab.flock.scenes import PRESETS, SPREADS
from sdnlab.measure import Measure

MAX_BIRDS = 1500
PAPER = CuckerSmale()
SCENE = ("preset", "flocks", "aims", "file", "seed", "units")
DYNAMICS = ("kernel", "coupling", "reach", "exponent")
STEERING = ("law", "attraction", "alignment")


class FileBirds(NamedTuple):
    birds: Measure
    rows: NDArray
    """Each bird's place among the file's."""
    ids: NDArray
    groups: NDArray
    """As the file names them."""


class FlockState(ModelState):
    mode: param.Selector[str] = param.Selector(objects=["flocks", "tracks"], label="Mode")
    preset: param.Selector[str] = param.Selector(objects=list(PRESETS))
    flocks = Strokes(None, allow_None=True, doc="Painted flocks, in place of the preset")
    aims = scenes.Aims("")
    brush = param.Number(0.8, bounds=SPREADS, step=0.1, label="Brush", doc="A new flock's spread")
    birds = param.Integer(750, bounds=(1, MAX_BIRDS), step=1, label="Birds")
    kernel: param.Selector[str] = param.Selector(objects=["figures", "text"], label="Kernel")
    coupling = param.Number(
        PAPER.coupling, bounds=(0, 1), step=0.01, label="Coupling", doc="K: how hard birds align"
    )
    reach = param.Number(
        PAPER.reach, bounds=(0.1, 5), step=0.1, label="Range", doc="ρ: how far a bird sees"
    )
    exponent = param.Number(
        PAPER.exponent, bounds=(0, 2), step=0.05, label="Exponent", doc="β: how fast sight fades"
    )
    speed = speed()
    ghost = param.Boolean(True, label="Prediction", doc="Where the network says the birds will end")
    trails = param.Boolean(False, label="Trails")
    units: param.Selector[str] = param.Selector(
        objects=["file", "fitted"], label="Units", doc="Of the dynamics, for a file of birds"
    )

    since = param.Number(0, bounds=(0, 0.99), step=0.01, label="Start at", doc="Of the recording")
    law: param.Selector[str] = param.Selector(
        objects=["recorded", "learnt", "cucker-smale"], label="Who moves them"
    )
    attraction = param.Number(
        1, bounds=(0, 3), step=0.05, label="Attraction", doc="Scales attraction and repulsion"
    )
    alignment = param.Number(1, bounds=(0, 3), step=0.05, label="Alignment", doc="Scales alignment")

    @property
    def file_birds(self) -> FileBirds | None:
        return self.file.value if self.file and isinstance(self.file.value, FileBirds) else None

    @property
    def file_tracks(self) -> Tracks | None:
        return self.file.value if self.file and isinstance(self.file.value, Tracks) else None

    def painted(self) -> list[Flock]:
        if self.file_birds or self.mode == "tracks":
            return []
        if self.flocks is None:
            return PRESETS[self.preset][1]
        return scenes.painted(self.flocks, self.aims)

    def dynamics(self) -> tuple:
        return tuple(self.values(DYNAMICS).values())
