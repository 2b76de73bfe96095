"""The gradient of a learnt flow's energy on a batch, written out by hand.

A training step is spent on launching operations. This takes a third of those of
`LearntFlow.energy`, which differentiates the network by autograd and takes a cloud at a time.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from sdnlab.devices import constants


class BatchGradient:
    """∇V(x_i) + 2 Σ_j w_j ∇F(|x_i − y_j|), where F = Σ_k strength_k p_k exp(−r² / 2p_k²).

    V(x) is `output(hidden(2x))` + Σ_k stiffness_k x_k² / 2, and `hidden` is linear layers and SiLUs
    in turn.
    """

    def __init__(
        self,
        hidden: nn.Sequential,
        output: nn.Linear,
        stiffness: Tensor,
        strengths: Tensor,
        reaches: tuple[float, ...],
    ):
        layers = [layer for layer in hidden if isinstance(layer, nn.Linear)]
        self._weights = [2 * layers[0].weight, *(layer.weight for layer in layers[1:])]
        self._biases = [layer.bias for layer in layers]
        self._last, self._one = output.weight.T * self._weights[-1], output.weight.new_ones(())
        self._stiffness, self._count = stiffness, len(reaches)
        if reaches:
            widths = constants(reaches, self._one)
            self._rates, self._heights = -0.5 / widths[:, None] ** 2, 2 * strengths / widths

    def __call__(self, x: Tensor, shift: Tensor, y: Tensor, w: Tensor) -> Tensor:
        """Return the gradient at `x` `[B, n, d]`, among the atoms `y` `[B, m, d]` of weights `w`.

        `shift` `[B, 1, width]` is added to the first layer.
        """
        network = self._network(x, shift)
        if not self._count:
            return network + self._stiffness * x
        pushes = self._pushes(x, y, w)
        return (network + (self._stiffness - pushes.sum(2, keepdim=True)) * x).baddbmm(pushes, y)

    def _network(self, x: Tensor, shift: Tensor) -> Tensor:
        derivatives: list[Tensor] = []
        for weight, bias in zip(self._weights, self._biases, strict=True):
            z = linear(x, weight, bias) if derivatives else linear(x, weight, bias) + shift
            x = z * (gate := z.sigmoid())
            derivatives.append(x.lerp(self._one, gate))  # SiLU's derivative
        result = derivatives.pop() @ self._last
        for weight in self._weights[-2::-1]:
            result = (result * derivatives.pop()) @ weight
        return result

    def _pushes(self, x: Tensor, y: Tensor, w: Tensor) -> Tensor:
        """Return −2 w_j F′(r_ij) / r_ij, as `[B, n, m]`."""
        squares = squared_distances(x, y)
        exponents = self._rates * squares.view(1, -1)
        if x.is_cpu:  # where exp is slow to underflow
            exponents = exponents.clamp_min(-40)
        return (self._heights @ exponents.exp()).view_as(squares) * w.unsqueeze(1)


def squared_distances(x: Tensor, y: Tensor) -> Tensor:
    """Return `[B, n, m]` for scaled points. Round-off may leave one slightly below zero."""
    norms = x.square().sum(2, keepdim=True) + y.square().sum(2).unsqueeze(1)
    return torch.baddbmm(norms, x, y.mT, alpha=-2)
