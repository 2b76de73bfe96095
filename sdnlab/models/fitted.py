"""What a model remembers of the user's data, so that it can read more of the same."""

from typing import Any, Self

from sdnlab.models.base import Model
from sdnlab.models.scaling import Scaling

NOTES = ("sample", "seen", "compensated", "covariates", "stages", "label", "part")
"""Those that make no difference to training."""


class Fitted(Model):
    columns: tuple[str, ...] = ()
    """The names of the coordinates that it was trained on, if they had any."""
    group: str | None = None
    """The column by which its data was split, so that `evaluate` can make the same splits."""
    sample: str | None = None
    """The column that told its data's clouds apart, if that had to be named."""
    label: str | None = None
    """Likewise its column of labels,"""
    part: str | None = None
    """and the layer or embedding of an AnnData file."""
    seen: tuple[str, ...] = ()
    """Fingerprints of clouds that trained it, so that `evaluate` can tell when it meets them."""
    compensated: bool = False
    """Whether its files were read with `compensate`, as later ones must then be."""
    covariates: tuple[str, ...] = ()
    """The values of a whole sample, such as an age, from which its last columns are made."""
    stages: tuple[str, ...] = ()
    """The labels of a predictor's clouds before and after."""

    def __init__(self, dimension: int, scaling: Scaling):
        super().__init__()
        self.dimension, self.scaling = dimension, scaling

    def _notes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("columns", "group", *NOTES)}

    def _named(self, config: dict[str, Any]) -> Self:
        for name in ("columns", "seen", "covariates", "stages"):
            setattr(self, name, tuple(map(str, config.get(name, ()))))
        for name in ("group", "sample", "label", "part"):
            setattr(self, name, config.get(name) and str(config[name]))
        self.compensated = bool(config.get("compensated"))
        check_sizes(self.dimension, self.scaling, self.columns)
        return self


def check_sizes(dimension: int, scaling: Scaling, columns: tuple[str, ...]) -> None:
    """Of a stored configuration."""
    needed = (scaling.centre, scaling.scale) if scaling.kind == "fixed" else ()
    if any(len(each) != dimension for each in (*needed, *filter(None, (scaling.bound, columns)))):
        raise ValueError("the scaling or the columns do not fit the dimension")
