"""A first arrangement of clouds in a latent plane, made without labels.

Gradient descent cannot move one group of codes past another, so a plane that starts at random
stays scrambled. A VAE is guided to this arrangement early in its run, and then held only lightly.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds
from sdnlab.measure import Measure
from sdnlab.models import Scaling

_LANDMARKS, _FEATURES, _ATOMS = 256, 48, 256


def initial_codes(
    clouds: Clouds, scaling: Scaling, latent: int, anchors: int, upright: bool
) -> NDArray | None:
    """Return codes `[N, latent]` that are near for similar clouds, and spread as a Gaussian.

    t-SNE places `anchors` of the clouds, and each of the others goes among its nearest anchors.
    With `upright`, clouds that differ only in slant count as alike. If most are the same, there
    is nothing to arrange, and t-SNE could crash.
    """
    from sklearn.decomposition import PCA  # slow to import, so only when needed
    from sklearn.manifold import TSNE
    from sklearn.neighbors import NearestNeighbors
    from threadpoolctl import threadpool_limits

    rng = np.random.default_rng(0)
    histograms = _histograms(clouds, scaling, upright, rng)
    if len(np.unique(histograms.round(3), axis=0)) < 8:
        return None
    with threadpool_limits(1):  # or the order of sums, and so the result, varies from run to run
        features = PCA(min(_FEATURES, *histograms.shape), random_state=0).fit_transform(histograms)
        chosen = rng.permutation(len(clouds))[:anchors]
        places = TSNE(
            latent, perplexity=min(30, len(chosen) / 4), max_iter=500, random_state=0
        ).fit_transform(features[chosen])
    search = NearestNeighbors(n_neighbors=5).fit(features[chosen])
    near = search.kneighbors(features, return_distance=False)
    return np.median(_gaussian(places, rng)[near], axis=1).astype(np.float32)


def _histograms(
    clouds: Clouds, scaling: Scaling, upright: bool, rng: np.random.Generator
) -> NDArray:
    """Return the root of each cloud's mass near some landmarks, which are atoms of the data."""

    def prepared(chosen: NDArray) -> Measure:
        batch = scaling(clouds.sample(chosen, _ATOMS, rng)).to(torch.float32)
        return scaling(without_slant(batch)) if upright else batch

    some = prepared(rng.integers(len(clouds), size=_LANDMARKS))
    rows = [rng.choice(np.flatnonzero(weights)) for weights in some.weights.numpy()]
    landmarks = some.points[range(_LANDMARKS), rows]
    spacing = torch.cdist(landmarks, landmarks).kthvalue(6).values.square().median() + 1e-6
    histograms = []
    for chosen in np.array_split(np.arange(len(clouds)), 1 + len(clouds) // 32):
        batch = prepared(chosen)
        nearness = -torch.cdist(batch.points, landmarks).square() / spacing
        shares = (nearness - nearness.amax(-1, keepdim=True)).clamp_min(-30).softmax(-1)
        histograms.append((batch.weights.unsqueeze(1) @ shares).squeeze(1).sqrt())
    return torch.cat(histograms).numpy()


def without_slant(centred: Measure) -> Measure:
    """Return centred 2-D clouds, sheared so that x and y are uncorrelated."""
    x, y = centred.points.unbind(-1)
    along, height = ((centred.weights * y * z).sum(-1, keepdim=True) for z in (x, y))
    return centred.with_points(torch.stack([x - along / (height + 1e-6) * y, y], -1))


def _gaussian(places: NDArray, rng: np.random.Generator) -> NDArray:
    """Nudge the points, along one set of random axes after another, to Gaussian quantiles."""
    from scipy.special import ndtri
    from scipy.stats import ortho_group

    count, latent = places.shape
    quantiles = ndtri((np.arange(count) + 0.5) / count)
    places = (places - places.mean(0)) / (places.std() + 1e-12)
    for _ in range(400):
        axes = ortho_group.rvs(latent, random_state=rng)
        along = places @ axes
        places += (quantiles[along.argsort(0).argsort(0)] - along) @ axes.T
    return places
