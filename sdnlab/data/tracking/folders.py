"""A folder or archive of trackers' files: which hold tracks, and which were recorded together."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from sdnlab.data.folders import Entry
from sdnlab.data.tracking.factors import Factor
from sdnlab.data.tracking.labels import ID, RECORDING, numbered
from sdnlab.data.tracking.roles import NoTracksError
from sdnlab.data.tracking.sightings import Sightings
from sdnlab.errors import InputError
from sdnlab.io.packing import suffixes
from sdnlab.io.table import Table, listing

_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx", ".npz", ".h5", ".txt", ".json", ".npy")
"""These are in order of preference, where the same tracks were saved in several formats."""
_ANYTHING = (".h5", ".txt", ".json", ".npy", ".npz")
"""Files with these suffixes need not be tables at all."""

# idtracker.ai and DeepLabCut save several versions of the same tracks. The earliest is preferred.
_VERSIONS = ("validated", "without_gaps", "trajectories_wo_gaps", "trajectories", "with_gaps")
_IDTRACKER = re.compile(rf"(trajectories/)?({'|'.join(_VERSIONS)})(_tidy|(_csv)?/trajectories)?$")
_FILTERED = "_filtered"


def read_entries(
    entries: Sequence[Entry],
    open_table: Callable[[Entry], Table],
    read: Callable[[Table, str], Sightings],
    warn: Callable[[str], None],
) -> list[Sightings]:
    """Read the sightings in each file of tracks, named after the file where they have no names."""
    found: dict[str, tuple[PurePosixPath, Sightings]] = {}
    failures: dict[PurePosixPath, InputError] = {}
    copies = []
    tables = [entry for entry in entries if _suffix(entry.path) in _SUFFIXES]
    for entry in sorted(tables, key=lambda entry: _preference(entry.path)):
        if (source := _source(entry.path)) in found:
            copies.append(str(entry.path))
            continue
        table = None
        try:
            found[source] = entry.path, read(table := open_table(entry), str(entry.path))
        except InputError as error:
            is_other = table is None and _suffix(entry.path) in _ANYTHING
            if not (is_other or isinstance(error, NoTracksError) or "no numbers" in str(error)):
                raise error.within(entry.path) from None
            failures[entry.path] = error.within(entry.path)
    if not found:
        raise next(iter(failures.values()), InputError("it has no table"))
    series = {_series(path) for path, _ in found.values()}
    for path, failure in failures.items():
        if _series(path) in series:  # fish3.csv is no mere note beside fish1.csv and fish2.csv
            raise failure
    if failures:
        warn(f"found no tracks in {listing([*map(str, failures)])}")
    if copies:
        warn(f"left out other versions of the same tracks: {listing(copies)}")
    return [_named(sightings, path, source) for source, (path, sightings) in sorted(found.items())]


def _suffix(path: PurePosixPath) -> str:
    return suffixes(path.name)[0]


def _stem(path: PurePosixPath) -> str:
    return str(path)[: -len("".join(suffixes(path.name)))]


def _series(path: PurePosixPath) -> str:
    return re.sub(r"\d+", "", str(path))


def _source(path: PurePosixPath) -> str:
    """Return the name that all versions of a file's tracks share."""
    return _IDTRACKER.sub("trajectories", _stem(path).removesuffix(_FILTERED))


def _preference(path: PurePosixPath) -> tuple[int, bool, int]:
    version = _IDTRACKER.search(stem := _stem(path))
    rank = _VERSIONS.index(version[2]) if version else 0
    return rank, stem.endswith(_FILTERED), _SUFFIXES.index(_suffix(path))


def _named(sightings: Sightings, path: PurePosixPath, source: str) -> Sightings:
    """Give a file's sightings the names of their recording and their individual.

    A file of several individuals is a recording. Files of one each make one up together.
    """
    rows, recording, name = sightings.rows, source, str(path)
    if len(rows.id.levels) <= 1 and (numbered(source, ID) or not sightings.is_one_video):
        recording, name = _recording_and_individual(source)
    recordings = rows.recording.within(Factor.constant(recording, len(rows)))
    ids = rows.id.renamed(lambda own: own or name)
    return replace(sightings, rows=replace(rows, recording=recordings, id=ids))


def _recording_and_individual(source: str) -> tuple[str, str]:
    """Return the recording and the individual that a path names, as VIDEO_id3 or trial2/anna do.

    The first of those forms is TRex's.
    """
    folder, _, stem = source.rpartition("/")
    if found := numbered(source, ID):
        before, name, after = source[: found[-1].start()], found[-1][0], source[found[-1].end() :]
        name = re.sub(r"^id[ _.=-]?", "", name, flags=re.I)
    elif stem[-1:].isdigit() and not any(p.end() == len(stem) for p in numbered(stem, RECORDING)):
        before, name, after = source.rstrip("0123456789"), stem, ""
    else:
        before, name, after = folder, stem, stem
    words = [before.rstrip(" _.-/"), *(place[0] for place in numbered(after, RECORDING))]
    return "/".join(filter(None, words)), name
