"""Logarithms and powers in float32, as polynomials that vectorise, good to seven digits."""

from typing import Any

import numpy as np
from numba import njit

_LOG = tuple(np.float32(2 / np.log(2) / k) for k in (7, 5, 3, 1))  # the series of atanh
_EXP = tuple(np.float32(np.log(2) ** k / np.prod(range(1, k + 1))) for k in range(6, -1, -1))
_ROOT_HALF = int(np.float32(0.5**0.5).view(np.int32))


@njit(inline="always")
def log2(x: Any) -> Any:
    """Return log₂ x, for x > 0."""
    bits = np.float32(x).view(np.int32)
    octave = np.int32(np.int32(bits - _ROOT_HALF) >> 23)
    mantissa = np.int32(bits - (octave << 23)).view(np.float32)  # between √½ and √2
    t = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    s = t * t
    return np.float32(octave) + t * (((_LOG[0] * s + _LOG[1]) * s + _LOG[2]) * s + _LOG[3])


@njit(inline="always")
def exp2(y: Any) -> Any:
    """Return 2^y, clamped between 2⁻⁶⁰ and 2⁶⁰."""
    y = min(max(y, np.float32(-60)), np.float32(60))
    whole = np.rint(y)
    f = y - whole
    high = ((_EXP[0] * f + _EXP[1]) * f + _EXP[2]) * f + _EXP[3]
    fraction = ((high * f + _EXP[4]) * f + _EXP[5]) * f + _EXP[6]
    return fraction * np.int32((np.int32(whole) + 127) << 23).view(np.float32)
