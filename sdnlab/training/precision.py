"""Mixed precision where it is safe: in wide dense layers, and in no sum or distance over atoms."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

_WIDE = 32


@contextmanager
def mixed_precision(model: nn.Module) -> Iterator[None]:
    """Meanwhile, wide `Linear` layers multiply in bfloat16, which needs no scaling of the loss.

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
    with torch.autocast(x.device.type, torch.bfloat16):
        return nn.Linear.forward(layer, x).to(x.dtype)
