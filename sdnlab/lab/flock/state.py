"""The Flock lab's parameters."""

import param

from sdnlab.data.painting import Flock
from sdnlab.dynamics import CuckerSmale
from sdnlab.lab.common.state import ModelState, speed
from sdnlab.lab.common.strokes import Strokes
from sdnlab.lab.flock import scenes
from sdnlab.lab.flock.scenes import PRESETS, SPREADS

MAX_BIRDS = 1500
PAPER = CuckerSmale()
SCENE = ("preset", "flocks", "aims", "file", "seed")
DYNAMICS = ("kernel", "coupling", "reach", "exponent")


class FlockState(ModelState):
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

    def painted(self) -> list[Flock]:
        if self.file:
            return []
        if self.flocks is None:
            return PRESETS[self.preset][1]
        return scenes.painted(self.flocks, self.aims)

    def dynamics(self) -> tuple:
        return tuple(self.values(DYNAMICS).values())
