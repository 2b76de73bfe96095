"""Definition 1, the elementary block, and its two special cases that need no pairs."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from sdnlab.devices import sent
from sdnlab.kernels import chunked_mean, relu_moment
from sdnlab.kernels.dense import is_unmodified
from sdnlab.measure import Measure, without_padding
from sdnlab.nn.inputs import at_least, batched, cast, check
from sdnlab.nn.interaction import relu_pair_mean
from sdnlab.nn.tensorize import Product
from sdnlab.sums import is_symbolic

_VALUES = 1 << 22  # for one cloud, in a piece of an integral


class Elementary(nn.Module):
    """y_i = Σ_j w_j f(x_i, x_j), with the weights kept (Definition 1).

    With `order=3` it is y_i = Σ_jk w_j w_k f(x_i, x_j, x_k), and so on (Remark 5). Time is
    O(n^order); `f` is evaluated in pieces, so memory is bounded in both passes.

    Args:
        f: a function or module from `order` tensors `[..., d]` to one `[..., r]`.
    """

    def __init__(self, f: Callable[..., Tensor], *, order: int = 2):
        super().__init__()
        at_least(2, order=order)
        self.f, self.order = f, order

    def forward(self, cloud: Measure) -> Measure:
        check(self, cloud)
        cloud = cast(self, cloud)
        others, weights = batched(without_padding(cloud))
        y = chunked_mean(self.f, batched(cloud)[0], others, weights, self.order)
        return _finite_padding(cloud.with_points(y if cloud.batched else y[0]))


class PushForward(nn.Module):
    """y_i = h(x_i), with the weights kept (Remark 4). `h` maps `[..., d]` to `[..., r]`."""

    def __init__(self, h: Callable[[Tensor], Tensor]):
        super().__init__()
        self.h = h

    def forward(self, cloud: Measure) -> Measure:
        check(self, cloud)
        cloud = cast(self, cloud)
        if isinstance(cloud, Product) and cloud.order == 2 and (linear := _fusable(self.h)):
            check(self, cloud, linear.in_features)
            return _relu_of_pairs(without_padding(cloud.factor), linear)
        return _finite_padding(cloud.with_points(_rows(self.h(cloud.points), cloud)))


class KeepPosition(nn.Module):
    """y_i = [p_i; block(x)_i], where the position p_i is the first `space` columns of x_i.

    A later `LocalInteraction` with that `space` then still finds neighbours by position.
    """

    def __init__(self, block: Callable[[Measure], Measure], space: int):
        super().__init__()
        at_least(1, space=space)
        self.block, self.space = block, space

    def forward(self, cloud: Measure) -> Measure:
        check(self, cloud)
        result = self.block(cloud)
        position = sent(cloud.points[..., : self.space], result.points)
        return result.with_points(torch.cat([position, result.points], -1))


class Integrate(nn.Module):
    """Σ_j w_j g(x_j), a tensor `[r]` or `[B, r]` (Remark 3). Without `g`, the mean.

    After `Tensorize` the product's atoms are never built: the sum takes O(n log n) time if `g` is
    `Sequential(Linear, ReLU)` on pairs, and is otherwise made in pieces.
    """

    def __init__(self, g: Callable[[Tensor], Tensor] | None = None):
        super().__init__()
        self.g = nn.Identity() if g is None else g

    def forward(self, cloud: Measure) -> Tensor:
        check(self, cloud)
        if isinstance(self.g, nn.Identity):
            return cloud.mean()
        if isinstance(cloud, Product):
            return self._over_product(cloud)
        cloud = cast(self, without_padding(cloud))
        if linear := _fusable(self.g):
            check(self, cloud, linear.in_features)
            means = _relu_mean(*batched(cloud), linear)
            return means if cloud.batched else means.squeeze(0)
        return cloud.with_points(_rows(self.g(cloud.points), cloud)).mean()

    def _over_product(self, product: Product) -> Tensor:
        factor = cast(self, without_padding(product.factor))
        x, w = batched(factor)
        linear = _linear_of_relu(self.g)
        if product.order == 2 and linear is not None:
            check(self, product, linear.in_features)
            a1, a2 = linear.weight.chunk(2, 1)
            y = relu_pair_mean(x, w, a1, a2, linear.bias)
        else:
            y = chunked_mean(lambda *atoms: self.g(torch.cat(atoms, -1)), x, x, w, product.order)
        return factor.with_points(y if factor.batched else y[0]).mean()


def _relu_mean(x: Tensor, w: Tensor, linear: nn.Linear) -> Tensor:
    """Return Σ_j w_j relu(linear(x_j)), by a fused kernel and in pieces of bounded size."""
    if is_symbolic(x.shape[1]) or x.shape[1] <= (atoms := _VALUES // linear.out_features or 1):
        return relu_moment(x, w, 1, linear)
    pieces = zip(x.split(atoms, 1), w.split(atoms, 1), strict=True)
    return torch.stack([relu_moment(*piece, 1, linear) for piece in pieces]).sum(0)


def _relu_of_pairs(factor: Measure, linear: nn.Linear) -> Measure:
    """Push a measure's pairs through a linear layer and a ReLU, with products for atoms alone."""
    x, w, (a1, a2) = factor.points, factor.weights, linear.weight.chunk(2, 1)
    y = nn.functional.linear(x, a1, linear.bias).unsqueeze(-2) + (x @ a2.T).unsqueeze(-3)
    weights = (w.unsqueeze(-1) * w.unsqueeze(-2)).flatten(-2)
    return Measure._trusted(y.relu_().flatten(-3, -2).to(w.dtype), weights)


def _rows(values: Tensor, cloud: Measure) -> Tensor:
    """Return a function's values as points, where a scalar for each atom has dimension 1."""
    return values.unsqueeze(-1) if values.shape == cloud.weights.shape else values


def _finite_padding(cloud: Measure) -> Measure:
    """Replace the padding's values by zero where they are not finite.

    A function may be infinite where the padding lies, and 0 × ∞ would spoil the next sum.
    """
    kept = cloud.points.isfinite() | (cloud.weights > 0).unsqueeze(-1)
    return cloud.with_points(cloud.points.where(kept, 0))


def _linear_of_relu(g: object) -> nn.Linear | None:
    match list(g) if type(g) is nn.Sequential else None:
        case [nn.Linear() as linear, nn.ReLU()]:
            return linear
    return None


def _fusable(g: object) -> nn.Linear | None:
    """Return the layer of a plain `Sequential(Linear, ReLU)`, unless a hook must see it called."""
    if not (isinstance(g, nn.Module) and (linear := _linear_of_relu(g))):
        return None
    is_hooked = any(each._forward_hooks or each._forward_pre_hooks for each in g.modules())
    return linear if is_unmodified(linear, nn.Linear) and not is_hooked else None
