"""What surrounds a lab: its line to the browser, its toolbar and dialogs, and common parts."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol
from urllib.parse import urlencode
from weakref import WeakKeyDictionary, WeakMethod

import panel as pn
import param
from markupsafe import Markup
from panel.viewable import Viewable
from param.parameterized import resolve_value

from sdnlab.lab import links
from sdnlab.lab.components.browser import Browser, Dialog
from sdnlab.lab.components.charts import Chart
from sdnlab.lab.components.export import ChartExport
from sdnlab.lab.components.notices import Notices
from sdnlab.lab.components.references import Reference, derived, watch
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.components.style import themed
from sdnlab.lab.components.widgets import button, column, header, row, text
from sdnlab.lab.concurrency import priority
from sdnlab.lab.concurrency.budget import allowance
from sdnlab.lab.concurrency.computed import Outcomes
from sdnlab.lab.concurrency.threads import in_thread, spawn
from sdnlab.lab.concurrency.throttle import Throttle
from sdnlab.lab.inputs import models
from sdnlab.lab.inputs.upload import DroppedFile
from sdnlab.lab.lesson import Following, LessonForm, lesson_bar
from sdnlab.lab.light import LightPage
from sdnlab.lab.storage import Storage

if TYPE_CHECKING:
    from sdnlab.lab.base import Lab

_DATA_KEY, _MODEL_KEY = "training data", "opened model"
_THINNED = "This needs more than your share of the server, so it runs slowly while others draw."
_labs_on: WeakKeyDictionary[object, Counter] = WeakKeyDictionary()


class Guest(Protocol):
    """What joins a lab that has the whole page, which is the way into rooms."""

    bar: pn.Column
    hints: dict[str, dict[str, str]]

    @property
    def tool(self) -> pn.widgets.Button: ...
    @property
    def full_lab(self) -> pn.widgets.Button: ...
    def link(self) -> dict[str, str]: ...
    async def lent_files(self) -> list[DroppedFile]: ...
    def recall(self, kept: Mapping[str, str], page: str) -> None: ...
    def failed_to_keep(self) -> None: ...
    def lesson_tools(self) -> list[Viewable]: ...


class Placement(NamedTuple):
    """A placement says how a lab is put on a student's page."""

    is_light: bool = False
    before: "Page | None" = None
    """This is the page of the lab that it replaces, whose browser and dialogs it inherits."""
    outcomes: Outcomes | None = None
    """These are the shared results of the lecturer's scene, if the lab starts with one."""
    resumes: bool = False
    """Whether it goes on from the last step that the visitor made in this tab."""


