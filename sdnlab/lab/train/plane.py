"""A data set of more than three dimensions, by two of its columns or principal components."""

from collections.abc import Sequence
from typing import Self, TypeGuard

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.clouds import Dataset
from sdnlab.measure import Measure
from sdnlab.projection import principal_plane

COMPONENTS = ("PC 1", "PC 2")

_FITTED = 4000  # atoms


class Plane:
    """Every cloud of a data set is shown by the same axes, and within the square ±½."""

    def __init__(self, parts: Sequence[NDArray], columns: Sequence[str]):
        """Fit the axes to some rows of all these arrays."""
        every = np.concatenate([p[:: max(1, len(p) // _FITTED)] for p in parts], dtype=np.float64)
        some, dimension = every[:: max(1, len(every) // (4 * _FITTED))], every.shape[1]
        self.names = (*COMPONENTS, *(columns or (f"column {k}" for k in range(dimension))))
        self._centre = np.median(some, 0)
        self._scale = np.where((gap := abs(some - self._centre).mean(0)) > 0, gap, 1)
        axes = principal_plane(scaled := self._scaled(some))[1]
        self._axes = np.hstack([axes, np.eye(dimension)])
        self._ends = np.quantile(np.hstack([scaled @ axes, scaled]), [0.002, 0.998], 0)

    @classmethod
    def of(cls, data: Dataset) -> Self:
        sides = data.train, data.train.after
        return cls([side.points for side in sides if side is not None], data.columns)

    def __call__(self, cloud: Measure, across: str = "", up: str = "") -> Measure:
        chosen = [self.names.index(n) if n in self.names else k for k, n in enumerate((across, up))]
        places = self._scaled(cloud.points.detach().numpy()) @ self._axes[:, chosen]
        low, high = self._ends[:, chosen]
        places = 0.84 * (places - (low + high) / 2) / np.where(high > low, high - low, 1)
        return cloud.with_points(torch.from_numpy(places.clip(-0.48, 0.48)))

    def _scaled(self, points: NDArray) -> NDArray:
        """Heavy tails are drawn in, or a few cells would leave the rest in one spot."""
        return np.arcsinh((points - self._centre) / self._scale / 2)


def is_wide(data: object) -> TypeGuard[list[Dataset]]:
    return isinstance(data, list) and data[0].train.dimension > 3
