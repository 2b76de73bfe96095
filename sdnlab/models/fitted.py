"""What a model remembers of the user's data, so that it can read more of the same."""

from dataclasses import replace
from typing import Any, Self

from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.errors import Advice, InputError
from sdnlab.measure import Measure, Preprocessing
from sdnlab.models.base import Model
from sdnlab.models.scaling import Scaling
from sdnlab.perturb import stand_up

NOTES = (
    "sample",
    "seen",
    "compensated",
    "covariates",
    "stages",
    "label",
    "part",
    "preprocessing",
    "foreground",
    "positions",
)
"""These attributes of a fitted model make no difference to its training."""


class Fitted(Model):
    columns: tuple[str, ...] = ()
    """These are the names of the coordinates that it was trained on, if they had any."""
    group: str | None = None
    """Its data was split by this column, and `evaluate` makes the same splits."""
    sample: str | None = None
    """This column told its data's clouds apart, if that had to be named."""
    label: str | None = None
    """This column held its data's labels, if that had to be named."""
    part: str | None = None
    """Its data came from this layer or embedding of an AnnData file, if that had to be named."""
    seen: tuple[str, ...] = ()
    """`evaluate` recognises the clouds that trained it by these fingerprints."""
    compensated: bool = False
    """This is True if its files were read with `compensate`, as later ones must then be."""
    covariates: tuple[str, ...] = ()
    """Its last columns are made from these values of a whole sample, such as an age."""
    stages: tuple[str, ...] = ()
    """These are the labels of a predictor's clouds before and after."""
    preprocessing: Preprocessing = Preprocessing()
    """This records what the reader had done to its clouds, as far as that is known."""
    foreground: str | None = None
    """This says which pixels of its images were the mass, if that had to be said."""
    positions: tuple[int, ...] = ()
    """These are the positions of its files' coordinates, if they were chosen by position."""

    def __init__(self, dimension: int, scaling: Scaling):
        super().__init__()
        self.dimension, self.scaling = dimension, scaling

    def reader(self, given: Reader) -> Reader:
        """Return the reader with the model's columns and options, but for those that were given."""
        options = given.options
        compensate = True if options.compensate is None and self.compensated else options.compensate
        arcsinh = options.arcsinh or self.preprocessing.arcsinh
        foreground = options.foreground or self.foreground
        options = replace(options, compensate=compensate, arcsinh=arcsinh, foreground=foreground)
        taken = {"columns": self.columns, "matrix": self.part, "positions": self.positions}
        return replace(given, options=options, **taken)  # type: ignore[arg-type]

    def labelling(self, given: Labelling) -> Labelling:
        """Return the labelling with the model's covariates, and the roles that it remembers."""
        roles = {"sample": self.sample, "label": self.label, "group": self.group}
        return replace(given, covariates=self.covariates, remembered=roles)

    def as_trained(self, cloud: Measure) -> Measure:
        if (done := super().as_trained(cloud).preprocessing) is None:
            return cloud
        own = self.preprocessing
        if own.arcsinh and done.arcsinh != own.arcsinh:
            raise InputError(
                Advice(
                    f"the model's clouds were read with arcsinh={own.arcsinh:g}, and this was not: "
                    "read it so, or give its points alone if the file holds such values already",
                    "arcsinh",
                )
            )
        if {self.compensated or own.compensated, done.compensated} == {True, False}:
            how = "with" if self.compensated else "without"
            raise InputError(
                Advice(
                    f"the model's files were read {how} compensation, and this was not: "
                    f"read it with compensate={self.compensated}",
                    "compensate",
                )
            )
        return stand_up(cloud) if own.up else cloud

    def _notes(self) -> dict[str, Any]:
        notes = {name: getattr(self, name) for name in ("columns", "group", *NOTES)}
        return notes | {"preprocessing": self.preprocessing._asdict()}

    def _named(self, config: dict[str, Any]) -> Self:
        for name in ("columns", "seen", "covariates", "stages"):
            setattr(self, name, tuple(map(str, config.get(name, ()))))
        for name in ("group", "sample", "label", "part", "foreground"):
            setattr(self, name, config.get(name) and str(config[name]))
        self.positions = tuple(map(int, config.get("positions", ())))
        self.compensated = bool(config.get("compensated"))
        done = Preprocessing(**config.get("preprocessing", {}))
        self.preprocessing = done._replace(arcsinh=done.arcsinh and float(done.arcsinh))
        check_sizes(self.dimension, self.scaling, self.columns)
        return self


def check_sizes(dimension: int, scaling: Scaling, columns: tuple[str, ...]) -> None:
    """Raise a `ValueError` unless a stored scaling and columns fit the stored dimension."""
    needed = (scaling.centre, scaling.scale) if scaling.kind == "fixed" else ()
    if any(len(each) != dimension for each in (*needed, *filter(None, (scaling.bound, columns)))):
        raise ValueError("the scaling or the columns do not fit the dimension")
