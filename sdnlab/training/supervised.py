"""Tasks whose clouds each have a target, and that are scored on a split or by cross-validation."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.folds import assign_folds
from sdnlab.errors import InputError, collected, warn
from sdnlab.io.table import listing
from sdnlab.training.metrics import MODEL, Metrics, Outputs
from sdnlab.training.task import Scores, Task


class HeldOut(NamedTuple):
    """Clouds, with the outputs for them of models that they did not train."""

    clouds: Clouds
    outputs: Outputs
    folds: NDArray | None = None


class SupervisedTask(Task):
    """A task that `metrics` scores beside baselines, on its validation clouds or in folds."""

    metrics: Metrics
    clouds: Clouds
    validation: Clouds
    folds: "Folds | None" = None
    _held_out: HeldOut | None = None

    def held_out(self) -> HeldOut | None:
        """Return the held-out clouds and their outputs, if any, once training has ended."""
        if self.folds:
            return self.folds.held_out()
        if self._held_out is None and len(self.validation):
            outputs = self.metrics.all_outputs(self.model, self.clouds, self.validation)
            self._held_out = HeldOut(self.validation, outputs)
        return self._held_out

    def report(self) -> Scores | None:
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

    def _fold_identity(self) -> dict[str, int | None]:
        return {"folds": self.folds.count if self.folds else None}


class Folds:
    """The folds of a cross-validation. Each has a new task, which fits its own scaling."""

    def __init__(
        self, data: Dataset, count: int, seed: int, make: Callable[[Dataset], SupervisedTask]
    ):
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
        """Yield the task of each unfinished fold. Train it before asking for the next."""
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
        """Return all clouds, each with its outputs from the fold that held it out."""
        order = self.assignments.argsort(kind="stable").argsort()
        shared = [name for name in self.done[0] if all(name in fold for fold in self.done)]
        if lost := {name for fold in self.done for name in fold} - {*shared}:
            warn(f"left out {listing(sorted(lost))}, since a fold had one class to learn from")
        outputs = {n: np.concatenate([fold[n] for fold in self.done])[order] for n in shared}
        return HeldOut(self._data.train, outputs, self.assignments)
