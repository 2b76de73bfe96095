"""Longitude and latitude as metres east and north, on a map that keeps shapes (stereographic)."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError

_RADIUS, _ECCENTRICITY2 = 6_378_137.0, 6.69437999014e-3  # of WGS 84
_FARTHEST = 2_000_000  # metres from the centre, where lengths are 2.5% too long


def middle(degrees: NDArray) -> tuple[float, float]:
    """Return the longitude and latitude amid these, on either side of the date line."""
    if (abs(degrees[:, :2]) > [360, 90]).any():
        raise InputError(
            "the longitudes and latitudes are not all degrees: "
            "if they are lengths, call the columns x and y"
        )
    x, y, z = _up(degrees).mean(0)
    return float(np.degrees(np.arctan2(y, x))), float(np.degrees(np.arctan2(z, np.hypot(x, y))))


def project(degrees: NDArray, centre: tuple[float, float]) -> NDArray:
    """Convert degrees to metres east and north of `centre`.

    A third column, of heights, stays as it is.
    """
    up, ups = _up(np.array([centre])), _up(degrees)
    if (farthest := _RADIUS * np.arccos(np.clip(ups @ up[0], -1, 1)).max()) > _FARTHEST:
        raise InputError(
            f"a fix is {farthest / 1000:,.0f} km from the middle, too far for one flat map: "
            "remove it if it is wrong, or project the longitudes and latitudes to columns x and y"
        )
    return np.hstack([_project(degrees, centre), degrees[:, 2:]])


def unproject(metres: NDArray, centre: tuple[float, float]) -> NDArray:
    """Undo `project`, by Newton's method on the flat map."""
    degrees = np.hstack([np.tile(centre, (len(metres), 1)), metres[:, 2:]])
    for _ in range(6):
        here = _project(degrees, centre)
        nudged = [_project(degrees[:, :2] + nudge, centre) - here for nudge in 1e-5 * np.eye(2)]
        step = np.linalg.solve(np.stack(nudged, -1) / 1e-5, (metres[:, :2] - here)[..., None])
        degrees[:, :2] += step[..., 0]
    degrees[:, 0] = (degrees[:, 0] + 180) % 360 - 180
    return degrees


def _project(degrees: NDArray, centre: tuple[float, float]) -> NDArray:
    up, ups, longitude = _up(np.array([centre])), _up(degrees), np.radians(centre[0])
    east = np.array([-np.sin(longitude), np.cos(longitude), 0])
    flat = (_from_earths_centre(ups) - _from_earths_centre(up)) @ np.c_[east, np.cross(up[0], east)]
    return flat * 2 / (1 + ups @ up.T)


def _up(degrees: NDArray) -> NDArray:
    longitude, latitude = np.radians(degrees[:, :2]).T
    ring = np.cos(latitude)
    return np.column_stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])


def _from_earths_centre(up: NDArray) -> NDArray:
    curvature = _RADIUS / np.sqrt(1 - _ECCENTRICITY2 * up[:, 2:] ** 2)
    return curvature * up * [1, 1, 1 - _ECCENTRICITY2]
