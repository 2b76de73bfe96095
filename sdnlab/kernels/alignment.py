"""Σ_j w_j ψ(|p_i − p_j|)(v_j − v_i), the pull on each bird of a flock, in O(n) memory."""

from typing import NamedTuple

import torch
from torch import Tensor

from sdnlab.kernels import backend
from sdnlab.kernels.memory import recomputed
from sdnlab.sums import middle

_PAIRS = 1 << 16  # in one piece on the CPU, to stay in the cache


class Falloff(NamedTuple):
    """ψ(r) = (1 + (r / reach)^(2 · inner))^−outer, where one of the two exponents is 1."""

    reach: float
    inner: float
    outer: float

    def __call__(self, squared_distance: Tensor) -> Tensor:
        s = squared_distance / self.reach**2
        if self.inner != 1:  # the power has no finite slope at zero
            s = (s.where(s > 0, 1).log() * self.inner).exp().where(s > 0, 0)
        return ((1 + s).log() * -self.outer).exp()


def fly(
    p: Tensor, v: Tensor, w: Tensor, psi: Falloff, *, kick: float, dt: float, steps: int, fast: bool
) -> tuple[Tensor, Tensor]:
    """`steps` times: v += kick · pull, then p += dt · v. `p`, `v` are `[B, n, d]`, `w` `[B, n]`.

    With `fast`, a float64 state too may have its pair sums made in float32.
    """
    wants_graph = torch.is_grad_enabled() and any(t.requires_grad for t in (p, v, w))
    single = w.float() if fast else w
    work = steps * (1000 + w.numel() * w.shape[1] // 8)  # a step in torch has a fixed cost too
    if wants_graph or p.shape[-1] > 3 or not backend.compiled(work, single):
        for _ in range(steps):
            v = v + kick * _pull(p, v, w, psi, wants_graph)
            p = p + dt * v
        return p, v

    # In the frame of the flock, where float32 is precise enough for the pair sums.
    centre, drift = (middle(t, w).double() for t in (p, v))
    places, speeds = (p - centre).mT.contiguous(), (v - drift).mT.contiguous()
    for arrays in zip(*backend.arrays(places, speeds, single.contiguous()), strict=True):
        for part in backend.bursts(steps, w.shape[1] ** 2):
            backend.loops().align_birds(*arrays, *psi, kick, dt, part.stop - part.start)
    return (places.mT + centre + steps * dt * drift).to(p.dtype), (speeds.mT + drift).to(v.dtype)


def _pull(p: Tensor, v: Tensor, w: Tensor, psi: Falloff, wants_graph: bool) -> Tensor:
    v = v - middle(v, w)
    sources = torch.cat([v, torch.ones_like(v[..., :1])], -1) * w.unsqueeze(-1)

    def rows(own_p: Tensor, own_v: Tensor) -> Tensor:
        gaps = (own_p[..., k, None] - p[..., None, :, k] for k in range(p.shape[-1]))
        sums = psi(sum((gap * gap for gap in gaps), start=p.new_zeros(()))) @ sources
        return sums[..., :-1] - sums[..., -1:] * own_v

    height = max(1, (_PAIRS if p.is_cpu else backend.CHUNK) // w.numel())
    piece = recomputed(rows) if wants_graph else rows
    return torch.cat(list(map(piece, p.split(height, 1), v.split(height, 1))), 1)
