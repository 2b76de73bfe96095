"""What a VAE and a GAN share: their settings, and scores of how real their clouds look."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.measure import Measure
from sdnlab.models import Classifier, load
from sdnlab.models.generator import Generative
from sdnlab.training.formatting import describe_split
from sdnlab.training.settings import Settings, override
from sdnlab.training.task import Scores
from sdnlab.transport import matched_cost

POINTS = 100
"""The number of atoms in each decoded cloud, as in the paper."""

MOST_COMPARED = 250
"""The most real clouds, and generated ones, that a score compares pair by pair."""

RECIPE_FOR_DATA = {"mnist": "digits", "toy": "small", "mnist-sample": "small"}
"""The default recipe of a VAE and of a GAN, by the kind of data set."""

_SAMPLES = 10_000  # from the prior, for the classes' shares


def with_generative_settings(recipe: Any, settings: Settings) -> Any:
    """Return a VAE's or a GAN's recipe, with the layers, points and scaling that were asked for."""
    return override(
        recipe,
        architecture=settings.architecture(recipe.architecture),
        decoding=override(recipe.decoding, latent=settings.latent),
        points=settings.points and (settings.points,),
        scaling=settings.scaling,
        arcsinh=settings.arcsinh,
    )


def digit_classifier(data: Dataset, model: Generative) -> Classifier | None:
    """Return the shipped classifier, on the model's device, if the data is digits."""
    if data.kind not in ("mnist", "mnist-sample", "pen"):
        return None
    return load("digits").to(next(model.parameters()).device)


def format_generative_scores(scores: Scores) -> str:
    """Return the scores of a VAE or a GAN as text for a terminal."""
    distances = {
        "reconstruction_w2": "W2 to the reconstruction",
        "typical_w2": "   to the class's typical one",
        "resampled_w2": "   to a resample of itself",
        "matched_w2": "W2 to a matched sample",
    }
    lines = [f"{describe_split(scores)}; W2 is in the model's scaled units"]
    lines += [f"{name:<31}{scores[key]:.3f}" for key, name in distances.items() if key in scores]
    if "nearest_neighbour" in scores:
        made, real = scores["nearest_neighbour"], scores["nearest_neighbour_control"]
        lines.append(
            f"told from real by its nearest  {made:.1%}; 50% is best, real ones {real:.1%}"
        )
    if "class_kept" in scores:
        lines.append(f"class kept                     {scores['class_kept']:.1%}")
    if "prior_shares" in scores:
        shares = (f"{name} {share:.1%}" for name, share in scores["prior_shares"].items())
        lines.append(f"classes of prior samples       {', '.join(shares)}")
    return "\n".join(lines)


def matched_samples(model: Generative, clouds: Clouds, most: int) -> float:
    """Return the mean W2 between real clouds and as many prior samples, matched optimally.

    It is W1 between the two sets of measures, so it rises if a kind of cloud is never made.
    """
    from scipy.optimize import linear_sum_assignment

    rng, count = np.random.default_rng(0), min(most, len(clouds))
    real = draw_scaled(model, clouds, rng.permutation(len(clouds))[:count], rng)
    generated = decode_on_cpu(model, _prior(model, count, rng)).points
    costs = torch.stack(
        [matched_cost(each.expand_as(generated), generated).sqrt() for each in real]
    ).numpy()
    return float(costs[linear_sum_assignment(costs)].mean())


def two_sample_test(
    model: Generative, clouds: Clouds, rng: np.random.Generator
) -> dict[str, float]:
    """Return how often a cloud's nearest in W2 is from its own set: ½ if the sets are alike.

    It is the two-sample test of Lopez-Paz and Oquab (2017), for prior samples against real clouds,
    and for two sets of real clouds as a control.
    """
    if (count := min(MOST_COMPARED, len(clouds) // 2)) < 2:
        return {}
    real, more = draw_scaled(model, clouds, rng.permutation(len(clouds))[: 2 * count], rng).chunk(2)
    generated = decode_on_cpu(model, _prior(model, count, rng)).points
    side = torch.arange(2 * count) < count

    def accuracy(other: Tensor) -> float:
        nearest = pairwise_w2(torch.cat([real, other])).fill_diagonal_(torch.inf).argmin(1)
        return (side[nearest] == side).double().mean().item()

    return {"nearest_neighbour": accuracy(generated), "nearest_neighbour_control": accuracy(more)}


def prior_shares(
    model: Generative, classifier: Classifier, rng: np.random.Generator
) -> dict[str, float]:
    """Return the share of the prior's samples that the classifier puts in each class."""
    prior = predicted_classes(model, classifier, _prior(model, _SAMPLES, rng))
    shares = prior.bincount(minlength=len(classifier.classes)).double() / _SAMPLES
    return dict(zip(classifier.classes, shares.tolist(), strict=True))


def pairwise_w2(clouds: Tensor) -> Tensor:
    """Return the matrix of W2 between all of the clouds `[N, n, d]`."""
    costs = torch.zeros(len(clouds), len(clouds))
    for k in range(1, len(clouds)):
        costs[k, :k] = matched_cost(clouds[k].expand(k, -1, -1), clouds[:k]).sqrt()
    return costs + costs.T


def _prior(model: Generative, count: int, rng: np.random.Generator) -> Tensor:
    return torch.from_numpy(rng.standard_normal((count, model.latent), np.float32))


def draw_scaled(
    model: Generative, clouds: Clouds, chosen: np.ndarray, rng: np.random.Generator
) -> Tensor:
    """Return `POINTS` scaled atoms of each chosen cloud, as `[N, POINTS, d]`."""
    return model.scaling(clouds.draw(chosen, POINTS, rng)).points.float()


def decode_on_cpu(model: Generative, codes: Tensor) -> Measure:
    """Return the scaled clouds that the codes decode to, on the CPU."""
    return model.decode_scaled(codes, POINTS).to("cpu")


def predicted_classes(model: Generative, classifier: Classifier, codes: Tensor) -> Tensor:
    """Return the index of the class that the classifier gives each code's cloud."""
    parts = (classifier.predict(model.decode(some, POINTS)).argmax(-1) for some in codes.split(100))
    return torch.cat([part.cpu() for part in parts])
