"""How a committee trains: each member leaves out a fifth of the clouds, and is scored on those."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.data.clouds import Clouds
from sdnlab.data.folds import assign_folds
from sdnlab.devices import sent
from sdnlab.measure import Measure
from sdnlab.models.committee import EACH, KINDS, Committee, Vote
from sdnlab.models.encoder import Encoder
from sdnlab.nn.inputs import cast

Loss = Callable[[Tensor], Tensor]
"""A function from the outputs `[..., B, outputs]` for some clouds to their losses `[..., B]`."""

_SHARE_PENALTY = 4.0  # on unequal shares of the vote, in units of one cloud's loss
_SCORED_ATOMS = 8192  # atoms of a cloud


class Bagging:
    """Keeps each member of a committee from its own fold of the training clouds."""

    def __init__(self, model: Encoder, clouds: Clouds, seed: int, *, is_new: bool):
        assert isinstance(model.trunk, Committee) and isinstance(model.output, Vote)
        self.model, self.trunk, self.vote, self.clouds = model, model.trunk, model.output, clouds
        self.folds = assign_folds(clouds, EACH, seed)
        if len(set(self.folds)) < 2:  # one group: nothing can be left out
            self.folds = np.full(len(clouds), -1)
        self.integrals = torch.empty(len(clouds), len(self.trunk.centre))
        for chosen, batch in clouds.batches():  # whole: a draw would have milder extremes
            self.integrals[chosen] = self.trunk.fixed(model.scaling(batch).to(torch.float32))
        if is_new:
            self.trunk.standardise(self.integrals)

    def bags(self, chosen: NDArray) -> tuple[Tensor, Tensor]:
        """Return the chosen clouds' fixed integrals, and each member's share of their loss."""
        seen = self.folds[chosen] != np.arange(EACH)[:, None]
        return self.integrals[chosen], torch.from_numpy(seen / (KINDS * (EACH - 1)))

    def losses(self, scaled: Measure, integrals: Tensor, shares: Tensor, *, loss: Loss) -> Tensor:
        """Return each cloud's mean loss in the members that see it, given its `bags`."""
        return (loss(self._votes(scaled, integrals)) * shares).sum((0, 1))

    def fit_shares(self, loss: Loss) -> None:
        """Give each kind of member the share of the vote that does best on its held-out clouds."""
        from scipy.optimize import minimize

        if self.folds.min() < 0:
            return
        unseen = torch.empty(KINDS, len(self.clouds), self.vote.out_features, dtype=torch.float64)
        with torch.no_grad():
            for chosen, batch in self.clouds.batches(_SCORED_ATOMS):
                scaled = cast(self.model, self.model.scaling(batch))
                votes = self._votes(scaled, sent(self.integrals[chosen], scaled.points))
                votes = votes.cpu().double()
                unseen[:, chosen] = votes[:, self.folds[chosen], np.arange(len(chosen))]

        def cost(values: NDArray) -> tuple[float, NDArray]:
            shares = torch.tensor(values, requires_grad=True)
            total = loss(unseen.movedim(0, -1) @ shares).sum()
            total = total + _SHARE_PENALTY * (shares - 1 / KINDS).square().sum()
            return total.item(), torch.autograd.grad(total, shares)[0].numpy()

        found = minimize(cost, np.full(KINDS, 1 / KINDS), jac=True, bounds=[(0.02, 4)] * KINDS)
        self.vote.shares.copy_(torch.from_numpy(found.x).float())

    def _votes(self, scaled: Measure, integrals: Tensor) -> Tensor:
        pooled = torch.cat([self.trunk.learnt(scaled), integrals], -1)
        return self.vote.each(self.trunk.finish(pooled))
