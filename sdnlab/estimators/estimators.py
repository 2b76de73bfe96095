"""The three estimators. Each makes a plan of its parameters, and trains it as the command does."""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, TransformerMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, check_random_state

from sdnlab.data import Labelling, open_dataset
from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import respelt
from sdnlab.data.pairs import as_pairs
from sdnlab.errors import InputError, warn
from sdnlab.estimators.inputs import (
    InputClouds,
    align_with_clouds,
    clouds_of,
    in_test_split,
    is_source,
    names_at,
    reader_for,
    without_leaks,
)
from sdnlab.io.table import listing
from sdnlab.measure import Measure, finite, shared_preprocessing
from sdnlab.models.fitted import Fitted
from sdnlab.training import Plan, train
from sdnlab.training.encoding import embeddings
from sdnlab.training.loop import fit
from sdnlab.training.process_group import ProcessGroup, training_device
from sdnlab.training.run import may_replace
from sdnlab.training.tasks.classifier.scores import all_logits
from sdnlab.training.tasks.predictor import PairMetrics
from sdnlab.training.tasks.regressor import RegressionMetrics

_parameters = dataclass(kw_only=True, repr=False, eq=False)


@_parameters
class _Estimator(TransformerMixin, BaseEstimator):
    """An estimator whose parameters are the flags of `sdnlab train`. `out` is the run's folder."""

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
    random_state: int | np.random.RandomState | None = 0
    device: str | None = None
    out: str | Path | None = None

    def __post_init__(self) -> None:
        self._owner = secrets.token_hex(8)  # marks its runs, and those of its clones

    def __sklearn_clone__(self) -> Self:
        clone = super().__sklearn_clone__()
        clone._owner = getattr(self, "_owner", clone._owner)
        return clone

    def transform(self, X: Any) -> NDArray:
        """Return an embedding of each cloud."""
        clouds = self._validate_clouds(X).data.train
        return embeddings(self.model_, clouds)

    @contextmanager
    def _naming_parameters(self) -> Iterator[None]:
        """Make an error name this estimator's parameters, where it would name their flags."""
        names = {f"--{name.replace('_', '-')}": name for name in self.get_params()}
        names["--seed"] = "random_state"
        try:
            yield
        except InputError as error:
            if (said := re.sub("--[a-z-]+", lambda m: names.get(m[0], m[0]), str(error))) != str(
                error
            ):
                error.args = (said,)
            raise

    def _fit(self, data: Dataset) -> Self:
        """Train on all of the data, and leave torch's random numbers as they were."""
        settings: Any = {f.name: getattr(self, f.name, f.default) for f in fields(Plan)[1:]}
        if not getattr(self, "augment", True):
            settings["no_augment"] = ("all",)
        settings["seed"] = self.random_state
        if not isinstance(self.random_state, Integral):
            settings["seed"] = check_random_state(self.random_state).randint(2**31 - 1)
        owner = getattr(self, "_owner", None) or secrets.token_hex(8)  # a pickle may have none
        if self.out is not None and not may_replace(Path(self.out), owner):
            raise InputError(
                f"{self.out} holds a run that this estimator did not write: "
                "delete it, or set out to another folder"
            )
        with _fork_rng(), torch.enable_grad(), self._naming_parameters():
            task = Plan(self._task, **settings).make(data)
            if self.out is None:
                fit(task, ProcessGroup(training_device(task, self.device)))
            else:
                train(task, self.out, overwrite=True, device=self.device, owner=owner)
        self.model_: Any = task.model.cpu().eval()
        self.n_features_in_ = data.train.dimension
        return self

    def _validate_clouds(self, X: Any) -> InputClouds:
        """Return the clouds in `X` as the fitted model takes them, or raise if it cannot."""
        check_is_fitted(self)
        clouds = (given := clouds_of(X, self.model_)).data.train
        if clouds.dimension != self.n_features_in_:
            have = f"these clouds have {clouds.dimension} columns"
            raise InputError(f"{have}, but it was fitted to {self.n_features_in_}")
        for _, batch in clouds.batches():
            self.model_.scaling.warn_of(batch)
        return given

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        tags.target_tags.required = True
        return tags


