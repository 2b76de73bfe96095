"""The length and the time at which the paper's dynamics are applied to birds in other units."""

from typing import NamedTuple, Self

from sdnlab.measure import Measure, centred

_RADIUS, _SPREAD = 4.0, 0.07  # of a usual scene of the paper's kind, as root mean squares


class Units(NamedTuple):
    """The paper's unit of length and unit of time, measured in the birds' own units."""

    length: float = 1.0
    time: float = 1.0

    @classmethod
    def suiting(cls, birds: Measure) -> Self:
        """Choose units in which the birds are as spread, and disagree as much, as the paper's."""
        radius, spread = _sizes(birds)
        length = float(f"{radius / _RADIUS:.2g}") or 1.0
        return cls(length, float(f"{length * _SPREAD / spread:.2g}") if spread else 1.0)

    def suits(self, birds: Measure) -> bool:
        """Return whether the birds, in these units, are roughly of the paper's size and speed."""
        radius, spread = _sizes(self.applied(birds))
        fits = radius == 0 or 0.05 < radius / _RADIUS < 4
        return fits and (spread == 0 or 0.01 < spread / _SPREAD < 5)

    def applied(self, birds: Measure) -> Measure:
        """Convert rows (p, v) from the birds' units to the paper's."""
        both = birds.points.new_tensor([self.length, self.length / self.time])
        return birds.with_points(birds.points / both.repeat_interleave(birds.dimension // 2))

    def __str__(self) -> str:
        return f"length {self.length:,g} and time {self.time:,g}"


def _sizes(birds: Measure) -> list[float]:
    squares = centred(birds).points.square().unflatten(-1, (2, -1)).sum(-1)
    return birds.with_points(squares).mean().sqrt().tolist()
