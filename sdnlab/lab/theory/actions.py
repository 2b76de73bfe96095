"""What the Theory lab does when its parameters change, and with what a visitor gives it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdnlab.lab.common import strokes
from sdnlab.lab.common.dashboard import Dashboard
from sdnlab.lab.parts.gestures import Drag
from sdnlab.lab.theory.experiments import Result, experiment
from sdnlab.lab.theory.state import MAX_HANDLES, TheoryState
from sdnlab.lab.theory.sweeps import sweep


class TheoryActions(Dashboard, TheoryState):
    _undoable = ("drawing", "first", "second")

    def _prepare(self) -> None:
        self._held: int | None = None  # the place that a drag has taken hold of
        self._marked = 0  # the one that the arrow keys move
        self._before: str | None = None
        self._dragging = False
        self._experiment = self._compute(experiment, list(self.fields()), quick=True)
        on = ("topic", *self._undoable, "network", "seed")
        self._sweep = self._compute(sweep, on, more=lambda: None if self._dragging else ())

    @property
    def _result(self) -> Result:
        found = self._experiment.value
        return found if found and found.topic == self.topic else Result()

    @property
    def _swept(self) -> Result | None:
        found = self._sweep.value
        return found if found and found.topic == self.topic and self._result.inputs else None

    @property
    def _shown_result(self) -> Result:
        return (self.topic == "robustness" and self._swept) or self._result

    # The pointer and the arrow keys

    @property
    def _reach(self) -> float:
        return 0.85 if self.topic == "measures" else 0.53  # an outlier needs room

    def _within(self, place: Any) -> list[float]:
        return np.clip(place, -self._reach, self._reach).round(3).tolist()

    def _places(self) -> NDArray:
        """Of all that can be dragged."""
        if self.topic == "distance":
            return np.vstack([self.handles("first"), self.handles("second")])
        return np.reshape([self.outlier_x, self.outlier_y] * (self.topic == "measures"), (-1, 2))

    def _move(self, k: int, place: Any) -> None:
        """With no place, the point goes."""
        if self.topic == "measures":
            x, y = self._within(place)
            self._assign(outlier_x=x, outlier_y=y)
            return
        name, k = ("first", k) if k < (n := len(self.handles("first"))) else ("second", k - n)
        places = self.handles(name).tolist()
        places[k : k + 1] = [] if place is None else [self._within(place)]
        self._assign(**{name: [[each] for each in places]})

    def _tap(self, place: Any) -> None:
        x, y = self._within(place)
        if self.topic == "inside":
            self._assign(at_x=x, at_y=y)
        elif self.topic == "distance" and len(places := self.handles(self.adding)) < MAX_HANDLES:
            self.edit(**{self.adding: [[each] for each in [*places, (x, y)]]})

    def _drag(self, drag: Drag) -> None:
        is_distance = self.topic == "distance"
        if drag.began:
            self._held, self._before = drag.grabbed(self._places()), self.drawing
            self._marked, self._dragging = self._held or 0, False
        if drag.moved and not self._dragging and is_distance == (self._held is not None):
            self._remember()
        self._dragging = drag.moved and not drag.ended
        if drag.moved and self._held is not None:
            self._move(self._held, drag.place)
        elif drag.moved and not is_distance:
            self._assign(drawing=strokes.with_stroke(self._before, drag.path))
        elif drag.ended and not drag.moved and self._held is None:
            self._tap(drag.path[0])
        elif drag.ended and not drag.moved and is_distance and self._held is not None:
            self._remember()
            self._move(self._held, None)
        self._update()

    def _key(self, right: float, up: float) -> None:
        places, step = self._places(), 0.03 * np.array([right, up])
        self._marked = (self._marked + (not step.any())) % (len(places) or 1)
        if len(places):
            self._move(self._marked, places[self._marked] + step)
        elif self.topic == "inside":
            self._tap(np.add(step, (self.at_x, self.at_y)))
