"""Slow answers that visitors share."""

import hashlib
import threading
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, Generic, TypeVar, cast

import numpy as np

from sdnlab.lab.concurrency import priority

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_this_thread = threading.local()


def shared(size: int) -> Callable[[F], F]:
    """Cache `size` answers of a slow, pure function of positional arguments. Calls take turns.

    A cached answer waits for nobody.
    """

    def decorate(function: F) -> F:
        kept: dict[tuple, Any] = {}

        @lru_cache(size)
        def recent(*arguments: Any) -> list:
            return []  # a slot for the answer, so that two who ask together compute it once

        @wraps(function)
        def call(*arguments: Any) -> Any:
            if arguments in kept:
                return kept[arguments]
            if not (slot := recent(*arguments)):
                with priority.slow:
                    if not slot:
                        slot.append(function(*arguments))
            if getattr(_this_thread, "keeps", False):
                kept[arguments] = slot[0]
            return slot[0]

        return cast(F, call)

    return decorate


def keep_for_good() -> None:
    """Have all that this thread asks for from now on stay in the caches."""
    _this_thread.keeps = True


class CacheKey(Generic[T]):
    """A value that counts as equal to any other with the same contents, to a cache."""

    def __init__(self, value: T, *contents: Any):
        self.value, digest = value, hashlib.blake2b(digest_size=16)
        for part in contents:
            digest.update(np.asarray(part).tobytes())
        self.digest = digest.hexdigest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CacheKey) and other.digest == self.digest
