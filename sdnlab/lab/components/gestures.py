"""What the pointer and the keys do on a stage, as `scripts/pointer.js` reports it."""

from contextvars import ContextVar
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_SAMPLES = 20_000
"""Of one drag. A longer one keeps every other sample."""

current_gesture: ContextVar[object] = ContextVar("current_gesture", default=None)
"""This identifies the drag whose `on_drag` is running, so that its edits are one step of Undo."""
_TAP = 6  # pixels that a tap may slip


@dataclass(frozen=True)
class Drag:
    """A drag so far. Its first report has `began`, and its last `ended`."""

    path: NDArray
    """`[m, 2]`, in the stage's units."""
    began: bool
    ended: bool
    pixel: float
    """The length of one."""
    grip: float
    """How near a thing must be for this pointer to take hold of it."""
    gesture: object = field(default_factory=object)
    """The same in all reports of one drag, so that they make one step of Undo."""

    @property
    def place(self) -> NDArray:
        return self.path[-1]

    @property
    def moved(self) -> bool:
        """False while it may still be a tap."""
        return bool(np.abs(self.path - self.path[0]).max() > _TAP * self.pixel)

    def grabbed(self, places: ArrayLike) -> int | None:
        """Return the index of the place that the drag began on, if any."""
        gaps = np.linalg.norm(np.reshape(places, (-1, 2)) - self.path[0], axis=1)
        return int(gaps.argmin()) if len(gaps) and gaps.min() < self.grip else None

    def extended(self, places: ArrayLike, *, began: bool, ended: bool) -> "Drag":
        path = np.vstack([self.path, np.reshape(places, (-1, 2))])
        return Drag(
            path[::2] if len(path) > MAX_SAMPLES else path,
            began,
            ended,
            self.pixel,
            self.grip,
            self.gesture,
        )
