"""Definition 2: the product of a measure with itself."""

from functools import cached_property

import torch
from torch import Tensor, nn

from sdnlab.measure import Measure
from sdnlab.nn.inputs import at_least, check


class Tensorize(nn.Module):
    """X ↦ X ⊗ X: the n² atoms (x_i, x_j), with weights w_i w_j, in row i·n + j.

    `order=3` gives X ⊗ X ⊗ X, and so on. The atoms are built only when something asks for the
    result's `.points` or `.weights`, which `Integrate` does not.
    """

    def __init__(self, *, order: int = 2):
        super().__init__()
        at_least(2, order=order)
        self.order = order

    def forward(self, cloud: Measure) -> Measure:
        check(self, cloud)
        if isinstance(cloud, Product):
            return Product(cloud.factor, cloud.order * self.order)
        return Product(cloud, self.order)


class Product(Measure):
    """The product measure of `order` independent copies of `factor`, built only on demand."""

    def __init__(self, factor: Measure, order: int):
        self.factor, self.order = factor, order

    @cached_property
    def points(self) -> Tensor:
        return self.factor.points[..., self._tuples(), :].flatten(-2)

    @cached_property
    def weights(self) -> Tensor:
        return self.factor.weights[..., self._tuples()].prod(-1)

    @property
    def size(self) -> int:
        return self.factor.size**self.order

    @property
    def dimension(self) -> int:
        return self.factor.dimension * self.order

    @property
    def batched(self) -> bool:
        return self.factor.batched

    def mean(self) -> Tensor:
        return torch.cat([self.factor.mean()] * self.order, -1)

    def to(self, target: Tensor | torch.dtype | torch.device | str) -> Measure:
        return Product(self.factor.to(target), self.order)

    def __repr__(self) -> str:
        return " ⊗ ".join([repr(self.factor)] * self.order)

    def _tuples(self) -> Tensor:
        atoms = torch.arange(self.factor.size, device=self.factor.points.device)
        return torch.stack(torch.meshgrid([atoms] * self.order, indexing="ij"), -1).flatten(0, -2)
