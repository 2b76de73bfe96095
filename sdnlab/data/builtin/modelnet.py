"""ModelNet (Wu et al.): the official folders of OFF meshes, or points prepared from them."""

import hashlib
import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.cache import cache_folder
from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.folders import SURFACE_POINTS, Reader, on_disk
from sdnlab.data.labelling import Labelling
from sdnlab.data.samples import Sample, Samples, Skipped
from sdnlab.data.splits import hold_out
from sdnlab.errors import InputError
from sdnlab.io.writing import replace_file

ARRAYS = {"points", "scale", "labels", "class_names", "split"}

_CACHE_FORMAT = 1


def read_prepared(arrays: Mapping[str, NDArray]) -> Dataset:
    """Make a data set of prepared arrays, in which `points` is `[N, n, 3]`.

    A twentieth of each class's training shapes validates.
    """
    points = arrays["points"].astype(np.float32) * np.float32(arrays["scale"])
    classes, rank = np.unique(arrays["class_names"], return_inverse=True)
    count, n, d = points.shape
    shapes = Clouds.uniform(points.reshape(-1, d), np.full(count, n), rank[arrays["labels"]])
    tested = arrays["split"] == "test"
    known = shapes.select(~tested)
    held = hold_out(known.labels, 0.05)
    return Dataset(
        "modelnet",
        tuple(classes.tolist()),
        known.select(~held),
        known.select(held),
        shapes.select(tested),
    )


def holds_modelnet(folder: Path) -> bool:
    return folder.is_dir() and bool(_meshes(folder))


def read_meshes(folder: Path, farthest: bool = False) -> Dataset:
    """Sample each `CLASS/train/*.off` and `CLASS/test/*.off` by area, once: the points are cached.

    With `farthest`, they are the farthest points of a sample four times as large. That spreads
    them evenly, and so gives thin parts more than their share of the mass.
    """
    files = _meshes(folder)
    stamps = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    digest = hashlib.sha256(repr((_CACHE_FORMAT, farthest, stamps)).encode()).hexdigest()
    cached = cache_folder("modelnet") / f"{digest[:24]}.npz"
    if not cached.exists():
        entries = [on_disk(path, path.relative_to(folder).as_posix()) for path in files]
        reader = Reader(surface_points=SURFACE_POINTS * (4 if farthest else 1))
        kept = {}
        for sample in Samples(entries, Labelling(supervised=False), reader).with_progress():
            try:
                kept[sample.file] = _surface(sample, farthest)
            except InputError as error:
                reader.warn(f"{sample.file}: skipped: {error}")
        if not kept:
            raise InputError(f"none of the meshes in {folder} can be read")
        names, labels = np.unique([path.parent.parent.name for path in kept], return_inverse=True)
        np.savez(
            content := io.BytesIO(),
            points=np.stack(list(kept.values())),
            scale=1,
            labels=labels,
            class_names=names,
            split=[path.parent.name for path in kept],
        )
        replace_file(cached, content.getvalue())
    with np.load(cached, allow_pickle=False) as arrays:
        return read_prepared(arrays)


def farthest_points(points: NDArray, n: int) -> NDArray:
    """Choose `n` points: the first, and then always the one farthest from all chosen so far."""
    columns, chosen, gap = points.T.copy(), [0], np.full(len(points), np.inf)
    for _ in range(n - 1):
        gap = np.minimum(gap, np.square(columns - points[chosen[-1], :, None]).sum(0))
        chosen.append(int(gap.argmax()))
    return points[chosen]


def _meshes(folder: Path) -> list[Path]:
    found = (
        path for split in ("train", "test") for path in folder.glob(f"*/{split}/*.[oO][fF][fF]")
    )
    return sorted(path for path in found if path.is_file() and not path.name.startswith("."))


def _surface(sample: Sample | Skipped, farthest: bool) -> NDArray:
    if isinstance(sample, Skipped):
        raise sample.error
    if not sample.reading.is_mesh:
        raise InputError("it has no faces to sample")
    points = sample.measure().points.numpy()
    points = (points - points.mean(0)).astype(np.float32)
    return farthest_points(points, SURFACE_POINTS) if farthest else points
