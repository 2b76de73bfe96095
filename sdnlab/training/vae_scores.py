"""How well a VAE rebuilds clouds, and a VAE or a GAN makes new ones, beside references."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sdnlab.data.clouds import Clouds
from sdnlab.errors import InputError
from sdnlab.measure import Measure
from sdnlab.models import Autoencoder, Classifier
from sdnlab.models.generator import Generative
from sdnlab.training.batches import scoring_batches
from sdnlab.transport import matched_cost, wasserstein

POINTS = 100
"""Of each decoded cloud, as in the paper."""

_COMPARED, _CANDIDATES, _NEIGHBOURS, _SAMPLES = 1000, 40, 250, 10_000


def evaluate_vae(
    model: Autoencoder, clouds: Clouds, classes: Sequence[str], classifier: Classifier | None = None
) -> dict[str, Any]:
    """Return the scores, in scaled units. A `classifier` names the classes of decoded clouds."""
    rng = np.random.default_rng(0)
    codes = encode_all(model, clouds)
    scores: dict[str, Any] = {
        "count": len(clouds),
        **_reconstruction(model, clouds, codes, rng),
        **_nearest_neighbours(model, clouds, rng),
    }
    if classifier is not None:
        labels = torch.tensor([classifier.classes.index(name) for name in classes])[clouds.labels]
        scores["class_kept"] = (
            (_predicted_classes(model, classifier, codes) == labels).double().mean().item()
        )
        scores["prior_shares"] = _prior_shares(model, classifier, rng)
    return scores


def evaluate_generator(
    model: Generative, clouds: Clouds, classifier: Classifier | None = None
) -> dict[str, Any]:
    if clouds.dimension != model.dimension or not len(clouds):
        raise InputError(f"the model makes {model.dimension}-D clouds, and that split has none")
    rng = np.random.default_rng(0)
    scores = {
        "count": len(clouds),
        "matched_w2": matched_samples(model, clouds, _NEIGHBOURS),
        **_nearest_neighbours(model, clouds, rng),
    }
    return scores | ({"prior_shares": _prior_shares(model, classifier, rng)} if classifier else {})


def matched_samples(model: Generative, clouds: Clouds, most: int) -> float:
    """Mean W2 between real clouds and as many prior samples, paired off in the best way.

    It is W1 between the two sets of measures, so it rises if a kind of cloud is never made.
    """
    from scipy.optimize import linear_sum_assignment

    rng, count = np.random.default_rng(0), min(most, len(clouds))
    real = _drawn(model, clouds, rng.permutation(len(clouds))[:count], rng)
    generated = _decoded(model, _prior(model, count, rng)).points
    costs = torch.stack(
        [matched_cost(each.expand_as(generated), generated).sqrt() for each in real]
    ).numpy()
    return float(costs[linear_sum_assignment(costs)].mean())


def encode_all(model: Autoencoder, clouds: Clouds) -> Tensor:
    codes = torch.empty(len(clouds), model.latent)
    for chosen, batch in scoring_batches(model, clouds):
        codes[chosen] = model.encode(batch).cpu()
    return codes


def _reconstruction(
    model: Autoencoder, clouds: Clouds, codes: Tensor, rng: np.random.Generator
) -> dict[str, float]:
    """Mean W2 from a cloud to its reconstruction, to its class's medoid, and to a resample."""
    typical = {}
    for label in np.unique(clouds.labels):  # from the end, away from those that are compared
        members = np.flatnonzero(clouds.labels == label)[-_CANDIDATES:]
        medoid = members[int(_all_pairs(_drawn(model, clouds, members, rng)).sum(1).argmin())]
        typical[label] = _scaled(model, clouds, medoid, rng)
    rows = []
    for k in range(min(len(clouds), _COMPARED)):
        cloud, weights = (scaled := _scaled(model, clouds, k, rng)), scaled.weights.double().numpy()
        again = Measure(cloud.points[rng.choice(cloud.size, POINTS, p=weights / weights.sum())])
        others = _decoded(model, codes[k]), typical[clouds.labels[k]], again
        rows.append([wasserstein(cloud, other).item() for other in others])
    names = ("reconstruction_w2", "typical_w2", "resampled_w2")
    return dict(zip(names, map(statistics.fmean, zip(*rows, strict=True)), strict=True))


def _nearest_neighbours(
    model: Generative, clouds: Clouds, rng: np.random.Generator
) -> dict[str, float]:
    """How often a cloud's nearest in W2 is from its own set: ½ if the two sets are alike.

    It is the two-sample test of Lopez-Paz and Oquab (2017), for prior samples against real clouds,
    and for two sets of real clouds as a control.
    """
    if (count := min(_NEIGHBOURS, len(clouds) // 2)) < 2:
        return {}
    real, more = _drawn(model, clouds, rng.permutation(len(clouds))[: 2 * count], rng).chunk(2)
    generated = _decoded(model, _prior(model, count, rng)).points
    side = torch.arange(2 * count) < count

    def accuracy(other: Tensor) -> float:
        nearest = _all_pairs(torch.cat([real, other])).fill_diagonal_(torch.inf).argmin(1)
        return (side[nearest] == side).double().mean().item()

    return {"nearest_neighbour": accuracy(generated), "nearest_neighbour_control": accuracy(more)}


def _prior_shares(
    model: Generative, classifier: Classifier, rng: np.random.Generator
) -> dict[str, float]:
    prior = _predicted_classes(model, classifier, _prior(model, _SAMPLES, rng))
    shares = prior.bincount(minlength=len(classifier.classes)).double() / _SAMPLES
    return dict(zip(classifier.classes, shares.tolist(), strict=True))


def _all_pairs(clouds: Tensor) -> Tensor:
    costs = torch.zeros(len(clouds), len(clouds))
    for k in range(1, len(clouds)):
        costs[k, :k] = matched_cost(clouds[k].expand(k, -1, -1), clouds[:k]).sqrt()
    return costs + costs.T


def _prior(model: Generative, count: int, rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal((count, model.latent), np.float32))


def _scaled(model: Generative, clouds: Clouds, k: int, rng: np.random.Generator) -> Measure:
    return model.scaling(clouds.sample(np.array([k]), 10 * POINTS, rng)[0])


def _drawn(
    model: Generative, clouds: Clouds, chosen: np.ndarray, rng: np.random.Generator
) -> Tensor:
    return model.scaling(clouds.draw(chosen, POINTS, rng)).points.float()


def _decoded(model: Generative, codes: Tensor) -> Measure:
    return model.decode_scaled(codes, POINTS).to("cpu")


def _predicted_classes(model: Generative, classifier: Classifier, codes: Tensor) -> Tensor:
    parts = (classifier.predict(model.decode(some, POINTS)).argmax(-1) for some in codes.split(100))
    return torch.cat([part.cpu() for part in parts])
