"""A law of motion learnt from tracks: one elementary block on phase space is one frame."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from sdnlab.arguments import as_count, as_number, as_seed
from sdnlab.data.forecasts import forecast_table, rows_of
from sdnlab.data.tracking.units import TrackUnits, is_same_rate, length_ratio
from sdnlab.data.tracks import Tracks
from sdnlab.devices import sent, sent_all
from sdnlab.dynamics.flock import velocities_last
from sdnlab.errors import InputError, warn
from sdnlab.measure import Measure, without_padding
from sdnlab.models import fans
from sdnlab.models.base import Model
from sdnlab.models.laws import (
    HISTORY,
    OBSERVED,
    CuckerSmaleLaw,
    Gains,
    IndependentLaw,
    Law,
    LocalLaw,
    MeanFieldLaw,
    Sizes,
    SolitaryLaw,
)
from sdnlab.models.noise import Draws, Noise
from sdnlab.models.walls import Walls
from sdnlab.nn.inputs import batched, check

if TYPE_CHECKING:
    import pandas as pd

LawName = Literal["learnt", "alone", "cucker-smale"]

MOST_FRAMES, MOST_PLACES = 10_000, 5_000_000
"""These limit a forecast's horizon, and its individuals times its frames times its samples."""

_AGO = 3  # frames: the mean age of the accelerations that a start's filter has to allow for
_UNLIKE_PACE = 2.8  # real scenes of walkers differ by up to 2.5 times, and feet for metres by 3.3
_VOUCH = (
    "If the frame rate and the unit of length are the law's all the same, "
    "give --same-units, or same_units=True to open_tracks"
)


@dataclass(frozen=True)
class Recording:
    """What a model keeps of the tracks that it learnt from, in their units."""

    origin: tuple[float, ...]
    spacing: float = 1.0
    """This is the usual distance to the nearest neighbour."""
    dt: float = 1.0
    horizon: int = 8
    simulated: bool = False
    units: TrackUnits = TrackUnits()  # noqa: RUF009 (a tuple)


class Past(NamedTuple):
    """The recent positions and steps of groups `[B, n, ...]`, in the laws' scale."""

    positions: Tensor
    steps: Tensor
    """The past steps have shape `[B, n, HISTORY, d]`, with the latest first."""
    ages: Tensor
    """These are the ages of those steps, in frames."""
    weights: Tensor


