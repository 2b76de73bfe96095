"""Any torch module from a measure to logits, as the Classify lab can use it."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

from sdnlab.errors import InputError
from sdnlab.measure import Measure
from sdnlab.models import Classifier, Model, Scaling


@lru_cache(maxsize=16)
def as_classifier(network: Any, classes: tuple[str, ...], extent: float) -> Any:
    if isinstance(network, Classifier) and classes in ((), tuple(network.classes)):
        if network.dimension not in (2, 3):
            raise InputError(f"the lab shows 2-D and 3-D clouds, not {network.dimension}-D ones")
        return network
    if isinstance(network, Classifier):
        raise InputError(f"this classifier has its own classes: {', '.join(network.classes)}")
    return ModuleClassifier(network, classes, extent)


def checked(network: object) -> object:
    if isinstance(network, Model) or not callable(network):
        raise InputError(
            f"the network must be a module from a Measure to logits, not a {type(network).__name__}"
        )
    return network


class _NoLogits(InputError):
    """The network ran, but what it gave is no answer."""


class ModuleClassifier:
    """Runs a module as a classifier, in eval mode. It makes no copy, so the lab sees it learn."""

    columns: tuple[str, ...] = ()

    def __init__(self, network: Any, classes: Sequence[str], extent: float):
        self._network, self._lock = network, threading.Lock()
        self.dimension, self._batched, outputs = self._probe()
        if classes and len(classes) != outputs:
            raise InputError(
                f"the network gives {outputs} logits, but {len(classes)} classes are named"
            )
        self.classes = [str(name) for name in classes or range(outputs)]
        self.scaling = Scaling("fixed", (0.0,) * self.dimension, (extent / 2.5,) * self.dimension)

    @torch.no_grad()
    def predict(self, cloud: Measure) -> Tensor:
        return self._logits(cloud).softmax(-1)

    @torch.enable_grad()
    def influence(self, cloud: Measure) -> Tensor:
        """Return what `Classifier.influence` does, which is zero if the network ignores weights."""
        weights = cloud.weights.clone().requires_grad_()
        logits = self._logits(Measure(cloud.points, weights))
        top = torch.arange(len(logits)) == logits.argmax()
        odds = logits[top].sum() - logits[~top].logsumexp(0) + 0 * weights.sum()
        return torch.autograd.grad(odds, weights)[0]

    def _logits(self, cloud: Measure) -> Tensor:
        try:
            logits = self._call(cloud, self._batched)
        except Exception as error:
            raise InputError(f"The network failed on this cloud: {error}") from error
        if not logits.isfinite().all():
            raise InputError("The network’s logits for this cloud are NaN or infinite.")
        return logits

    def _call(self, cloud: Measure, batched: bool) -> Tensor:
        modules = list(self._network.modules()) if isinstance(self._network, nn.Module) else []
        like = next((p for module in modules for p in module.parameters()), torch.zeros(()))
        with self._lock:
            modes = [module.training for module in modules]
            try:
                for module in modules:
                    module.training = False
                logits = self._network((Measure.stack([cloud]) if batched else cloud).to(like))
            finally:
                for module, mode in zip(modules, modes, strict=True):
                    module.training = mode
        if (
            not isinstance(logits, Tensor)
            or logits.shape[:-1] != ((1,) if batched else ())
            or logits.numel() < 2
        ):
            shape = list(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise _NoLogits(
                f"the network must give a logit for each of two or more classes, not {shape}"
                + ("; end it with nn.Integrate" if isinstance(logits, Measure) else "")
            )
        return logits.flatten().float().cpu()

    @torch.no_grad()
    def _probe(self) -> tuple[int, bool, int]:
        """Return its clouds' dimension, whether it needs a batch, and its number of logits."""
        faults, known = [], getattr(self._network, "dimension", None)
        for dimension in [known] if known in (2, 3) else [2, 3]:
            cloud = Measure(torch.randn(37, dimension, generator=torch.Generator().manual_seed(0)))
            for batched in (True, False):
                try:
                    return dimension, batched, len(self._call(cloud, batched))
                except Exception as error:
                    faults.append(error)
        if wrong := next((fault for fault in faults if isinstance(fault, _NoLogits)), None):
            raise wrong
        raise InputError(
            f"the network reads neither a 2-D nor a 3-D cloud: {faults[0]}"
        ) from faults[0]
