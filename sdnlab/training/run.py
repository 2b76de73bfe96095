"""A run's folder. Each file is replaced in one step, so none is ever seen half written."""

import csv
import io
import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import Tensor

from sdnlab.errors import InputError
from sdnlab.io.writing import replace_file
from sdnlab.models import save
from sdnlab.models.checkpoint import read_tensors, write_tensors
from sdnlab.training.trainer import Trainer

FORMAT = 1
"""Of `config.json`, `metrics.csv` and `report.json`. Checkpoints carry their own."""

_FILES = ("state.safetensors", "model.safetensors", "config.json", "metrics.csv", "report.json")

Log = list[dict[str, float]]


class Run:
    def __init__(self, folder: Path, identity: dict[str, Any]):
        self.folder, self.identity = folder, json.loads(json.dumps(identity))
        self.state, self.model, self.config, self.metrics, self.report = (
            folder / name for name in _FILES
        )

    def open(self, resume: bool, overwrite: bool, **about: Any) -> tuple[dict[str, Tensor], Log]:
        """The checkpoint to go on from and its log; or nothing, in a folder made ready."""
        if resume and self.state.exists():
            restored = self._restored()
            self._describe(about)
            return restored
        files = [self.folder / name for name in _FILES]
        # A run that was killed before its first checkpoint has nothing to lose.
        if any(file.exists() for file in files) and not (overwrite or (resume and self._is_ours())):
            remedy = "add --resume to continue it, " if self.config.exists() else ""
            raise InputError(
                f"{self.folder} already holds a run: {remedy}"
                "add --overwrite to replace it, or choose another folder"
            )
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            for file in files:
                file.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"cannot make a run in {self.folder}: {error.strerror}") from None
        self._describe(about)
        return {}, []

    def save(self, trainer: Trainer, log: Log) -> None:
        """The state goes last, so that it is never ahead of the other files."""
        save(trainer.model, self.model)
        replace_file(self.metrics, metrics_csv(log).encode())
        header = {"kind": "training state", "identity": self.identity, "log": log}
        write_tensors(self.state, trainer.state(), header)

    def write_report(self, report: dict[str, Any]) -> None:
        self._write_json(self.report, report)

    def _describe(self, about: dict[str, Any]) -> None:
        versions = {name: version(name) for name in ("sdnlab", "torch", "numpy", "numba", "scipy")}
        versions["python"] = platform.python_version()
        self._write_json(self.config, {**about, "versions": versions, "settings": self.identity})

    def _restored(self) -> tuple[dict[str, Tensor], Log]:
        tensors, header = read_tensors(self.state)
        if header.get("kind") != "training state":
            raise InputError(f"{self.state} is not the state of a run")
        before = header["identity"]
        before["steps"] = max(before["steps"], self.identity["steps"])  # a run may be lengthened
        # A setting that a later release added has its default in an older run.
        if changed := [key for key, now in self.identity.items() if before.get(key, now) != now]:
            raise InputError(
                f"cannot resume {self.folder}: it was started with other {' and '.join(changed)}"
            )
        return tensors, header["log"]

    def _is_ours(self) -> bool:
        try:
            return json.loads(self.config.read_text())["settings"] == self.identity
        except (KeyError, OSError, TypeError, ValueError):
            return False

    def _write_json(self, path: Path, content: dict[str, Any]) -> None:
        replace_file(path, (json.dumps({"format": FORMAT, **content}, indent=1) + "\n").encode())


def metrics_csv(log: Log) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: 0 for row in log for key in row}), lineterminator="\n")
    writer.writeheader()
    writer.writerows(log)
    return text.getvalue()
