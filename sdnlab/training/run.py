"""A run's folder. Each file is replaced in one step, so none is ever seen half written.

`config.json` holds every setting, the seed, a digest of the data, the libraries' versions and, once
the run has finished or failed, that outcome.
`folds.json` holds the folds that are finished, so that a resumed run skips them. A run that is to
overwrite another stays in `replacement/` until it is finished.
"""

import csv
import hashlib
import io
import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import fields
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout
from torch import Tensor

from sdnlab.bundled import VERSION
from sdnlab.data.clouds import Clouds
from sdnlab.errors import InputError, warn
from sdnlab.io.writing import DRAFT, replace_file, table_csv
from sdnlab.models import Scaling, save
from sdnlab.models.checkpoint import locate, read_tensors, write_tensors
from sdnlab.models.encoder import with_tuples
from sdnlab.training.settings import Settings
from sdnlab.training.task import Task
from sdnlab.training.trainer import Trainer

FORMAT = 1
"""The version of the folder's JSON and CSV files. Checkpoints carry their own."""

MODEL, METRICS, REPORT, PREDICTIONS, PAGE, FOLDS, CONFIG, STATE = FILES = (
    "model.safetensors",
    "metrics.csv",
    "report.json",
    "predictions.csv",
    "report.html",
    "folds.json",
    "config.json",
    "state.safetensors",  # written last, so that it is never ahead of the others
)

_LOCK = ".lock"

Log = list[dict[str, float]]


class Checkpoint(NamedTuple):
    """The stored state from which a run resumes."""

    tensors: dict[str, Tensor]
    log: Log
    step: int
    scaling: Scaling | None


