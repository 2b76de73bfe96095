"""The optimisers: Muon (Jordan et al., 2024) for hidden matrices, and AdamW for all else."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from sdnlab.training.task import Schedule


def optimizers_for(
    model: nn.Module, schedule: Schedule, *, nimble: bool = False
) -> list[torch.optim.Optimizer]:
    """`nimble` ones have little momentum, for a critic, whose aim keeps moving."""
    if schedule.optimizer == "adam":
        return [torch.optim.Adam(model.parameters())]
    hidden: list[Tensor] = []
    rest: list[Tensor] = []
    for name, tensor in model.named_parameters():
        wide = tensor.ndim == 2 and min(tensor.shape) >= 16 and not name.startswith("output.")
        (hidden if wide else rest).append(tensor)
    beta, momentum = (0.5, 0.5) if nimble else (0.9, 0.95)
    adam = torch.optim.AdamW(rest, betas=(beta, 0.99), weight_decay=0)
    if not hidden:
        return [adam]
    return [adam, Muon(hidden, schedule.learning_rate, schedule.weight_decay, momentum)]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose step has all its singular values near 1. For matrices only.

    The step is scaled to the size of AdamW's, so that the two can share a learning rate.
    It works in float32: torch's own works in bfloat16, which most CPUs emulate.
    """

    def __init__(
        self, matrices: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.95
    ):
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for matrix in group["params"]:
                velocity = self.state[matrix].setdefault("velocity", torch.zeros_like(matrix))
                velocity.lerp_(matrix.grad, 1 - group["momentum"])
                direction = orthogonalised(matrix.grad.lerp(velocity, group["momentum"]))
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.sub_(direction, alpha=0.2 * max(matrix.shape) ** 0.5 * group["lr"])


def orthogonalised(matrix: Tensor) -> Tensor:
    """About U Vᵀ for the matrix U S Vᵀ, by five Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
