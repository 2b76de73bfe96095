"""The files in a folder or a ZIP archive, and the settings by which they are read."""

import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

from sdnlab.errors import InputError, warn
from sdnlab.io import Limits
from sdnlab.io.formats import READERS
from sdnlab.io.limits import COMMAND_LIMITS
from sdnlab.io.opening import Source, is_table_folder, open_table
from sdnlab.io.options import Options
from sdnlab.io.packing import suffixes
from sdnlab.io.table import Table
from sdnlab.io.text import decode

SURFACE_POINTS = 1024
"""This many points are drawn by area from a mesh, to classify it or to train on it."""

MAX_ARCHIVED = 20_000
"""A ZIP archive may hold at most this many files."""

_UTF8_FLAG = 0x800


@dataclass(frozen=True)
class Reader:
    """Holds the settings by which files are read, and the function that takes the warnings."""

    options: Options = field(default_factory=Options)
    limits: Limits = COMMAND_LIMITS
    warn: Callable[[str], None] = warn
    on_disk: bool = True
    """If this is True, a large data set may be kept in a temporary file."""
    columns: Sequence[str] = ()
    """A model takes these columns of a table with names, unless `options` asks for others."""
    matrix: str | None = None
    """A model takes this layer or embedding of an AnnData, unless `options` names a part."""
    positions: Sequence[int] = ()
    """A model takes these columns by position, of a table that has more than those."""
    surface_points: int = SURFACE_POINTS

    def open(self, source: Source, name: str, options: Options) -> tuple[Table, Options]:
        """Return a file's table, and the options with what a model takes of such a file."""
        if options.part is None and is_annotated(source, name):
            options = replace(options, part=self.matrix)
        table = open_table(source, name, self.limits, options)
        is_wider = len(table.columns) > max(len(self.positions), *self.positions, 0)
        if self.positions and options.columns is None and is_wider:
            options = replace(options, columns=self.positions)
        return table, options

    def tell(self, warnings: Sequence[str]) -> None:
        for warning in warnings:
            self.warn(warning)


@dataclass(frozen=True)
class Entry:
    """A file, by its path below the folder or in the archive."""

    path: PurePosixPath
    source: Callable[[], Any] = field(compare=False)


def is_annotated(source: object, name: str) -> bool:
    """Tell whether this is an AnnData, or the file of one."""
    return hasattr(source, "obsm") or suffixes(name)[0] == ".h5ad"


def entries_in(source: Source, name: str | None, limits: Limits) -> list[Entry] | None:
    """Return the files of a folder or a ZIP archive, or None if the source is a single table."""
    if isinstance(source, bytes):
        return in_archive(source, limits) if _is_archive(name or "") else None
    if not isinstance(source, str | PathLike) or is_table_folder(path := Path(source)):
        return None
    if path.is_dir():
        return in_folder(path)
    return in_archive(path, limits) if _is_archive(path.name) and path.is_file() else None


def _is_archive(name: str) -> bool:
    """Tell a ZIP of many files from one file that is compressed, such as cells.csv.zip."""
    suffix, packing = suffixes(name)
    return packing == ".zip" and suffix not in READERS


def in_folder(folder: Path) -> list[Entry]:
    """List a folder's readable files at any depth, following links but not round in a circle."""

    def below(here: Path, above: set[Path]) -> Iterator[Path]:
        for path in sorted(here.iterdir()):
            if path.is_file() or (path.suffix.lower() == ".parquet" and is_table_folder(path)):
                yield path
            elif _is_shown(path.name) and _is_data(path) and path.resolve() not in above:
                yield from below(path, above | {path.resolve()})

    paths = below(folder, {folder.resolve()})
    return _readable([on_disk(path, path.relative_to(folder).as_posix()) for path in paths])


def _is_data(folder: Path) -> bool:
    """Tell whether this is a folder of data, and not a run that was put among the data."""
    return folder.is_dir() and not (folder / "state.safetensors").exists()


def on_disk(path: Path, name: str) -> Entry:
    return Entry(PurePosixPath(name), lambda: path)


def in_archive(source: Path | bytes, limits: Limits) -> list[Entry]:
    """List the readable files of a ZIP archive, without unpacking anything to disk."""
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
    """Decode the names of an archive's members.

    macOS writes UTF-8 without setting the flag that says so; Windows writes a DOS code page.
    """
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
