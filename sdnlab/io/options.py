"""The choices that settle what a file leaves open."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from sdnlab.errors import InputError
from sdnlab.io.cells import are_numbers
from sdnlab.io.crop import as_crop
from sdnlab.io.names import has_role, words


@dataclass(frozen=True)
class Options:
    """The reader's options, which `sdnlab.read` describes.

    None always means: work it out from the file.
    """

    columns: Sequence[str | int] | None = None
    header: bool | None = None
    decimal: str | None = None
    part: str | None = None
    foreground: str | None = None
    arcsinh: float | None = None
    compensate: bool | None = None
    crop: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.columns, str):
            object.__setattr__(self, "columns", self.columns.split(","))
        if self.columns is not None and len(self.columns) == 0:
            raise InputError("columns must name at least one column")
        for name, switch in ("header", self.header), ("compensate", self.compensate):
            if switch is not None and not isinstance(switch, bool):
                raise InputError(f"{name} must be True or False, not {switch!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.foreground not in (None, "dark", "light"):
            raise InputError(f"foreground must be 'dark' or 'light', not {self.foreground!r}")
        if self.arcsinh is not None and not 0 < self.arcsinh < math.inf:
            raise InputError(f"arcsinh must be a positive cofactor, not {self.arcsinh!r}")
        if self.crop is not None:
            object.__setattr__(self, "crop", as_crop(self.crop))

    def verbatim(self, columns: Sequence[str]) -> list[int]:
        """Return the places of the columns that are kept as they were written."""
        return []


@dataclass(frozen=True)
class Naming(Options):
    """Options for a table in which some columns hold names, so that 01 is not read as 1."""

    roles: Sequence[str] = ()
    """A column with a usual name for one of these roles is kept as it was written."""
    names: Sequence[str] = ()
    """A column with one of these names is kept as it was written."""

    def verbatim(self, columns: Sequence[str]) -> list[int]:
        return [k for k, is_known in enumerate(self.are_known(columns)) if is_known]

    def are_known(self, cells: Sequence[str]) -> list[bool]:
        """Tell of each cell whether it is one of the `names`, or usual for one of the `roles`."""
        names, written = set(map(words, self.names)), set(self.names)
        return [
            cell in written if is_number else words(cell) in names or has_role(cell, *self.roles)
            for cell, is_number in zip(cells, are_numbers(cells), strict=True)
        ]


@dataclass(frozen=True)
class TextOptions(Naming):
    """Options for a table that need hold no number.

    Its header is the row with most of the `names`.
    """

    head: int | None = None
    """If this is given, only the names in about so many first rows are wanted."""
