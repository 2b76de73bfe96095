"""The units of tracks, as far as their files state them."""

from typing import NamedTuple

from sdnlab.data.tracking.labels import METRES

_SAME_RATE = 0.03  # 29.97 frames a second are as good as 30


class TrackUnits(NamedTuple):
    length: str = ""
    """This is the unit of length, such as "cm" or "px", or "" if the file does not say."""
    interval: float | None = None
    """This many seconds pass from one frame to the next."""
    centre: tuple[float, float] | None = None
    """These are the longitude and latitude of the origin, if the file was in degrees."""


def length_ratio(given: str, wanted: str) -> float | None:
    """Return the factor between two units: 1 if either is unknown, and None if there is none."""
    if given in METRES and wanted in METRES:
        return METRES[given] / METRES[wanted]
    return 1.0 if given == wanted or not given or not wanted else None


def is_same_rate(first: float | None, second: float | None) -> bool:
    """Tell whether two lengths of a frame are the same, as far as they are known."""
    return not first or not second or abs(first / second - 1) < _SAME_RATE
