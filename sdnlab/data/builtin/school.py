"""A simulated school of fish in a round tank, as a camera would track it, in pixels."""

from functools import cache

import numpy as np

from sdnlab.data.tracks import Tracks

_TANK, _SPEED = 320.0, 6.0


@cache
def simulated(fish: int = 40, frames: int = 900, seed: int = 0) -> Tracks:
    """Simulate the tracks of a school of fish.

    Each avoids its nearest neighbours, swims along with the next, and heads for the far ones.
    """
    rng = np.random.default_rng(seed)
    p = 70 * rng.normal(size=(fish, 2)) @ [1, 1j]
    v, film = _SPEED * np.exp(2j * np.pi * rng.random(fish)), []
    for _ in range(frames + 100):
        offset = p - p[:, None]
        r = abs(offset) + 1e-9
        ahead = 1 + 0.8 * (offset * v.conj()[:, None]).real / (r * abs(v)[:, None])
        pull = 0.5 * np.tanh(r / 90) - 7 * np.exp(-((r / 32) ** 2))
        social = ahead * (pull * offset / r + 0.9 * np.exp(-((r / 55) ** 2)) * (v - v[:, None]))
        wall = -1.5 * np.exp((abs(p) - _TANK) / 40) * p / abs(p)
        kick = 0.16 * rng.normal(size=(fish, 2)) @ [1, 1j]
        v = v + social.mean(1) + 0.15 * (_SPEED / abs(v) - 1) * v + wall + kick
        film.append(p := p + v)
    places = np.array(film[100:]).ravel() + (_TANK + 50) * (1 + 1j)
    positions = np.column_stack([places.real, places.imag]) + rng.normal(0, 0.1, (len(places), 2))
    times, ids = np.divmod(np.arange(len(places)), fish)
    return Tracks.of(times, ids, positions, columns=("x", "y"), simulated=True)
