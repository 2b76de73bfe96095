"""What the command, the estimators and the Train lab need to know about a task before it runs."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeVar

from sdnlab.data.clouds import Dataset
from sdnlab.errors import InputError
from sdnlab.models import Model
from sdnlab.training.formatting import format_table
from sdnlab.training.settings import Settings
from sdnlab.training.task import Scores, Task, TaskRecipe

M = TypeVar("M", bound=Model)
R = TypeVar("R", bound=TaskRecipe)
D = TypeVar("D")

DataForm = Literal["labels", "numbers", "pairs", "clouds", "snapshots", "tracks", "nothing"]
"""The first four are read as a list of `Dataset`, and the others as `Snapshots`, `Tracks` and None.

"labels", "numbers" and "pairs" say what comes with each cloud. "clouds" need nothing beside them.
"""

LABELLED_FILE = "a ZIP with a folder for each class, or a table with sample and label columns"


class LabScore(NamedTuple):
    """The validation score that the Train lab plots."""

    column: str
    """Its key in the result of `Task.validate`."""
    label: str
    is_fraction: bool = False
    """Whether it is shown as a percentage."""

    @property
    def in_report(self) -> str:
        """Its key in the result of `Task.report`, if the task has one."""
        return self.column.removeprefix("validation_")


VALIDATION_W2 = LabScore("validation_w2", "Validation W₂")


@dataclass(frozen=True)
class LabOptions:
    """How the Train lab presents a task."""

    title: str
    data: tuple[str, ...]
    """The names of the data that it offers, of which the first is the default."""
    score: LabScore
    picture: str
    """The heading of the picture that is drawn during training."""
    file_hint: str = ""
    """What a user's file must hold, as words that follow "Open or drop"."""
    settings: dict[str, object] = field(default_factory=dict)
    """The values that the lab's parameters take when the task is chosen."""
    shipped: bool = False
    """Whether there is a shipped model to start from."""
    verdict: str = ""
    """A sentence for the end of a run, with the report's score as {own} and a baseline's as {best}.

    A task whose report has no baselines leaves it empty.
    """


class EvaluationOptions(NamedTuple):
    """The flags of `sdnlab evaluate` that a task may read."""

    split: str = "all"
    points: int | None = None
    turned: bool = False
    corruptions: bool = False


class TaskSpec(ABC, Generic[M, R, D]):
    """A task's model class `M`, its recipes `R` and its data `D`, and how to train and score it.

    A `Plan` calls `default_recipe`, `sized_recipe`, `apply_settings` and `build_task`, in that
    order. `start` is always a trained model to begin from, or None.
    """

    model: type[M]
    takes: DataForm
    recipes: Mapping[str, R]
    """The recipes by name. One is named "general"."""
    noun: str
    """What messages call the model, such as "a VAE"."""
    lab: LabOptions
    uses: tuple[str, ...] = ()
    """The fields of `Settings` that it reads, beyond those that every task has."""
    evaluation_uses: tuple[str, ...] = ()
    """The fields of `EvaluationOptions` that it reads, beyond the split."""

    def default_recipe(self, settings: Settings, data: D, start: M | None) -> str:
        """Return the name of the recipe that suits the data."""
        return "general"

    def sized_recipe(self, name: str, data: D) -> R:
        """Return the recipe of that name, with a length and a batch that suit the data."""
        return self.recipes[name]

    def apply_settings(self, recipe: R, settings: Settings) -> R:
        """Return the recipe with the user's settings. The plan has set its schedule and batch."""
        return recipe

    @abstractmethod
    def build_task(self, recipe: R, data: D, start: M | None, settings: Settings) -> Task:
        """Return the task that trains by the recipe."""

    @abstractmethod
    def build_model(self, recipe: R, data: D, start: M | None) -> M:
        """Return a model with the layers that `build_task` would give it, and fit nothing."""

    @abstractmethod
    def evaluate(self, model: M, data: D, options: EvaluationOptions) -> Scores:
        """Return a trained model's scores, which `sdnlab evaluate --json` prints."""

    def format_scores(self, scores: Scores) -> str:
        """Return the result of `evaluate` or of `Task.report` as text for a terminal."""
        return format_table([[name, str(value)] for name, value in scores.items()])

    def best_baseline(self, report: Scores) -> float:
        """Return the best that a baseline does in a report, by the score that the lab plots."""
        return min(scores[self.lab.score.in_report] for scores in report["baselines"].values())

    def check_default_data(self, settings: Settings) -> None:
        """Raise an `InputError` if these settings cannot train on MNIST, the default data set."""

    def can_score_mnist(self, model: M) -> bool:
        """Return whether the model may be scored on MNIST when no data set is named."""
        return model.dimension == 2

    def single_dataset(self, data: Sequence[Dataset]) -> Dataset:
        """Return the only data set in the list, or refuse a longer one."""
        if len(data) > 1:
            raise InputError(f"{self.noun} trains on one data set")
        return data[0]
