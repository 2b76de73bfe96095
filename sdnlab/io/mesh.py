"""A mesh's surface as a measure."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io.table import Polygons

_MOST_CORNERS = 256  # clipping ears takes cubic time, so a larger face is taken to be convex


def among(faces: Polygons, kept: NDArray[np.bool_]) -> Polygons:
    """Return the faces whose vertices are all kept, renumbered to match."""
    faces = [group for group in faces if len(group) and group.shape[1] >= 3]
    if any(group.min() < 0 or group.max() >= len(kept) for group in faces):
        raise InputError(f"a face uses a vertex that is not among the file's {len(kept):,}")
    if kept.all():
        return faces
    number = np.cumsum(kept) - 1
    return [number[group[whole]] for group in faces if (whole := kept[group].all(1)).any()]


def sample(vertices: NDArray, faces: Polygons, n: int, seed: int) -> NDArray[np.float64]:
    """Draw `n` independent points, uniformly on the surface."""
    triangles = np.concatenate([_triangles(vertices, group) for group in faces])
    origin = vertices[triangles[:, 0]]
    u, v = vertices[triangles[:, 1]] - origin, vertices[triangles[:, 2]] - origin
    with np.errstate(all="ignore"):
        area = np.sqrt(np.maximum(_dot(u, u) * _dot(v, v) - _dot(u, v) ** 2, 0))
    if not 0 < area.sum() < np.inf:
        raise InputError("the mesh has no area to sample")
    random = np.random.default_rng(seed)
    drawn = random.choice(len(area), n, p=area / area.sum())
    s, t = random.random((2, n, 1))
    outside = s + t > 1  # the parallelogram's other half folds back on to the triangle
    return origin[drawn] + abs(outside - s) * u[drawn] + abs(outside - t) * v[drawn]


def _triangles(vertices: NDArray, polygons: NDArray[np.int64]) -> NDArray[np.int64]:
    """Split each polygon into a fan from its first corner, or by ears if that would spill over."""
    if polygons.shape[1] == 3:
        return polygons
    hub = np.broadcast_to(polygons[:, :1], polygons[:, 2:].shape)
    fans = np.stack([hub, polygons[:, 1:-1], polygons[:, 2:]], -1)
    if vertices.shape[1] == 3 and polygons.shape[1] <= _MOST_CORNERS:
        spokes = vertices[polygons[:, 1:]] - vertices[polygons[:, :1]]
        blades = np.cross(spokes[:, :-1], spokes[:, 1:])
        normals = blades.sum(1, keepdims=True)
        backwards = _dot(blades, normals) < -1e-9 * _dot(normals, normals)
        for i in np.flatnonzero(backwards.any(1)):
            fans[i] = _clip_ears(vertices, polygons[i], normals[i, 0])
    return fans.reshape(-1, 3)


def _clip_ears(vertices: NDArray, polygon: NDArray, normal: NDArray) -> NDArray[np.int64]:
    """Cut off, one by one, convex corners whose triangle holds no other corner."""
    triangles = []
    while len(polygon) > 3:
        ears = np.stack([np.roll(polygon, 1), polygon, np.roll(polygon, -1)], -1)
        corners = vertices[ears]
        sides = np.roll(corners, -1, 1) - corners
        inward = np.cross(normal, sides)  # [ear, side, 3]
        depth = _dot(inward[:, :, None], vertices[polygon] - corners[:, :, None])
        others = (ears[:, :, None] != polygon).all(1)
        clear = ~((depth >= 0).all(1) & others).any(1)
        best = np.argmax(clear & (_dot(inward[:, 0], sides[:, 1]) >= 0))
        triangles.append(ears[best])
        polygon = np.delete(polygon, best)
    return np.array([*triangles, polygon])


def _dot(a: NDArray, b: NDArray) -> NDArray:
    return np.einsum("...i,...i", a, b)
