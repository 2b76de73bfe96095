"""Tasks whose clouds each have a right answer, and their scores: on a split, or in folds."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.folds import assign_folds
from sdnlab.errors import InputError, collected, warn
from sdnlab.io.table import listing
from sdnlab.training.task import Task

MODEL = "model"

NAMES = {
    "accuracy": "accuracy",
    "auc": "AUC",
    "mae": "mean absolute error",
    "rmse": "root mean square error",
    "r2": "R²",
    "w2": "W2",
    "energy": "energy distance",
}
"""The scores that a model and its baselines have in common."""

Outputs = dict[str, NDArray]
"""A row for each cloud, from the `MODEL` and from each baseline."""


class Metrics(ABC):
    """How one kind of model is scored."""

    @abstractmethod
    def outputs(self, model: Any, clouds: Clouds) -> NDArray: ...

    @abstractmethod
    def baselines(self, model: Any, train: Clouds | None, clouds: Clouds) -> Outputs:
        """Fitted on `train`. Without it, those that need no fitting."""

    @abstractmethod
    def scores(self, outputs: NDArray, clouds: Clouds) -> dict[str, float]:
        """Those that baselines have too. One that these clouds do not define is left out."""

    @abstractmethod
    def details(self, model: Any, outputs: NDArray, clouds: Clouds) -> dict[str, Any]: ...

    @abstractmethod
    def columns(self, model: Any, outputs: NDArray, clouds: Clouds) -> dict[str, NDArray]:
        """For a table with a row for each cloud."""

    def all_outputs(self, model: Any, train: Clouds | None, clouds: Clouds) -> Outputs:
        if not len(clouds):
            raise InputError("that split of the data is empty")
        return {MODEL: self.outputs(model.eval(), clouds), **self.baselines(model, train, clouds)}

    def report(
        self, model: Any, outputs: Outputs, clouds: Clouds, folds: NDArray | None = None
    ) -> dict[str, Any]:
        """Scores over all the clouds; and with `folds`, in each, with their mean and spread."""

        def scored(values: NDArray) -> dict[str, Any]:
            if folds is None:
                return self.scores(values, clouds)
            without_pairs = replace(clouds, after=None)
            each = [
                self.scores(values[folds == k], without_pairs.select(folds == k))
                for k in set(folds)
            ]
            lists = {name: [f[name] for f in each if name in f] for fold in each for name in fold}
            return self.scores(values, clouds) | {
                "mean": {name: statistics.fmean(v) for name, v in lists.items()},
                "spread": {name: statistics.stdev(v) for name, v in lists.items() if len(v) > 1},
                "folds": each,
            }

        found = {name: scored(values) for name, values in outputs.items()}
        own = {"count": len(clouds), **self.details(model, outputs[MODEL], clouds)}
        return own | found.pop(MODEL) | ({"baselines": found} if found else {})


def comparison(report: dict[str, Any]) -> list[list[str]]:
    """A report's scores beside its baselines', as the cells of a table with a heading."""

    def cell(scores: dict[str, Any], name: str) -> str:
        value, spread = scores.get("mean", scores).get(name), scores.get("spread", {}).get(name)
        form = {"accuracy": "{:.1%}", "auc": "{:.3f}", "r2": "{:.3f}"}.get(name, "{:.4g}")
        if value is None:  # no fold has two classes, or two numbers
            return f"{form.format(scores[name])} (pooled)" if name in scores else ""
        return " ± ".join(form.format(each) for each in (value, spread) if each is not None)

    names = [name for name in NAMES if name in report]
    rows = {"sdnlab": report, **report.get("baselines", {})}
    cells = [[who, *(cell(scores, name) for name in names)] for who, scores in rows.items()]
    return [["", *map(NAMES.__getitem__, names)], *cells]


def scope(report: dict[str, Any]) -> str:
    """What a report's scores are of."""
    if "folds" in report:
        folds = f"{len(report['folds'])} folds of {report['count']:,} samples"
        return f"{folds}: the mean over the folds ± their standard deviation"
    if report["split"] == "all":
        return f"all {report['count']:,} samples"
    return f"{report['split']} split of {report['count']:,}"


