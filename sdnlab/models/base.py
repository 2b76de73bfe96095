"""What a model must offer to be saved and loaded."""

from abc import ABC, abstractmethod
from typing import Any, Self

from torch import nn


class Model(nn.Module, ABC):
    """A network that takes raw clouds of this dimension, and can describe its own construction."""

    dimension: int

    @abstractmethod
    def config(self) -> dict[str, Any]:
        """All that `from_config` needs, ready for JSON."""

    @classmethod
    @abstractmethod
    def from_config(cls, config: dict[str, Any]) -> Self: ...