class Page(param.Parameterized):
    is_shown: Any = param.Boolean(False, doc="A browser has the lab")
    is_whole: Any = param.Boolean(False, doc="The lab has the whole page, and its address bar")
    is_among_labs: Any = param.Boolean(False, doc="Its server has the other labs, too")
    is_dark = param.Boolean(False)
    room_revision = param.Integer(0, doc="Rises when the page's room, or its place in it, changes")
    in_view: Any = param.List(doc="The classes of the charts that are on the visitor's screen")
    copied = param.String(doc="The name of the button that has just copied")

    def __init__(self, lab: "Lab", placement: Placement):
        super().__init__()
        self._lab, self._placement, self.outcomes = lab, placement, placement.outcomes
        self._light: LightPage | None = None
        self.route = lab.title.lower()
        """The lab's name in its address."""
        self.start: Mapping[str, object] = {}
        """The values that the page gives the lab, wherever a link gives none."""
        self.body: list[Viewable] = []
        self.guest: Guest | None = None
        self.form: LessonForm | None = None
        self._following: Following = lambda _: None
        self._dialogs: dict[str, Dialog] = {}
        self._copying, self.has_moved = "", placement.before is not None
        self.storage = Storage(lab)
        if before := placement.before:
            self._dialog_box: pn.Column = before._dialog_box
            self.browser: Browser = before.browser
        else:
            doc = pn.state.curdoc
            seen = _labs_on.setdefault(doc, Counter()) if doc else Counter()
            seen[lab.title] += 1
            self._dialog_box, served = column("dialogs"), bool(doc and doc.session_context)
            self.browser = Browser(slot=f"{lab.title} {seen[lab.title]}", served=served)
            if doc and served:
                doc.on_event("connection_lost", self.browser.disconnect)
            self._connect()

    def _connect(self) -> None:
        lab = self._lab
        self.browser.connect(
            self._for_browser,
            {
                "ready": self._ready,
                "link": self._complete_link,
                "restore": self._restore,
                "piece": lab.files.receive,
                "undo": lab.undo,
                "redo": lab.redo,
                "theme": lambda theme: lab.edit(theme=theme),
                "dark": lambda dark: setattr(self, "is_dark", bool(dark)),
                "seen": lambda charts: setattr(self, "in_view", [*map(str, charts[:100])]),
                "copied": self._after_copy,
                "kept": self._recall_kept,
            },
        )
        self.browser.disconnected = lab._leave_page
        watch(self.browser.update, lab.param["_revision"])
        if self.browser.served:
            say = WeakMethod(self._say_thinned)  # or the allowance would keep its own page alive
            allowance().on_waiting = lambda waiting: (tell := say()) and tell(waiting)

    def lay_out(self) -> None:
        """Make the lab's views: those of its light page, if that is wanted and it has one."""
        views = self._lab.light_layout() if self._placement.is_light else None
        self._light = LightPage(self._lab, views) if views else None
        self.body = [self._light.view] if self._light else self._full_layout()

    def _full_layout(self) -> list[Viewable]:
        """Return the lab's views. Plain ones get a box, or the labs' sheet would resize them."""
        views: list[Any] = [pn.panel(view) for view in self._lab.layout()]
        return [view if view.css_classes else pn.Column(view) for view in views]

    def show_full_lab(self) -> None:
        """Put the whole lab in the place of its light page, with the work as it is."""
        if self._light:
            self._light.close()
            self._light, self.body = None, self._full_layout()
            self.view.objects = self._parts()
            self.browser.update()

    @cached_property
    def view(self) -> pn.Column:
        root = column("lab", *self._parts())
        root.stylesheets += [themed(":host([data-theme=light])", ":host([data-theme=dark])")]
        root.sizing_mode = "stretch_width"
        return root

    def _parts(self) -> list[Viewable]:
        frame: list[Viewable] = [self.browser, self._lab.notices.box, self._dialog_box]
        frame += [self.guest.bar] if self.guest else []
        if self._light and self.guest:
            return [*frame, self.guest.full_lab, *self.body]
        frame[3:3] = [self._toolbar()] if self.is_whole else []
        return [*frame, lesson_bar(self._lab, self._following), *self.body]

    def fill(self, notices: list[str], following: Following, guest: Guest | None) -> None:
        """Make the lab the page's only one, with its address bar."""
        self.browser.whole_page, self._following, self.guest = True, following, guest
        self.param.update(is_whole=True, is_among_labs=guest is not None)
        if guest:
            self.browser.answer(unkept=guest.failed_to_keep)
        for notice in notices:
            self._lab.notices.say(notice, notice)
        if before := self._placement.before:
            self._take_place_of(before)

    def _take_place_of(self, before: "Page") -> None:
        """Show this lab where that page's was. The browser keeps the work that was done there."""
        priority.hurry()
        title, self._placement = self._lab.title, self._placement._replace(before=None)
        before.param.update(is_shown=False, in_view=[])
        Throttle(before._lab._leave_page)()
        if before._light:
            before._light.close()
        self.is_dark, self.view = before.is_dark, before.view
        with pn.io.hold():
            self.browser.move(f"{title} 1", title, self.route, resume=self._placement.resumes)
            self._connect()
            self._dialog_box.objects, self.view.objects = [], self._parts()
            self.browser.update()

    def hand_over_notices(self) -> Notices:
        """Return the lab's notices, emptied, for the lab that takes its place."""
        notices = self._lab.notices
        for topic in list(notices.texts):
            notices.settle(topic)
        return notices

    def query(self, **changes: object) -> str:
        """Return the link of the present step, with these changes."""
        lab = self._lab
        values = {**lab.history.present.values, **changes}
        started = {name: field for name, field in lab._linked(False).items() if name in self.start}
        link = lab.to_link(values) | links.encode(started, values, self.start)
        return "?" + urlencode({"lab": self.route, **link})

    def room_changed(self) -> None:
        with pn.io.hold():
            self.room_revision += 1
            self.browser.update()

    def open_in_its_lab(self, entry: models.StoredModel, *, beside: bool = True) -> None:
        """Open a model in its lab, whose page inherits this tab's keys to it and to its data."""
        link = models.link_to(entry)
        if entry.is_private:
            self.browser.keep(_DATA_KEY, models.put_private(entry), lasting=False)
        self.browser.keep(_MODEL_KEY, entry.key, lasting=False)
        self.browser.go(link, beside=beside)

    # The browser

    def _for_browser(self) -> dict[str, object]:
        lab, query = self._lab, self.query()
        room = "&" + urlencode(link) if self.guest and (link := self.guest.link()) else ""
        room += "&light=1" if room and self._light else ""
        remembered = lab._remembered()
        return {
            "link": query + room,
            "theme": "dark" if lab.theme == "auto" and pn.config.theme == "dark" else lab.theme,
            "device": "GPU" if lab._is_on_gpu else "CPU",
            "hints": lab.ui.hints() | (self.guest.hints if self.guest else {}),
            "copies": self._copies(query),
            "remembered": json.dumps(remembered) if remembered and self.is_shown else None,
            **self.storage.shown(),
        }

    def _copies(self, query: str) -> dict[str, str]:
        lesson = {"lesson": self.query(**self.form.values())} if self.form else {}
        return {"link": query, **lesson, **self._lab._copies()}

    def _complete_link(self, link: Mapping[str, str]) -> None:
        """Take the link's long values, which come from the browser and not with the request."""
        values, notices = self._lab.from_link(link)
        for notice in notices:
            self._lab.notices.say(notice, notice)
        self._lab.amend(**values)

    def _ready(self, remembered: str | None) -> None:
        priority.hurry()
        if not self.is_shown:
            self._lab._recall(
                json.loads(remembered) if remembered and self.browser.served else None
            )
        self.is_shown = True
        self.browser.update()

    async def _restore(
        self, saved: Mapping[str, Any], resume: bool, is_back: bool = False, data_key: str = ""
    ) -> None:
        lent = await self.guest.lent_files() if self.guest else []
        own = self._placement.resumes
        resume = await self.storage.restore(
            saved, resume=resume, is_back=is_back, lent=lent, own=own
        )
        self._recall_data(data_key)  # first, since a run may have been made from it
        is_sent = self.has_moved and self._lab.history.present.is_scene  # so it starts afresh
        await self._lab._restored((resume or is_back) and not is_sent)
        await self._lab.computed()

    def _recall_kept(self, kept: Mapping[str, str], page: str) -> None:
        """Take up what earlier pages left in this browser, such as the key to a model's data."""
        if self.guest:
            self.guest.recall(kept, page)
        if (key := self._lab.trained) and kept.get(_MODEL_KEY) == key:
            self._lab.files.hold_model(key)
            self._lab.amend()  # so that the step is stored with it
        self._recall_data(kept.get(_DATA_KEY, ""))

    def _recall_data(self, key: str) -> None:
        private = self._lab.trained and models.get_private(key)
        if private and (private.tracks or not self._lab.training_data):  # the tab may have had them
            self._lab.amend(training_data=private)

    def _say_thinned(self, waiting: bool) -> None:
        self._lab.notices.say("share", _THINNED if waiting else "")

    # The toolbar and the dialogs

    def _toolbar(self) -> pn.Row:
        make = button("Make a lesson", self.make_lesson, "lesson", "quiet tool")
        tools = [self.guest.tool] if self.guest else []
        return row("toolbar", *tools, make, self.copy_button("link", "Copy link", "quiet tool"))

    def copy_button(self, name: str, label: str, classes: str) -> pn.widgets.Button:
        def press() -> None:
            if name in ("link", "lesson"):
                self._say_left_out("The link")
            self._copying = name
            self.browser.copy(self._copies(self.query())[name])

        shown = pn.bind(lambda copied: "Copied" if copied == name else label, self.param.copied)
        return button(shown, press, "link", f"{classes} copies-{name}")

    async def _after_copy(self, text: str, done: bool) -> None:
        if done:
            self.copied = self._copying
            await asyncio.sleep(1.5)
            self.copied = ""
        else:
            self._lab.notices.say("link", f"Copy this: {text}")

    def make_lesson(self) -> None:
        form = self.form = self.form or LessonForm(self._lab)
        form.offer(column("", *self.body))

        def views() -> list[Viewable]:
            more = self.guest.lesson_tools() if self.guest else []
            return [*form.views, self.copy_button("lesson", "Copy link", "primary"), *more]

        self.open_dialog("Make a lesson of this scene", views, "narrow")
        self._say_left_out("A lesson")

    def _say_left_out(self, holder: str) -> None:
        if words := self._lab._left_out_of_link():
            self._lab.notices.say("link", f"{holder} holds your settings, but not {words}.")

    def open_dialog(
        self, title: str, views: Callable[[], list[Viewable]], classes: str = ""
    ) -> None:
        """Open a dialog, which is built when it is first opened."""
        if title not in self._dialogs:
            close = button("Close", self.close_dialogs, "close", "quiet bare")
            content = column("", header(title, close), *views())
            self._dialogs[title] = Dialog(content=content, label=title, css_classes=classes.split())
            self._dialog_box.append(self._dialogs[title])
        self._dialogs[title].open = True
        self.browser.update()

    def close_dialogs(self) -> None:
        for dialog in self._dialogs.values():
            dialog.open = False

    # Parts that several labs show

    def lede(self, about: Reference, *choices: Viewable) -> pn.Row:
        """Return the lab's title, its choices of mode, and a line on what it is about."""

        def title(has_own_model: bool) -> Markup:
            tag = Markup('<span class="tag">Your model</span>') if has_own_model else ""
            return Markup("<h1>{}{}</h1>").format(lab.title, tag)

        lab = self._lab
        is_free = pn.bind(lambda question: not question, lab.param["question"])
        words = [lab.ui.when(is_free, text(about, "muted"))] if about else []
        lede = row("lede", text(derived(title, lab._has_own_model)), *choices, *words)
        shown = derived(lambda *on: any(on), is_free, *(each.param.visible for each in choices))
        return lab.ui.when(shown, lede)

    @cached_property
    def export(self) -> ChartExport:
        return ChartExport(self)

    def chart(
        self, caption: Reference, lines: Reference, when: Reference = True, classes: str = ""
    ) -> pn.Column:
        """Return the view of a `LineChart`. Its caption is a name and a present reading.

        It is drawn only while it is on the screen.
        """
        form = Markup('<p class="spread heading"><span>{}</span> <span class="muted">{}</span></p>')
        title = text(derived(lambda both: form.format(*both), caption))
        place = column(f"chart {classes}", title, self.export.button(lambda: resolve_value(lines)))
        key = self._lab.ui.hinted(place, watched="1").css_classes[-1]
        chart = Chart(place, lambda: (resolve_value(lines), self.is_dark))

        def show() -> None:
            if key in self.in_view and resolve_value(when):
                chart.draw_soon()

        watch(show, lines, when, self.param.in_view, self.param.is_dark)
        return self._lab.ui.when(when, place)

    def download(
        self,
        label: str,
        name: str | Callable[[], str],
        content: Callable[[], Callable[[], bytes]],
        classes: str = "",
    ) -> pn.widgets.Button:
        """Return a button that saves. `content()` settles what, and its result runs in a thread."""

        async def save() -> None:
            with self._lab.notices.reporting("save"):
                called = name() if callable(name) else name
                await self.browser.download(called, await in_thread(content()))

        return button(label, lambda: spawn(save()), "save", classes)

    def saving(
        self, stem: str, stages: list[Stage], table: Viewable, *more: Viewable, classes: str = ""
    ) -> pn.Row:
        picture = button("PNG", lambda: self.browser.save_picture(f"{stem}.png", *stages), "save")
        buttons = row(f"row fill {classes}", table, picture, *more)
        return self._lab.ui.control("save", "Saving", buttons)
