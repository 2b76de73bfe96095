"""The Flock lab's parameters."""

from collections.abc import Sequence
from typing import NamedTuple

from numpy.typing import NDArray

from sdnlab.data.painting import Flock
from sdnlab.data.tracks import Tracks
from sdnlab.dynamics import CuckerSmale
from sdnlab.lab.flock import scenes
from sdnlab.lab.flock.scenes import PRESETS
from sdnlab.lab.inputs.upload import Names
from sdnlab.lab.settings import Settings
from sdnlab.measure import Measure

MAX_BIRDS = 1500
PAPER = CuckerSmale()
SCENE = ("preset", "flocks", "aims", "file", "seed", "units")
DYNAMICS = ("kernel", "coupling", "reach", "exponent")
"""These are the arguments of `CuckerSmale`. One that is listed here gets a slider, and steers."""
LAW = ("law", "attraction", "alignment")
STEERING = (*LAW, "noise", "newcomer")


class FileBirds(NamedTuple):
    birds: Measure
    rows: NDArray
    """Each bird's place among the file's."""
    ids: Names
    groups: Names
    columns: Sequence[str]
    """The file's names for the positions and the velocities, if it has any."""


class FlockSettings(Settings):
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
