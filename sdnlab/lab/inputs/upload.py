"""A visitor's file: received in pieces under the server's limit, and read from memory."""

import base64
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.folders import Reader
from sdnlab.errors import InputError
from sdnlab.io import Reading, inspect
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.io.names import find
from sdnlab.io.opening import open_table
from sdnlab.io.options import Naming, Options
from sdnlab.io.reading import interpret
from sdnlab.lab.components.readings import count
from sdnlab.lab.concurrency import budget
from sdnlab.lab.links import shorten
from sdnlab.measure import Measure
from sdnlab.models.fitted import Fitted
from sdnlab.perturb import subsample

READERS = threading.Semaphore(2)  # reading takes many times the file's size in memory

_ROLES = {"id": ("point", "track"), "group": ("kind", "breed", "cohort")}


class Names(NamedTuple):
    """A file's column of ids or of groups."""

    column: str
    cells: NDArray


class Upload:
    def __init__(self, key: str, name: str, size: int):
        """`key` is the browser's name for the file, by which it can send it again."""
        self.key, self.name, self.size = key, shorten(name, 255), size
        self._pieces: list[bytes] = []
        self.received = 0

    def receive(self, offset: int, piece: str | bytes | None) -> None:
        """Add a piece, as bytes or in base 64; None if the browser could not read it."""
        if piece is None:
            raise InputError("the browser cannot read it; it may be a folder")
        data = piece if isinstance(piece, bytes) else base64.b64decode(piece)
        BROWSER_LIMITS.check_file(max(self.size, self.received + len(data)))
        if not self._pieces:
            budget.hold(self, self.size)
        if offset != self.received:
            raise InputError("a piece of the file was lost on the way; drop it again")
        self._pieces.append(data)
        self.received += len(data)

    def content(self) -> bytes:
        if self.received != self.size:
            raise InputError("the file did not arrive whole; drop it again")
        self._pieces = [b"".join(self._pieces)]
        return self._pieces[0]

    def read(self, **options: Any) -> Reading:
        """Return its cloud, with the options of `sdnlab.read`."""
        with READERS:
            return inspect(self.content(), name=self.name, limits=BROWSER_LIMITS, **options)

    def read_with_names(self, **options: Any) -> tuple[Reading, dict[str, Names]]:
        """Return its cloud, each row's `id` (or else its number, from 0) and any `group`."""
        if options.get("part") is not None:
            options["part"] = str(options["part"])
        naming = Naming(**options, roles=[*_ROLES["id"], *_ROLES["group"]])
        with READERS, np.errstate(all="ignore"):
            table = open_table(self.content(), self.name, BROWSER_LIMITS, naming)
            reading = interpret(table, naming)
            names = {"id": Names("id", np.flatnonzero(reading.complete))}
            spare = table.without(reading.columns).columns
            for name, roles in _ROLES.items():
                if column := find(spare, *roles):
                    names[name] = Names(column.name, column.take(reading.complete).labels())
        return reading, names

    def read_for(self, model: object, **options: Any) -> Reading:
        """Return its cloud, read as a model's own data was but for the options given."""
        if options.get("part") is not None:
            options["part"] = str(options["part"])
        reader = Reader(Options(**options), BROWSER_LIMITS, columns=getattr(model, "columns", ()))
        reader = model.reader(reader) if isinstance(model, Fitted) else reader
        with READERS:
            return interpret(
                *reader.open(self.content(), self.name, reader.options), reader.columns
            )


@dataclass(frozen=True, eq=False)
class DroppedFile:
    """A file as a lab understood it."""

    value: Any = None
    """What the lab made of it, unless there is a `problem`."""
    summary: str = ""
    warnings: Sequence[str] = ()
    columns: Sequence[str] = ()
    available: Sequence[str] = ()
    problem: str = ""
    offers: Sequence[str] = ()
    """Options of the reader to offer, beside those that its warnings name."""
    name: str = ""
    key: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    nbytes: int = 0


def thinned(cloud: Measure, n: int, rng: np.random.Generator) -> tuple[Measure, NDArray]:
    """Return at most `n` atoms with mass, in a random order so that the first are a fair sample.

    Also return the row that each came from.
    """
    numbers = subsample(Measure(np.arange(float(cloud.size))[:, None], cloud.weights), n, rng)
    order = rng.permutation(np.flatnonzero(numbers.weights))
    rows = numbers.points.numpy()[order, 0].astype(int)
    return Measure(cloud.points[rows], numbers.weights[order]), rows


def described(reading: Reading, shown: int, *, sampled: bool = True) -> DroppedFile:
    total = reading.cloud.size
    if reading.strokes:
        summary = f"a drawing of {sum(map(len, reading.strokes)):,} pen samples"
    elif reading.is_mesh and sampled:
        summary = f"a mesh of {total:,} vertices, with {shown:,} points drawn from its surface"
    elif shown >= total:
        summary = count(total, "point")
    elif reading.cloud.weights.min() == reading.cloud.weights.max():
        summary = f"{total:,} points, thinned at random to {shown:,}"
    else:
        summary = f"{total:,} points, thinned to {shown:,} draws by weight, of which repeats merge"
    return DroppedFile(None, summary, reading.warnings, reading.columns, reading.available)
