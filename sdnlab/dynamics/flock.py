"""Cucker-Smale flocks (§4.3): one elementary block on phase space, and the limit of its steps."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

from sdnlab.arguments import as_number
from sdnlab.devices import CPU
from sdnlab.errors import InputError
from sdnlab.kernels import Falloff, fly
from sdnlab.measure import Measure, by_name, finite, without_padding
from sdnlab.nn.inputs import batched, check


class NoFlockError(InputError):
    """The birds never agree on one velocity, so their positions have no limit."""


class CuckerSmale(nn.Module):
    """One step of ṗ_i = v_i, v̇_i = K Σ_j w_j ψ(|p_i − p_j|)(v_j − v_i), on rows (p, v).

    Velocities are updated first, and positions move with the new ones. If K · dt > 1 the step is
    made in parts, so that a new velocity is always a mean of old ones and nothing can blow up.

    Args:
        coupling: K.
        kernel: "figures" is ψ = (1 + (r / reach)²)^−exponent, which drew the paper's figures;
            "text" is ψ = 1 / (1 + (r / reach)^exponent), which its text gives.
        reach: by default 0.7 for "figures" and 1 for "text", as in the paper.
    """

    def __init__(
        self,
        *,
        coupling: float = 0.2,
        kernel: Literal["figures", "text"] = "figures",
        reach: float | None = None,
        exponent: float = 0.6,
        dt: float = 1.3,
    ):
        super().__init__()
        if kernel not in ("figures", "text"):
            raise InputError(f"kernel must be 'figures' or 'text', not {kernel!r}")
        reach = {"figures": 0.7, "text": 1.0}[kernel] if reach is None else reach
        for name, value in (("coupling", coupling), ("exponent", exponent)):
            if not 0 <= value < math.inf:
                raise InputError(f"{name} must be finite and not negative, not {value}")
        for name, value in (("reach", reach), ("dt", dt)):
            if not 1e-15 <= value <= 1e15:
                raise InputError(f"{name} must be positive, from 1e-15 to 1e15, not {value}")
        if coupling * dt > 1e4:
            raise InputError("coupling × dt is over 10,000, and a step would take as many parts")
        self.coupling, self.kernel, self.dt = coupling, kernel, dt
        self.reach, self.exponent = reach, exponent

    def forward(self, cloud: Measure) -> Measure:
        check(self, cloud)
        return self._advance(velocities_last(cloud), 1, fast=False)

    @torch.no_grad()
    def limit(self, cloud: Measure, *, tolerance: float = 1e-4, patience: float = 2e4) -> Measure:
        """Return where the birds end up in the frame of their mean velocity: lim p_i − t·v̄.

        Args:
            tolerance: stop when no bird can move farther than this share of the flock's diameter.
            patience: give up after this many times 1 / K, the time in which neighbours agree.

        Raises:
            NoFlockError: if a group is parting for good, or patience runs out.
        """
        check(self, cloud)
        tolerance = as_number("tolerance", tolerance, 0)
        if not (isinstance(patience, float) and patience == math.inf):
            patience = as_number("patience", patience, 0)
        cloud = velocities_last(cloud)
        positions, _ = split_phase(self, cloud)
        if cloud.batched:
            clouds = (cloud[k] for k in range(len(cloud)))
            ends = [
                self.limit(one, tolerance=tolerance, patience=patience).points for one in clouds
            ]
            return cloud.with_points(torch.stack(ends))

        state = cloud if cloud.points.is_mps else cloud.to(torch.float64)
        d, elapsed = positions.shape[-1], 0.0
        while True:
            p, v = split_phase(self, state)
            state = state.with_points(torch.cat([p, v - state.mean()[d:]], -1))
            fate = self.fate(state, tolerance)
            if fate == "flocked":
                return cloud.with_points(finite(p.to(positions.dtype), wait=True))
            if fate == "parting":
                raise NoFlockError(
                    "the birds do not flock: they part faster than the coupling can ever undo"
                )
            if elapsed * self.coupling > patience:
                raise NoFlockError(
                    f"the birds do not flock by time {elapsed:,.0f}, though they may later: "
                    "more patience would tell"
                )
            if self.coupling * self.dt < 1e-6:
                raise InputError("coupling × dt is so small that the limit is too many steps away")
            steps = max(100, round(0.25 * elapsed / self.dt))  # a look costs as much as many steps
            state = self._advance(state, steps, fast=True)
            elapsed += steps * self.dt

    @torch.no_grad()
    def fate(
        self, cloud: Measure, tolerance: float = 1e-4
    ) -> Literal["flocked", "parting", "undecided"]:
        """Say whether a single flock has flocked, is parting for good, or is still undecided."""
        cloud = cloud.to(CPU)  # on a card, each of the many small questions below would be a wait
        p, v = (part[cloud.weights > 0] for part in split_phase(self, cloud))
        diameter, spread = ((part.amax(0) - part.amin(0)).norm().item() for part in (p, v))
        # Velocities agree at least as fast as the two farthest birds make them.
        rate = self.coupling * self._falloff()(p.new_tensor(diameter**2)).item()
        if spread <= tolerance * rate * diameter:
            return "flocked"
        return "parting" if self._parts_for_good(p, v) else "undecided"

    def _parts_for_good(self, p: Tensor, v: Tensor) -> bool:
        """Return whether a group is ahead and outruns all remaining pull, K ∫ ψ from the gap on."""
        if self.coupling == 0:
            return True
        psi = self._falloff()
        decay = 2 * psi.inner * psi.outer  # far away, ψ ≤ (r / reach)^−decay
        if decay <= 1:
            return False
        heading = nn.functional.normalize(v[(v - v[0]).norm(dim=-1).argmax()] - v[0], dim=0, eps=0)
        speeds, order = (v @ heading).sort()
        lead, cut = speeds.diff().max(0)
        places = p[order] @ heading
        gap = (places[cut + 1 :].min() - places[: cut + 1].max()).item()
        if gap <= self.reach:
            return False
        pull = self.coupling * gap * (gap / self.reach) ** -decay / (decay - 1)
        return bool(lead > pull * (speeds[-1] - speeds[0]) / lead)  # the fastest birds pull hardest

    def _falloff(self) -> Falloff:
        if self.kernel == "figures":
            return Falloff(self.reach, 1, self.exponent)
        return Falloff(self.reach, self.exponent / 2, 1)

    def _advance(self, cloud: Measure, steps: int, *, fast: bool) -> Measure:
        split_phase(self, cloud)
        x, w = batched(cloud)
        parts = max(1, math.ceil(self.coupling * self.dt))
        dt = self.dt / parts
        moved = fly(
            x, w, self._falloff(), kick=self.coupling * dt, dt=dt, steps=steps * parts, fast=fast
        )
        return cloud.moved(moved.view(cloud.points.shape))

    def extra_repr(self) -> str:
        names = ("coupling", "kernel", "reach", "exponent", "dt")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


def velocities_last(birds: Measure) -> Measure:
    """Put the velocities after the positions, if half of the columns are named like velocities."""
    names = birds.columns
    moving = [name for name in names if name.lower().startswith("v")]
    if not names or 2 * len(moving) != len(names):
        return birds
    return by_name(birds, [name for name in names if name not in moving] + moving) or birds


def split_phase(block: nn.Module, cloud: Measure) -> tuple[Tensor, Tensor]:
    """Split the birds' rows into their positions and their velocities."""
    check(block, cloud)
    if cloud.dimension % 2:
        raise InputError(
            "a bird is a position and a velocity, such as x, y, vx, vy, "
            f"but these points have dimension {cloud.dimension}"
        )
    d = cloud.dimension // 2
    return cloud.points[..., :d], cloud.points[..., d:]


def observe(birds: Measure) -> dict[str, float]:
    """Measure a single flock's velocity spread (root mean square), mean velocity and diameter.

    In 2-D the diameter is the widest of 32 directions: within 0.2% of the largest distance.
    """
    d = birds.dimension // 2
    p, v, mean = without_padding(birds).points[:, :d], birds.points[:, d:], birds.mean()[d:]
    if d == 2:
        angle = torch.arange(32, dtype=p.dtype, device=p.device) * torch.pi / 32
        low, high = (torch.stack([angle.cos(), angle.sin()], 1) @ p.T).aminmax(dim=1)
        widths = high - low
    else:
        widths = torch.cdist(p - p[0], p - p[0])
    spread = (birds.weights * (v - mean).square().sum(1)).sum().sqrt()
    readings = torch.stack([spread, mean[0], mean[1], widths.max()]).tolist()
    return dict(zip(("spread", "vx", "vy", "diameter"), readings, strict=True))
