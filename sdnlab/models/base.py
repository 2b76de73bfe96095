"""What a model must offer to be saved and loaded, and how each receives a cloud."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from torch import nn

from sdnlab.errors import Advice, InputError
from sdnlab.io.names import key
from sdnlab.io.table import listing
from sdnlab.measure import Measure, by_name
from sdnlab.nn.inputs import check

TWO_ARCSINHS = Advice(
    "the model takes raw values, and applies its own arcsinh: drop the arcsinh option",
    "arcsinh",
)


class Model(nn.Module, ABC):
    """A network that takes raw clouds of this dimension, and can describe its own construction."""

    dimension: int

    @abstractmethod
    def config(self) -> dict[str, Any]:
        """Return all that `from_config` needs, ready for JSON."""

    @classmethod
    @abstractmethod
    def from_config(cls, config: dict[str, Any]) -> Self: ...

    def as_trained(self, cloud: Measure) -> Measure:
        """Return a cloud in the state that the model's own were in, or refuse it.

        Only a cloud that was read from a file knows what was done to it.
        """
        done, scaling = cloud.preprocessing, getattr(self, "scaling", None)
        if done and done.arcsinh and scaling and scaling.arcsinh:
            raise InputError(TWO_ARCSINHS)
        return cloud

    def _receive(self, cloud: Measure, columns: Sequence[str]) -> Measure:
        """Check a cloud, and select its `columns` by name if both it and the model have names."""
        check(self, cloud)
        cloud = self.as_trained(cloud)
        if (matched := by_name(cloud, columns, key)) is None:
            raise InputError(
                Advice(
                    f"the model takes the columns {listing(columns)}, but the cloud has "
                    f"{listing(cloud.columns)}: read those, or rename these with .named",
                    "columns",
                )
            )
        check(self, matched, self.dimension)
        return matched
