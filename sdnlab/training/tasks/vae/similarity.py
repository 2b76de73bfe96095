"""Which drawings are alike, and so belong at one place in a latent plane. It uses no labels."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from sdnlab.data.clouds import Clouds
from sdnlab.measure import Measure
from sdnlab.models import Scaling
from sdnlab.training.tasks.vae.initial_codes import without_slant

_ATOMS, _DIRECTIONS = 160, 8
_GRID, _POOLS = torch.linspace(-2.2, 2.2, 20), torch.linspace(-1.4, 1.4, 5)
_NEIGHBOURS, _STEPS = 17, 120  # of the random walk
_REGIONS, _REACH = 128, 0.3  # of the plane
_GROUPS, _RIM = 24, 2.3  # clusters of new drawings, and their islands' distance from the origin
_LEAST_SIMILARITY = 0.85  # a cluster's mean similarity to its nearest, below which it is novel
_LINKED = 0.02  # the share of a cluster's neighbours in another, above which they are one style
_LEAST_SUPPORT = 0.3  # a share of the best region's support


def edge_features(clouds: Clouds) -> Tensor:
    """Return unit vectors `[N, 200]`: how much edge of each direction is in each part of a drawing.

    Slant, most of the aspect, and what the whole set has in common are taken out.
    """
    rng, rows = np.random.default_rng(0), []
    for chosen in np.array_split(np.arange(len(clouds)), 1 + len(clouds) // 256):
        batch = without_slant(Scaling()(clouds.sample(chosen, _ATOMS, rng)).to(torch.float32))
        spread = (batch.weights[..., None] * batch.points.square()).sum(1, keepdim=True)
        rows.append(
            _edge_histograms(Scaling()(batch.with_points(batch.points / (spread + 0.02) ** 0.35)))
        )
    found = normalize(torch.cat(rows))
    return normalize(found - found.mean(0))


def relocate_outliers(codes: Tensor, drawings: Tensor) -> Tensor:
    """Return the codes, with any that lies far from its similar drawings moved among them.

    Those are the ones that a long random walk over nearest neighbours in `drawings`, which are
    `edge_features`, reaches.
    """
    centres, neighbours = codes[:: max(1, len(codes) // _REGIONS)], _neighbours(drawings)
    regions = torch.cdist(codes, centres).argmin(1)
    reached = torch.eye(len(centres))[regions]
    around = _gaussian(torch.cdist(centres, centres), _REACH)
    around /= (around @ reached.mean(0)) ** 0.7  # or crowded regions would draw everything
    for _ in range(_STEPS):
        reached = embedding_bag(neighbours, reached)
    most, best = (support := reached @ around).max(1)
    is_outlier = support.gather(1, regions[:, None]).squeeze(1) < _LEAST_SUPPORT * most
    positions = codes.clone()
    for region in best[is_outlier].unique():
        outliers, inliers = is_outlier & (best == region), ~is_outlier & (regions == region)
        if inliers.any():
            positions[outliers] = codes[inliers][
                (drawings[outliers] @ drawings[inliers].T).argmax(1)
            ]
    return positions


def place_new_drawings(
    new_drawings: Tensor, positions: Tensor, drawings: Tensor
) -> tuple[Tensor, Tensor]:
    """Return codes for other writers' drawings, and a mask of those that are of a novel style.

    Each cluster of them goes where its nearest among the known `drawings` lie thickest. But a
    cluster with no close match could land on the wrong digit, as a 1 with a long hook does. Such
    clusters get islands on the emptier parts of the plane's rim. Those that shade into each other
    share one, or the drawings between them would be encoded to whatever lies between the islands.
    """
    from scipy.optimize import linear_sum_assignment
    from sklearn.cluster import KMeans  # slow to import, so only when needed

    neighbours = _neighbours(new_drawings)
    for _ in range(30):
        new_drawings = embedding_bag(neighbours, new_drawings)
    groups = KMeans(min(_GROUPS, len(new_drawings)), n_init=3, random_state=0).fit(new_drawings)
    similarity = normalize(torch.from_numpy(groups.cluster_centers_).float()) @ drawings.T
    fit, nearest = similarity.topk(1 + len(drawings) // 275)
    crowding = _gaussian(torch.cdist(positions[nearest], positions[nearest]), _REACH).sum(2)
    spots = positions[nearest.gather(1, crowding.argmax(1, keepdim=True))[:, 0]]
    is_novel = fit.mean(1) < _LEAST_SIMILARITY

    styles = _merge_groups(torch.eye(len(spots))[groups.labels_][:, is_novel], neighbours)
    angles = torch.linspace(0, 2 * torch.pi, len(styles) + 6)[1:]
    islands = _RIM * torch.stack([angles.cos(), angles.sin()], 1)
    apart = torch.cdist(islands, positions)
    # At the emptiest islands, the fewest codes change their digit.
    emptiest = _gaussian(apart, _REACH).sum(1).argsort()[: len(styles) + 1]
    around = apart[emptiest].topk(nearest.shape[1], largest=False).indices
    affinity = styles @ similarity[is_novel][:, around].mean(2)
    spots[is_novel] = (
        styles.T @ islands[emptiest][linear_sum_assignment(affinity, maximize=True)[1]]
    )
    return spots[groups.labels_], is_novel[groups.labels_]


def _merge_groups(members: Tensor, neighbours: Tensor) -> Tensor:
    """Join clusters `[N, G]` that share neighbours into styles, and return a mask `[S, G]`."""
    from scipy.sparse.csgraph import connected_components

    links, sizes = members.T @ embedding_bag(neighbours, members), members.sum(0)
    linked = (links + links.T) / 2 > _LINKED * sizes.minimum(sizes[:, None])
    count, styles = connected_components(linked.numpy())
    return torch.eye(count)[:, styles]


def most_typical(codes: Tensor, positions: Tensor, drawings: Tensor, among: int) -> Tensor:
    """Return for each code the most typical of the `among` drawings that lie nearest to it."""
    found = []
    for some in codes.split(64):
        near = torch.cdist(some, positions).topk(min(among, len(positions)), largest=False).indices
        similarity = drawings[near] @ drawings[near].mean(1)[..., None]
        found.append(near.gather(1, similarity.argmax(1))[:, 0])
    return torch.cat(found)


def _neighbours(drawings: Tensor) -> Tensor:
    count = min(_NEIGHBOURS, len(drawings))
    return torch.cat([(some @ drawings.T).topk(count).indices for some in drawings.split(64)])


def _edge_histograms(batch: Measure) -> Tensor:
    across, up = (_gaussian(batch.points[..., k, None] - _GRID, 0.17) for k in range(2))
    density = ((across * batch.weights[..., None]).mT @ up).sqrt()
    dx, dy = torch.gradient(density, dim=(1, 2))
    angles = torch.arange(_DIRECTIONS)[:, None, None] * 2 * torch.pi / _DIRECTIONS
    length = dx.hypot(dy)[:, None]
    facing = (dx[:, None] * angles.cos() + dy[:, None] * angles.sin()) / (length + 1e-9)
    pool = _gaussian(_POOLS[:, None] - _GRID, 0.38)
    return (pool @ (length * (facing - 0.6).relu()) @ pool.T).flatten(1).sqrt()


def _gaussian(gaps: Tensor, width: float) -> Tensor:
    return (-(gaps / width).square() / 2).clamp_min(-20).exp()
