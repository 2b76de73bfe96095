"""How well a VAE reconstructs clouds and generates new ones."""

import statistics
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sdnlab.data.clouds import Clouds
from sdnlab.measure import Measure
from sdnlab.models import Autoencoder, Classifier
from sdnlab.models.generator import Generative
from sdnlab.training.batches import scoring_batches
from sdnlab.training.generative import (
    POINTS,
    decode_on_cpu,
    draw_scaled,
    pairwise_w2,
    predicted_classes,
    prior_shares,
    two_sample_test,
)
from sdnlab.training.task import Scores
from sdnlab.transport import wasserstein

_MOST_RECONSTRUCTED = 1000
_CANDIDATES = 40  # for a class's medoid


def evaluate_vae(
    model: Autoencoder, clouds: Clouds, classes: Sequence[str], classifier: Classifier | None = None
) -> Scores:
    """Return the scores, in scaled units. A `classifier` names the classes of decoded clouds."""
    rng = np.random.default_rng(0)
    codes = encode_all(model, clouds)
    scores: Scores = {
        "count": len(clouds),
        **_reconstruction(model, clouds, codes, rng),
        **two_sample_test(model, clouds, rng),
    }
    if classifier is not None:
        labels = torch.tensor([classifier.classes.index(name) for name in classes])[clouds.labels]
        scores["class_kept"] = (
            (predicted_classes(model, classifier, codes) == labels).double().mean().item()
        )
        scores["prior_shares"] = prior_shares(model, classifier, rng)
    return scores


def encode_all(model: Autoencoder, clouds: Clouds) -> Tensor:
    """Return the mean code of each cloud, as `[N, latent]` on the CPU."""
    codes = torch.empty(len(clouds), model.latent)
    for chosen, batch in scoring_batches(model, clouds):
        codes[chosen] = model.encode(batch).cpu()
    return codes


def _reconstruction(
    model: Autoencoder, clouds: Clouds, codes: Tensor, rng: np.random.Generator
) -> dict[str, float]:
    """Return the mean W2 from a cloud to its reconstruction, its class's medoid and a resample."""
    typical = {}
    for label in np.unique(clouds.labels):  # from the end, away from those that are compared
        members = np.flatnonzero(clouds.labels == label)[-_CANDIDATES:]
        medoid = members[int(pairwise_w2(draw_scaled(model, clouds, members, rng)).sum(1).argmin())]
        typical[label] = _scaled(model, clouds, medoid, rng)
    rows = []
    for k in range(min(len(clouds), _MOST_RECONSTRUCTED)):
        cloud, weights = (scaled := _scaled(model, clouds, k, rng)), scaled.weights.double().numpy()
        again = Measure(cloud.points[rng.choice(cloud.size, POINTS, p=weights / weights.sum())])
        others = decode_on_cpu(model, codes[k]), typical[clouds.labels[k]], again
        rows.append([wasserstein(cloud, other).item() for other in others])
    names = ("reconstruction_w2", "typical_w2", "resampled_w2")
    return dict(zip(names, map(statistics.fmean, zip(*rows, strict=True)), strict=True))


def _scaled(model: Generative, clouds: Clouds, k: int, rng: np.random.Generator) -> Measure:
    return model.scaling(clouds.sample(np.array([k]), 10 * POINTS, rng)[0])
