"""The individual that a visitor puts in the others' way, as it stands in a link."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.lab.components.gestures import Drag
from sdnlab.models import LearntMotion

_FARTHEST, _FASTEST = 20, 1.5  # in half widths of the arena, and in the law's usual speeds


def rows(text: str, half: NDArray, law: LearntMotion) -> NDArray:
    """Return no row or one, of a place about the arena's middle and a step."""
    if len(half) != 2:
        return np.zeros((0, 2 * len(half)))
    return decode(text) * np.repeat([half.max(), _usual_step(law)], 2)


def stands(placed: NDArray) -> bool:
    """Tell whether it was put down without a velocity, and so stays there whatever the law says."""
    return len(placed) > 0 and not placed[0, 2:].any()


def written(drag: Drag, half: NDArray, law: LearntMotion, frames: int) -> str:
    """Return one who starts where the drag began, and would be at its end after so many frames."""
    place = (drag.path[0] / half.max()).clip(-_FARTHEST, _FARTHEST)
    velocity = (drag.place - drag.path[0]) / (frames * _usual_step(law))
    velocity = velocity / max(1, np.hypot(*velocity) / _FASTEST) if drag.moved else np.zeros(2)
    return "_".join(f"{round(number, 4):g}" for number in (*place, *velocity))


def _usual_step(law: LearntMotion) -> float:
    return law.sizes.speed * law.recording.spacing


def decode(text: str) -> NDArray:
    """Return no row or one, from x, y, vx and vy joined by underscores."""
    numbers = np.array([float(part) for part in text.split("_") if text]).reshape(-1, 4)
    if len(numbers) > 1 or not (abs(numbers) <= np.repeat([_FARTHEST, _FASTEST], 2)).all():
        raise ValueError("this is not one place and velocity")
    return numbers
