"""Recognises a data set by its name or its files."""

import zipfile
import zlib
from functools import cache
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from sdnlab.data import labelled, mnist, modelnet, pen
from sdnlab.data.clouds import Dataset
from sdnlab.data.folders import Entry, Reader, in_archive, in_folder, on_disk
from sdnlab.data.frames import table_of
from sdnlab.data.labelling import Labelling
from sdnlab.data.long_table import LongTable, opened
from sdnlab.data.toy import toy_clouds, toy_numbers, toy_pairs
from sdnlab.errors import InputError
from sdnlab.ink import BRUSH

BUILT_IN = {
    "toy": cache(toy_clouds),
    "mnist-sample": cache(mnist.bundled_dataset),
    "toy-numbers": cache(toy_numbers),
    "toy-pairs": cache(toy_pairs),
}


def open_dataset(
    path: Any,
    *,
    labels: str | Path | None = None,
    labelling: Labelling | None = None,
    reader: Reader | None = None,
    brush: float = BRUSH,
    farthest: bool = False,
    augment: bool = False,
) -> Dataset:
    """Your own clouds, MNIST's folder, ModelNet's, a prepared `.npz` file, or a built-in set.

    Args:
        path: or a DataFrame or an AnnData, as a long table. None stands for MNIST, downloaded once.
        labels: a table of the files in `path` and their labels.
        brush: the width at which pen digits are inked.
        farthest: choose the points of ModelNet's meshes by farthest-point sampling.
        augment: add other inkings of the pen digits that train.
    """
    labelling, reader = labelling or Labelling(), reader or Reader()
    if path is not None and not isinstance(path, str | PathLike):
        return LongTable(table_of(path, labelling, reader), labelling, reader).dataset()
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
        return _own(path, None if labels is None else Path(labels), labelling, reader)
    except InputError as error:
        raise error.within(path) from None


def dataset_in(content: bytes, name: str, labelling: Labelling, reader: Reader) -> Dataset:
    """From a ZIP archive or a long table that is in memory. No other file is opened."""
    if name.lower().endswith(".zip"):
        return labelled.from_files(in_archive(content, reader.limits), None, labelling, reader)
    if labelled.lists_files(Entry(PurePosixPath(name), lambda: content), labelling, reader):
        raise InputError("it lists files: put it in a ZIP archive with them")
    return LongTable(opened(content, name, labelling, reader), labelling, reader).dataset()


def _own(path: Path, labels: Path | None, labelling: Labelling, reader: Reader) -> Dataset:
    is_archive = path.suffix.lower() == ".zip" and path.is_file()
    if path.is_file() and not is_archive:
        if not labelled.lists_files(on_disk(path, path.name), labelling, reader):
            return LongTable(
                opened(path, path.name, labelling, reader), labelling, reader
            ).dataset()
        path, labels = path.parent, path
    entries = in_archive(path, reader.limits) if is_archive else in_folder(path)
    table = None
    if labels is not None:
        if not labels.is_file():
            raise InputError(f"there is no table of labels at {labels}")
        table = on_disk(labels, labels.name)
        entries = [e for e in entries if is_archive or not (path / e.path).samefile(labels)]
    return labelled.from_files(entries, table, labelling, reader)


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
