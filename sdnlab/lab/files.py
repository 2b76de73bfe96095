"""A lab's files: from the pieces that the browser sends to a parameter, with a card or a notice."""

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import param

from sdnlab.errors import InputError
from sdnlab.io.formats import SUFFIXES
from sdnlab.lab.components.browser import FileButton
from sdnlab.lab.components.references import linked, watch
from sdnlab.lab.components.widgets import column
from sdnlab.lab.concurrency.threads import explained, in_thread, spawn
from sdnlab.lab.file_card import OPTIONS, file_card
from sdnlab.lab.history import Step
from sdnlab.lab.inputs import models
from sdnlab.lab.inputs.tracks import read_tracks
from sdnlab.lab.inputs.upload import DroppedFile, Upload
from sdnlab.lab.links import NO_FILE
from sdnlab.lab.settings import File, ModelKey, Settings
from sdnlab.models import Model
from sdnlab.models.checkpoint import to_bytes

if TYPE_CHECKING:
    from sdnlab.lab.base import Lab

_MOST_RESTORED = 20
_KEPT_BYTES = 10 << 20  # a file up to this size is kept as it came, in case a room is sent it

_uploads: WeakKeyDictionary[DroppedFile, Upload] = WeakKeyDictionary()


class Files(param.Parameterized):
    """Receives and reads a lab's files. Each goes into a `File` parameter, which is its slot."""

    busy = param.Boolean(False, doc="A file is on its way, or being read")

    def __init__(self, lab: "Lab"):
        super().__init__()
        self._lab = lab
        self._buttons: dict[str, FileButton] = {}
        self._arriving: Upload | None = None
        self._last: tuple[Upload, str] | None = None
        self._restored: dict[str, Upload] = {}
        self._refused: tuple[DroppedFile, Step] | None = None  # it has the card during that step
        self._carded: DroppedFile | None = None
        self.model_uploads: dict[str, str] = {}
        """The browser's key for each model that was dropped, by the server's."""
        self.card = linked(column("file-card"), visible=False)
        watch(self._show_card, lab.param["_revision"])

    @property
    def has_button(self) -> bool:
        return bool(self._buttons)

    def in_use(self) -> dict[str, DroppedFile]:
        """Return the files that are on show, by slot."""
        files = self._lab.history.present.files
        return {slot: file for slot, file in files.items() if self._lab._uses(slot)}

    def button(
        self, label: str = "Open a file", purpose: str = "open", suffixes: Sequence[str] = SUFFIXES
    ) -> FileButton:
        where = "Or drop it anywhere on the lab: " if purpose == "open" else ""
        title = where + " ".join([*suffixes, ".safetensors"])
        made = self._buttons[purpose] = FileButton(
            label=label, purpose=purpose, title=title, margin=0
        )
        return self._lab.ui.control("file", label, made) if purpose == "open" else made

    async def receive(
        self, id: str, purpose: str, name: str, size: int, offset: int, piece: str | None
    ) -> None:
        notices = self._lab.notices
        if offset == 0:
            self._arriving, self.busy = Upload(id, name, size), True
            notices.settle("file")
        if (upload := self._arriving) is None or upload.key != id:
            return
        try:
            upload.receive(offset, piece)
            if upload.received < size:
                self._progress(purpose, f"Sending {upload.received / size:.0%}")
                return
            self._arriving = None
            self._progress(purpose, "Reading…")
            if purpose == "restore":
                self._restored = dict([*self._restored.items(), (id, upload)][-_MOST_RESTORED:])
            elif upload.name.lower().endswith(".safetensors"):
                self._lab._show_model(*await self._read_model(upload))
            else:
                await self._open(upload, self._lab._slot(purpose), {})
        except Exception as error:
            self._arriving = None
            notices.say("file", f"{upload.name}: {explained(error)}")
        self.busy = self._arriving is not None
        self._progress(purpose, "")

    def open(self, upload: Upload, options: dict[str, Any]) -> None:
        """Show a file that Python gave, for which a problem is an error."""
        self._last = upload, slot = upload, self._lab._slot("open")
        file = self.read(self._lab.settings, upload, slot, options)
        if file.problem:
            raise InputError(f"{upload.name}: {file.problem}")
        self._lab._accept(slot, file)

    def can_reread(self, file: DroppedFile) -> bool:
        """Return whether the server still has this file, as it has only the last one."""
        return bool(self._last and file.key == self._last[0].key)

    def again(self, **options: Any) -> None:
        """Read the last file with more options than its card has."""
        if self._last:
            spawn(
                self._open(
                    *self._last, {**(self._carded.options if self._carded else {}), **options}
                )
            )

    async def read_again(
        self, steps: Sequence[Step], slots: Sequence[Mapping[str, Any]], lent: Sequence[DroppedFile]
    ) -> list[bool]:
        """Put the files that came back into their steps. Return which steps are whole."""
        uploads, self._restored, lab = self._restored, {}, self._lab
        known: dict[str, DroppedFile | None] = {repr((f.key, f.options)): f for f in lent}
        learnt_from: dict[str, models.StoredModel] = {}

        async def read(
            step: Step, slot: str, key: str, options: dict[str, Any]
        ) -> DroppedFile | None:
            if key not in uploads or not set(options) <= OPTIONS:
                return None
            try:
                if isinstance(lab.fields().get(slot), ModelKey):
                    models.put_back(*await self._read_model(uploads[key]))
                    return None
                if slot == "training_data":
                    tracks = (await in_thread(read_tracks, uploads[key], options)).value
                    law = models.get(step.values["trained"]).model
                    learnt_from[key] = models.StoredModel(
                        law, tracks=tracks, is_private=True, upload=(key, options)
                    )
                    return None
                settings = lab.settings_type(step.values)
                file = await in_thread(self.read, settings, uploads[key], slot, options)
            except Exception as error:
                lab.notices.say("file", f"{uploads[key].name}: {explained(error)}")
                return None
            self._last = uploads[key], slot
            return None if file.problem else file

        whole = []
        for step, files in zip(steps, slots, strict=True):
            found = {}
            for slot, (key, options) in sorted(
                files.items(), key=lambda item: item[0] != "trained"
            ):
                if (name := repr((key, options))) not in known:
                    known[name] = await read(step, slot, key, options)
                if isinstance(lab.fields().get(slot), File):
                    found[slot] = known[name]
                elif key in learnt_from:
                    step.values = {**step.values, slot: learnt_from[key]}
            step.values = {**step.values, **found}
            whole.append(all(found.values()))
        return whole

    async def _read_model(self, upload: Upload) -> tuple[Model, str]:
        model = await in_thread(models.dropped, upload.content(), upload.name)
        self.model_uploads[key := models.key_of(upload.content())] = upload.key
        return model, key

    async def _open(self, upload: Upload, slot: str, options: dict[str, Any]) -> None:
        lab, self.busy = self._lab, True
        try:
            file = await in_thread(self.read, lab.settings, upload, slot, options)
        except Exception as error:
            named: dict[str, Any] = {"name": upload.name, "key": upload.key, "options": options}
            file = DroppedFile(
                problem=explained(error), offers=getattr(error, "options", ()), **named
            )
        self._last, self.busy = (upload, slot), self._arriving is not None
        if not file.problem:
            lab.notices.settle("file")
            lab.notices.settle(NO_FILE)
            lab._accept(slot, file)
        else:
            more = "." if file.summary else ""
            if len(file.available) >= len(lab._axes()) > 0:
                more = ". Or choose its columns below."
            lab.notices.say("file", f"{file.name}: {file.problem}{more}", lab._remedy(file))
        is_held = not file.problem and any(held.key == file.key for held in self.in_use().values())
        needs_card = (file.summary or file.offers) and not is_held
        self._refused = (file, lab.history.present) if needs_card else None
        self._show_card()

    def read(
        self, settings: Settings, upload: Upload, slot: str, options: dict[str, Any]
    ) -> DroppedFile:
        """Return an upload as the lab understands it. This may run in a thread."""
        file = self._lab._read(settings, upload, slot, dict(options))
        file = replace(file, name=upload.name, key=upload.key, options=options, nbytes=upload.size)
        if upload.size <= _KEPT_BYTES:
            _uploads[file] = upload
        return file

    def hold_model(self, key: str) -> None:
        """Have the browser keep the file of one of the server's models, for a restart."""
        if key not in self.model_uploads:
            self.model_uploads[key] = name = f"file {time.time() * 1000:.0f} {secrets.token_hex(8)}"
            self._lab.page.browser.hold_model(name, to_bytes(models.get(key).model))

    def upload_of(self, file: DroppedFile) -> Upload:
        """Return a file as it was dropped."""
        if upload := self._last[0] if self._last and self.can_reread(file) else _uploads.get(file):
            return upload
        raise InputError(f"Open {file.name} again: only the last large file can be sent.")

    def _show_card(self) -> None:
        if self._refused and self._refused[1] is not self._lab.history.present:
            self._refused = None
        used = [file for slot, file in self.in_use().items() if slot != "tried"]
        file = self._refused[0] if self._refused else max(used, key=self.can_reread, default=None)
        if file is not self._carded:
            self._carded, self.card.visible = file, file is not None
            again = self.again if file and self.can_reread(file) else None
            self.card.objects = file_card(file, self._lab._axes(), again) if file else []

    def _progress(self, purpose: str, text: str) -> None:
        if purpose in self._buttons:
            self._buttons[purpose].progress = text
