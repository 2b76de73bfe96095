"""Stochastic Deep Networks: neural networks whose inputs and outputs are probability measures.

Each name is imported when it is first used, so that `sdnlab --help` need not wait for torch.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from sdnlab.errors import InputError, InputWarning

if TYPE_CHECKING:
    from sdnlab import dynamics, nn
    from sdnlab.interop import collate, export
    from sdnlab.io.opening import read
    from sdnlab.io.writing import write
    from sdnlab.measure import Measure
    from sdnlab.models import load, save
    from sdnlab.models.annotation import annotate, drivers
    from sdnlab.plotting import plot
    from sdnlab.transport import kernel_distance, sinkhorn, wasserstein

__all__ = [
    "InputError",
    "InputWarning",
    "Measure",
    "annotate",
    "collate",
    "drivers",
    "dynamics",
    "export",
    "kernel_distance",
    "load",
    "nn",
    "plot",
    "read",
    "save",
    "sinkhorn",
    "wasserstein",
    "write",
]

_HOMES = {
    "Measure": "measure",
    "annotate": "models.annotation",
    "drivers": "models.annotation",
    "collate": "interop",
    "export": "interop",
    "kernel_distance": "transport",
    "load": "models",
    "save": "models",
    "plot": "plotting",
    "read": "io.opening",
    "sinkhorn": "transport",
    "wasserstein": "transport",
    "write": "io.writing",
}

if not TYPE_CHECKING:  # to which any misspelt name would then seem to exist

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            globals()[name] = getattr(import_module(f"sdnlab.{_HOMES[name]}"), name)
            return globals()[name]
        if name.isidentifier() and not name.startswith("_") and find_spec(f"sdnlab.{name}"):
            return import_module(f"sdnlab.{name}")
        raise AttributeError(f"module 'sdnlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
