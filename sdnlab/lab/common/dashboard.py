"""A lab on a page: its frame, its link, its lessons, and the parts that several labs show."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Protocol
from urllib.parse import urlencode
from weakref import WeakKeyDictionary, WeakMethod

import panel as pn
from markupsafe import Markup

from sdnlab.lab.common import models
from sdnlab.lab.common.controls import Condition
from sdnlab.lab.common.lab import Lab
from sdnlab.lab.common.lesson import Following, LessonForm, lesson_bar
from sdnlab.lab.common.state import NO_FILE, File, ModelState
from sdnlab.lab.parts.background import explained, in_thread, spawn
from sdnlab.lab.parts.browser import Browser, Dialog
from sdnlab.lab.parts.budget import allowance
from sdnlab.lab.parts.charts import Chart, Curves, Series
from sdnlab.lab.parts.player import Player
from sdnlab.lab.parts.stage import Stage
from sdnlab.lab.parts.style import themed
from sdnlab.lab.parts.widgets import button, column, header, row, text
from sdnlab.models import Model

_RESTORED_UNDOS = 20
_DATA_KEY = "training data"
_THINNED = "This needs more than your share of the server, so it runs slowly while others draw."
_labs_on: WeakKeyDictionary[object, Counter] = WeakKeyDictionary()


class Guest(Protocol):
    """What joins a lab that has the whole page: the way into rooms."""

    tool: Any
    bar: Any

    def link(self) -> dict[str, str]: ...
    def recall(self, kept: Mapping[str, str], page: str) -> None: ...
    def failed_to_keep(self) -> None: ...
    def lesson_tools(self) -> list[Any]: ...


class Dashboard(Lab):
    def __init__(self, network: object = None, **params: Any):
        self._dark = False
        self._root: Any = None
        self._following: Following = lambda _: None
        self._guest: Guest | None = None
        self._form: LessonForm | None = None
        self._dialogs: dict[str, Dialog] = {}
        self._dialog_box = column("dialogs")
        self._copied, self._copying = "", ""
        doc = pn.state.curdoc
        seen = _labs_on.setdefault(doc, Counter()) if doc else Counter()
        seen[self.title] += 1
        self._browser = Browser(
            self._for_browser,
            {
                "ready": self._ready,
                "link": self._complete_link,
                "restore": self._restore,
                "piece": lambda **piece: self._files.receive(**piece),
                "undo": lambda: self._undo(),
                "theme": lambda theme: setattr(self, "theme", theme),
                "dark": self._set_dark,
                "copied": self._after_copy,
                "kept": self._recall_kept,
            },
            slot=f"{self.title} {seen[self.title]}",
            served=bool(doc and doc.session_context),
        )
        super().__init__(network, **params)
        self._redraws.append(self._browser.update)
        if self._browser.served:
            say = WeakMethod(self._say_thinned)  # or the allowance would keep its own page alive
            allowance().on_waiting = lambda waiting: (tell := say()) and tell(waiting)

    def __panel__(self) -> Any:
        if self._root is None:
            frame = [self._browser, self._notices.box, self._dialog_box]
            frame += [self._toolbar()] if self._browser.whole_page else []
            frame += [self._guest.bar] if self._guest else []
            self._root = column(
                "lab", *frame, lesson_bar(self, self._ui, self._following), *self._body
            )
            self._root.stylesheets += [
                themed(":host([data-theme=light])", ":host([data-theme=dark])")
            ]
            self._root.sizing_mode = "stretch_width"
        return self._root

    def _fill_page(self, notices: list[str], following: Following) -> None:
        """Be the page's only lab, with its address bar."""
        self._browser.whole_page, self._following = True, following
        for notice in notices:
            self._notices.say(notice, notice)
        self._update()

    def _host(self, guest: Guest) -> None:
        self._guest = guest
        self._browser.answer(unkept=guest.failed_to_keep)

    def _recall_kept(self, kept: Mapping[str, str], page: str) -> None:
        """Take up what earlier pages left in this browser, such as the key to a model's data."""
        if self._guest:
            self._guest.recall(kept, page)
        key = kept.get(_DATA_KEY) if isinstance(self, ModelState) and self.trained else None
        if key and (private := models.get_private(key)):
            self._assign(training_data=private)

    def _go_to_its_lab(self, entry: models.Kept) -> None:
        """Open a model beside this page. The new tab inherits this one's key to the data."""
        link = models.link_to(entry)
        if entry.is_private:
            self._browser.keep(_DATA_KEY, models.put_private(entry), lasting=False)
        self._browser.go(link, beside=True)

    def _recall(self, remembered: Any) -> None:
        """What `_remembered` last gave in this tab."""

    def _remembered(self) -> Any:
        return None

    def _copies(self) -> dict[str, str]:
        """What the buttons that copy would copy now."""
        lesson = {"lesson": self._query(**self._form.values())} if self._form else {}
        return {"link": self._query(), **lesson}

    def _show_model(self, model: Model) -> None:
        if not self._browser.whole_page or (self._kind and isinstance(model, self._kind)):
            return super()._show_model(model)
        return self._browser.go(models.link_to(models.Kept(model)))

    # The link, and the way back after a lost connection

    def _query(self, **changes: Any) -> str:
        link = self.to_link(self.values() | changes)
        return "?" + urlencode({"lab": self.title.lower(), **link})

    def _for_browser(self) -> dict[str, object]:
        files = {slot: [file.key, file.options] for slot, file in self._files_in_use().items()}
        dark_page = self.theme == "auto" and pn.config.theme == "dark"
        remembered = self._remembered()
        room = "&" + urlencode(link) if self._guest and (link := self._guest.link()) else ""
        return {
            "link": self._query() + room,
            "snapshot": {"link": self.to_link(self.values(), whole=True), "files": files},
            "past": [self.to_link(v, whole=True) for v in self._restorable_past(_RESTORED_UNDOS)],
            "files": [key for key, _ in files.values()],
            "theme": "dark" if dark_page else self.theme,
            "device": "GPU" if self._is_on_gpu else "CPU",
            "hints": self._ui.hints(),
            "copies": self._copies(),
            "remembered": json.dumps(remembered) if remembered and self._shown else None,
        }

    def _complete_link(self, link: Mapping[str, str]) -> None:
        """Take the link's long values, which come from the browser and not with the request."""
        values, notices = self.from_link(link)
        for notice in notices:
            self._notices.say(notice, notice)
        self._assign(**values)

    def _ready(self, remembered: str | None) -> None:
        if remembered and not self._shown:
            self._recall(json.loads(remembered))
        self._shown = True
        self._update()

    async def _restore(self, snapshot: Mapping[str, Any], past: list[dict[str, str]]) -> None:
        fields = self.fields()

        def values(link: Mapping[str, str], names: Any) -> dict[str, Any]:
            found = self.defaults(*fields) | self.from_link(link, whole=True)[0]
            return {name: found[name] for name in names}

        self._notices.settle(NO_FILE)
        state = self._frozen()
        state.param.update(wanted := values(snapshot["link"], self.plain()))
        slots = {k: v for k, v in snapshot["files"].items() if isinstance(fields.get(k), File)}
        try:
            wanted |= await self._files.reopened(state, slots)
        except Exception as error:
            self._notices.say("file", f"Your file: {explained(error)}")
        self._past = [
            values(link, self._undoable + self._undone_too)
            | {slot: wanted.get(slot) for slot in slots if slot in link}
            for link in past[-_RESTORED_UNDOS:]
        ]
        self._assign(**wanted)
        self._update()
        await self._finished()

    async def _finished(self) -> None:
        """Until every computed value is up to date."""
        while tasks := [value.task for value in self._computed if value.busy and value.task]:
            await tasks[0]

    def _say_thinned(self, waiting: bool) -> None:
        self._notices.say("share", _THINNED * waiting)

    def _set_dark(self, dark: bool) -> None:
        self._dark = bool(dark)
        self._update()

    # The toolbar

    def _toolbar(self) -> Any:
        make = button("Make a lesson", self._make_lesson, "lesson", "quiet tool")
        tools = [self._guest.tool] if self._guest else []
        return row("toolbar", *tools, make, self._copy_button("link", "Copy link", "quiet tool"))

    def _copy_button(self, name: str, label: str, classes: str) -> Any:
        def press() -> None:
            if name in ("link", "lesson") and self._files_in_use():
                self._notices.say("link", "The link holds your settings, but not your file.")
            self._copying = name
            self._browser.copy(self._copies()[name])

        made = button(label, press, "link", f"{classes} copies-{name}")
        return self._ui.follow(made, label=lambda: "Copied" if self._copied == name else label)

    async def _after_copy(self, text: str, done: bool) -> None:
        if not done:
            return self._notices.say("link", f"Copy this: {text}")
        self._copied = self._copying
        self._update()
        await asyncio.sleep(1.5)
        self._copied = ""
        return self._update()

    def _make_lesson(self) -> None:
        def views() -> list[Any]:
            self._form = LessonForm(self, self._ui, self._browser.update)
            self._form.offer(column("", *self._body))
            more = self._guest.lesson_tools() if self._guest else []
            return [*self._form.views, self._copy_button("lesson", "Copy link", "primary"), *more]

        if self._form:
            self._form.offer(column("", *self._body))
        self._open_dialog("Make a lesson of this scene", views, "narrow")
        if self._files_in_use():
            self._notices.say("link", "A lesson holds your settings, but not your file.")

    # Parts

    def _open_dialog(self, title: str, views: Callable[[], list[Any]], classes: str = "") -> None:
        """It is built when it is first opened."""
        if title not in self._dialogs:
            close = button("Close", self._close_dialogs, "close", "quiet bare")
            content = column("", header(title, close), *views())
            self._dialogs[title] = Dialog(content=content, label=title, css_classes=classes.split())
            self._dialog_box.append(self._dialogs[title])
        self._dialogs[title].open = True
        self._update()

    def _close_dialogs(self) -> None:
        for dialog in self._dialogs.values():
            dialog.open = False

    def _lede(self, about: str | Callable[[], str], *choices: Any) -> Any:
        def title() -> Markup:
            own = self._kind and self._has_own_model
            tag = Markup('<span class="tag">Your model</span>') if own else ""
            return Markup("<h1>{}{}</h1>").format(self.title, tag)

        ui = self._ui
        said = ui.text(about, "muted") if callable(about) else text(about, "muted")
        words = [ui.when(lambda: not self.question, said)] if about else []
        lede = row("lede", ui.text(title), *choices, *words)
        return ui.when(lambda: not self.question or any(c.visible for c in choices), lede)

    def _stage(self, classes: str = "", player: Player | None = None, **rules: Any) -> Stage:
        """A rule whose name starts with `on_`, or that is no function, is set once."""
        fixed = {k: v for k, v in rules.items() if k.startswith("on_") or not callable(v)}
        style: dict[str, Any] = {
            "css_classes": ["stage", *classes.split()],
            "margin": 0,
            "sizing_mode": None,
            "view": (0, 0, 1, 1),
            "lenient": True,
        }
        stage = Stage(player=player, **style | fixed)
        stage.settled = self._settled
        return self._ui.follow(stage, **{k: v for k, v in rules.items() if k not in fixed})

    def _chart(
        self,
        caption: Callable[[], tuple[str, str]],
        curves: Callable[[], Curves],
        *series: Series,
        when: Condition = lambda: True,
        classes: str = "",
        **logs: bool,
    ) -> Any:
        """`caption` gives its name, and its present reading."""
        form = Markup('<p class="spread heading"><span>{}</span> <span class="muted">{}</span></p>')
        place = column(f"chart {classes}", self._ui.text(lambda: form.format(*caption())))
        chart = Chart(place, *series, **logs)
        self._redraws.append(
            lambda: chart.show(curves, self._dark) if self._shown and when() else None
        )
        return self._ui.when(when, place)

    def _undo_and_clear(self, clear: Callable[[], object], classes: str = "") -> list[Any]:
        undo = self._ui.hinted(button("Undo", self._undo, "undo", classes), "Ctrl+Z")
        return [
            self._ui.follow(undo, disabled=lambda: not self._past),
            button("Clear", clear, "clear"),
        ]

    def _file_button(self, **params: Any) -> Any:
        return self._ui.control("file", "Open a file", self._files.button(**params))

    def _download(
        self, label: str, name: str, content: Callable[[], Callable[[], bytes]], classes: str = ""
    ) -> Any:
        """`content()` settles what is saved, and gives the function that writes it in a thread."""

        async def save() -> None:
            try:
                await self._browser.download(name, await in_thread(content()))
            except Exception as error:
                self._notices.say("save", explained(error))

        return button(label, lambda: spawn(save()), "save", classes)

    def _saving(
        self, stem: str, stages: list[Stage], table: Any, *more: Any, classes: str = ""
    ) -> Any:
        picture = button("PNG", lambda: self._browser.save_picture(f"{stem}.png", *stages), "save")
        return self._ui.control("save", "Saving", row(f"row fill {classes}", table, picture, *more))
