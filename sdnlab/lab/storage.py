"""A lab's history as the browser keeps it, for a reload or a restart of the server.

A step is stored as its link, with the browser's key and the reader's options for each of its files.
The browser keeps the files themselves, and sends them again before it hands the steps back.
"""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sdnlab.errors import InputError
from sdnlab.lab.history import MAX_UNDOS, Step, same
from sdnlab.lab.inputs.upload import DroppedFile
from sdnlab.lab.links import NO_FILE, is_linkable
from sdnlab.lab.settings import ModelKey

if TYPE_CHECKING:
    from sdnlab.lab.base import Lab

FORMAT = 1


def file_keys(step: Step) -> dict[str, str]:
    """Return a key for each of a step's files, from its upload and its reader's options."""
    return {
        slot: json.dumps([file.key, file.options], sort_keys=True, default=str)
        for slot, file in step.files.items()
    }


class Storage:
    def __init__(self, lab: "Lab"):
        self._lab = lab
        self._origin = lab.to_link(lab.values())

    def shown(self) -> dict[str, object]:
        """Return what the browser keeps. Each step has a key, so only a changed one is sent."""
        history = self._lab.history
        outline = {"format": FORMAT, "index": history.index, "origin": self._origin}
        return {
            "history": outline | {"steps": [step.number for step in history.steps]},
            **{f"step {step.number}": self.stored(step) for step in history.steps},
        }

    def stored(self, step: Step) -> dict[str, Any]:
        """Return a step's link and the keys of its files."""
        if step.stored is None:
            files = {slot: [file.key, file.options] for slot, file in step.files.items()}
            held = self._lab.files.model_uploads
            for slot, field in self._lab.fields().items():
                if isinstance(field, ModelKey) and step.values[slot] in held:
                    files[slot] = [held[step.values[slot]], {}]
            if (data := step.values["training_data"]) and data.tracks and data.upload:
                files["training_data"] = list(data.upload)
            link = self._lab.to_link(step.values, whole=True)
            step.stored = {"link": link, "files": files, "is_scene": step.is_scene}
            if lacking := self._lab._unlinkable_changes(step.values):
                step.stored["lacking"] = " and ".join(lacking)
        return step.stored

    async def restore(
        self,
        saved: Mapping[str, Any],
        *,
        resume: bool,
        is_back: bool,
        lent: Sequence[DroppedFile],
        own: bool,
    ) -> bool:
        """Load a tab's saved history, and return whether the lab now shows its present step.

        Args:
            saved: as `shown` gave it, with the steps in place of their numbers.
            resume: whether the page was loaded again, and not opened by a link.
            is_back: whether the browser's Back or Forward led here.
            lent: the files of a room's scene, which this browser never had.
            own: whether to go on from the visitor's last own step, if scenes have followed it.
        """
        if saved.get("format") != FORMAT:
            return False
        lab, history, at = self._lab, self._lab.history, int(saved["index"])
        stored = saved["steps"][: 2 * MAX_UNDOS + 1]
        steps = [self._step(each) for each in stored]
        whole = await lab.files.read_again(steps, [each["files"] for each in stored], lent)
        present = steps[at]
        past = [step for step, is_whole in zip(steps[:at], whole, strict=False) if is_whole]
        future = [
            step
            for step, is_whole in zip(steps[at + 1 :], whole[at + 1 :], strict=True)
            if is_whole
        ]
        if not lab.page.is_whole:  # its script may have been changed since
            resume = resume and saved.get("origin", self._origin) == self._origin
        # A link names no file, so one that was followed must not show the tab's own.
        is_same = not history.can_undo and self._link(present) == self._link(history.present)
        if resume := resume or (is_same and (is_back or not stored[at]["files"])):
            first, now = history.steps[0].values, history.present.values
            meanwhile = {name: v for name, v in now.items() if not same(v, first[name])}
            history.replace([*past, present, *future], len(past))
            lab.notices.say(NO_FILE, "" if whole[at] else NO_FILE)
            if lacking := stored[at].get("lacking"):
                lab.notices.say("lacking", f"The browser could not keep your changes to {lacking}.")
            lab.notices.settle("trained")
            lab.restore({**present.values, "theme": lab.theme})
            if meanwhile:  # the visitor went on while the files were being read
                lab.edit(**meanwhile)
        else:
            is_work = past or self._link(present) or stored[at]["files"]
            past += [present] if whole[at] and is_work else []
            history.replace([*past, *history.steps], len(past) + history.index)
            lab.restore({name: present.values[name] for name in ("draft_question", "draft_hidden")})
        if own and history.present.is_scene and (index := history.last_own()):
            lab.go_to(index)
        return resume

    def step_from_link(
        self, link: Mapping[str, str] | None, files: Mapping[str, str] | None
    ) -> Step:
        """Return an earlier page's step from its link, with its files from this page's history."""
        steps = self._lab.history.steps
        known = {
            text: step.values[slot] for step in steps for slot, text in file_keys(step).items()
        }
        found = {slot: known.get(text) for slot, text in (files or {}).items()}
        if not all(found.values()):
            raise InputError("That run was made from a file that this page no longer has.")
        return Step({**self._step({"link": link}).values, **found})

    def _step(self, stored: Mapping[str, Any]) -> Step:
        """Return a stored step without its files. What only Python can give stays as it is."""
        lab = self._lab
        given = [name for name, field in lab.fields().items() if not is_linkable(field)]
        values = lab.defaults() | lab.values(given) | lab.from_link(stored["link"], whole=True)[0]
        values |= {name: getattr(lab, name) for name in lab._bound_parameters()}
        return Step(values, bool(stored.get("is_scene")))

    def _link(self, step: Step) -> dict[str, str]:
        """Return the step's link, without its files and its theme."""
        values = {k: v for k, v in step.values.items() if not isinstance(v, DroppedFile)}
        return self._lab.to_link(values | {"theme": "auto"})
