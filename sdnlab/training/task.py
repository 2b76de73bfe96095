"""What the training loop needs to know about a model and its data."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import Field, asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from sdnlab.models import Model, Scaling
from sdnlab.models.fitted import NOTES
from sdnlab.models.trunks import as_stored

if TYPE_CHECKING:
    from sdnlab.training.plan import BuildArguments

Scores = dict[str, Any]
"""Named numbers, and lists and dictionaries of them, ready for JSON."""

_PRODUCT_SECONDS = 8e-11  # for one parameter and one atom, forward and backward


@dataclass(frozen=True)
class Schedule:
    """The length of a run, its optimiser and its learning rate."""

    steps: int
    learning_rate: float = 4e-3
    weight_decay: float = 0.05
    optimizer: Literal["muon", "adam"] = "muon"
    """With "muon", hidden matrices take Muon and all else AdamW. "adam" is plain Adam."""
    validations: int = 10
    seed: int = 0
    changes: tuple[tuple[int, float], ...] = ()
    """The steps from which another learning rate holds, in order, each with that rate."""

    def rate(self, step: int) -> float:
        """Return the learning rate, which rises over 3% of the run and then falls to 0."""
        peak = [self.learning_rate, *(rate for first, rate in self.changes if first <= step)][-1]
        done = (step + 0.5) / self.steps
        return peak * min(done / 0.03, (1 - done) / 0.97)


class TaskRecipe(Protocol):
    """A frozen dataclass with all that decides a run but its data.

    Stored runs hold the names of its fields, so a field is never renamed.
    """

    __dataclass_fields__: ClassVar[dict[str, Field]]

    @property
    def schedule(self) -> Schedule: ...

    @property
    def batch(self) -> int: ...


class Draw(NamedTuple):
    """What decides a batch. Numbers are drawn for all of it, so that its shares add up to it."""

    step: int
    rng: np.random.Generator
    share: slice = slice(None)
    """The examples that this process takes."""
    pad: bool = False
    """Whether to pad clouds to a size that other steps have too, so that one graph serves all."""


class Task(ABC):
    """A model with its data and its loss, which a `Trainer` steps through."""

    model: Model
    schedule: Schedule
    batch: int
    """The number of examples in a step, over all processes."""
    critic: nn.Module | None = None
    """A network that trains beside the model. A run's state holds it, and the model's file does
    not."""
    least_seconds = 0.005
    """The time that a step of the least size takes a CPU core."""
    build_arguments: "BuildArguments | None" = None
    """The arguments from which a plan built the task, if one did."""

    @abstractmethod
    def make_batch(self, draw: Draw) -> Any:
        """Return all that a step's losses need, as tensors on the CPU that are nested in tuples.

        It may run ahead of time in another process, so it must not read the model's weights.
        """

    @abstractmethod
    def losses(self, batch: Any) -> Tensor:
        """Return the loss of each example of a batch that is now on the model's device.

        So that it can be captured, it neither reads from the device nor copies to it.
        """

    def step_seconds(self) -> float:
        """Return roughly how long a step takes a CPU core, by the first clouds of a batch."""
        points = tree_leaves(self.make_batch(Draw(0, np.random.default_rng(0))))[0]
        products = points.shape[:-1].numel() * sum(p.numel() for p in self.model.parameters())
        return self.least_seconds + _PRODUCT_SECONDS * products

    def is_capturable(self) -> bool:
        """Return False if these clouds are so large that `losses` must read from the device."""
        return True

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Return scores on the validation data, under names that begin with "validation_"."""

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """Return the settings and a digest of the data. A run resumes only if they are the same."""

    def rescale(self, scaling: Scaling) -> None:
        """Go on with a stored run's scaling, in place of the one that was just fitted."""
        raise NotImplementedError

    def finish(self) -> None:  # noqa: B027
        """Make any last change to the model, once all steps are made."""

    def report(self) -> Scores | None:
        """Return the finished model's full scores, if the task has any."""
        return None

    def predictions(self) -> dict[str, np.ndarray] | None:
        """Return the columns of a table with a row for each cloud that the report scored."""
        return None


def make_identity(recipe: TaskRecipe, model: Model, *data: np.ndarray) -> dict[str, Any]:
    """Return a task's identity: its recipe's fields, its model's layers, and its data's digest."""
    settings, digest = asdict(recipe, dict_factory=as_stored), hashlib.sha256()
    for array in data:
        digest.update(np.ascontiguousarray(array).data)
    schedule = settings.pop("schedule")
    layers = {key: value for key, value in model.config().items() if key not in NOTES}
    return {**schedule, **settings, "data": digest.hexdigest(), "layers": layers}
