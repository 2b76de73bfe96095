"""The few settings that a person changes, and what they do to a recipe's parts."""

import math
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np

from sdnlab.data.augment import Augmentation
from sdnlab.errors import InputError
from sdnlab.models import Architecture, stack
from sdnlab.models.committee import MEMBERS

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

D = TypeVar("D", bound="DataclassInstance")

SIZES = ("atoms", "mass", "none")
BLOCKS = ("local", "all-pairs", "pointwise")
AUGMENTATIONS = (
    *(field.name for field in fields(Augmentation)),
    "mixing",
    "reshift",
    "scribbles",
    "inkings",
)


@dataclass(frozen=True)
class Settings:
    """The settings that a user may change. None leaves one to the recipe."""

    task: str
    recipe: str | None = None
    depth: int | None = None
    width: int | None = None
    block: str | None = None
    radius: float | None = None
    latent: int | None = None
    scaling: Literal["cloud", "axes", "fixed"] | None = None
    arcsinh: float | None = None
    learning_rate: float | None = None
    rate_from: tuple[tuple[int, float], ...] = ()
    batch: int | None = None
    points: int | None = None
    steps: int | None = None
    seed: int = 0
    folds: int | None = None
    size: str | None = None
    any_pose: int | None = None
    """How many leading columns are the position."""
    horizon: int | None = None
    """The number of frames that a law of motion is rolled out for."""
    walls: bool = False
    counts: bool = False
    """Whether the numbers of rows in a flow's snapshots are the population's sizes."""
    without: str | None = None
    """The parts of a flow that are switched off, with commas between them."""
    no_augment: tuple[str, ...] = ()
    """The names from `AUGMENTATIONS` that are switched off, or "all"."""
    layers: str | None = None
    """A stack's text, which takes the place of the depth, the width, the block and the radius."""

    def __post_init__(self) -> None:
        for field in fields(self):  # a grid of settings is often an array, and JSON takes none
            if isinstance(value := getattr(self, field.name), np.generic):
                object.__setattr__(self, field.name, value.item())
        if self.block not in (None, *BLOCKS):
            raise InputError(f"the kinds of block are {', '.join(BLOCKS)}, not {self.block!r}")
        if self.layers is not None:
            object.__setattr__(self, "layers", stack.as_text(stack.parse(self.layers)))
            for name in ("depth", "width", "block", "radius"):
                if getattr(self, name) is not None:
                    raise InputError(f"--layers gives every block's size: leave out --{name}")
        if self.size not in (None, *SIZES):
            raise InputError(f"the sizes are {', '.join(SIZES)}, not {self.size!r}")
        if self.any_pose not in (None, 2, 3):
            raise InputError(f"any_pose is the number of axes, 2 or 3, not {self.any_pose}")
        if self.folds is not None and self.folds < 2:
            raise InputError(f"there must be at least 2 folds, not {self.folds}")
        if unknown := sorted({*self.no_augment} - {"all", *AUGMENTATIONS}):
            known = ", ".join(AUGMENTATIONS)
            raise InputError(f"the augmentations are {known} and all, not {unknown[0]!r}")
        positive = "depth", "width", "radius", "latent", "learning_rate", "batch", "points", "steps"
        for name in (*positive, "horizon"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be positive, not {value}")
            if value is not None and name not in ("radius", "learning_rate"):
                if value != int(value):
                    raise InputError(f"{name} must be a whole number, not {value}")
                object.__setattr__(self, name, int(value))

    def augments(self, name: str) -> bool:
        """Return whether the augmentation of that name is left on."""
        return {name, "all"}.isdisjoint(self.no_augment)

    def without_augmentations(self, part: D) -> D:
        """Return a recipe or an `Augmentation` with the fields in `no_augment` at zero."""
        changes = {}
        for field in fields(part):
            if isinstance(value := getattr(part, field.name), Augmentation):
                changes[field.name] = self.without_augmentations(value)
            elif field.name in AUGMENTATIONS and not self.augments(field.name):
                changes[field.name] = type(value)()
        return replace(part, **changes)

    def widths(self, default: tuple[int, ...]) -> tuple[int, ...]:
        """Return a recipe's widths, with the depth and the width that were set."""
        if not (self.depth or self.width):
            return default
        return (self.width or default[-1],) * (self.depth or len(default))

    def architecture(self, default: Architecture) -> Architecture:
        """Return a recipe's architecture, with the layers that were set."""
        if self.layers:
            if default.trunk == "committee":
                raise InputError("a committee's members have one layer, and no --layers")
            return override(default, layers=self.layers, pose=self.any_pose)
        widths, default = self.widths(default.widths), override(default, pose=self.any_pose)
        if default.trunk in ("paper", "authors") and len(widths) > 1:
            raise InputError("the paper's classifier has a depth of 1")
        block = self.block or ("local" if self.radius else None)
        if default.trunk == "committee":
            if block or len(widths) > 1:
                raise InputError("a committee's members have a depth of 1, and no --block")
            return replace(default, widths=widths, features=2 * MEMBERS * widths[0])
        if block is None:
            return replace(default, widths=widths, radii=default.radii[: len(widths)])
        if self.radius and block != "local":
            raise InputError("only local blocks have a --radius")
        radii = (self.radius or 0.5,) * len(widths) if block == "local" else ()
        trunk = "deep-sets" if block == "pointwise" else "blocks"
        return replace(default, trunk=trunk, widths=widths, radii=radii)


def override(settings: D, **changes: object) -> D:
    """Return a copy of a dataclass with those of the changes that are not None."""
    return replace(settings, **{name: new for name, new in changes.items() if new is not None})
