"""The three estimators. Each makes a plan of its parameters, and trains it as the command does."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.samples import packed
from sdnlab.devices import choose_device
from sdnlab.errors import InputError
from sdnlab.estimators.inputs import samples_of
from sdnlab.io.table import listing
from sdnlab.measure import Measure, finite
from sdnlab.training import Plan, train
from sdnlab.training.encoding import embeddings
from sdnlab.training.loop import fit
from sdnlab.training.predict import PairJudge
from sdnlab.training.regress import RegressionJudge
from sdnlab.training.scores import all_logits
from sdnlab.training.team import Team

_parameters = dataclass(kw_only=True, repr=False, eq=False)


@_parameters
class _Estimator(TransformerMixin, BaseEstimator):
    """The parameters are the flags of `sdnlab train`. With `out`, the run is written there."""

    _task: ClassVar[str]

    recipe: str | None = None
    depth: int | None = None
    width: int | None = None
    block: str | None = None
    arcsinh: float | None = None
    learning_rate: float | None = None
    batch: int | None = None
    points: int | None = None
    steps: int | None = None
    random_state: int | None = 0
    device: str | None = None
    out: str | Path | None = None

    def transform(self, X: Any) -> NDArray:
        """An embedding of each cloud."""
        clouds = self._asked(X)
        return embeddings(self.model_, clouds)

    def _given(self, X: Any, count: int, groups: ArrayLike | None) -> Dataset:
        samples, columns = samples_of(X)
        names = () if groups is None else tuple(map(str, np.asarray(groups)))
        if {count, len(names) or count} != {len(samples)}:
            others = f"{count:,} answers" + f" and {len(names):,} groups" * bool(names)
            raise InputError(f"there are {len(samples):,} clouds, but {others}")
        classes, clouds = packed(samples)
        clouds = replace(clouds, groups=names)
        return Dataset("own", classes, clouds, clouds.select(slice(0)), columns=columns)

    def _fit(self, data: Dataset) -> Self:
        """On all of the data. Torch's random numbers are left as they were."""
        settings: Any = {f.name: getattr(self, f.name, f.default) for f in fields(Plan)[1:]}
        if not getattr(self, "augment", True):
            settings["no_augment"] = ("all",)
        seed = np.random.randint(1 << 31) if self.random_state is None else self.random_state  # noqa: NPY002
        with torch.random.fork_rng([]), torch.enable_grad():
            task = Plan(self._task, **settings | {"seed": seed}).make(data)
            if self.out is None:
                fit(task, Team(choose_device(self.device)))
            else:
                train(task, self.out, device=self.device)
        self.model_: Any = task.model.cpu().eval()
        self.model_.zero_grad()
        self.n_features_in_ = data.train.dimension
        return self

    def _asked(self, X: Any) -> Clouds:
        check_is_fitted(self)
        clouds = packed(samples_of(X, self.model_.columns)[0])[1]
        if clouds.dimension != self.n_features_in_:
            have = f"these clouds have {clouds.dimension} columns"
            raise InputError(f"{have}, but it was fitted to {self.n_features_in_}")
        for _, batch in clouds.batches():
            self.model_.scaling.warn_of(batch)
        return clouds

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.target_tags.required = True
        return tags


@_parameters
class _Encoding(_Estimator):
    radius: float | None = None
    scaling: str | None = None
    augment: bool = True


@_parameters
class CloudClassifier(ClassifierMixin, _Encoding):
    """From a cloud to a label."""

    _task = "classifier"

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """A committee keeps each of the `groups` together when it judges its own members."""
        import pandas as pd

        data = self._given(X, len(labels := np.asarray(y)), groups)
        if labels.ndim == 1 and (missing := np.flatnonzero(pd.isna(labels))).size:
            raise InputError(f"there is no label for cloud {_named(data, missing)}")
        if (kind := type_of_target(labels)) not in ("binary", "multiclass"):
            raise InputError(f"the labels are {kind}: for numbers, take a CloudRegressor")
        classes, codes = np.unique(labels.ravel(), return_inverse=True)
        clouds = replace(data.train, labels=codes)
        self._fit(replace(data, classes=tuple(map(str, classes)), train=clouds))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> NDArray:
        clouds = self._asked(X)
        return finite(all_logits(self.model_, clouds)).double().softmax(-1).numpy()

    def predict(self, X: Any) -> NDArray:
        chances = self.predict_proba(X)
        return self.classes_[chances.argmax(1)]


@_parameters
class CloudRegressor(RegressorMixin, _Encoding):
    """From a cloud to one number, or to several."""

    _task = "regressor"

    size: str | None = None

    def fit(self, X: Any, y: Any, groups: ArrayLike | None = None) -> Self:
        import pandas as pd

        data, frame = self._given(X, len(y), groups), pd.DataFrame(y)
        targets = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
        if (missing := np.flatnonzero(~np.isfinite(targets).all(1))).size:
            raise InputError(f"the target of cloud {_named(data, missing)} is not a number")
        names = tuple(f"target {n}" if isinstance(n, int) else str(n) for n in frame.columns)
        self._fit(replace(data, targets=names, train=replace(data.train, targets=targets)))
        self._flat = np.ndim(y) == 1
        return self

    def predict(self, X: Any) -> NDArray:
        clouds = self._asked(X)
        found = finite(torch.from_numpy(RegressionJudge().answers(self.model_, clouds))).numpy()
        return found[:, 0] if self._flat else found

    def __sklearn_tags__(self) -> Any:
        (tags := super().__sklearn_tags__()).target_tags.multi_output = True
        return tags


@_parameters
class CloudPredictor(_Estimator):
    """From a cloud to a cloud. The points of a pair need not be paired, nor equal in number."""

    _task = "predictor"

    def fit(self, X: Any, y: Any) -> Self:
        data = self._given(X, len(y), None)
        pairs = _paired(data.train, y, data.columns)
        return self._fit(replace(data, classes=("before", "after"), train=pairs))

    def predict(self, X: Any) -> list[Measure]:
        clouds = self._asked(X)
        return [self.model_.predict(clouds[k]) for k in range(len(clouds))]

    def score(self, X: Any, y: Any) -> float:
        """Minus the mean energy distance, which a cloud cannot lower by being too narrow."""
        pairs = _paired(self._asked(X), y, self.model_.columns)
        return -PairJudge().scores(PairJudge().answers(self.model_, pairs), pairs)["energy"]


def _paired(before: Clouds, given: Any, columns: Sequence[str]) -> Clouds:
    items = given.values() if isinstance(given, dict) else given
    if not isinstance(given, Measure) and (lost := [k for k, c in enumerate(items) if c is None]):
        raise InputError(f"cloud {listing([*map(str, lost)])} has no pair")
    after = packed(samples_of(given, columns)[0])[1]
    if isinstance(given, dict) and before.names != tuple(map(str, range(len(before)))):
        if single := sorted(set(before.names) ^ set(after.names)):
            raise InputError(f"cloud {listing(single)} has no pair")
        after = after.select(np.array([after.names.index(name) for name in before.names]))
    if (len(after), after.dimension) != (len(before), before.dimension):
        raise InputError("the clouds before and after differ in their number or their dimension")
    return replace(before, after=after)


def _named(data: Dataset, places: NDArray) -> str:
    return listing([data.train.names[k] for k in places])
