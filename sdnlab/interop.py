"""For a torch loop of one's own: batches for a DataLoader, and a model as a plain graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data._utils.collate import collate as collate_by
from torch.utils.data._utils.collate import default_collate_fn_map

from sdnlab import kernels
from sdnlab.errors import InputError
from sdnlab.measure import Measure


def collate(items: Sequence[Any]) -> Any:
    """Collate a DataLoader's items as torch does, and pad their clouds into one batch."""
    rules = {Measure: lambda clouds, **_: Measure.stack(clouds), **default_collate_fn_map}
    return collate_by(items, collate_fn_map=rules)


def export(model: nn.Module, example: Measure) -> torch.export.ExportedProgram:
    """Export the model as a graph from `points` and `weights`, for any number of points.

    It runs without sdnlab, in the `example`'s dtype, on a batch of any size if that is a batch.
    Columns go by position, and nothing is checked. A measure is returned as its points.
    """
    if example.size < 2 or (example.batched and len(example) < 2):
        raise InputError("torch takes a size of 1 as fixed: give a larger example")
    free = dict.fromkeys(range(1 + example.batched), torch.export.Dim.DYNAMIC)
    given = example.points.detach().clone(), example.weights.detach().clone()
    with kernels.use("torch"):
        graph = _OnTensors(model).eval()  # an older torch is strict unless it is told otherwise
        return torch.export.export(graph, given, dynamic_shapes=(free, free), strict=False)


class _OnTensors(nn.Module):
    def __init__(self, model: nn.Module):
        super().__init__()
        self.model = model

    def forward(self, points: Tensor, weights: Tensor) -> Tensor:
        answer = self.model(Measure._trusted(points, weights / weights.sum(-1, keepdim=True)))
        return answer.points if isinstance(answer, Measure) else answer
