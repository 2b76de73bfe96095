"""How a supervised model and its baselines are scored, on one split or over folds."""

import statistics
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Generic, TypeVar

from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.errors import InputError
from sdnlab.models import Model
from sdnlab.training.task import Scores

M = TypeVar("M", bound=Model)

MODEL = "model"

METRIC_NAMES = {
    "accuracy": "accuracy",
    "auc": "AUC",
    "mae": "mean absolute error",
    "rmse": "root mean square error",
    "r2": "R²",
    "w2": "W2",
    "energy": "energy distance",
}
"""The scores that a model and its baselines have in common, each with its name for a reader."""

Outputs = dict[str, NDArray]
"""An array with a row for each cloud, under `MODEL` and under each baseline's name."""


class Metrics(ABC, Generic[M]):
    """Computes the outputs and the scores of one class of model, and of its baselines."""

    @abstractmethod
    def outputs(self, model: M, clouds: Clouds) -> NDArray:
        """Return the model's outputs, with a row for each cloud."""

    @abstractmethod
    def baselines(self, model: M, train: Clouds | None, clouds: Clouds) -> Outputs:
        """Return the outputs of baselines fitted on `train`, or of those that need no fitting."""

    @abstractmethod
    def scores(self, outputs: NDArray, clouds: Clouds) -> dict[str, float]:
        """Return the scores that baselines have too, without any that the clouds do not define."""

    @abstractmethod
    def details(self, model: M, outputs: NDArray, clouds: Clouds) -> Scores:
        """Return the further scores that only the model's report has."""

    @abstractmethod
    def columns(self, model: M, outputs: NDArray, clouds: Clouds) -> dict[str, NDArray]:
        """Return the columns of a table of predictions, with a row for each cloud."""

    def all_outputs(self, model: M, train: Clouds | None, clouds: Clouds) -> Outputs:
        """Return the outputs of the model and of each baseline."""
        if not len(clouds):
            raise InputError("that split of the data is empty")
        return {MODEL: self.outputs(model.eval(), clouds), **self.baselines(model, train, clouds)}

    def report(
        self, model: M, outputs: Outputs, clouds: Clouds, folds: NDArray | None = None
    ) -> Scores:
        """Return the scores on all clouds, and with `folds` each fold's, their mean and spread."""

        def scored(values: NDArray) -> Scores:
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

    def evaluate(self, model: M, data: Dataset, split: str) -> Scores:
        """Return the report on a split. Baselines are fitted only if that is a held-out one."""
        clouds, train = data.split(split), data.train if split in ("validation", "test") else None
        outputs = self.all_outputs(model, train, clouds)
        return {"split": split, **self.report(model, outputs, clouds)}
