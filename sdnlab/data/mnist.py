"""MNIST (LeCun, Cortes and Burges): a digit is its pixels above 0.5, equally weighted, y up."""

import gzip
import math
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.errors import InputError

DIGITS = tuple("0123456789")


def holds_mnist(folder: Path) -> bool:
    return folder.is_dir() and any(folder.glob("*idx[13]-ubyte*"))


def read_mnist(folder: Path) -> Dataset:
    """The last twelfth of the training file validates, which leaves the paper's 55,000."""
    known, test = (_read_pair(folder, prefix) for prefix in ("train", "t10k"))
    cut = len(known) - len(known) // 12
    return Dataset(
        "mnist", DIGITS, known.select(slice(cut)), known.select(slice(cut, None)), test
    )


def digits_from_images(images: NDArray, labels: NDArray) -> Clouds:
    """From bytes `[N, rows, columns]`. A digit's pixels are listed from the brightest down."""
    image, row, column = np.nonzero(images > 127)
    order = np.argsort(image * 256 - images[image, row, column], kind="stable")
    points = np.stack([column, images.shape[1] - 1 - row], 1)[order].astype(np.float32)
    sizes = np.bincount(image, minlength=len(images))
    if not sizes.all():
        raise InputError(f"image {sizes.argmin()} has no pixel above 0.5")
    return Clouds.uniform(points, sizes, labels)


def _read_pair(folder: Path, prefix: str) -> Clouds:
    images = _read_idx(folder, f"{prefix}-images", 3)
    labels = _read_idx(folder, f"{prefix}-labels", 1)
    if len(images) != len(labels) or labels.max(initial=0) >= len(DIGITS):
        raise InputError(f"the {prefix} files in {folder} do not give one digit for each image")
    return digits_from_images(images, labels)


def _read_idx(folder: Path, stem: str, axes: int) -> NDArray:
    """Gzipped or not, and with the "-idx" or ".idx" that different unpackers leave."""
    found = [path for path in sorted(folder.glob(f"{stem}[-.]idx{axes}-ubyte*")) if path.is_file()]
    if not found:
        raise InputError(f"{folder} lacks {stem}-idx{axes}-ubyte.gz")
    try:
        content = found[0].read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        magic, *shape = np.frombuffer(content, ">u4", 1 + axes).tolist()
        if magic != 0x800 + axes or len(content) != 4 * (1 + axes) + math.prod(shape):
            raise ValueError
    except (EOFError, OSError, ValueError, zlib.error):
        raise InputError(f"{found[0]} is damaged, or is not an idx file of bytes") from None
    return np.frombuffer(content, np.uint8, offset=4 * (1 + axes)).reshape(shape)
