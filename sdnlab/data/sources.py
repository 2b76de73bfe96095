"""Recognises a data set by its name or its files."""

import zipfile
import zlib
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sdnlab.data.builtin import mnist, modelnet, pen
from sdnlab.data.builtin.toy import toy_clouds, toy_numbers, toy_pairs, toy_spots
from sdnlab.data.clouds import Dataset
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.data.own import own_dataset
from sdnlab.data.samples import Samples
from sdnlab.errors import InputError
from sdnlab.ink import BRUSH

BUILT_IN = {
    "toy": cache(toy_clouds),
    "mnist-sample": cache(mnist.bundled_dataset),
    "toy-spots": cache(toy_spots),
    "toy-numbers": cache(toy_numbers),
    "toy-pairs": cache(toy_pairs),
}


def open_dataset(
    path: Any,
    *,
    labels: str | Path | None = None,
    labelling: Labelling | None = None,
    reader: Reader | None = None,
    validates: bool = True,
    brush: float = BRUSH,
    farthest: bool = False,
    augment: bool = False,
) -> Dataset:
    """Open your own clouds, MNIST's or ModelNet's folder, a prepared `.npz` or a built-in set.

    Args:
        path: or a DataFrame or an AnnData, as a long table. None stands for MNIST, downloaded once.
        labels: a table of the files or samples in `path`, and their labels.
        validates: whether it is an error if none of your own subjects can be held out.
        brush: the width at which pen digits are inked.
        farthest: choose the points of ModelNet's meshes by farthest-point sampling.
        augment: add other inkings of the pen digits that train.
    """
    labelling, reader = labelling or Labelling(), reader or Reader()
    if path is not None and not isinstance(path, str | PathLike):
        return own_dataset(
            Samples(path, labelling, reader, labels=labels, training=True), validates
        )
    path = mnist.fetch_mnist() if path is None else Path(path)
    if not path.exists():
        if str(path) in BUILT_IN:
            return BUILT_IN[str(path)]()
        raise InputError(f"there is no data at {path}; built in are {', '.join(BUILT_IN)}")
    if mnist.holds_mnist(path):
        return mnist.read_mnist(path)
    if labels is None and modelnet.holds_modelnet(path):
        return modelnet.read_meshes(path, farthest)
    if path.suffix.lower() == ".npz" and path.is_file():
        return _prepared(path, brush, augment)
    try:
        return own_dataset(
            Samples(path, labelling, reader, labels=labels, training=True), validates
        )
    except InputError as error:
        raise error.within(path) from None


def dataset_in(content: bytes, name: str, labelling: Labelling, reader: Reader) -> Dataset:
    """Read a data set from a ZIP archive or a long table that is in memory.

    No other file is opened.
    """
    return own_dataset(Samples(content, labelling, reader, name=name, training=True))


def _prepared(path: Path, brush: float, augment: bool) -> Dataset:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            if set(arrays) >= pen.ARRAYS:
                return pen.read_pen(arrays, brush, augment)
            if set(arrays) >= modelnet.ARRAYS:
                return modelnet.read_prepared(arrays)
    except InputError:
        raise
    except (EOFError, IndexError, TypeError, ValueError, zipfile.BadZipFile, zlib.error):
        pass
    raise InputError(f"{path} is not a data set: it is no intact file of shapes or pen digits")
