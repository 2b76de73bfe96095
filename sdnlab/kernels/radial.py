"""Σ_j w_j F(|x − y_j|) and its gradient in x, for a sum of simple profiles F, in O(n) memory."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from sdnlab.kernels import backend
from sdnlab.kernels.gpu import MOST_AXES, Kernel
from sdnlab.kernels.memory import recomputed
from sdnlab.sums import middle

_PAIRS = 1 << 16  # in one piece on the CPU, to stay in the cache
_KINDS = ("power", "gaussian", "exponential")


class Term(NamedTuple):
    """A profile F: `weight` times r^p / p (log r if p is 0), exp(−r² / 2p²) or exp(−r / p)."""

    kind: Literal["power", "gaussian", "exponential"]
    weight: float | Tensor
    p: float

    def __call__(self, s: Tensor) -> tuple[Tensor, Tensor]:
        """Return F and F′(r) / r, from s = r²."""
        c, p = self.weight, self.p
        if self.kind == "power":
            slope = c * s ** (p / 2 - 1)
            return slope * s / p if p else c / 2 * s.log(), slope
        if self.kind == "gaussian":
            bump = (s * (-0.5 / p**2)).clamp_min(-40).exp()  # exp is slow where it underflows
            return c * bump, -c / p**2 * bump
        r = s.sqrt()
        bump = c * (-r / p).clamp_min(-40).exp()
        return bump, -bump / (p * r)


def radial_field(
    at: Tensor, y: Tensor, w: Tensor, terms: Sequence[Term], softening: float
) -> tuple[Tensor, Tensor]:
    """Return the values `[m]` and the gradients `[m, d]` of the sum, at places `at` `[m, d]`.

    The distance is softened: r² = |x − y|² + softening².
    """
    learnt = [term.weight for term in terms if isinstance(term.weight, Tensor)]
    tensors = [at, y, w, *learnt]
    wants_graph = torch.is_grad_enabled() and any(t.requires_grad for t in tensors)
    if not wants_graph and y.shape[1] == 2 and backend.compiled(len(at) * len(y), *tensors):
        return _by_loops(at, y, w, terms, softening)
    if wants_graph or learnt or y.shape[1] > MOST_AXES:  # to read a weight, the host would wait
        both = _by_torch(at, y, w, terms, softening, wants_graph)
    else:
        both = KERNEL(at, y, w, terms, softening)
    return both[:, 0], both[:, 1:]


def _by_loops(
    at: Tensor, y: Tensor, w: Tensor, terms: Sequence[Term], softening: float
) -> tuple[Tensor, Tensor]:
    table = at.new_tensor([[_KINDS.index(t.kind), float(t.weight), t.p] for t in terms])
    values, gradients = at.new_empty(len(at)), at.new_empty(at.shape)
    sources = backend.arrays(y.T.contiguous(), w.contiguous(), table)
    for part in backend.bursts(len(at), len(y)):
        own, *results = backend.arrays(at[part].contiguous(), values[part], gradients[part])
        backend.loops().sum_profiles(own, *sources, softening**2, *results)
    return values, gradients


def _by_triton(at: Tensor, y: Tensor, w: Tensor, terms: Sequence[Term], softening: float) -> Tensor:
    from sdnlab.kernels.gpu.pairs import radial_sums

    named = [(t.kind if t.p else "logarithm", float(t.weight), t.p) for t in terms]
    twos = (named[k : k + 2] for k in range(0, len(named), 2))
    first, *others = (radial_sums(at, y, w, softening, *two) for two in twos)
    return sum(others, first)


def _by_torch(
    at: Tensor,
    y: Tensor,
    w: Tensor,
    terms: Sequence[Term],
    softening: float,
    wants_graph: bool = False,
) -> Tensor:
    """Return `[m, 1 + d]`: each value, and its gradient."""

    def profiles(squares: Tensor) -> Iterator[Tensor]:
        parts = zip(*(term(squares + softening**2) for term in terms), strict=True)
        return (sum(others, first) for first, *others in parts)

    def by_gaps(x: Tensor) -> Tensor:
        gaps = x.T.unsqueeze(2) - y.T.contiguous().unsqueeze(1)
        profile, slope = profiles(squares := gaps.square().sum(0))
        slope = slope.where(squares > 0, 0)  # where a pair coincides, it may be infinite
        return torch.cat([(profile * w).sum(1, keepdim=True), (slope * w * gaps).sum(2).T], 1)

    def by_products(x: Tensor) -> Tensor:
        profile, slope = profiles(squared_distances(x, y))
        sums = slope @ (pad(y, (0, 1), value=1) * w.unsqueeze(1))
        return torch.cat([profile @ w.unsqueeze(1), sums[:, -1:] * x - sums[:, :-1]], 1)

    rows, room = by_gaps, min(_PAIRS if at.is_cpu else backend.CHUNK, backend.CHUNK // y.shape[1])
    # Far quicker for a learnt flow, and precise enough where no slope is steep.
    if all(term.kind == "gaussian" for term in terms) and (wants_graph or y.shape[1] > 3):
        centre = middle(y, w)
        at, y = at - centre, y - centre
        rows, room = by_products, _PAIRS if at.is_cpu else backend.CHUNK
    pieces = at.split(max(1, room // len(y)))
    return torch.cat(list(map(recomputed(rows) if wants_graph and pieces[1:] else rows, pieces)))


def squared_distances(x: Tensor, y: Tensor) -> Tensor:
    """Return squared distances `[m, n]` by a matrix product: quick, but rough for close pairs."""
    squares = torch.addmm(y.square().sum(1), x, y.T, alpha=-2)
    return (squares + x.square().sum(1, keepdim=True)).clamp_min(0)


def _sample(generator: torch.Generator) -> tuple[Any, ...]:
    y, w = torch.randn(131, 2, generator=generator), torch.rand(131, generator=generator)
    powers = Term("power", 0.1, 3), Term("power", -0.5, 0)
    return y[:37], y, w, [*powers, Term("gaussian", 2, 0.7), Term("exponential", -1, 0.5)], 0.1


KERNEL = Kernel("a radial energy", _by_triton, _by_torch, _sample)
