"""Keep a library's Python warnings from the caller, who is promised a list of them instead."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = threading.RLock()  # the warning filters belong to the whole process


@contextmanager
def quiet(package: str) -> Iterator[None]:
    """Ignore a package's warnings within the block.

    Threads take turns in here, so keep the block short.
    """
    with _LOCK, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=package)
        yield
