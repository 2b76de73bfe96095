"""How a committee trains: each member without a fifth of the clouds, which then judge its kind."""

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

Loss = Callable[[NDArray, Tensor], Callable[[Tensor], Tensor]]
"""For the chosen clouds, a function from outputs `[..., B, outputs]` to losses `[..., B]`.

Their truth goes where the given tensor is at once: behind a card's queued work, a copy would wait.
"""

_DOUBT = 4.0  # how firmly the kinds' shares are held to being equal, in units of one cloud's loss
_JUDGED = 8192  # atoms of a cloud


class Bagging:
    def __init__(self, model: Encoder, clouds: Clouds, seed: int, *, fresh: bool):
        assert isinstance(model.trunk, Committee) and isinstance(model.output, Vote)
        self.model, self.trunk, self.vote, self.clouds = model, model.trunk, model.output, clouds
        self.folds = assign_folds(clouds, EACH, seed)
        if len(set(self.folds)) < 2:  # one group: nothing can be left out
            self.folds = np.full(len(clouds), -1)
        self.integrals = torch.empty(len(clouds), len(self.trunk.centre))
        for chosen, batch in clouds.batches():  # whole: a draw would have milder extremes
            self.integrals[chosen] = self.trunk.fixed(model.scaling(batch).to(torch.float32))
        if fresh:
            self.trunk.standardise(self.integrals)

    def losses(self, batch: Measure, chosen: NDArray, loss: Loss) -> Tensor:
        seen = torch.from_numpy(self.folds[chosen] != np.arange(EACH)[:, None]).float()
        seen, of = sent(seen, self._like), loss(chosen, self._like)
        return (of(self._votes(batch, chosen)) * seen).mean((0, 1)) * EACH / (EACH - 1)

    def weigh(self, loss: Loss) -> None:
        """Give each kind the share that does best on the clouds which its members never saw."""
        from scipy.optimize import minimize

        if self.folds.min() < 0:
            return
        unseen = torch.empty(KINDS, len(self.clouds), self.vote.out_features, dtype=torch.float64)
        with torch.no_grad():
            for chosen, batch in self.clouds.batches(_JUDGED):
                votes = self._votes(batch, chosen).cpu().double()
                unseen[:, chosen] = votes[:, self.folds[chosen], np.arange(len(chosen))]

        of = loss(np.arange(len(self.clouds)), unseen)

        def cost(values: NDArray) -> tuple[float, NDArray]:
            shares = torch.tensor(values, requires_grad=True)
            total = of(unseen.movedim(0, -1) @ shares).sum()
            total = total + _DOUBT * (shares - 1 / KINDS).square().sum()
            return total.item(), torch.autograd.grad(total, shares)[0].numpy()

        found = minimize(cost, np.full(KINDS, 1 / KINDS), jac=True, bounds=[(0.02, 4)] * KINDS)
        self.vote.shares.copy_(torch.from_numpy(found.x).float())

    @property
    def _like(self) -> Tensor:
        return self.vote.shares

    def _votes(self, batch: Measure, chosen: NDArray) -> Tensor:
        fixed = sent(self.integrals[chosen], self._like)
        learnt = self.trunk.learnt(cast(self.model, self.model.scaling(batch)))
        return self.vote.each(self.trunk.finish(torch.cat([learnt, fixed], -1)))
