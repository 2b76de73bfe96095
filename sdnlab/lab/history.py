"""The steps of a visitor's work.

A step holds the value of every parameter of a lab. Undo and Redo move among the steps, the link is
the present one, and the browser keeps them all for a reload or a restart of the server.
"""

import itertools
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from param.parameterized import Comparator

from sdnlab.lab.inputs.upload import DroppedFile

MAX_UNDOS = 200
MAX_FILE_BYTES = 50 << 20
"""Beyond this much in files, the steps with the oldest go. The two newest files always stay."""

_numbers = itertools.count()


def same(a: object, b: object) -> bool:
    """Return whether two values are equal. Networks and files equal only themselves."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a is b or np.array_equal(a, b)
    if isinstance(a, pd.DataFrame):
        return a is b or a.equals(b)
    return a is b or Comparator.is_equal(a, b)


def copied(value: Any, known: object = None) -> Any:
    """Return the value, or for a table a copy, since Panel's widgets edit tables in place.

    `known` is an earlier copy, which serves again if it is still the same.
    """
    if not isinstance(value, pd.DataFrame):
        return value
    return known if same(value, known) else value.copy()


@dataclass(eq=False)
class Step:
    values: Mapping[str, Any]
    is_scene: bool = False
    """Whether a lecturer sent it, so that it is not the visitor's own work."""
    number: int = field(default_factory=lambda: next(_numbers))
    """The name under which the browser keeps it."""
    stored: dict[str, Any] | None = None
    """What the browser keeps of it, once that has been worked out."""

    @property
    def files(self) -> dict[str, DroppedFile]:
        """These are the step's dropped files, by the name of their parameter."""
        return {name: each for name, each in self.values.items() if isinstance(each, DroppedFile)}


class History:
    """A list of steps, of which the one at `index` is on show.

    Args:
        values: those of the first step.
        view_only: the parameters whose changes make no step, and that Undo leaves alone.
    """

    def __init__(self, values: Mapping[str, Any], view_only: Collection[str] = ()):
        self.steps, self.index = [Step(values)], 0
        self._view_only = view_only
        self._gesture: Hashable = None
        self._before = values

    @property
    def present(self) -> Step:
        return self.steps[self.index]

    @property
    def can_undo(self) -> bool:
        return self.index > 0

    @property
    def can_redo(self) -> bool:
        return self.index < len(self.steps) - 1

    def work(self, step: Step) -> dict[str, Any]:
        """Return the values that going to this step puts back."""
        return {name: value for name, value in step.values.items() if name not in self._view_only}

    def record(self, values: Mapping[str, Any], gesture: Hashable = None) -> None:
        """Add a step, if the work has changed. All changes of one gesture make a single step."""
        is_unchanged = all(same(values[name], old) for name, old in self.work(self.present).items())
        if is_unchanged or (gesture is not None and gesture == self._gesture):
            self.amend(values)
        else:
            self._before = self.present.values
            self.replace([*self.steps[: self.index + 1], Step(values)], self.index + 1)
            self._gesture = gesture

    def before(self, gesture: Hashable) -> Mapping[str, Any]:
        """Return the values as they were when this gesture began."""
        return self._before if gesture == self._gesture else self.present.values

    def amend(self, values: Mapping[str, Any]) -> None:
        """Change the present step, without adding one."""
        self.present.values, self.present.stored = values, None

    def end_gesture(self) -> None:
        self._gesture = None

    def replace(self, steps: Sequence[Step], index: int) -> None:
        """Take these steps, less the oldest if there are too many, and stand at one of them."""
        dropped = max(0, index - MAX_UNDOS)
        self.steps, self.index = list(steps[dropped:]), index - dropped
        self._gesture = None
        self._drop_old_files()

    def _drop_old_files(self) -> None:
        """Give up large files that only old steps hold, since all visitors share their memory."""
        present, shown = self.present, self.present.files.values()
        newest_first = (present, *self.steps[::-1])
        newest = [*dict.fromkeys(file for step in newest_first for file in step.files.values())]
        totals = itertools.accumulate(file.nbytes for file in newest)
        beyond = [
            file for file, total in zip(newest, totals, strict=True) if total > MAX_FILE_BYTES
        ]
        if old := {*beyond} - {*newest[:2], *shown}:
            self.steps = [step for step in self.steps if old.isdisjoint(step.files.values())]
            self.index = self.steps.index(present)

    def last_own(self) -> int | None:
        """Return the index of the last step so far that the visitor made herself."""
        return next((k for k in range(self.index, 0, -1) if not self.steps[k].is_scene), None)
