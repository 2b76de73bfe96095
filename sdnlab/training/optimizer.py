"""The optimisers: Muon (Jordan et al., 2024) for hidden matrices, and AdamW for all else."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sdnlab.training.precision import has_bfloat16
from sdnlab.training.task import Schedule

# Multiplications in a Newton-Schulz step. More padding costs more than another stack.
_MAX_PADDING_ON_CPU, _MAX_PADDING_ON_CARD = 1 << 20, 1 << 30


def optimizers_for(
    model: nn.Module, schedule: Schedule, *, low_momentum: bool = False
) -> list[torch.optim.Optimizer]:
    """Return optimisers whose rate may be a tensor, and whose steps can be captured.

    `low_momentum` suits a critic, whose objective keeps moving.
    """
    options: dict[str, Any] = {"fused": True, "capturable": next(model.parameters()).is_cuda}
    if schedule.optimizer == "adam":
        return [torch.optim.Adam(model.parameters(), **options)]
    hidden: list[Tensor] = []
    rest: list[Tensor] = []
    for name, tensor in model.named_parameters():
        wide = tensor.ndim == 2 and min(tensor.shape) >= 16 and not name.startswith("output.")
        (hidden if wide else rest).append(tensor)
    beta, momentum = (0.5, 0.5) if low_momentum else (0.9, 0.95)
    adam = torch.optim.AdamW(rest, betas=(beta, 0.99), weight_decay=0, **options)
    if not hidden:
        return [adam]
    return [adam, Muon(hidden, schedule.learning_rate, schedule.weight_decay, momentum)]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose step has all its singular values near 1. For matrices only.

    The step is scaled to the size of AdamW's, so that the two can share a learning rate.
    torch's own takes one matrix at a time, and always in bfloat16, which most CPUs emulate.
    """

    def __init__(
        self, matrices: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.95
    ):
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            matrices = group["params"]
            for matrix in matrices:
                if "velocity" not in self.state[matrix]:
                    self.state[matrix]["velocity"] = torch.zeros_like(matrix)
            velocities = [self.state[matrix]["velocity"] for matrix in matrices]
            gradients = [matrix.grad for matrix in matrices]
            torch._foreach_lerp_(velocities, gradients, 1 - group["momentum"])
            steps = torch._foreach_lerp(gradients, velocities, group["momentum"])
            for stack in _stacks(steps):
                _orthogonalise_together(stack)
            torch._foreach_mul_(steps, [0.2 * max(matrix.shape) ** 0.5 for matrix in matrices])
            torch._foreach_add_(steps, matrices, alpha=group["weight_decay"])
            torch._foreach_mul_(steps, group["lr"])
            torch._foreach_sub_(matrices, steps)


def orthogonalised(stack: Tensor) -> Tensor:
    """Return about U Vᵀ for each matrix U S Vᵀ of `[B, rows, columns]`, by Newton-Schulz steps."""
    x = stack / torch.linalg.vector_norm(stack, dim=(1, 2), keepdim=True).clamp_min(1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def _orthogonalise_together(matrices: list[Tensor]) -> None:
    """Orthogonalise matrices in place, as one stack. Its padding of zeros changes none of them."""
    dtype = torch.bfloat16 if has_bfloat16(matrices[0].device) else None
    stack = matrices[0].new_zeros(len(matrices), *_padded_shape(matrices), dtype=dtype)

    def corners(stack: Tensor) -> list[Tensor]:
        return [each[: len(m), : m.shape[1]] for each, m in zip(stack, matrices, strict=True)]

    torch._foreach_copy_(corners(stack), matrices)
    torch._foreach_copy_(matrices, corners(orthogonalised(stack)))


def _stacks(matrices: Sequence[Tensor]) -> list[list[Tensor]]:
    """Return wide views of the matrices, in groups whose padding costs less than their launches."""
    room = _MAX_PADDING_ON_CPU if matrices[0].is_cpu else _MAX_PADDING_ON_CARD
    wide = (matrix.T if len(matrix) > matrix.shape[1] else matrix for matrix in matrices)
    stacks: list[list[Tensor]] = [[]]
    for matrix in sorted(wide, key=lambda matrix: _cost(*matrix.shape)):
        joined = [*stacks[-1], matrix]
        padded = len(joined) * _cost(*_padded_shape(joined))
        if padded - sum(_cost(*each.shape) for each in joined) > room:
            stacks.append([])
        stacks[-1].append(matrix)
    return stacks


def _padded_shape(matrices: Sequence[Tensor]) -> tuple[int, int]:
    return max(m.shape[0] for m in matrices), max(m.shape[1] for m in matrices)


def _cost(rows: int, columns: int) -> int:
    return rows**2 * (rows + 2 * columns)
