"""Mixed precision where it is safe: in wide dense layers, and in no sum or distance over atoms."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

_WIDE = 32


def has_bfloat16(device: torch.device) -> bool:
    """Return whether this card multiplies in bfloat16. torch answers for the current one."""
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return torch.cuda.is_bf16_supported(including_emulation=False)


@contextmanager
def mixed_precision(model: nn.Module) -> Iterator[None]:
    """Make wide `Linear` layers multiply in bfloat16, which needs no scaling of the loss.

    Autocast over the whole model would also round the coordinates and the blocks' running sums.
    """
    layers = [
        layer
        for layer in model.modules()
        if isinstance(layer, nn.Linear) and min(layer.weight.shape) >= _WIDE
    ]
    for layer in layers:
        vars(layer)["forward"] = partial(_in_bfloat16, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


def _in_bfloat16(layer: nn.Linear, x: Tensor) -> Tensor:
    # Autocast too asks the current card whether it has bfloat16.
    with torch.cuda.device_of(x), torch.autocast(x.device.type, torch.bfloat16):
        return nn.Linear.forward(layer, x).to(x.dtype)
