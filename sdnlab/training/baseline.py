"""What a network has to beat: classical models on each cloud's summary statistics."""

import warnings
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import NO_CLASS, Clouds
from sdnlab.data.stored import Stored
from sdnlab.models import Scaling
from sdnlab.training.fitting import fitted_scaling

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

_MOST_FOR_LINEAR, _MOST_FOR_OTHERS = (10_000, 6000)  # training clouds
_TREES = 200
_WIDE = 64  # above this dimension, only the covariance's diagonal

_stored_summaries = WeakKeyDictionary[Stored, dict[float | None, NDArray]]()


def class_baselines(
    train: Clouds, held: Clouds, arcsinh: float | None, classes: int
) -> dict[str, NDArray]:
    """Return each baseline's logits for `held`. A class that it never met has a very low one."""
    from sklearn.ensemble import RandomForestClassifier  # slow to import, so only when needed
    from sklearn.linear_model import LogisticRegression
    from sklearn.svm import SVC

    train = train.select(_labelled_subset(train, _MOST_FOR_OTHERS))
    if len(known := np.unique(train.labels)) < 2:
        return {}
    x, unseen = _standardised(_summaries(train, arcsinh), _summaries(held, arcsinh))
    margins = _fit_quietly(SVC(C=10), x, train.labels).decision_function(unseen)
    linear = _fit_quietly(LogisticRegression(max_iter=2000), x, train.labels)
    forest = _fit_quietly(RandomForestClassifier(_TREES, random_state=0), x, train.labels)
    found = {
        "SVM": margins if margins.ndim > 1 else np.column_stack([-margins, margins]),
        "logistic regression": np.log(linear.predict_proba(unseen) + 1e-300),
        "random forest": np.log(forest.predict_proba(unseen) + 1e-3),
    }
    logits = {name: np.full((len(held), classes), -1e3) for name in found}
    for name, values in found.items():
        logits[name][:, known] = values
    return logits


def regression_baselines(
    train: Clouds,
    held: Clouds,
    arcsinh: float | None,
    train_sizes: NDArray | None,
    held_sizes: NDArray | None,
) -> dict[str, NDArray]:
    """Return each baseline's predictions for `held`.

    If sizes are given, those and the columns' sums are features too.
    """
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.linear_model import RidgeCV
    from sklearn.multioutput import MultiOutputRegressor
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVR

    def features(clouds: Clouds, sizes: NDArray | None) -> NDArray:
        found = _summaries(clouds, arcsinh)
        if sizes is None:
            return found
        return np.column_stack([found, sizes, sizes[:, None] * found[:, : clouds.dimension]])

    train = train.select(some := _labelled_subset(train, _MOST_FOR_OTHERS))
    own = features(train, None if train_sizes is None else train_sizes[some])
    x, unseen = _standardised(own, features(held, held_sizes))
    y = (units := StandardScaler()).fit_transform(train.targets)
    forest = RandomForestRegressor(_TREES, max_features=0.33, random_state=0)
    models = {
        "SVM": MultiOutputRegressor(SVR(C=10, epsilon=0.02)),
        "ridge regression": RidgeCV(np.logspace(-2, 5, 15), alpha_per_target=True),
        "random forest": MultiOutputRegressor(forest),
    }
    return {
        name: units.inverse_transform(model.fit(x, y).predict(unseen).reshape(len(held), -1))
        for name, model in models.items()
    }


def baseline_accuracy(train: Clouds, held: Clouds, arcsinh: float | None) -> float:
    """Return the accuracy of logistic regression on each cloud's mean and covariance."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    train = train.select(_labelled_subset(train, _MOST_FOR_LINEAR))
    scaling = fitted_scaling("fixed", train, arcsinh)
    fit = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    _fit_quietly(fit, _moments(train, scaling), train.labels)
    return float(fit.score(_moments(held, scaling), held.labels))


def _fit_quietly(classifier: "BaseEstimator", x: NDArray, labels: NDArray) -> "BaseEstimator":
    """Fit without scikit-learn's warning that many small classes may be numbers to regress."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The number of unique classes")
        return classifier.fit(x, labels)


def _labelled_subset(clouds: Clouds, most: int) -> NDArray:
    return np.random.default_rng(0).permutation(np.flatnonzero(clouds.labels != NO_CLASS))[:most]


def _summaries(clouds: Clouds, arcsinh: float | None) -> NDArray:
    """Return each column's mean, deviation, minimum, median and maximum, in a row per cloud."""
    if clouds.stored:
        rows = [_stored_summary(cloud, arcsinh) for cloud in clouds.stored]
    else:
        spans = map(slice, clouds.offsets[:-1], clouds.offsets[1:])
        rows = [_summary(clouds.points[span], clouds.weights[span], arcsinh) for span in spans]
    return np.reshape(rows, (len(clouds), -1)).clip(-1e100, 1e100)


def _stored_summary(cloud: Stored, arcsinh: float | None) -> NDArray:
    """Return the summary of a cloud on disk, which is read once however many folds ask."""
    if arcsinh not in (known := _stored_summaries.setdefault(cloud, {})):
        whole = cloud.whole()
        known[arcsinh] = _summary(whole.points.numpy(), whole.weights.numpy(), arcsinh)
    return known[arcsinh]


def _summary(points: NDArray, weights: NDArray, arcsinh: float | None) -> NDArray:
    x, w = points[weights > 0].astype(float), weights[weights > 0].astype(float)
    x = np.arcsinh(x / arcsinh) if arcsinh else x
    w /= w.sum()
    mean, rising = w @ x, np.sort(x, 0)
    if (w == w[0]).all():
        median = rising[(len(x) - 1) // 2] / 2 + rising[len(x) // 2] / 2
    else:
        median = np.quantile(x, 0.5, 0, weights=w, method="inverted_cdf")
    with np.errstate(over="ignore"):
        return np.array([mean, np.sqrt(w @ (x - mean) ** 2), rising[0], median, rising[-1]])


def _standardised(train: NDArray, held: NDArray) -> tuple[NDArray, NDArray]:
    """Standardise features, clip them at ±10, and zero those that vary by round-off alone."""
    centre, spread = train.mean(0), train.std(0)
    spread[spread <= 1e-12 * abs(train).max(0)] = np.inf
    return ((train - centre) / spread).clip(-10, 10), ((held - centre) / spread).clip(-10, 10)


def _moments(clouds: Clouds, scaling: Scaling) -> NDArray:
    d = clouds.dimension
    i, j = np.triu_indices(d) if d <= _WIDE else np.diag_indices(d)
    features = np.empty((len(clouds), d + len(i)))
    for chosen, batch in clouds.batches():
        scaled = scaling(batch)
        mean = scaled.mean()
        x = scaled.points - mean.unsqueeze(1)
        covariance = (x * scaled.weights.unsqueeze(-1)).mT @ x
        features[chosen] = np.hstack([mean, covariance[:, i, j]])
    return features.round(5)  # or standardising would blow round-off up into a feature
