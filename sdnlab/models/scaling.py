"""A model's preprocessing: from raw coordinates, in any units, to those that it was trained on."""

from dataclasses import dataclass
from typing import Literal

import torch

from sdnlab.errors import InputError
from sdnlab.measure import Measure, centred, mean_radius


@dataclass(frozen=True)
class Scaling:
    """How a cloud is centred and scaled.

    - "cloud": by its own mean and mean radius, so that position and size do not matter.
    - "axes": by its own mean and each axis's standard deviation, as in the paper.
    - "fixed": by `centre` and `scale`, so that a shift between clouds is kept. With `arcsinh`,
      each value v first becomes arcsinh(v / arcsinh), as in cytometry.
    """

    kind: Literal["cloud", "axes", "fixed"] = "cloud"
    centre: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    arcsinh: float | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("cloud", "axes", "fixed"):
            raise InputError(f"unknown scaling {self.kind!r}")
        if self.arcsinh is not None and self.kind != "fixed":
            raise InputError("arcsinh goes with the fixed scaling only")

    def __call__(self, cloud: Measure) -> Measure:
        x = cloud.points
        if self.kind == "fixed":
            x = (x / self.arcsinh).asinh() if self.arcsinh else x
            return cloud.with_points((x - x.new_tensor(self.centre)) / x.new_tensor(self.scale))
        x = centred(cloud).points
        unit = x.detach().abs().amax((-2, -1), keepdim=True).clamp_min(torch.finfo(x.dtype).tiny)
        x = x / unit  # so that no square overflows
        if self.kind == "cloud":
            spread = mean_radius(cloud.with_points(x))[..., None, None]
        else:
            spread = (cloud.weights.unsqueeze(-1) * x * x).sum(-2, keepdim=True)
            spread = spread.clamp_min(torch.finfo(x.dtype).tiny).sqrt()
        # A single point has no size, and a vertical 1 no width: what is left there is round-off.
        noise = 2 * torch.finfo(x.dtype).eps * cloud.mean().abs().amax(-1)[..., None, None]
        return cloud.with_points(x / spread.where(spread * unit > noise, torch.inf))

    def undo(self, scaled: Measure) -> Measure:
        """Back in the data's units, if the scaling is fixed; no other remembers them."""
        if self.kind != "fixed":
            return scaled
        x = scaled.points if scaled.points.is_mps else scaled.points.double()
        x = x * x.new_tensor(self.scale) + x.new_tensor(self.centre)
        return scaled.with_points(x.sinh() * self.arcsinh if self.arcsinh else x)
