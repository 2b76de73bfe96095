"""The gradient of a learnt flow's energy on a batch, written out by hand.

A card spends a training step on launching operations. This takes a third of those of
`LearntFlow.energy`, which differentiates the network by autograd and takes a cloud at a time.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from sdnlab.devices import constants
from sdnlab.kernels.backend import CHUNK


class BatchGradient:
    """∇V(x_i) + 2 Σ_j w_j ∇F(|x_i − x_j|), where F = Σ_k strength_k p_k exp(−r² / 2p_k²).

    V(x) is `output(hidden(2x))`, and `hidden` is linear layers and SiLUs in turn.
    """

    def __init__(
        self,
        hidden: nn.Sequential,
        output: nn.Linear,
        strengths: Tensor,
        reaches: tuple[float, ...],
    ):
        layers = [layer for layer in hidden if isinstance(layer, nn.Linear)]
        self._weights = [2 * layers[0].weight, *(layer.weight for layer in layers[1:])]
        self._biases = [layer.bias for layer in layers]
        self._last, self._one = output.weight.T * self._weights[-1], output.weight.new_ones(())
        self._count = len(reaches)
        if reaches:
            widths = constants(reaches, self._one)
            self._rates, self._heights = -0.5 / widths[:, None] ** 2, -2 * strengths / widths

    def fits(self, x: Tensor) -> bool:
        """Return whether the pairs, which are kept for the backward pass, are few enough."""
        return len(x) * x.shape[1] ** 2 * self._count <= CHUNK

    def __call__(self, x: Tensor, w: Tensor) -> Tensor:
        """Return the gradient `[B, n, d]` at points `[B, n, d]` with weights `[B, n]`."""
        return self._potential(x) + self._interaction(x, w) if self._count else self._potential(x)

    def _potential(self, x: Tensor) -> Tensor:
        derivatives = []
        for weight, bias in zip(self._weights, self._biases, strict=True):
            z = linear(x, weight, bias)
            x = z * (gate := z.sigmoid())
            derivatives.append(x.lerp(self._one, gate))  # SiLU's derivative
        result = derivatives.pop() @ self._last
        for weight in self._weights[-2::-1]:
            result = (result * derivatives.pop()) @ weight
        return result

    def _interaction(self, x: Tensor, w: Tensor) -> Tensor:
        norms = x.square().sum(2, keepdim=True)
        squares = torch.baddbmm(norms + norms.mT, x, x.mT, alpha=-2)
        exponents = self._rates * squares.view(1, -1)
        if x.is_cpu:  # where exp is slow to underflow
            exponents = exponents.clamp_min(-40)
        derivatives = (self._heights @ exponents.exp()).view_as(squares) * w.unsqueeze(1)
        return torch.baddbmm(derivatives.sum(2, keepdim=True) * x, derivatives, x, alpha=-1)
