"""The files of a source, each with what its path and a table of labels say of it."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import TypeAlias

from sdnlab.data import paths
from sdnlab.data.folders import Entry, Reader, entries_in, in_folder, on_disk
from sdnlab.data.labelling import Labelling
from sdnlab.data.listing import Listing, listings_among, lists_files
from sdnlab.errors import InputError
from sdnlab.io.opening import Source
from sdnlab.io.profile import Metadata
from sdnlab.io.table import Table, listing

AnySource: TypeAlias = "Source | Table | list[Entry]"
"""A source is a long table, a cloud, a folder, a ZIP archive, a table of files, or the files."""


@dataclass(frozen=True)
class SourceFiles:
    entries: dict[Entry, Metadata]
    folder: Path | None
    """This is the folder or the archive, or None if the source is a single table."""
    listing: Listing | None = None
    by_sample: bool = False
    """This is True if the listing's rows are those of samples or subjects, and not of files."""


def find_files(
    source: AnySource,
    labelling: Labelling,
    reader: Reader,
    *,
    name: str | None,
    labels: Path | None,
    training: bool,
) -> SourceFiles:
    """Return a source's files. For `training`, those that a table of labels lacks are left out."""
    path = Path(source) if isinstance(source, str | PathLike) else None
    own = Entry(PurePosixPath(name or (path.name if path else "")), lambda: source)
    entries = source if isinstance(source, list) else entries_in(source, name, reader.limits)
    if entries is None and labels is None and lists_files(own, labelling, reader):
        if path is None:
            raise InputError("it lists files: put it in a ZIP archive with them")
        path, labels, entries = path.parent, path, in_folder(path.parent)
    if labels is not None and not labels.is_file():
        raise InputError(f"there is no table of labels at {labels}")
    tables = [] if labels is None else [on_disk(labels, labels.name)]
    folder = None if entries is None else path or Path(name or "")
    if entries is None:
        entries = [own]
    elif labels is None:
        tables = listings_among(entries, labelling, reader)
        entries = [entry for entry in entries if entry not in tables]
    elif folder and folder.is_dir():
        entries = [entry for entry in entries if not (folder / entry.path).samefile(labels)]
    is_needed = training or labelling.covariates
    listed = Listing(tables, labelling, reader) if tables and is_needed else None
    if not entries:
        raise InputError("it holds no cloud that can be read")
    metadata = paths.path_metadata(
        [e.path for e in entries], splits=labelling.label != paths.FOLDER
    )
    found = dict(zip(entries, metadata, strict=True))
    if listed is None:
        return SourceFiles(found, folder)
    rows, faults = listed.by_file(entries)
    if not rows:
        return SourceFiles(found, folder, listed, by_sample=True)
    if not training:
        return SourceFiles(
            {e: about | rows.get(e, {}) for e, about in found.items()}, folder, listed
        )
    if left := [str(entry.path) for entry in entries if entry not in rows]:
        faults.append(f"left out {listing(left)}, for want of a row in {listed.entry.path.name}")
    reader.tell(faults)
    return SourceFiles(
        {entry: found[entry] | about for entry, about in rows.items()}, folder, listed
    )
