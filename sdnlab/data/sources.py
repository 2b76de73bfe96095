"""Recognises a data set by its files."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from sdnlab.data import folders, mnist, modelnet, pen
from sdnlab.data.clouds import Dataset
from sdnlab.errors import InputError
from sdnlab.ink import BRUSH


def open_dataset(
    path: str | Path | None,
    *,
    brush: float = BRUSH,
    farthest: bool = False,
    augment: bool = False,
) -> Dataset:
    """MNIST's folder, ModelNet's, a folder for each class, or a prepared `.npz` file.

    Args:
        path: None stands for MNIST, downloaded once.
        brush: the width at which pen digits are inked.
        farthest: choose the points of ModelNet's meshes by farthest-point sampling.
        augment: add other inkings of the pen digits that train.
    """
    path = mnist.fetch_mnist() if path is None else Path(path)
    if not path.exists():
        raise InputError(f"there is no data at {path}")
    if mnist.holds_mnist(path):
        return mnist.read_mnist(path)
    if modelnet.holds_modelnet(path):
        return modelnet.read_meshes(path, farthest)
    if path.is_dir():
        return folders.read_folders(path)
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
    raise InputError(
        f"{path} is not a data set: give MNIST's folder, ModelNet's, a folder with a subfolder "
        "for each class, or an intact .npz file of prepared shapes or pen digits"
    )