class HeldOut(NamedTuple):
    """The answers for clouds that did not train the model which gave them."""

    clouds: Clouds
    outputs: Outputs
    folds: NDArray | None = None


class SupervisedTask(Task):
    metrics: ClassVar[Metrics]
    clouds: Clouds
    validation: Clouds
    folds: "Folds | None" = None
    _held_out: HeldOut | None = None

    def held_out(self) -> HeldOut | None:
        """Once training has ended."""
        if self.folds:
            return self.folds.held_out()
        if self._held_out is None and len(self.validation):
            outputs = self.metrics.all_outputs(self.model, self.clouds, self.validation)
            self._held_out = HeldOut(self.validation, outputs)
        return self._held_out

    def report(self) -> dict[str, Any] | None:
        if (found := self.held_out()) is None:
            return None
        scores = self.metrics.report(self.model, found.outputs, found.clouds, found.folds)
        return {"split": "folds" if self.folds else "validation", **scores}

    def predictions(self) -> dict[str, NDArray] | None:
        if (found := self.held_out()) is None or not found.clouds.names:
            return None
        clouds, outputs, folds = found
        about = {"sample": np.array(clouds.names)}
        about |= {"group": np.array(clouds.groups)} if clouds.groups else {}
        about |= {} if folds is None else {"fold": folds + 1}
        return about | self.metrics.columns(self.model, outputs[MODEL], clouds)

    def _fold_identity(self) -> dict[str, Any]:
        return {"folds": self.folds.count if self.folds else None}


class Folds:
    """Cross-validation. Each fold's task is made afresh, so its scaling sees no held-out cloud."""

    def __init__(self, data: Dataset, count: int, seed: int, make: Callable[[Dataset], Any]):
        self._data, self._make, clouds = data, make, data.train
        units = sorted(set(clouds.groups)) or list(clouds.names) or [""] * len(clouds)
        if len(units) < count:
            few = f"there are only {len(units)} {'group' if clouds.groups else 'sample'}s"
            few = f"{few} ({listing(units)})".replace("are only 1 groups", "is only 1 group")
            if len(units) < 2:
                raise InputError(f"{few}, so none can be held out")
            warn(f"{few}: took {len(units)} folds in place of {count}, with one held out in each")
        self.assignments = np.unique(
            assign_folds(clouds, min(count, len(units)), seed), return_inverse=True
        )[1]
        self.count = int(self.assignments.max()) + 1
        self.done: list[dict[str, list]] = []
        """Each finished fold's answers, ready for JSON."""
        for label, name in enumerate(data.classes):
            if len(set(self.assignments[clouds.labels == label])) == 1:
                warn(f"every cloud labelled {name!r} is in one fold, whose model never meets it")

    def remaining(self) -> Iterator[SupervisedTask]:
        """Each task is to be trained before the next is asked for."""
        clouds = self._data.train
        while (k := len(self.done)) < self.count:
            with collected():  # the task on all of the data has said it already
                task = self._make(replace(self._data, train=clouds.select(self.assignments != k)))
            yield task
            outputs = task.metrics.all_outputs(
                task.model, task.clouds, clouds.select(self.assignments == k)
            )
            self.done.append({name: values.tolist() for name, values in outputs.items()})

    def held_out(self) -> HeldOut:
        order = self.assignments.argsort(kind="stable").argsort()
        shared = [name for name in self.done[0] if all(name in fold for fold in self.done)]
        if lost := {name for fold in self.done for name in fold} - {*shared}:
            warn(f"left out {listing(sorted(lost))}, since a fold had one class to learn from")
        outputs = {n: np.concatenate([fold[n] for fold in self.done])[order] for n in shared}
        return HeldOut(self._data.train, outputs, self.assignments)
