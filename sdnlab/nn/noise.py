"""Randomness as a block (§2.2): how a network turns a code into a measure."""

import numpy as np
import torch
from torch import Tensor, nn

from sdnlab.devices import sent
from sdnlab.errors import InputError
from sdnlab.measure import Measure
from sdnlab.nn.inputs import at_least, check


class AppendNoise(nn.Module):
    """X ↦ (X, U): each atom gains `dim` coordinates, its own draw of a standard Gaussian.

    A code, a tensor `[d]` or `[B, d]`, first becomes `n` equal atoms. The draws are made in eval
    mode too; pass a `generator`, on the input's device, to repeat them.

    Args:
        draws: in eval mode, split each atom among this many fixed draws, in row i·draws + k. The
            result is then a function of the measure, and not only in law.
    """

    fixed: Tensor | None

    def __init__(self, dim: int, *, n: int = 100, draws: int | None = None):
        super().__init__()
        at_least(1, dim=dim, n=n)
        self.dim, self.n = dim, n
        self.register_buffer("fixed", None if draws is None else _standard_draws(draws, dim))

    def forward(
        self,
        source: Measure | Tensor,
        *,
        n: int | None = None,
        generator: torch.Generator | None = None,
    ) -> Measure:
        if isinstance(source, Tensor):
            if source.ndim not in (1, 2):
                raise InputError(f"a code must have shape [d] or [B, d], not {list(source.shape)}")
            n = self.n if n is None else n
            at_least(1, n=n)
            source = _copies(source, n)
        check(self, source)
        x = source.points
        if self.fixed is not None and not self.training:
            draws, atoms = len(self.fixed), source.size
            noise = sent(self.fixed, x).repeat(atoms, 1).expand(*x.shape[:-2], -1, -1)
            points = torch.cat([x.repeat_interleave(draws, -2), noise], -1)
            return Measure._trusted(points, source.weights.repeat_interleave(draws, -1) / draws)
        noise = torch.randn(
            *x.shape[:-1], self.dim, generator=generator, dtype=x.dtype, device=x.device
        )
        return source.with_points(torch.cat([x, noise], -1))

    def extra_repr(self) -> str:
        return f"{self.dim}, n={self.n}"


def _standard_draws(count: int, dim: int) -> Tensor:
    """Return Gaussian draws `[count, dim]`, with mean 0 and variance 1 in each column."""
    at_least(2, draws=count)
    draws = np.random.default_rng(0).standard_normal((count, dim))
    return torch.tensor((draws - draws.mean(0)) / draws.std(0), dtype=torch.float32)


def _copies(code: Tensor, n: int) -> Measure:
    """Return a measure of `n` equal atoms at the code.

    On a GPU its values are not checked, since that would make the host wait.
    """
    points = code.unsqueeze(-2).expand(*code.shape[:-1], n, -1)
    if code.is_cpu or not code.numel() or code.dtype not in (torch.float32, torch.float64):
        return Measure(points)
    return Measure._trusted(points, points.new_full(points.shape[:-1], 1 / n))
