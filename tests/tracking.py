"""Tracks for tests."""

import numpy as np
import pandas as pd

from sdnlab.data.tracks import Tracks


def long_table(tracks, scale=1, shift=0):
    places = dict(zip("xyz", (tracks.positions * scale + shift).T, strict=False))
    ids = np.array(tracks.names)[tracks.individuals]
    return pd.DataFrame({"frame": tracks.frames, "id": ids, **places})


def from_film(film, dt=1):
    """`[frames, n, d]`."""
    frames, ids = np.divmod(np.arange(film[..., 0].size), film.shape[1])
    return Tracks.of(frames * dt, ids, film.reshape(len(ids), -1))


def cucker_smale_film(n, frames, coupling, reach, exponent, dt):
    """By the naive formula."""
    rng, film = np.random.default_rng(1), []
    p, v = rng.normal(0, 2, (n, 2)), rng.normal(0, 0.5, (n, 2))
    for _ in range(frames):
        rates = coupling * (1 + np.square(p - p[:, None]).sum(-1) / reach**2) ** -exponent
        v = v + dt * (rates[..., None] * (v - v[:, None])).mean(1)
        film.append(p := p + dt * v)
    return np.array(film)
