"""One position for a body of several keypoints, which stays in place when some are hidden."""

import numpy as np
from numpy.typing import NDArray

_FRESH = 2  # rows for which a body may be taken not to have turned


def centres(poses: NDArray, individuals: NDArray) -> NDArray:
    """Return the mean keypoint of poses `[n, keypoints, d]`, in order of individual and time.

    Where keypoints are NaN, the individual's last whole pose is turned and moved onto the others.
    Keypoints that are seldom seen are left out altogether.
    """
    import pandas as pd

    if poses.shape[1] == 1:
        return poses[:, 0]
    seen = np.isfinite(poses).all(-1)
    kept = _reliable(seen)
    poses, seen = poses[:, kept], seen[:, kept]
    found, whole = poses.mean(1), seen.all(1)
    if not len(rows := np.flatnonzero(seen.any(1) & ~whole)):
        return found
    latest = pd.Series(np.where(whole, np.arange(len(poses)), np.nan))
    latest = latest.groupby(individuals).ffill().groupby(individuals).bfill().ffill().bfill()
    models = latest.to_numpy(np.int64)[rows]
    found[rows] = _fitted(poses[models] - found[models, None], poses[rows], seen[rows])
    is_fresh = (abs(rows - models) <= _FRESH) & (individuals[rows] == individuals[models])
    found[rows[(seen[rows].sum(1) == 1) & ~is_fresh]] = np.nan  # one point does not show a turn
    return found


def _reliable(seen: NDArray) -> NDArray:
    """Choose the keypoints seen at least half as often as the best, or fewer for a whole pose."""
    counts = seen.sum(0)
    order = np.argsort(-counts, kind="stable")
    whole = np.logical_and.accumulate(seen[:, order], axis=1).sum(0)
    enough = (2 * counts[order] >= counts.max()) & (20 * whole >= counts.max())
    return np.sort(order[enough])


def _fitted(shapes: NDArray, poses: NDArray, seen: NDArray) -> NDArray:
    """Return where each shape's origin lands when it is laid on the keypoints seen (Kabsch)."""
    weights = (seen / seen.sum(1, keepdims=True))[..., None]
    poses = np.where(seen[..., None], poses, 0)
    before, now = (weights * shapes).sum(1), (weights * poses).sum(1)
    cross = np.einsum("nki,nkj->nij", weights * (shapes - before[:, None]), poses - now[:, None])
    # Of the turns that fit equally well, this favours the least.
    cross += 1e-6 * np.square(shapes).mean((1, 2))[:, None, None] * np.eye(shapes.shape[2])
    u, _, v = np.linalg.svd(cross)
    u[..., -1] *= np.sign(np.linalg.det(u @ v))[:, None]
    return now - np.einsum("ni,nij->nj", before, u @ v)
