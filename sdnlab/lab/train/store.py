"""A visitor's runs on the server's disk. They are ordinary run folders, under a quota.

Her folder is named by a digest of a key that only her browser holds. Each entry in it is a run or
a sweep of runs, with a `lab.json` that says how much room it was promised. Nothing is known but
from the disk, so all of a server's processes see the same runs.
"""

import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import filterfalse
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from sdnlab.errors import InputError
from sdnlab.io.writing import replace_file
from sdnlab.models import Model
from sdnlab.state import state_folder
from sdnlab.training import sweep
from sdnlab.training.comparison import Summary, read_run
from sdnlab.training.run import is_in_use, read_config

FORMAT = 1
ENTRY = "lab.json"
MOST_RUNS, MOST_BYTES = 500, 300 << 20
"""One visitor may keep this much."""
SERVER_BYTES = 4 << 30
"""All visitors together may keep this much."""

_SPARE_BYTES = 500 << 20  # of the disk, which runs leave free
_TIME = "%Y%m%d-%H%M%S-%f"


class Usage(NamedTuple):
    """Runs and their bytes, with those that were promised room and have yet to be written."""

    runs: int = 0
    size: int = 0


class Store:
    def __init__(self, key: str):
        self.folder = state_folder("runs") / hashlib.sha256(key.encode()).hexdigest()[:32]
        self._finished: dict[Path, Summary] = {}

    def reserve(self, entry: Path, about: dict[str, Any]) -> None:
        """Write an entry's `lab.json`, or refuse if the room that it asks for is past a quota."""
        root = self.folder.parent
        try:
            with FileLock(root / ".lock"):
                wanted = _usage(entry, about)
                others = {each: _usage(each) for each in root.glob("*/*-*") if each != entry}
                own = _total([wanted, *(u for e, u in others.items() if e.parent == self.folder)])
                if own.runs > MOST_RUNS or own.size > MOST_BYTES:
                    raise InputError(
                        f"you may keep {MOST_RUNS} runs in {MOST_BYTES >> 20} MB, and this would "
                        f"make {own.runs} in {own.size >> 20} MB: delete some"
                    )
                is_full = _total([wanted, *others.values()]).size > SERVER_BYTES
                if is_full or shutil.disk_usage(root).free - wanted.size < _SPARE_BYTES:
                    raise InputError("the server has no room for more runs")
                entry.mkdir(parents=True, exist_ok=True)
                _write_entry(entry, about)
        except OSError as error:
            raise InputError(f"the server cannot write runs: {error.strerror}") from None

    def runs(self) -> list[Summary]:
        """Return her runs, the newest first. One that has finished is read only once."""
        found = []
        for entry in self.entries():
            for folder in _run_folders(entry):
                with suppress(InputError):  # it is being made or deleted
                    found.append(self._finished.get(folder) or read_run(folder))
        self._finished = {run.folder: run for run in found if run.is_finished}
        return found

    def entries(self, kind: str = "*") -> list[Path]:
        """Return the folders of her runs and sweeps, the newest first."""
        return sorted(self.folder.glob(f"{kind}-*"), key=lambda e: e.name.split("-")[1:])[::-1]

    def usage(self) -> Usage:
        return _total(map(_usage, self.entries()))

    def delete(self, runs: Collection[Path]) -> None:
        """Delete these runs, once any sweep that they are part of has stopped."""
        sweeps, deadline = {*map(entry_of, runs)} - {*runs}, time.monotonic() + 30
        for entry in sweeps:
            sweep.stop(entry)
        while any(map(is_in_use, sweeps)):
            if time.monotonic() > deadline:
                raise InputError("The sweep is still stopping. Try again in a moment.")
            time.sleep(0.1)
        for folder in runs:
            _remove(folder)
        self.release()

    def release(self) -> None:
        """Give up the room that idle sweeps were promised, and remove those without a run."""
        for entry in filterfalse(is_in_use, self.entries("sweep")):
            if not any(map(read_config, _run_folders(entry))):
                _remove(entry)
            elif (about := read_entry(entry)).get("runs"):
                _write_entry(entry, about | {"runs": 0})


def bytes_for(model: Model | None, notes: object) -> int:
    """Return about what a run takes: its weights twice, their two moments, and some text."""
    tensors = () if model is None else model.state_dict().values()
    return 4 * sum(each.nbytes for each in tensors) + len(json.dumps(notes)) + 30_000


def new_entry(store: Store | None, kind: str) -> Path:
    """Return a folder's path for a new "run" or "sweep". `Store.reserve` makes the folder."""
    name = f"{kind}-{datetime.now(UTC):{_TIME}}-{secrets.token_hex(2)}"
    return store.folder / name if store else Path(name)


def entry_of(run: Path) -> Path:
    """Return a run's own folder, or that of the sweep which it is part of."""
    return run.parent if run.parent.name.startswith("sweep-") else run


def began(entry: Path) -> float:
    """Return the time at which an entry was made, in seconds since the epoch."""
    stamp = "-".join(entry.name.split("-")[1:4])
    with suppress(ValueError):
        return datetime.strptime(stamp, _TIME).replace(tzinfo=UTC).timestamp()
    return 0


def read_entry(entry: Path) -> dict[str, Any]:
    """Return what an entry's `lab.json` holds, or nothing if it is gone or of a later format."""
    with suppress(OSError, LookupError, TypeError, ValueError):
        if (found := json.loads((entry / ENTRY).read_bytes()))["format"] <= FORMAT:
            return found
    return {}


def _write_entry(entry: Path, about: dict[str, Any]) -> None:
    replace_file(entry / ENTRY, json.dumps({"format": FORMAT, **about}).encode())


def _run_folders(entry: Path) -> list[Path]:
    if not entry.name.startswith("sweep"):
        return [entry]
    return sorted(Path(each) for each in _listing(entry) if each.is_dir())


def _usage(entry: Path, about: dict[str, Any] | None = None) -> Usage:
    about, sizes = about or read_entry(entry), []
    for folder in _run_folders(entry):
        with suppress(OSError):
            sizes.append(sum(file.stat().st_size for file in _listing(folder)))
    each, runs = about.get("each", 0), max(about.get("runs", 0), len(sizes))
    return Usage(runs, sum(max(size, each) for size in sizes) + each * (runs - len(sizes)))


def _total(usages: Iterable[Usage]) -> Usage:
    return Usage(*map(sum, zip(*usages, strict=True)))


def _listing(folder: Path) -> list[os.DirEntry]:
    with suppress(OSError):
        return list(os.scandir(folder))
    return []


def _remove(folder: Path) -> None:
    """Rename it first, so that a run which is still training cannot write into it meanwhile."""
    with suppress(FileNotFoundError):
        folder.rename(state_folder("deleted") / secrets.token_hex(8))
    for each in state_folder("deleted").iterdir():  # a killed process may have left some
        shutil.rmtree(each, ignore_errors=True)
