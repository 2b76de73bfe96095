"""A user's own clouds: a folder with a subfolder of files for each class."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sdnlab.data.clouds import Clouds, Dataset, hold_out
from sdnlab.errors import InputError
from sdnlab.io import SUFFIXES, Reading, align, inspect
from sdnlab.measure import Measure

SURFACE_POINTS = 1024
"""Points drawn by area from a mesh, to classify it or to train on it."""

log = logging.getLogger(__name__)


def read_folders(folder: Path) -> Dataset:
    """A fifth of each class validates."""
    files = [path for path in sorted(folder.glob("*/*")) if is_cloud_file(path, folder)]
    kept, clouds = read_all(files, lambda reading: reading.surface(SURFACE_POINTS))
    if not kept:
        raise InputError(f"{folder} has no subfolders of readable clouds, one for each class")
    classes, labels = np.unique([path.parent.name for path in kept], return_inverse=True)
    packed, held = Clouds.pack(clouds, labels), hold_out(labels, 0.2)
    return Dataset("folders", tuple(classes.tolist()), packed.select(~held), packed.select(held))


def is_cloud_file(path: Path, root: Path) -> bool:
    hidden = any(part.startswith((".", "__")) for part in path.relative_to(root).parts)
    return path.is_file() and path.suffix.lower() in SUFFIXES and not hidden


def read_all(
    files: Sequence[Path], points: Callable[[Reading], Measure]
) -> tuple[list[Path], list[Measure]]:
    """The files that can be read, and their clouds in one order of columns. Others are logged."""
    readings: dict[Path, Reading] = {}
    for path in tqdm(files, desc="reading", unit="file", disable=None, leave=False):
        try:
            reading = inspect(path)
            cloud = points(reading)
        except InputError as error:
            log.warning("%s: skipped: %s", path, error)
            continue
        readings[path] = replace(reading, cloud=cloud, faces=None, rows=None)
        for warning in reading.warnings:
            log.warning("%s: warning: %s", path, warning)
    if not readings:
        return [], []
    # The commonest columns set the rule, so that one odd file cannot rule out all the others.
    columns = Counter(reading.columns for reading in readings.values()).most_common(1)[0][0]
    model = next(reading for reading in readings.values() if reading.columns == columns)
    clouds = {}
    for path, reading in readings.items():
        try:
            clouds[path] = align(model, reading)[1]
        except InputError as error:
            log.warning("%s: skipped: %s", path, error)
    return list(clouds), list(clouds.values())
