"""Randomness as a block (§2.2): how a network turns a code into a measure."""

import torch
from torch import Tensor, nn

from sdnlab.errors import InputError
from sdnlab.measure import Measure
from sdnlab.nn.inputs import at_least, check


class AppendNoise(nn.Module):
    """X ↦ (X, U): each atom gains `dim` coordinates, its own draw of a standard Gaussian.

    A code, a tensor `[d]` or `[B, d]`, first becomes `n` equal atoms. The draws are made in eval
    mode too; pass a `generator`, on the input's device, to repeat them.
    """

    def __init__(self, dim: int, *, n: int = 100):
        super().__init__()
        at_least(1, dim=dim, n=n)
        self.dim, self.n = dim, n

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
        noise = torch.randn(
            *x.shape[:-1], self.dim, generator=generator, dtype=x.dtype, device=x.device
        )
        return source.with_points(torch.cat([x, noise], -1))

    def extra_repr(self) -> str:
        return f"{self.dim}, n={self.n}"


def _copies(code: Tensor, n: int) -> Measure:
    """Return a measure of `n` equal atoms at the code.

    On a GPU its values are not checked, since that would make the host wait.
    """
    points = code.unsqueeze(-2).expand(*code.shape[:-1], n, -1)
    if code.is_cpu or not code.numel() or code.dtype not in (torch.float32, torch.float64):
        return Measure(points)
    return Measure._trusted(points, points.new_full(points.shape[:-1], 1 / n))
