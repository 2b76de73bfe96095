"""MNIST (LeCun, Cortes and Burges): a digit is its pixels above 0.5, equally weighted, y up."""

import gzip
import hashlib
import math
import sys
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sdnlab.bundled import ASSETS
from sdnlab.data.cache import cache_folder
from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.splits import hold_out
from sdnlab.errors import InputError

DIGITS = tuple("0123456789")

BUNDLED = 3000
"""The first this many test digits are shipped for the lab."""

MIRRORS = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
)

_SHA256 = {  # SHA-256 of the unpacked files, which does not depend on who gzipped them
    "train-images-idx3": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
CHECKSUMS = {f"{stem}-ubyte.gz": checksum for stem, checksum in _SHA256.items()}


def holds_mnist(folder: Path) -> bool:
    return folder.is_dir() and any(folder.glob("*idx[13]-ubyte*"))


def read_mnist(folder: Path) -> Dataset:
    """Read MNIST from a folder of its four files.

    The last twelfth of the training file validates, which leaves the paper's 55,000.
    """
    known, test = (_read_pair(folder, prefix) for prefix in ("train", "t10k"))
    cut = len(known) - len(known) // 12
    return Dataset("mnist", DIGITS, known.select(slice(cut)), known.select(slice(cut, None)), test)


def bundled_digits() -> Clouds:
    """Load the shipped sample of digits, which keeps one bit a pixel."""
    with np.load(ASSETS / "mnist-sample.npz", allow_pickle=False) as sample:
        images = np.unpackbits(sample["bits"], axis=1).reshape(-1, 28, 28) * 255
        return digits_from_images(images, sample["labels"])


def bundled_dataset() -> Dataset:
    """Return the shipped digits as a data set, for training with no download.

    They are test digits, so its scores say nothing of MNIST's.
    """
    digits = bundled_digits()
    held = hold_out(digits.labels, 0.15)
    return Dataset("mnist-sample", DIGITS, digits.select(~held), digits.select(held))


def digits_from_images(images: NDArray, labels: NDArray) -> Clouds:
    """Make clouds of images of bytes `[N, rows, columns]`.

    A digit's pixels are listed from the brightest down.
    """
    image, row, column = np.nonzero(images > 127)
    order = np.argsort(image * 256 - images[image, row, column], kind="stable")
    points = np.stack([column, images.shape[1] - 1 - row], 1)[order].astype(np.float32)
    sizes = np.bincount(image, minlength=len(images))
    if not sizes.all():
        raise InputError(f"image {sizes.argmin()} has no pixel above 0.5")
    return Clouds.uniform(points, sizes, labels)


def fetch_mnist() -> Path:
    """Return the cache's folder of the four files, after downloading those that it lacks."""
    folder = cache_folder("mnist")
    for name in CHECKSUMS:
        if not (folder / name).exists():
            _download(name, folder)
    return folder


def _download(name: str, folder: Path) -> None:
    """Download one of the files from the first mirror that gives it with the right checksum.

    pooch gives each process a draft of its own, and keeps it only if that check passes.
    """
    import pooch

    def checked(url: str, draft: str, _: object) -> None:
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=15)(url, draft, None)
        with gzip.open(draft) as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != CHECKSUMS[name]:
                raise OSError("its checksum is wrong")

    cause = ""
    for mirror in MIRRORS:
        try:
            pooch.create(folder, mirror, registry={name: None}).fetch(name, downloader=checked)
            return
        except (EOFError, OSError, zlib.error) as error:
            cause = str(error)
    missing = ", ".join(file for file in CHECKSUMS if not (folder / file).exists())
    raise InputError(
        f"could not download {name} ({cause}). Get {missing} from {MIRRORS[0]} and put them in "
        f"{folder}, or give their folder with --data"
    )


def _read_pair(folder: Path, prefix: str) -> Clouds:
    images = _read_idx(folder, f"{prefix}-images", 3)
    labels = _read_idx(folder, f"{prefix}-labels", 1)
    if len(images) != len(labels) or labels.max(initial=0) >= len(DIGITS):
        raise InputError(f"the {prefix} files in {folder} do not give one digit for each image")
    return digits_from_images(images, labels)


def _read_idx(folder: Path, stem: str, axes: int) -> NDArray:
    """Read an idx file, gzipped or not, named with "-idx" or ".idx" as unpackers leave it."""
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
