"""Σ_j w_j ψ(|p_i − p_j|)(v_j − v_i), the pull on each bird of a flock, in O(n) memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sdnlab.kernels import backend
from sdnlab.kernels.gpu import MOST_AXES, Kernel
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
    birds: Tensor, w: Tensor, psi: Falloff, *, kick: float, dt: float, steps: int, fast: bool
) -> Tensor:
    """Repeat v += kick · pull and then p += dt · v, `steps` times, on rows (p, v) `[B, n, 2d]`.

    With `fast`, a float64 state too may have its pair sums made in float32.
    """
    d, single, course = birds.shape[-1] // 2, w.float() if fast else w, (psi, kick, dt, steps)
    if not _wants_graph(birds, w):
        work = steps * (1000 + w.numel() * w.shape[1] // 8)  # a step in torch has a fixed cost too
        if d <= 3 and backend.compiled(work, single):
            return _in_own_frame(_by_loops, birds, single, *course)
        if d <= MOST_AXES and KERNEL.serves(single):
            return KERNEL.attempt(w.device, KERNEL.fast, KERNEL.plain, birds, w, *course)
    return _by_torch(birds, w, *course)


def _wants_graph(*tensors: Tensor) -> bool:
    return torch.is_grad_enabled() and any(t.requires_grad for t in tensors)


def _in_own_frame(
    way: Callable[..., Tensor],
    birds: Tensor,
    w: Tensor,
    psi: Falloff,
    kick: float,
    dt: float,
    steps: int,
) -> Tensor:
    """Fly a float64 state in the flock's frame, where float32 is enough for the pair sums."""
    origin = middle(birds, w).double()
    moved = way(birds - origin, w, psi, kick, dt, steps)
    centre, drift = origin.chunk(2, -1)
    return (moved + torch.cat([centre + steps * dt * drift, drift], -1)).to(birds.dtype)


def _by_loops(birds: Tensor, w: Tensor, psi: Falloff, kick: float, dt: float, steps: int) -> Tensor:
    state = birds.mT.contiguous()
    for arrays in zip(*backend.arrays(*state.chunk(2, 1), w.contiguous()), strict=True):
        for part in backend.bursts(steps, w.shape[1] ** 2):
            backend.loops().align_birds(*arrays, *psi, kick, dt, part.stop - part.start)
    return state.mT.contiguous()


def _by_triton(
    birds: Tensor, w: Tensor, psi: Falloff, kick: float, dt: float, steps: int
) -> Tensor:
    from sdnlab.kernels.gpu.pairs import flock_steps

    if steps == 1 and birds.dtype == torch.float32:  # a frame could add no digit to their gaps
        return flock_steps(birds, w, psi, kick, dt, steps)
    return _in_own_frame(flock_steps, birds, w.float(), psi, kick, dt, steps)


def _by_torch(birds: Tensor, w: Tensor, psi: Falloff, kick: float, dt: float, steps: int) -> Tensor:
    (p, v), wants_graph = birds.chunk(2, -1), _wants_graph(birds, w)
    for _ in range(steps):
        v = v + kick * _pull(p, v, w, psi, wants_graph)
        p = p + dt * v
    return torch.cat([p, v], -1)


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


def _sample(generator: torch.Generator) -> tuple[Any, ...]:
    birds = torch.randn(2, 131, 4, generator=generator)
    w = torch.rand(2, 131, generator=generator)
    return birds, w / w.sum(1, keepdim=True), Falloff(0.7, 1, 0.6), 0.9, 0.5, 2


KERNEL = Kernel("a flock's step", _by_triton, _by_torch, _sample)
