"""Fitting a finished law's noise, so that its fans are calibrated and a long rollout is lively."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.tracks import Tracks
from sdnlab.devices import sent, sent_all
from sdnlab.dynamics import order
from sdnlab.measure import Measure
from sdnlab.models import fans
from sdnlab.models.laws import Gains
from sdnlab.models.motion import LearntMotion
from sdnlab.models.noise import Draws, Noise
from sdnlab.training.tasks.motion.rollouts import Starts, soft_length

_RATE = 0.02
_CALIBRATING_PAIRS, _CALIBRATING_FRAMES, _CALIBRATING_RECORDINGS = 120_000, 100, 8
_LONG_PAIRS, _LEAST_LONG = 100_000_000, 200  # in all long rollouts, and the frames of each
_LOG_GAINS = np.log([[a, b] for a in (0.85, 1, 1.2) for b in (0.8, 1.2, 1.8, 2.7)])
_CAUTION = 0.05  # the mismatch that is preferred to a change of a gain by a factor of e


@torch.enable_grad()
def fit(model: LearntMotion, noise: Noise, batches: Sequence[Starts]) -> None:
    """Lower the energy score of two random rollouts, with one step for each batch.

    That score is least for the true distribution of the places, and of the steps between them.
    """
    horizon, weights, draws = model.recording.horizon, list(noise.parameters()), Draws.seeded(0)
    optimizer = torch.optim.Adam(weights)
    noise.calibration.fill_(1), noise.social.fill_(1)
    for step, batch in enumerate(batches):
        past, future, scored = sent_all(batch, noise.calibration)
        paths = model.futures("learnt", past, horizon, 2, draws, movers=scored.shape[1])
        paths = torch.cat([paths, future[None]])[:, :, : scored.shape[1]]
        moves = paths.diff(dim=3, prepend=torch.zeros_like(paths[..., :1, :]))
        a, b, truth = torch.stack([paths, horizon / 2 * moves], 1)
        first, second, apart = soft_length(model, torch.stack([a - truth, b - truth, a - b]))
        ((first + second - apart) * scored).sum().backward(inputs=weights)
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / len(batches))
        optimizer.step()
        optimizer.zero_grad()


@torch.no_grad()
def match_order(
    model: LearntMotion, noise: Noise, tracks: Tracks, rows: NDArray, frames: int
) -> None:
    """Set the gains at which long rollouts have the polarisation and spacing of those rows' frames.

    A few frames tell too little about what holds a group together over hundreds. So a grid of
    gains is rolled out, and a plane through the logarithms of the results is solved.
    """
    recorded = tracks.spread(rows, _LONG_PAIRS, 50)
    group = max(map(tracks.moving, recorded), key=len)
    frames = min(frames, _LONG_PAIRS // (len(_LOG_GAINS) * len(group) ** 2))
    if frames < _LEAST_LONG or len(group) < 2:
        return
    past = model.past(tracks, group[None])
    gains = Gains(*sent(torch.tensor(np.exp(_LOG_GAINS).T), noise.social)[..., None, None])
    paths = model.futures("learnt", past, frames, len(_LOG_GAINS), Draws.seeded(0), gains)
    places = (paths[:, 0].cpu() + past.positions[:, :, None]) * model.recording.spacing
    films = torch.cat([places[:, :, 1:], places.diff(dim=2)], -1)[:, :, frames // 4 :: 10]
    found = np.array([_log_order(map(Measure, film.unbind(1))) for film in films])
    misses = found - _log_order(map(tracks.birds, recorded))
    plane = np.linalg.lstsq(np.c_[np.ones(len(misses)), _LOG_GAINS], misses)[0]
    slopes = np.vstack([plane[1:].T, _CAUTION * np.eye(2)])
    best = np.linalg.lstsq(slopes, np.r_[-plane[0], 0, 0])[0]
    noise.social.copy_(torch.tensor(np.exp(best.clip(_LOG_GAINS[0], _LOG_GAINS[-1]))).float())


def calibrate(model: LearntMotion, noise: Noise, tracks: Tracks, rows: NDArray) -> None:
    """Scale the noise so that the fans' regions hold their share of each recording's places."""
    places = tracks.recording_of(tracks.frames)
    some = [rows & (places == k) for k in np.unique(places[rows])[:_CALIBRATING_RECORDINGS]]
    budget = _CALIBRATING_PAIRS // len(some), _CALIBRATING_FRAMES
    found = [fans.misses(model, tracks, own, tracks.spread(own, *budget), 4) for own in some]
    noise.calibration *= fans.factor([each.ratios for each in found])


def _log_order(film: Iterable[Measure]) -> NDArray:
    found = [[each["polarisation"], each["spacing"]] for each in map(order, film)]
    return np.log(np.nan_to_num(found).mean(0).clip(1e-30))