@_parameters
class _EncoderEstimator(_Estimator):
    """An estimator with one label, or one row of numbers, for each cloud."""

    radius: float | None = None
    layers: str | None = None
    scaling: str | None = None
    augment: bool = True

    def _fit_clouds(
        self, given: InputClouds, data: Dataset, groups: Any, sample_weight: ArrayLike | None
    ) -> Self:
        """Fit `data`, which is the given clouds with their answers."""
        clouds, kept = data.train, ~in_test_split(given)
        if groups is not None:
            names = np.asarray(align_with_clouds(groups, given, "groups")).ravel()
            clouds = replace(clouds, groups=tuple(map(str, names)))
        if sample_weight is not None:
            weights = np.asarray(align_with_clouds(sample_weight, given, "sample weights"), float)
            if weights.ndim != 1 or not (np.isfinite(weights) & (weights >= 0)).all():
                raise InputError("sample_weight needs a finite number of 0 or more for each cloud")
            if not weights.any():
                raise InputError("sample_weight is 0 for every cloud")
            clouds, kept = replace(clouds, sample_weights=weights), kept & (weights > 0)
        clouds = clouds if kept.all() else clouds.select(kept)
        return self._fit(without_leaks(replace(data, train=clouds)))

    def _clouds_and_targets(self, X: Any, y: Any, labelling: Labelling) -> tuple[InputClouds, Any]:
        """Return the clouds and their answers, which are `y` or stand in the source."""
        if not (y is None or isinstance(y, str)):
            return (given := self._validate_clouds(X)), align_with_clouds(y, given, "answers")
        check_is_fitted(self)
        if not is_source(X):
            raise InputError("give y, with an answer for each cloud")
        reader = reader_for(X, self.model_)
        data = _open_source(X, self.model_.labelling(labelling), reader)
        clouds = data.test or data.split("all")
        answers = (
            np.array(data.classes)[clouds.labels] if clouds.targets is None else clouds.targets
        )
        return InputClouds(replace(data, train=clouds), True), answers

    def _fit_source(
        self, X: Any, labelling: Labelling, groups: Any, sample_weight: ArrayLike | None
    ) -> Dataset:
        """Fit a source that holds its own answers, and return its data set."""
        if not is_source(X):
            raise InputError("give y, with an answer for each cloud")
        if sample_weight is not None or not isinstance(groups, str | None):
            raise InputError(
                "where y is a column, groups must be one too, and weights cannot be given"
            )
        self._fit(data := _open_source(X, replace(labelling, group=groups)).pooled())
        return data


@_parameters
class CloudClassifier(ClassifierMixin, _EncoderEstimator):
    """An estimator that predicts a label for each cloud."""

    _task = "classifier"

    def fit(
        self, X: Any, y: Any = None, groups: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the labels `y`, or those in the column of a table that `y` names.

        A committee keeps each of the `groups` together when it scores its own members.
        """
        import pandas as pd

        if y is None or isinstance(y, str):
            self.classes_ = _parse_classes(
                self._fit_source(X, Labelling(y), groups, sample_weight).classes
            )
            return self
        labels = np.asarray(align_with_clouds(y, given := clouds_of(X), "answers"))
        if labels.ndim == 1 and (missing := np.flatnonzero(pd.isna(labels))).size:
            raise InputError(f"there is no label for cloud {names_at(given.data.train, missing)}")
        if (kind := type_of_target(labels)) not in ("binary", "multiclass"):
            raise InputError(f"the labels are {kind}: for numbers, take a CloudRegressor")
        if isinstance((labels := labels.ravel())[0], str):
            labels = respelt(labels.astype(str), warn).astype(labels.dtype)
        classes, codes = np.unique(labels, return_inverse=True)
        clouds = replace(given.data.train, labels=codes)
        data = replace(given.data, classes=tuple(map(str, classes)), train=clouds)
        self._fit_clouds(given, data, groups, sample_weight)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """Return each cloud's probability of each class, in the order of `classes_`."""
        return self._probabilities(self._validate_clouds(X))

    def predict(self, X: Any) -> NDArray:
        """Return each cloud's most probable label."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(1)]

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy."""
        given, answers = self._clouds_and_targets(
            X, y, Labelling(y if isinstance(y, str) else None)
        )
        labels, predicted = np.asarray(answers), self.classes_[self._probabilities(given).argmax(1)]
        if isinstance(labels.flat[0], str) or isinstance(
            predicted[0], str
        ):  # as in `fit`, Ctrl is ctrl
            both = respelt(np.r_[labels.ravel().astype(str), predicted.astype(str)], lambda _: None)
            labels, predicted = np.split(both, 2)
        return accuracy_score(labels, predicted, sample_weight=_weights(sample_weight, given))

    def _probabilities(self, given: InputClouds) -> NDArray:
        return finite(all_logits(self.model_, given.data.train)).double().softmax(-1).numpy()


@_parameters
class CloudRegressor(RegressorMixin, _EncoderEstimator):
    """An estimator that predicts one number, or several, for each cloud."""

    _task = "regressor"

    size: str | None = None

    def fit(
        self, X: Any, y: Any = None, groups: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the numbers `y`, or those in the column of a table that `y` names."""
        import pandas as pd

        if y is None or isinstance(y, str):
            labelling = Labelling(targets=y.split(",") if y else ())
            self._flat = len(self._fit_source(X, labelling, groups, sample_weight).targets) == 1
            return self
        frame = pd.DataFrame(y := align_with_clouds(y, given := clouds_of(X), "answers"))
        targets = frame.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
        if (missing := np.flatnonzero(~np.isfinite(targets).all(1))).size:
            raise InputError(
                f"the target of cloud {names_at(given.data.train, missing)} is not a number"
            )
        names = tuple(f"target {n}" if isinstance(n, int) else str(n) for n in frame.columns)
        data = replace(given.data, targets=names, train=replace(given.data.train, targets=targets))
        self._fit_clouds(given, data, groups, sample_weight)
        self._flat = np.ndim(y) == 1
        return self

    def predict(self, X: Any) -> NDArray:
        """Return each cloud's number, or its row of numbers."""
        return self._predict_targets(self._validate_clouds(X))

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return R²."""
        check_is_fitted(self)
        targets = own = self.model_.targets
        if isinstance(y, str) and sorted(targets := y.split(",")) == sorted(own):
            targets = own
        if len(targets) != len(own):
            raise InputError(f"it gives {listing(own)}: y must name a column for each")
        given, answers = self._clouds_and_targets(X, y, Labelling(targets=targets))
        weights = _weights(sample_weight, given)
        return r2_score(answers, self._predict_targets(given), sample_weight=weights)

    def _predict_targets(self, given: InputClouds) -> NDArray:
        answers = RegressionMetrics().outputs(self.model_, given.data.train)
        found = finite(torch.from_numpy(answers)).numpy()
        return found[:, 0] if self._flat else found

    def __sklearn_tags__(self) -> Tags:
        (tags := super().__sklearn_tags__()).target_tags.multi_output = True
        return tags


@_parameters
class CloudPredictor(_Estimator):
    """An estimator that predicts a cloud from a cloud.

    The points of a pair need not be paired, nor equal in number.
    """

    _task = "predictor"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn to move the clouds `X` to the clouds `y`. A table may hold both."""
        if is_source(X) and (y is None or (isinstance(y, str) and not Path(y).exists())):
            return self._fit(as_pairs(_open_source(X, Labelling(y, paired=True))).pooled())
        data = (given := clouds_of(X)).data
        pairs = _pair_clouds(given, y, None)
        return self._fit(replace(data, classes=("before", "after"), train=pairs))

    def predict(self, X: Any) -> list[Measure]:
        """Return what each cloud becomes."""
        clouds = self._validate_clouds(X).data.train
        return [self.model_.predict(clouds[k]) for k in range(len(clouds))]

    def score(self, X: Any, y: Any) -> float:
        """Return minus the mean energy distance, which a cloud cannot lower by being too narrow."""
        pairs = _pair_clouds(self._validate_clouds(X), y, self.model_)
        return -PairMetrics().scores(PairMetrics().outputs(self.model_, pairs), pairs)["energy"]


def _open_source(source: Any, labelling: Labelling, reader: Reader | None = None) -> Dataset:
    reader = reader or Reader(warn=warn)
    return open_dataset(source, labelling=labelling, reader=reader, validates=False)


def _parse_classes(classes: Sequence[str]) -> NDArray:
    """Return classes that were read as text, as whole numbers or truth values if they are such."""
    if all(name.lower() in ("true", "false") for name in classes):
        return np.array([name.lower() == "true" for name in classes])
    is_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name) for name in classes)
    return np.array(classes).astype(int if is_whole else str)


