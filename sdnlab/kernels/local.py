"""y_i = Σ_j a_ij relu(u_i + v_j), over each atom's neighbours j with their shares a_ij.

The CPU lists the pairs once, for every block of that radius. A GPU does without the list.
"""

from torch import Tensor

from sdnlab.kernels.listed import listed_mean
from sdnlab.kernels.neighbours import Neighbours, find_neighbours
from sdnlab.kernels.sorted import sorted_mean
from sdnlab.kernels.windowed import EVERY_PAIR, KERNEL, Windows, windowed_mean
from sdnlab.measure import has_values

Near = Neighbours | Windows


def find_near(points: Tensor, weights: Tensor, radius: float) -> Near:
    """Find each atom's neighbours, in the form that suits the device.

    `points` `[B, n, d]` must be centred, and `weights` are `[B, n]`.
    """
    few = not has_values(points) or (not points.is_cpu and points.shape[1] <= EVERY_PAIR)
    if few or KERNEL.serves(points, weights):
        return Windows(points / radius, weights)
    return find_neighbours(points, weights, radius)


def pair_mean(uv: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """Return the mean over all pairs, `[B, n, C]`, for `uv` `[B, n, 2, C]` and weights of sum 1.

    On a card, one launch that tries every pair of a small cloud is quicker than a sort.
    """
    if weights.requires_grad or not KERNEL.serves(uv, weights) or weights.shape[1] > EVERY_PAIR:
        return sorted_mean(uv.permute(2, 3, 0, 1), weights, bias)
    everywhere = Windows(weights.new_empty(*weights.shape, 0), weights)
    return local_mean(uv.flatten(0, 1), everywhere, bias).unflatten(0, weights.shape)


def local_mean(uv: Tensor, near: Near, bias: Tensor | None = None) -> Tensor:
    """Return the local means `[N, C]` of `uv` `[N, 2, C]`, for all N atoms of a batch.

    `bias` `[C]` is added to u.
    """
    bias = uv.new_zeros(uv.shape[-1]) if bias is None else bias
    if isinstance(near, Windows):
        return windowed_mean(uv, near, bias)
    return listed_mean(uv, near, bias)
