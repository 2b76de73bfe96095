"""A lab of one's own: `panel serve examples/opinion_lab.py`.

Each point is an opinion, and moves towards the mean of those near it (Hegselmann and Krause).
That is one elementary block, applied again and again.
"""

from typing import Any

import numpy as np
import panel as pn
import param
from torch import Tensor

from sdnlab import Measure, nn
from sdnlab.lab import Frame, Player, Points, Stage, Trails


class OpinionLab(pn.viewable.Viewer):
    people = param.Integer(300, bounds=(10, 800))
    reach = param.Number(0.35, bounds=(0.05, 1), step=0.05, doc="How far anyone listens")
    trails = param.Boolean(True)

    def __init__(self, **params: Any):
        super().__init__(**params)
        self.player = Player(self._advance)
        self.stage = Stage(
            player=self.player, view=(0, 0, 1.1, 1.1), hint="Tap to add a crowd", on_drag=self._tap
        )
        self._restart()
        self._restyle()

    def _advance(self, frame: Frame) -> Frame:
        def pull(x: Tensor, y: Tensor) -> Tensor:
            return (y - x) * (1 - (y - x).square().sum(-1, True) / self.reach**2).relu()

        moves = nn.Elementary(pull)(Measure(frame.opinions)).points.numpy()
        at_rest = abs(moves).max() < 1e-5
        return Frame(
            frame.time + 1, "At rest" if at_rest else None, opinions=frame.opinions + moves
        )

    def _tap(self, drag: Any) -> None:
        if drag.ended and len(opinions := self.player.frame.opinions) < 1000:
            crowd = np.random.default_rng().normal(drag.place, 0.06, (50, 2))
            self.player.load(Frame(opinions=np.vstack([opinions, crowd])))

    @param.depends("people", watch=True)
    def _restart(self) -> None:
        self.player.load(Frame(opinions=np.random.default_rng(0).uniform(-1, 1, (self.people, 2))))

    @param.depends("reach", watch=True)
    def _steer(self) -> None:
        self.player.steer()

    @param.depends("trails", watch=True)
    def _restyle(self) -> None:
        trails = [Trails("opinions")] if self.trails else []
        self.stage.layers = [*trails, Points("opinions", "warm")]

    def __panel__(self) -> pn.FlexBox:
        controls = pn.Param(self, parameters=["people", "reach", "trails"], name="Opinions")
        scene = pn.Column(self.stage, self.player, styles={"flex": "1 1 320px"})
        return pn.FlexBox(controls, scene)


if pn.state.served:
    OpinionLab().servable(title="Opinions")