def _weights(sample_weight: ArrayLike | None, given: InputClouds) -> ArrayLike | None:
    return (
        None if sample_weight is None else align_with_clouds(sample_weight, given, "sample weights")
    )


def _pair_clouds(given: InputClouds, later: Any, model: Fitted | None) -> Clouds:
    if later is None:
        raise InputError("give y, with what each cloud became")
    before = given.data.train
    if not (isinstance(later, Measure) or is_source(later)):
        items = later.items() if hasattr(later, "items") else enumerate(later)
        if lost := [str(name) for name, cloud in items if cloud is None]:
            raise InputError(f"cloud {listing(lost)} has no pair")
    data, is_named, _ = clouds_of(later, model, given.data.columns)
    shared_preprocessing([given.data.preprocessing, data.preprocessing])
    after = data.train
    if is_named and given.is_named:
        if single := sorted(set(before.names) ^ set(after.names)):
            raise InputError(f"cloud {listing(single)} has no pair")
        after = after.select(np.array([after.names.index(name) for name in before.names]))
    if (len(after), after.dimension) != (len(before), before.dimension):
        raise InputError("the clouds before and after differ in their number or their dimension")
    return replace(before, after=after)


@contextmanager
def _fork_rng() -> Iterator[None]:
    """Restore torch's random generators on exit, those of the cards too.

    A card that has not been started is not started for this: it has drawn nothing, so its state is
    the seed that `torch.manual_seed` gave to all.
    """
    cards = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    seed = torch.initial_seed()
    mps = torch.mps.get_rng_state() if torch.backends.mps.is_available() else None
    try:
        with torch.random.fork_rng(cards, device_type="cuda"):
            yield
    finally:
        if not cards:
            torch.cuda.manual_seed_all(seed)
        if mps is not None:
            torch.mps.set_rng_state(mps)
