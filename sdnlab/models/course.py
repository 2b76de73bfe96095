"""The times of a learnt flow: its snapshots, its Euler steps, and what its networks are told."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdnlab.arguments import as_number
from sdnlab.errors import InputError

HARMONICS = 3
"""The networks see the time as this many cosines."""

_MAX_STEPS = 100_000
_FARTHEST = 1e300


@dataclass(frozen=True)
class Course:
    """The times and columns of the snapshots that a flow was learnt from."""

    times: tuple[float, ...]
    columns: tuple[str, ...] = ()
    simulated: bool = False
    cuts: int = 0
    """Each gap between snapshots is this many Euler steps. With 0, all steps are equally long."""
    counted: bool = False
    """Whether the snapshots' numbers of rows were the population's sizes."""

    @property
    def unit(self) -> float:
        """The network's unit of time is the mean gap between snapshots."""
        return (self.times[-1] - self.times[0]) / (len(self.times) - 1)

    @property
    def step(self) -> float:
        """This is the length of the first Euler step."""
        if self.cuts:
            return (self.times[1] - self.times[0]) / self.cuts
        closest = min(later - earlier for earlier, later in pairwise(self.times))
        span = self.times[-1] - self.times[0]
        return max(min(closest / 4, span / 16), min(span / 48, self.unit))

    def covers(self, time: float) -> bool:
        """Tell whether a time lies from the first snapshot to the last, but for rounding."""
        slack = 1e-4 * self.unit
        return self.times[0] - slack <= time <= self.times[-1] + slack

    def moment(self, time: float | None, name: str = "the time") -> float:
        """Return a time that the course covers, or the first snapshot's for None."""
        if time is None:
            return self.times[0]
        if not self.covers(time := as_number(name, time, -_FARTHEST, _FARTHEST)):
            raise InputError(
                f"{name} is {time:g}, but the flow was learnt from times "
                f"{self.times[0]:g} to {self.times[-1]:g}, and knows no others"
            )
        return time

    def grid(
        self, duration: float, start: float | None = None, *, beyond: bool = False
    ) -> list[float]:
        """Return the times at which the Euler steps begin and end, as they did in training.

        With `beyond` they may go on after the last snapshot, as long as the last ones before it.
        """
        grid = self._steps(duration, self.moment(start, "the start"))
        if not beyond:
            self.moment(grid[-1], "the start plus the duration")
        return grid

    def _steps(self, duration: float, start: float) -> list[float]:
        if not self.cuts:
            duration = as_number("the duration", duration, 0, _MAX_STEPS * self.step)
            steps = math.ceil(duration / self.step - 1e-6)
            return np.linspace(start, start + duration, steps + 1).tolist()
        times, places = np.array(self.times), self.cuts * np.arange(len(self.times))
        before, after = np.diff(times)[[0, -1]] * _MAX_STEPS / self.cuts
        times = np.array([times[0] - before, *times, times[-1] + after])
        places = np.array([-_MAX_STEPS, *places, places[-1] + _MAX_STEPS])
        end = start + as_number("the duration", duration, 0, times[-1] - start)
        first, last = np.interp([start, end], times, places)
        inner = np.arange(math.floor(first + 1e-3) + 1, math.ceil(last - 1e-3))
        return [start, *np.interp(inner, places, times).tolist(), end] if end > start else [start]

    def phases(self, times: ArrayLike) -> NDArray:
        """Return `[..., HARMONICS]` cosines of the time, over which all gaps are equally long.

        They stand still outside the middles of the first and the last gap, since a single gap
        says nothing of how the law changes.
        """
        if (gaps := len(self.times) - 1) == 1:
            return np.zeros((*np.shape(times), HARMONICS))
        place = np.interp(np.asarray(times), self.times, np.arange(gaps + 1)).clip(0.5, gaps - 0.5)
        orders = np.arange(1, HARMONICS + 1)
        return np.cos(np.pi * place[..., None] / gaps * orders) * (orders < gaps)