class Run:
    """A run's folder. One that is to replace another works in a subfolder until it is finished."""

    def __init__(self, folder: Path, identity: dict[str, Any]):
        self.folder, self.identity = folder, json.loads(json.dumps(identity))
        self.replacement, self.working = folder / "replacement", folder
        self.metadata: dict[str, object] = {}
        """What `config.json` holds beside the settings."""

    def open(self, resume: bool, overwrite: bool, **metadata: object) -> Checkpoint | None:
        """Return the checkpoint to resume from, or else prepare the folder and return None."""
        kept = read_config(self.folder).get("notes") if resume else None
        self.metadata = metadata | ({"notes": kept} if kept else {})
        for place in (self.folder, self.replacement):
            for draft in place.glob(f".*{DRAFT}"):  # left by a process that was killed
                draft.unlink()
        refusals = []
        for place in (self.replacement, self.folder) if resume else ():
            if (place / STATE).exists():
                try:
                    checkpoint, self.working = self.read_checkpoint(place), place
                except InputError as error:
                    refusals.append(error)
                    continue
                self.write_config()
                return checkpoint
            if self._has_same_settings(place):  # it was killed before its first checkpoint
                self.working = place
                self.write_config()
                return None
        if refusals:
            raise refusals[0]
        taken = [name for name in FILES if (self.folder / name).exists()]
        if taken and not _holds_run(self.folder):
            raise InputError(
                f"{self.folder} holds no run, but a {taken[0]} that one would replace: "
                "choose another folder"
            )
        if taken and not overwrite:
            remedy = "add --resume to continue it, " if (self.folder / CONFIG).exists() else ""
            raise InputError(
                f"{self.folder} already holds a run: {remedy}"
                "add --overwrite to replace it, or choose another folder"
            )
        self._begin()
        return None

    def save(self, trainer: Trainer, log: Log) -> None:
        """Write the model, the metrics and the state from which the run can resume."""
        save(trainer.model, self.working / MODEL)
        try:
            replace_file(self.working / METRICS, metrics_csv(log).encode())
        except InputError as error:  # Windows locks a file that a spreadsheet has open
            warn(f"{error}. Training goes on, and a later checkpoint or --resume will write it")
        header = {"kind": "training state", "identity": self.identity, "log": log}
        write_tensors(self.working / STATE, trainer.state(), header)

    def save_folds(self, done: list) -> None:
        """Write the held-out outputs of the folds that are finished."""
        self._write_json(FOLDS, {"settings": self.identity, "answers": done})

    def saved_folds(self) -> list:
        """Return what `save_folds` wrote for these very settings. A lengthened run has none."""
        with suppress(KeyError, OSError, TypeError, ValueError):
            saved = json.loads((self.working / FOLDS).read_bytes())
            return saved["answers"] if saved["settings"] == self.identity else []
        return []

    def finish(self, report: dict[str, Any] | None, table: dict[str, Any] | None = None) -> None:
        """Write the report, and take the place of the run that this one replaces."""
        if report:
            self._write_json(REPORT, report)
        if table:
            try:
                replace_file(self.working / PREDICTIONS, table_csv(table))
            except InputError as error:
                warn(f"{error}. Add --resume to write it")
        self.write_config(finished=True)
        if self.working == self.folder:
            return
        for name in FILES:
            try:
                if (self.replacement / name).exists():
                    (self.replacement / name).replace(self.folder / name)
                else:
                    (self.folder / name).unlink(missing_ok=True)
            except OSError as error:
                fault = f"{name} cannot be replaced: {error.strerror}. Add --resume to try again"
                if name not in (METRICS, PREDICTIONS):
                    raise InputError(fault) from None
                warn(fault)
        with suppress(OSError):
            self.replacement.rmdir()

    def fail(self, error: InputError) -> None:
        """Note why the run cannot go on, if there is room to."""
        with suppress(InputError):
            self.write_config(error=str(error))

    def describe_kept(self) -> str:
        """Return what is left after a failure, as sentences that follow the error's own."""
        text = ""
        if (self.working / STATE).exists():
            text += f". The last good checkpoint is kept in {self.working}"
        if self.working != self.folder:
            text += f". The earlier run in {self.folder} is kept"
        return text

    def _begin(self) -> None:
        if any((self.folder / name).exists() for name in FILES if name != CONFIG):
            self.working = self.replacement
        try:
            self.working.mkdir(exist_ok=True)
            for name in reversed(FILES):
                (self.replacement / name).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"cannot make a run in {self.working}: {error.strerror}") from None
        self.write_config()

    def write_config(self, **outcome: object) -> None:
        """Write the metadata and the settings, and how the run has ended if it has."""
        content = {**self.metadata, **outcome, "versions": _versions(), "settings": self.identity}
        self._write_json(CONFIG, content)

    def read_checkpoint(self, place: Path) -> Checkpoint:
        """Return the state in that folder, unless it is of a run with other settings."""
        tensors, header = read_tensors(place / STATE)
        try:
            before, log, layers = header["identity"], header["log"], self.identity["layers"]
            scaling = None
            if stored := before["layers"].get("scaling"):  # it stays, however one is fitted today
                scaling = Scaling(**with_tuples(stored))
                arcsinh = layers.get("scaling", {}).get("arcsinh")
                layers = {**layers, "scaling": {**stored, "arcsinh": arcsinh}}
            identity = {**self.identity, "layers": layers}
            before["steps"] = max(before["steps"], identity["steps"])  # a run may be lengthened
            log = [{**row, "seconds": float(row["seconds"])} for row in log]
            checkpoint = Checkpoint(tensors, log, int(log[-1]["step"]), scaling)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise InputError(f"{place / STATE} is damaged, or is not the state of a run") from None
        # A setting that a later release added has its default in an older run.
        if changed := [key for key, now in identity.items() if before.get(key, now) != now]:
            raise InputError(
                f"cannot resume {place}: it was started with other {' and '.join(changed)}"
            )
        # What it lacks stays out, since that tells which release began it.
        self.identity = {key: now for key, now in identity.items() if key in before}
        return checkpoint

    def _has_same_settings(self, place: Path) -> bool:
        return read_config(place).get("settings") == self.identity

    def _write_json(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps({"format": FORMAT, **content}, indent=1) + "\n"
        replace_file(self.working / name, text.encode())


class ScoresOnly(Run):
    """A run's folder with its plan and its curves, but no model and no name from its data."""

    def __init__(self, folder: Path, identity: dict[str, Any]):
        super().__init__(folder, {key: each for key, each in identity.items() if key != "layers"})

    def save(self, trainer: Trainer, log: Log) -> None:
        replace_file(self.working / METRICS, metrics_csv(log).encode())

    def finish(self, report: dict[str, Any] | None, table: dict[str, Any] | None = None) -> None:
        numbers = {key: each for key, each in (report or {}).items() if isinstance(each, float)}
        super().finish(report and {"split": report.get("split"), **numbers})

    def fail(self, error: InputError) -> None:
        super().fail(InputError("training failed"))  # the reason might name a sample


@contextmanager
def locked(folder: Path, patience: float = 1.0) -> Iterator[None]:
    """Keep other processes out of a folder. The lock ends with this process at the latest.

    It waits `patience` seconds for the lock, since `is_in_use` holds that for a moment.
    """
    lock = FileLock(path := folder / _LOCK, timeout=patience)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"{folder} is in use by another run") from None
    except OSError as error:
        raise InputError(f"cannot make a run in {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()


def is_in_use(folder: Path) -> bool:
    """Return whether a live process has locked the folder."""
    try:
        with locked(folder, 0) if (folder / _LOCK).exists() else nullcontext():
            return False
    except InputError:
        return True


def read_report(folder: Path) -> dict[str, Any]:
    """Return a run's report, or nothing if it has none."""
    with suppress(FileNotFoundError):
        return dict(json.loads((folder / REPORT).read_bytes()))
    return {}


def metadata_of(task: Task, notes: Mapping[str, object] | None = None) -> dict[str, object]:
    """Return what a run's config says of it, so that it can be listed and compared with others."""
    found: dict[str, object] = {"seed": task.schedule.seed, **({"notes": notes} if notes else {})}
    if task.build_arguments:
        found["plan"] = asked(task.build_arguments.plan)
    if isinstance(held := getattr(task, "validation", None), Clouds) and len(held):
        parts = held.sizes, held.labels, held[0].points.numpy(), held[len(held) - 1].points.numpy()
        found["validation"] = hashlib.sha256(b"".join(p.tobytes() for p in parts)).hexdigest()
    return found


def asked(plan: Settings) -> dict[str, Any]:
    """Return the task and those of a plan's settings that were changed, as JSON gives them back."""
    changed = {f.name: now for f in fields(plan) if (now := getattr(plan, f.name)) != f.default}
    return json.loads(json.dumps(changed))


@cache
def _versions() -> dict[str, str]:
    versions = {name: version(name) for name in ("torch", "numpy", "numba", "scipy")}
    return versions | {"sdnlab": VERSION, "python": platform.python_version()}


def may_replace(folder: Path, owner: str) -> bool:
    """Tell whether a folder holds none of a run's files, or a run of that owner's."""
    is_free = not any((folder / name).exists() for name in FILES)
    return is_free or read_config(folder).get("owner") == owner


def _holds_run(folder: Path) -> bool:
    """Tell a run, even a damaged one, from a folder with a config.json of the user's."""
    return "settings" in read_config(folder) or (folder / STATE).exists()


def read_config(folder: Path) -> dict[str, Any]:
    """Return what a run's `config.json` holds, or nothing if the folder has no such file."""
    with suppress(OSError, TypeError, ValueError):
        if "format" in (found := dict(json.loads((folder / CONFIG).read_bytes()))):
            return found
    return {}


def stored_settings(folder: Path) -> dict[Path, dict[str, Any]]:
    """Return the settings of each run that `resume` could go on with, in the order that it tries.

    A run that stopped before its first checkpoint, as during its folds, has them in its config.
    """
    found = {}
    for place in (folder / "replacement", folder):
        try:
            found[place] = read_tensors(place / STATE)[1]["identity"]
        except (InputError, KeyError):
            found[place] = read_config(place).get("settings")
    return {place: settings for place, settings in found.items() if isinstance(settings, dict)}


def warn_if_unfinished(model: str) -> None:
    """Warn if the model is from a stopped run, since its scores could pass for the final ones."""
    with suppress(LookupError, TypeError, ValueError):  # not a run's, or its state is gone
        if (path := locate(model)).name == MODEL:
            _, header = read_tensors(path.with_name(STATE))
            step, steps = int(header["log"][-1]["step"]), header["identity"]["steps"]
            if step < steps:
                warn(
                    f"the run in {path.parent} is only at step {step:,} of {steps:,}: "
                    "train with --resume to finish it"
                )


def metrics_csv(log: Log) -> str:
    """Return the log as CSV, with a column for every key that any row has."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: 0 for row in log for key in row}), lineterminator="\n")
    writer.writeheader()
    writer.writerows(log)
    return text.getvalue()
