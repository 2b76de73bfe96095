"""A browser's tab without the browser: it keeps what `scripts/browser.js` keeps."""

import base64
import json
from copy import copy
from unittest.mock import patch
from urllib.parse import parse_qsl

from sdnlab.lab.components.browser import Browser
from sdnlab.lab.components.player import dumps
from sdnlab.lab.inputs import models
from sdnlab.lab.kept_runs import KeptRuns
from sdnlab.lab.server.pages import LABS
from tests.browser import run_apart


class Tab:
    def __init__(self, lab):
        self.lab, self.files = lab, {}
        lab.page.browser.hold_model = lambda id, content: self.files.update({id: content})

    def drop(self, name, content, purpose="open"):
        self.files[name] = content
        piece = base64.b64encode(content).decode()
        run_apart(self.lab.files.receive(name, purpose, name, len(content), 0, piece))

    def open_in_its_lab(self):
        """Press the Train lab's button, and return the tab that opens."""
        told = []
        with patch.object(Browser, "_tell", lambda _, **message: told.append(message)):
            self.lab._open_in_its_lab()
            link = dict(parse_qsl(next(m["go"]["link"] for m in told if "go" in m)[1:]))
            kind = LABS[link["lab"]]
            tab = Tab(kind(**kind.from_link(link)[0]))
            tab.lab.page.fill([], lambda _: None, None)
            if kind is type(self.lab):
                tab.lab._recall(json.loads(json.dumps(self.lab._remembered())))
            kept = {m["keep"]["name"]: m["keep"]["text"] for m in told if "keep" in m}
            tab.lab.page._recall_kept(kept, "")
        tab.files.update(self.files)
        return tab

    def reload(self):
        return self.follow(self.lab.to_link(self.lab.values()), resume=True)

    def duplicate(self):
        """Return a copy of the tab. This page stays open, as it does if its socket closes late."""
        tab = copy(self)
        with patch.object(self.lab, "_leave_page"):
            tab.reload()
        return tab

    def restart(self):
        """The server forgets the models that it was given, and the page hands its film back."""
        models._models.clear()
        models._private.clear()
        old = getattr(self.lab, "player", None)
        with patch.object(KeptRuns, "find", return_value=None):
            lab = self.reload()
        if old and (old.position or len(old.frames) > 1):
            lab.player.loads(dumps(old.frames), old.index)
        return lab

    def follow(self, link, resume=False, is_back=False):
        """Open a link to the same lab, and return the new lab."""
        shown = json.loads(json.dumps(self.lab.page._for_browser()))
        saved = shown["history"]
        saved["steps"] = [shown[f"step {number}"] for number in saved["steps"]]
        old, remembered = self.lab, self.lab._remembered()
        old._leave_page()
        lab = self.lab = type(self.lab)(**self.lab.from_link(link)[0])
        lab.page.browser.hold_model = old.page.browser.hold_model
        lab.page.fill([], lambda _: None, None)
        lab._recall(json.loads(json.dumps(remembered)))
        for name, content in [*self.files.items()]:
            self.drop(name, content, "restore")
        run_apart(lab.page._restore(saved, resume, is_back))
        return lab
