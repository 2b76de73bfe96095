"""What a network has to beat: logistic regression on each cloud's mean and covariance."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import NO_CLASS, Clouds
from sdnlab.models import Scaling
from sdnlab.training.fitting import fitted_scaling

_MOST = 10_000  # training clouds
_WIDE = 64  # above this dimension, only the covariance's diagonal


def baseline_accuracy(train: Clouds, held: Clouds, arcsinh: float | None) -> float:
    """On `held`, from raw coordinates, or from their arcsinh if the network takes that."""
    from sklearn.linear_model import LogisticRegression  # slow to import, so only when needed
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    known = np.random.default_rng(0).permutation(np.flatnonzero(train.labels != NO_CLASS))
    train = train.select(known[:_MOST])
    scaling = fitted_scaling("fixed", train, arcsinh)
    fit = make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))
    fit.fit(_moments(train, scaling), train.labels)
    return float(fit.score(_moments(held, scaling), held.labels))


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
