"""Files that are compressed whole, such as cells.csv.gz."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from functools import lru_cache
from pathlib import PurePath
from typing import IO, Any

from sdnlab.errors import InputError
from sdnlab.io.limits import Limits


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    if len(names := [name for name in names if not name.endswith("/")]) != 1:
        raise InputError(f"the archive holds {len(names):,} files, where one was expected")
    return archive.open(names[0])


OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


@lru_cache(maxsize=8)  # each file's name is asked about several times in a row
def suffixes(name: str) -> tuple[str, str]:
    """Return a file name's suffixes of format and of compression, in lower case.

    Either may be empty.
    """
    path = PurePath(name.lower())
    return (
        (PurePath(path.stem).suffix, path.suffix) if path.suffix in OPENERS else (path.suffix, "")
    )


def unpack(data: bytes, suffix: str, limits: Limits) -> bytes:
    """Decompress the data in pieces, within the limits, as a stream does not declare its size."""
    plain = io.BytesIO()
    with OPENERS[suffix](io.BytesIO(data)) as file:
        while piece := file.read(2**20):
            plain.write(piece)
            limits.check_unpacked(plain.tell())
    return plain.getvalue()
