"""LZF decompression, for PCD files. Importing this module loads Numba."""

import numba
import numpy as np
from numpy.typing import NDArray


@numba.njit(cache=True, nogil=True)
def unpack(source: NDArray, target: NDArray) -> bool:
    """Fill `target` from `source`, and return False if the two do not come out even."""
    read = written = np.int64(0)
    while read < len(source):
        # The top three bits are 0 for literal bytes, or else the length of a copy, less 2.
        kind, low = np.int64(source[read]) >> 5, np.int64(source[read]) & 31
        read += 1
        if kind == 0:
            length = low + 1
            if read + length > len(source) or written + length > len(target):
                return False
            for i in range(length):
                target[written + i] = source[read + i]
            read += length
        else:
            length = kind + 2
            if read + (kind == 7) >= len(source):
                return False
            if kind == 7:
                length += np.int64(source[read])
                read += 1
            start = written - (low << 8) - np.int64(source[read]) - 1
            read += 1
            if start < 0 or written + length > len(target):
                return False
            for i in range(length):  # in order, since a copy may overlap itself
                target[written + i] = target[start + i]
        written += length
    return written == len(target)
