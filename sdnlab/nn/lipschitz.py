"""Proven Lipschitz constants in W1 (Propositions 1 and 2)."""

import math

import torch
from torch import Tensor, nn

from sdnlab.errors import InputError
from sdnlab.nn.elementary import Integrate, PushForward
from sdnlab.nn.interaction import Interaction
from sdnlab.nn.tensorize import Tensorize


def lipschitz_bound(block: nn.Module) -> float:
    """Return an L with W1(block(a), block(b)) ≤ L · W1(a, b) for all measures a and b.

    Where the block gives a vector, the left side is the Euclidean distance. Constants multiply
    along a `Sequential`. A block with no proven bound raises an `InputError`.
    """
    match block:
        case nn.Sequential():
            return math.prod((lipschitz_bound(part) for part in block), start=1.0)
        case Interaction():  # moving the cloud moves both x_i and the x_j that it averages over
            return sum(_spectral_norm(half) for half in block.halves())
        case PushForward(h=nn.Module() as inner) | Integrate(g=nn.Module() as inner):
            return lipschitz_bound(inner)
        case Tensorize():
            return float(block.order)
        case nn.Linear():
            return _spectral_norm(block.weight)
        case nn.ReLU() | nn.Tanh() | nn.Identity():
            return 1.0
    raise InputError(
        f"no Lipschitz bound is known for this {type(block).__name__}. There is one for "
        "Interaction, Tensorize, and PushForward and Integrate of Linear, ReLU and Tanh layers"
    )


def _spectral_norm(matrix: Tensor) -> float:
    return torch.linalg.matrix_norm(matrix.detach().cpu().double(), 2).item()