class LearntMotion(Model):
    """Advances a group by one frame, on rows (p, v) in the units of its tracks.

    Beside the learnt law it holds the two that it is judged against: the same with no interaction,
    and a fitted Cucker-Smale model. Without walls, moving or turning a group changes none of them.
    A stored model that is not `local` has the mean-field law, and no noise.
    """

    def __init__(
        self,
        recording: Recording,
        sizes: Sizes,
        widths: Sequence[int],
        walls: bool,
        local: bool = True,
    ):
        super().__init__()
        if not all(0 < value < math.inf for value in (*sizes, recording.spacing, recording.dt)):
            raise InputError("a recording's sizes must be positive")
        self.recording, self.sizes, self.widths = recording, sizes, list(widths)
        d = len(recording.origin)
        self.dimension = 2 * d
        self.laws = nn.ModuleDict(
            {
                "learnt": (LocalLaw if local else MeanFieldLaw)(sizes, widths),
                "alone": (SolitaryLaw if local else IndependentLaw)(sizes, widths),
                "cucker-smale": CuckerSmaleLaw(sizes),
            }
        )
        self.walls = nn.ModuleDict(
            {name: Walls(d, sizes, widths) for name in ("learnt", "alone") if walls}
        )
        self.local, self.noise = local, Noise(sizes, widths) if local else None
        self.seen: tuple[str, ...] = ()
        """These are the digests of the recordings that it learnt from."""

    def forward(
        self,
        cloud: Measure,
        law: LawName = "learnt",
        *,
        attraction: float = 1.0,
        alignment: float = 1.0,
        noise: torch.Generator | None = None,
    ) -> Measure:
        """Advance the group by one frame.

        `attraction` and `alignment` scale those parts of the interaction. With a generator of the
        CPU as `noise`, each individual also gets a random kick of the learnt size.
        """
        check(self, cloud, self.dimension)
        as_number("attraction", attraction)
        as_number("alignment", alignment)
        cloud, like = velocities_last(cloud), self.law(law).smoothing
        x, w = batched(without_padding(cloud))
        p, v = x.chunk(2, -1)
        spacing, dt = self.recording.spacing, self.recording.dt
        origin = p.new_tensor(self.recording.origin) if self.walls else w.unsqueeze(1) @ p
        places, steps = sent((p - origin) / spacing, like), sent(v * (dt / spacing), like)
        gains, draws = Gains(attraction, alignment), None if noise is None else Draws(noise)
        change = self.change(law, places, steps, sent(w, like), gains, draws=draws)
        v = v + sent(change, v) * (spacing / dt)
        return cloud.moved(torch.cat([p + dt * v, v], -1).view(cloud.points.shape))

    @torch.no_grad()
    def start(self, tracks: Tracks, frame: int, law: LawName = "learnt") -> Measure:
        """Estimate the rows (p, v) to go on from, using that frame and the few before it.

        They are in the law's unit of length, if the tracks are known to be in another.
        """
        tracks = self.matched(tracks)
        tracks.birds(frame := as_count("the frame", frame))
        rows = tracks.moving(frame)[None]
        past = sent_all(self.past(tracks, rows), self.law(law).smoothing)
        shift, v = (x[0].cpu().double() * self.recording.spacing for x in self.settle(law, past))
        p = torch.from_numpy(tracks.positions[rows[0]]) + shift
        return Measure(torch.cat([p, v / self.recording.dt], 1))

    @torch.inference_mode()
    def forecast(
        self,
        tracks: Tracks,
        frame: int,
        frames: int = 12,
        *,
        ids: Sequence[object] | None = None,
        samples: int = 0,
        seed: int = 0,
        law: LawName = "learnt",
    ) -> "pd.DataFrame":
        """Return a table of frame, id, x, y in the file's terms, for the frames after `frame`.

        It moves those who were seen in that frame and the one before, and reads nothing later.

        Args:
            frame: The last one that is known, counted from 0.
            ids: The individuals to return. The others still act on them.
            samples: The number of random futures to return, told apart by a column `sample`, in
                place of the one forecast without noise. Their spread allows for how far the law
                missed earlier in this recording.
        """
        frames = as_count("the number of frames", frames, 1, MOST_FRAMES)
        samples, seed = as_count("the number of samples", samples), as_seed(seed)
        known = tracks.recent(frame := as_count("the frame", frame))
        rows = known.moving(known.length - 1)
        wanted = rows_of(known, ids)
        if (places := len(rows) * frames * max(1, samples)) > MOST_PLACES:
            raise InputError(
                f"that forecast has {places:,} places, and the limit is {MOST_PLACES:,}: "
                "ask for fewer frames or samples"
            )
        matched = self.matched(tracks)
        past = self.past(known if matched is tracks else known.converted(matched.units), rows[None])
        draws = Draws.seeded(seed, fans.widening(self, matched, frame)) if samples else None
        paths = self.futures(law, past, frames, samples, draws)[:, 0].cpu().double().numpy()
        ratio = length_ratio(self.recording.units.length, known.units.length) or 1
        moves = paths[:, np.searchsorted(rows, wanted)] * (self.recording.spacing * ratio)
        return forecast_table(known, wanted, moves, sampled=bool(samples))

    def futures(
        self,
        name: str,
        past: Past,
        frames: int,
        samples: int = 0,
        draws: Draws | None = None,
        gains: Gains = Gains(),  # noqa: B008 (a tuple)
        movers: int | None = None,
        standing: int = 0,
    ) -> Tensor:
        """Return the displacements `[samples or 1, B, n, frames, d]`, in the laws' scale.

        The last `standing` act on the others, but stay where they are.
        """
        past = sent_all(past, self.law(name).smoothing)
        shift, v = self.settle(name, past, movers)
        forecast = partial(
            self.roll, name, past, shift, v, gains=gains, movers=movers, standing=standing
        )
        if not (samples and draws):
            return forecast(frames)[None]
        shift, v, *parts = (torch.cat([each] * samples) for each in (shift, v, *past))
        past, heading = Past(*parts), self.law(name).heading(v)[1]
        errors = self._noise().start(*past, heading, draws)
        shift, v = (torch.stack([shift, v], 2) + errors).unbind(2)
        paths = self.roll(name, past, shift, v, frames, gains, movers, draws, standing)
        paths, (*early, last) = paths.unflatten(0, (samples, -1)), draws.widening
        if early := early[:frames]:
            factors = sent(torch.tensor(early)[:, None] / last, paths)
            paths[..., : len(early), :] = forecast(len(early)).lerp(
                paths[..., : len(early), :], factors
            )
        return paths

    @torch.no_grad()
    def kernel(
        self, distance: ArrayLike, bearing: ArrayLike = np.pi / 2, law: LawName = "learnt"
    ) -> tuple[Tensor, Tensor]:
        """Return what a neighbour of weight 1 does to an individual at the usual speed.

        That is the acceleration towards it, and the rate at which velocities are matched.
        `bearing` is the angle from straight ahead to the neighbour, who has the same velocity.
        """
        spacing, dt, like = self.recording.spacing, self.recording.dt, self.law(law).smoothing
        given = np.broadcast_arrays(np.divide(distance, spacing), np.cos(bearing))
        r, cosine = (sent(torch.tensor(each), like) for each in given)
        a, b, c = self.law(law).pair(r, cosine, torch.ones_like(r))
        return (a + c * cosine).cpu().double() * (spacing / dt**2), b.cpu().double() / dt

    def cucker_smale(self) -> dict[str, float]:
        """Return the fitted Cucker-Smale model, as the arguments of `dynamics.CuckerSmale`."""
        fitted, dt = self.laws["cucker-smale"], self.recording.dt
        coupling, reach, exponent = fitted.constants().tolist()  # type: ignore[operator]
        reach *= self.recording.spacing
        return {"coupling": coupling / dt, "reach": reach, "exponent": exponent, "dt": dt}

    def law(self, name: str) -> Law:
        if name not in self.laws:
            raise InputError(f"the laws are {', '.join(self.laws)}, not {name!r}")
        return self.laws[name]  # type: ignore[return-value]

    def past(self, tracks: Tracks, rows: NDArray, real: NDArray | None = None) -> Past:
        """Return, on the CPU, the past of sightings `[B, n]`. Those not `real` are padding."""
        here, real = tracks.positions[rows], np.ones(rows.shape) if real is None else real
        origin = np.array(self.recording.origin) if self.walls else here.mean(1, keepdims=True)
        ages = np.arange(HISTORY).clip(max=OBSERVED - 2 if self.local else HISTORY)
        steps = tracks.steps(rows.ravel(), HISTORY)[:, ages].reshape(*rows.shape, HISTORY, -1)
        arrays = (
            (here - origin) / self.recording.spacing,
            steps / self.recording.spacing,
            np.minimum(ages, tracks.behind[rows, None] - 1),
            real / real.sum(1, keepdims=True),
        )
        return Past(*(torch.from_numpy(each).float() for each in arrays))

    def settle(self, name: str, past: Past, movers: int | None = None) -> tuple[Tensor, Tensor]:
        """Return a shift of each position, and each velocity, from a learnt filter of noise.

        The filter sums only how past steps depart from the law. If it took their trend, it could
        do the law's work, and the law would come out wrong.
        """
        last, then = past.steps[:, :, 0], past.positions - past.steps[:, :, :_AGO].sum(2)
        trend = self.change(name, then, past.steps[:, :, _AGO], past.weights, Gains(), movers)
        departures = past.steps - last.unsqueeze(2) + past.ages.unsqueeze(-1) * trend.unsqueeze(2)
        shift, change = self.law(name).filtered(past.steps, departures[:, :, 1:]).unbind(2)
        return shift, last + change

    def roll(
        self,
        name: str,
        past: Past,
        shift: Tensor,
        v: Tensor,
        frames: int,
        gains: Gains = Gains(),  # noqa: B008 (a tuple)
        movers: int | None = None,
        draws: Draws | None = None,
        standing: int = 0,
    ) -> Tensor:
        """Return the displacements `[B, n, frames, d]` from a settled start, in the laws' scale."""

        def held(x: Tensor) -> Tensor:
            return nn.functional.pad(x[:, :-standing], (0, 0, 0, standing)) if standing else x

        path, shift, v = [], held(shift), held(v)
        for _ in range(frames):
            v = v + self.change(name, past.positions + shift, v, past.weights, gains, movers, draws)
            path.append(shift := shift + (v := held(v)))
        return torch.stack(path, 2)

    def change(
        self,
        name: str,
        p: Tensor,
        v: Tensor,
        w: Tensor,
        gains: Gains,
        movers: int | None = None,
        draws: Draws | None = None,
    ) -> Tensor:
        """Return the change of the velocities in one frame, in the laws' scale.

        Only the first `movers` interact.
        """
        law, n = self.law(name), p.shape[1]
        gains = self._noise().gains(gains) if draws else gains
        social = law.social(p, v, w, movers := min(movers or n, n), gains)
        new = v + law.own(v) + nn.functional.pad(social, (0, 0, 0, n - movers))
        if name in self.walls:
            new = new + self.walls[name](p, *law.heading(v))
        if draws:
            new = new + self._noise().kick(*law.heading(v), draws)
        if name != "cucker-smale":  # nobody gains speed beyond the fastest that was seen
            most = v.square().sum(-1, keepdim=True).clamp_min(self.sizes.fastest**2)
            new = new * (most / new.square().sum(-1, keepdim=True).maximum(most)).sqrt()
        if name in self.walls:
            new = self.walls[name].held(p, new)  # type: ignore[operator]
        return new - v

    def _noise(self) -> Noise:
        if self.noise is None:
            raise InputError("this law was stored without noise: train it afresh to draw samples")
        return self.noise

    def outside(self, positions: NDArray) -> float:
        """Return the share of the positions that lie beyond the walls, or 0 without walls."""
        if not self.walls:
            return 0.0
        some = positions[:: 1 + len(positions) // 20_000] - self.recording.origin
        p = sent(torch.from_numpy(some / self.recording.spacing), self.law("learnt").smoothing)
        return (self.walls["learnt"].gaps(p).amin(-1) < -0.2).float().mean().item()  # type: ignore[operator]

    def doubt(self, tracks: Tracks) -> str | None:
        """Say why the law may not suit these tracks once converted, or return None if it does."""
        if conflict := self._conflict(tracks):
            return conflict
        return self._unlike_clock(tracks) or self._unlike_pace(tracks)

    def matched(self, tracks: Tracks) -> Tracks:
        """Convert the tracks to the law's units, and refuse those that may be in others.

        Steps of an unusual length are only warned of where no header could settle the matter,
        since some groups are livelier than others.
        """
        if conflict := self._conflict(tracks):
            raise InputError(conflict)
        clock, pace = self._unlike_clock(tracks), self._unlike_pace(tracks)
        if clock or (pace and self.recording.units.length and not tracks.units.length):
            raise InputError(f"{clock or pace}. {_VOUCH}")
        if pace:
            warn(pace)
        return tracks.converted(self.recording.units)

    def _unlike_clock(self, tracks: Tracks) -> str | None:
        """Compare the frames' numbers, unless the law and the tracks both know their seconds."""
        own, given = self.recording.units.interval, tracks.units.interval
        if tracks.same_units or (own and given) or is_same_rate(self.recording.dt, tracks.dt):
            return None
        learnt, found = (
            f"{seconds:.4g} s" if seconds else f"{dt:.4g}"
            for seconds, dt in ((own, self.recording.dt), (given, tracks.dt))
        )
        return (
            f"the law learnt from frames {learnt} apart, and these are {found} apart: "
            "it holds only at its own frame rate"
        )

    def _unlike_pace(self, tracks: Tracks) -> str | None:
        own, given = self.recording.units, tracks.units
        pace = tracks.pace * (length_ratio(given.length, own.length) or 1)
        ratio = pace / (self.sizes.speed * self.recording.spacing)
        if tracks.same_units or not ratio or 1 / _UNLIKE_PACE < ratio < _UNLIKE_PACE:
            return None
        cause = "they may be in other units, or at another frame rate"
        if own.length and not given.length:
            cause = (
                f"they may be in other units, so state theirs in the header, as in x ({own.length})"
            )
        return f"these tracks' steps are {ratio:.3g} times as long as the law's: {cause}"

    def _conflict(self, tracks: Tracks) -> str | None:
        own, given = self.recording.units, tracks.units
        if (d := self.dimension // 2) != tracks.dimension:
            return f"the law was learnt in {d}-D, and these tracks are in {tracks.dimension}-D"
        if length_ratio(given.length, own.length) is None:
            return f"the law was learnt in {own.length}, and these tracks are in {given.length}"
        if not is_same_rate(own.interval, given.interval):
            return (
                f"the law was learnt from frames {own.interval:.4g} s apart, and these are "
                f"{given.interval:.4g} s apart: give tracks at its frame rate, or train another"
            )
        return None

    def config(self) -> dict[str, Any]:
        recording = asdict(self.recording)
        units = recording.pop("units")
        config: dict[str, Any] = {"recording": recording, "sizes": self.sizes._asdict()}
        config |= {"widths": self.widths, "walls": bool(self.walls)}
        config |= {"local": True, "seen": list(self.seen)} if self.local else {}
        return config | {"units": units._asdict()} if any(units) else config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        stored = config["recording"]
        length, interval, centre = TrackUnits(**config.get("units", {}))
        place = (float(centre[0]), float(centre[1])) if centre else None
        units = TrackUnits(str(length), float(interval) if interval else None, place)
        origin = tuple(map(float, stored["origin"]))
        recording = Recording(**stored | {"origin": origin, "units": units})
        layers = config["widths"], config["walls"], bool(config.get("local"))
        model = cls(recording, Sizes(**config["sizes"]), *layers)
        model.seen = tuple(map(str, config.get("seen", ())))
        return model
