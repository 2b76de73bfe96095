"""Many files of clouds, in a folder or a ZIP archive, read into one order of columns."""

import io
import logging
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from sdnlab.data import stored
from sdnlab.data.stored import Stored
from sdnlab.errors import Advice, InputError, options_of
from sdnlab.io import Limits, Reading, inspect
from sdnlab.io.formats import READERS
from sdnlab.io.limits import COMMAND_LIMITS
from sdnlab.io.options import Options
from sdnlab.io.packing import suffixes
from sdnlab.io.reading import align
from sdnlab.io.text import decode
from sdnlab.measure import Measure

SURFACE_POINTS = 1024
"""Points drawn by area from a mesh, to classify it or to train on it."""

MAX_ARCHIVED = 20_000
"""Files in a ZIP archive."""

_UTF8_FLAG = 0x800

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reader:
    """How files are read, and who is told of those that are passed over."""

    options: Options = field(default_factory=Options)
    limits: Limits = COMMAND_LIMITS
    warn: Callable[[str], None] = log.warning
    on_disk: bool = True
    """Whether a large data set may be kept in a temporary file."""

    def tell(self, warnings: Sequence[str]) -> None:
        for warning in warnings:
            self.warn(warning)


@dataclass(frozen=True)
class Entry:
    """A file, by its path below the folder or in the archive."""

    path: PurePosixPath
    source: Callable[[], Path | bytes] = field(compare=False)


def in_folder(folder: Path) -> list[Entry]:
    """At any depth, through links to folders too, but not round in a circle."""

    def below(here: Path, above: set[Path]) -> Iterator[Path]:
        for path in sorted(here.iterdir()):
            if path.is_file():
                yield path
            elif _is_shown(path.name) and _is_data(path) and path.resolve() not in above:
                yield from below(path, above | {path.resolve()})

    paths = below(folder, {folder.resolve()})
    return _readable([on_disk(path, path.relative_to(folder).as_posix()) for path in paths])


def _is_data(folder: Path) -> bool:
    """A run that was put among the data is not a class."""
    return folder.is_dir() and not (folder / "state.safetensors").exists()


def on_disk(path: Path, name: str) -> Entry:
    return Entry(PurePosixPath(name), lambda: path)


def in_archive(source: Path | bytes, limits: Limits) -> list[Entry]:
    """Nothing is unpacked to disk."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise InputError("the file is damaged, or is not a ZIP archive") from None
    members = [member for member in archive.infolist() if not member.is_dir()]
    limits.check_unpacked(sum(member.file_size for member in members))
    if len(members) > MAX_ARCHIVED:
        raise InputError(f"the archive has {len(members):,} files, over {MAX_ARCHIVED:,}")

    def entry(member: zipfile.ZipInfo, name: str) -> Entry:
        def content() -> bytes:
            try:
                with archive.open(member) as file:
                    return file.read(member.file_size)
            except Exception:  # each method of compression has errors of its own
                raise InputError("it is damaged in the archive, or has a password") from None

        return Entry(PurePosixPath(name.replace("\\", "/")), content)

    return _readable(sorted(map(entry, members, _names(members)), key=lambda entry: entry.path))


def _names(members: list[zipfile.ZipInfo]) -> list[str]:
    """macOS writes UTF-8 without setting the flag that says so; Windows writes a DOS code page."""
    unflagged = [member for member in members if not member.flag_bits & _UTF8_FLAG]
    stored = "\n".join(
        member.orig_filename.partition("\0")[0].replace("\n", " ") for member in unflagged
    )
    names = decode(stored.encode("cp437"), "cp437").split("\n")
    decoded = dict(zip(unflagged, names, strict=False))
    return [decoded.get(member, member.filename) for member in members]


def _readable(entries: list[Entry]) -> list[Entry]:
    return [
        entry
        for entry in entries
        if suffixes(entry.path.name)[0] in READERS and all(map(_is_shown, entry.path.parts))
    ]


def _is_shown(name: str) -> bool:
    return not name.startswith((".", "__", "~$"))


class Found(NamedTuple):
    cloud: Measure | Stored
    mass: float


def read_all(
    entries: Sequence[Entry], points: Callable[[Reading], Measure], reader: Reader
) -> tuple[dict[Entry, Found], tuple[str, ...]]:
    """The clouds of the files that can be read, and their columns' names if they have any.

    If they are many and the reader allows it, all are kept on disk.
    """
    from tqdm import tqdm

    def tell(entry: Entry, kind: str, message: str) -> None:
        reader.warn(Advice(f"{entry.path}: {kind}: {message}", *options_of(message)))

    readings: dict[Entry, Reading] = {}
    clouds: dict[Entry, Any] = {}
    values, store = 0, None
    for entry in tqdm(entries, desc="reading", unit="file", disable=None, leave=False):
        try:
            how = {"name": entry.path.name, "limits": reader.limits, **vars(reader.options)}
            reading = inspect(entry.source(), **how)
            clouds[entry] = points(reading)
        except InputError as error:
            tell(entry, "skipped", error.args[0])
            continue
        values += clouds[entry].points.numel()
        if store:
            clouds[entry] = store.add(clouds[entry])
        elif reader.on_disk and reader.limits.values >= values > stored.IN_MEMORY:
            store = stored.Store()
            clouds = {each: store.add(cloud) for each, cloud in clouds.items()}
        else:
            reader.limits.check_values(values)
        places = Measure(np.arange(reading.cloud.dimension)[None])  # `align` will reorder them
        bare = {"faces": None, "lines": None, "complete": reading.complete[:0].copy()}
        readings[entry] = reading = replace(reading, cloud=places, **bare)  # type: ignore[arg-type]
        for warning in reading.warnings:
            tell(entry, "warning", warning)
    if not readings:
        return {}, ()
    # The commonest columns set the rule, so that one odd file cannot rule out all the others.
    columns = Counter(reading.columns for reading in readings.values()).most_common(1)[0][0]
    model = next(reading for reading in readings.values() if reading.columns == columns)
    if len({r.markers for r in readings.values() if r.columns == columns}) > 1:
        columns = _by_markers(model, [*readings.values()])
    found = {}
    for entry, reading in readings.items():
        try:
            places = align(model, reading, warn=partial(tell, entry, "warning"))[1]
        except InputError as error:
            tell(entry, "skipped", error.args[0])
            continue
        cloud, order = clouds.pop(entry), places.points[0].long().tolist()
        if order != sorted(order):
            cloud = cloud.reordered(order) if store else cloud.with_points(cloud.points[:, order])
        found[entry] = Found(cloud, reading.mass)
    return found, columns if model.named else ()


def _by_markers(model: Reading, readings: list[Reading]) -> tuple[str, ...]:
    """Where markers move between detectors, only the markers' names hold for every file."""
    names = tuple(marker or name for marker, name in zip(model.markers, model.columns, strict=True))
    is_shared = all({*model.markers} == {*reading.markers} for reading in readings)
    return names if is_shared and len(set(names)) == len(names) else model.columns
