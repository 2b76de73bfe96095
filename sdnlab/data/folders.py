"""Many files of clouds, in a folder or a ZIP archive, read into one order of columns."""

import io
import logging
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from sdnlab.errors import InputError
from sdnlab.io import Limits, Reading, inspect
from sdnlab.io.formats import SUFFIXES
from sdnlab.io.limits import COMMAND_LIMITS
from sdnlab.io.options import Options
from sdnlab.io.reading import align
from sdnlab.measure import Measure

SURFACE_POINTS = 1024
"""Points drawn by area from a mesh, to classify it or to train on it."""

MAX_ARCHIVED = 20_000
"""Files in a ZIP archive."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reader:
    """How files are read, and who is told of those that are passed over."""

    options: Options = field(default_factory=Options)
    limits: Limits = COMMAND_LIMITS
    warn: Callable[[str], None] = log.warning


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
        archive = zipfile.ZipFile(
            io.BytesIO(source if isinstance(source, bytes) else source.read_bytes())
        )
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise InputError("the file is damaged, or is not a ZIP archive") from None
    members = [member for member in archive.infolist() if not member.is_dir()]
    limits.check_unpacked(sum(member.file_size for member in members))
    if len(members) > MAX_ARCHIVED:
        raise InputError(f"the archive has {len(members):,} files, over {MAX_ARCHIVED:,}")

    def entry(member: zipfile.ZipInfo) -> Entry:
        def content() -> bytes:
            try:
                with archive.open(member) as file:
                    return file.read(member.file_size)
            except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
                raise InputError("it is damaged in the archive, or has a password") from None

        return Entry(PurePosixPath(member.filename.replace("\\", "/")), content)

    return _readable(sorted(map(entry, members), key=lambda entry: entry.path))


def _readable(entries: list[Entry]) -> list[Entry]:
    return [
        entry
        for entry in entries
        if entry.path.suffix.lower() in SUFFIXES and all(map(_is_shown, entry.path.parts))
    ]


def _is_shown(name: str) -> bool:
    return not name.startswith((".", "__", "~$"))


def read_all(
    entries: Sequence[Entry], points: Callable[[Reading], Measure], reader: Reader
) -> tuple[dict[Entry, Measure], tuple[str, ...]]:
    """The clouds of the files that can be read, and their columns' names if they have any."""
    readings: dict[Entry, Reading] = {}
    values = 0
    for entry in tqdm(entries, desc="reading", unit="file", disable=None, leave=False):
        try:
            how = {"name": entry.path.name, "limits": reader.limits, **vars(reader.options)}
            reading = inspect(entry.source(), **how)
            cloud = points(reading)
        except InputError as error:
            reader.warn(f"{entry.path}: skipped: {error}")
            continue
        reader.limits.check_values(values := values + cloud.points.numel())
        readings[entry] = replace(reading, cloud=cloud, faces=None, lines=None)
        for warning in reading.warnings:
            reader.warn(f"{entry.path}: warning: {warning}")
    if not readings:
        return {}, ()
    # The commonest columns set the rule, so that one odd file cannot rule out all the others.
    columns = Counter(reading.columns for reading in readings.values()).most_common(1)[0][0]
    model = next(reading for reading in readings.values() if reading.columns == columns)
    clouds = {}
    for entry, reading in readings.items():
        try:
            clouds[entry] = align(model, reading)[1]
        except InputError as error:
            reader.warn(f"{entry.path}: skipped: {error}")
    return clouds, columns if model.named else ()
