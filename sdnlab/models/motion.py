"""A law of motion learnt from tracks: one elementary block on phase space is one frame."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from sdnlab.arguments import as_count, as_number
from sdnlab.data.tracking.units import TrackUnits, is_same_rate, length_ratio
from sdnlab.data.tracks import Tracks
from sdnlab.devices import sent, sent_all
from sdnlab.dynamics.flock import velocities_last
from sdnlab.errors import InputError, warn
from sdnlab.measure import Measure, without_padding
from sdnlab.models.base import Model
from sdnlab.models.laws import (
    HISTORY,
    CuckerSmaleLaw,
    Gains,
    IndependentLaw,
    InteractingLaw,
    Law,
    Sizes,
)
from sdnlab.models.walls import Walls
from sdnlab.nn.inputs import batched, check

LawName = Literal["learnt", "alone", "cucker-smale"]

_AGO = 3  # frames: the mean age of the accelerations that a start's filter has to allow for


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
    """

    def __init__(self, recording: Recording, sizes: Sizes, widths: Sequence[int], walls: bool):
        super().__init__()
        if not all(0 < value < math.inf for value in (*sizes, recording.spacing, recording.dt)):
            raise InputError("a recording's sizes must be positive")
        self.recording, self.sizes, self.widths = recording, sizes, list(widths)
        d = len(recording.origin)
        self.dimension = 2 * d
        self.laws = nn.ModuleDict(
            {
                "learnt": InteractingLaw(sizes, widths),
                "alone": IndependentLaw(sizes, widths),
                "cucker-smale": CuckerSmaleLaw(sizes),
            }
        )
        self.walls = nn.ModuleDict(
            {name: Walls(d, sizes, widths) for name in ("learnt", "alone") if walls}
        )

    def forward(
        self,
        cloud: Measure,
        law: LawName = "learnt",
        *,
        attraction: float = 1.0,
        alignment: float = 1.0,
    ) -> Measure:
        """Advance the group by one frame.

        `attraction` and `alignment` scale those parts of the interaction.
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
        change = self.change(law, places, steps, sent(w, like), Gains(attraction, alignment))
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

    @torch.no_grad()
    def kernel(
        self, distance: ArrayLike, bearing: ArrayLike = np.pi / 2, law: LawName = "learnt"
    ) -> tuple[Tensor, Tensor]:
        """Return what a neighbour of weight 1 does to an individual at the usual speed.

        That is the acceleration towards it, and the rate at which velocities are matched.
        `bearing` is the angle from straight ahead to the neighbour.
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
        steps = tracks.steps(rows.ravel(), HISTORY).reshape(*rows.shape, HISTORY, -1)
        arrays = (
            (here - origin) / self.recording.spacing,
            steps / self.recording.spacing,
            np.minimum(np.arange(HISTORY), tracks.behind[rows, None] - 1),
            real / real.sum(1, keepdims=True),
        )
        return Past(*(torch.from_numpy(each).float() for each in arrays))

    def settle(self, name: str, past: Past, movers: int | None = None) -> tuple[Tensor, Tensor]:
        """Return a shift of each position, and each velocity, from a learnt filter of noise.

        The filter sees only how past steps depart from the law. If it saw their trend, it could
        do the law's work, and the law would come out wrong.
        """
        last, then = past.steps[:, :, 0], past.positions - past.steps[:, :, :_AGO].sum(2)
        trend = self.change(name, then, past.steps[:, :, _AGO], past.weights, Gains(), movers)
        departures = past.steps - last.unsqueeze(2) + past.ages.unsqueeze(-1) * trend.unsqueeze(2)
        shift, change = (self.law(name).smoothing @ departures[:, :, 1:]).unbind(2)
        return shift, last + change

    def change(
        self, name: str, p: Tensor, v: Tensor, w: Tensor, gains: Gains, movers: int | None = None
    ) -> Tensor:
        """Return the change of the velocities in one frame, in the laws' scale.

        Only the first `movers` interact.
        """
        law, n = self.law(name), p.shape[1]
        social = law.social(p, v, w, movers := min(movers or n, n), gains)
        new = v + law.own(v) + nn.functional.pad(social, (0, 0, 0, n - movers))
        if name in self.walls:
            new = new + self.walls[name](p, *law.heading(v))
        if name != "cucker-smale":  # nobody gains speed beyond the fastest that was seen
            most = v.square().sum(-1, keepdim=True).clamp_min(self.sizes.fastest**2)
            new = new * (most / new.square().sum(-1, keepdim=True).maximum(most)).sqrt()
        if name in self.walls:
            new = self.walls[name].held(p, new)  # type: ignore[operator]
        return new - v

    def outside(self, positions: NDArray) -> float:
        """Return the share of the positions that lie beyond the walls, or 0 without walls."""
        if not self.walls:
            return 0.0
        some = positions[:: 1 + len(positions) // 20_000] - self.recording.origin
        p = sent(torch.from_numpy(some / self.recording.spacing), self.law("learnt").smoothing)
        return (self.walls["learnt"].gaps(p).amin(-1) < -0.2).float().mean().item()  # type: ignore[operator]

    def doubt(self, tracks: Tracks) -> str | None:
        """Say why the law does not suit these tracks as they are, or return None if it does."""
        if conflict := self._conflict(tracks):
            return conflict
        own, given = self.recording.units.length, tracks.units.length
        if length_ratio(given, own) != 1:
            return f"the law was learnt in {own}, and these tracks are in {given}"
        usual = self.sizes.speed * self.recording.spacing
        if not 1 / 4 < tracks.pace / usual < 4:
            return (
                f"these tracks move by {tracks.pace:.3g} in a frame, and the law learnt from steps "
                f"of {usual:.3g}: they may be in other units, or at another frame rate"
            )
        return None

    def matched(self, tracks: Tracks) -> Tracks:
        """Convert the tracks to the law's units, and refuse those that cannot be converted."""
        if conflict := self._conflict(tracks):
            raise InputError(conflict)
        if doubt := self.doubt(tracks := tracks.converted(self.recording.units)):
            warn(doubt)
        return tracks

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
        return config | {"units": units._asdict()} if any(units) else config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        stored = config["recording"]
        length, interval, centre = TrackUnits(**config.get("units", {}))
        place = (float(centre[0]), float(centre[1])) if centre else None
        units = TrackUnits(str(length), float(interval) if interval else None, place)
        origin = tuple(map(float, stored["origin"]))
        recording = Recording(**stored | {"origin": origin, "units": units})
        return cls(recording, Sizes(**config["sizes"]), config["widths"], config["walls"])
