"""The class that every lab derives from.

A lab's parameters are all of its state. A change becomes a step of its history, and then param
tells the results and the views that name the parameter.
"""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import panel as pn
import param
from panel.viewable import Viewable
from param.parameterized import (
    _syncing,
    batch_call_watchers,
    discard_events,
    resolve_ref,
    resolve_value,
)

from sdnlab.errors import InputError
from sdnlab.io.writing import encode
from sdnlab.lab import links
from sdnlab.lab.components.controls import Controls
from sdnlab.lab.components.gestures import Drag, current_gesture
from sdnlab.lab.components.notices import Action, Notices
from sdnlab.lab.components.player import Player
from sdnlab.lab.components.references import Reference, depending, linked, watch
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.components.widgets import button
from sdnlab.lab.concurrency.batch import Batch
from sdnlab.lab.concurrency.computed import Computed, Outcomes
from sdnlab.lab.concurrency.threads import has_loop
from sdnlab.lab.files import Files
from sdnlab.lab.history import History, copied, same
from sdnlab.lab.inputs import models
from sdnlab.lab.inputs.strokes import with_stroke
from sdnlab.lab.inputs.upload import DroppedFile, Upload, described
from sdnlab.lab.page import Page, Placement
from sdnlab.lab.settings import File, ModelKey, Output, PythonOnly, Settings
from sdnlab.measure import Measure
from sdnlab.models import Model

T = TypeVar("T")

_QUESTION, _NAMES = r"(?s)^.{0,400}\Z", r"^[a-z_.-]{0,600}\Z"


class Lab(pn.viewable.Viewer):
    """A subclass declares its `title` and its parameters, and writes `setup` and `layout`."""

    title: ClassVar[str]
    summary: ClassVar[str] = ""
    settings_type: ClassVar[type[Settings]] = Settings
    model_type: ClassVar[models.ModelTypes | None] = None
    """The kind of model that it shows, if it shows any."""
    bundled_by: ClassVar[str] = "preset"
    bundles: ClassVar[dict[str, dict[str, Any]]] = {}
    """For each value of the parameter `bundled_by`, others' values unless they are given."""
    unlinked: ClassVar[tuple[str, ...]] = ("draft_question", "draft_hidden")
    """The parameters that a link leaves out, such as the tool in hand."""
    view_only: ClassVar[tuple[str, ...]] = ("theme", "training_data", *unlinked)
    """The parameters that are no part of the work, so that Undo leaves them alone."""

    theme: param.Selector[str] = param.Selector(objects=["auto", "light", "dark"])
    file = File(doc="The file that the visitor dropped")
    seed = param.Integer(0, bounds=(0, 999_999), label="Seed")
    question = param.String("", regex=_QUESTION, doc="A lesson's, shown above the lab")
    controls = param.String(
        None, regex=_NAMES, doc="A lesson's controls, joined by full stops; the others are hidden"
    )
    draft_question = param.String(None, regex=_QUESTION, doc="As typed into a lesson's form")
    draft_hidden = param.String("", regex=_NAMES, doc="The controls switched off in that form")
    trained = ModelKey("The key of a model that the server keeps")
    network: Any = PythonOnly(doc="One's own model, in place of the shipped one")
    training_data = PythonOnly(
        doc="What `trained` learnt from, which only its owner's tab is given"
    )

    _fields: ClassVar[dict[str, param.Parameter]]
    _revision = param.Integer(0, doc="Rises with each change of the history")

    def __init__(
        self, network: object = None, *, placement: Placement | None = None, **params: Any
    ):
        params |= {} if network is None else {"network": network}
        if unknown := params.keys() - {"name", *self.fields()}:
            advice = "; a lesson's list is controls" if "show" in unknown else ""
            raise TypeError(f"{type(self).__name__} has no parameter {min(unknown)!r}{advice}")
        if callable(resolve_value(params.get("model"))):
            raise InputError("model names a shipped one; give your own as network=...")
        params = self.bundle({self.bundled_by: resolve_value(params.get(self.bundled_by))}) | params
        super().__init__(**params)
        placement = placement or Placement()
        self.notices = placement.before.hand_over_notices() if placement.before else Notices()
        self._is_setting_widgets = False
        with discard_events(self):
            self._make_consistent(params.keys())
        self.history = History(self.values(), self.view_only)
        self._unedited: dict[str, Any] = {}
        """It holds what each parameter was before its first edit."""
        self.history.present.is_scene = placement.outcomes is not None
        # Before any view hears of it. `watch` keeps negative precedences for `param.depends`.
        self.param._watch(self._set_from_python, [*self.fields()], onlychanged=False, precedence=-2)
        self.ui = Controls(self, self.edit, self.history.end_gesture)
        self.files = Files(self)
        self.page = Page(self, placement)
        self._computed: dict[Computed, list[Reference]] = {}
        self.setup()
        for result, inputs in self._computed.items():
            watch(result.refresh, *inputs)
            result.refresh(here=result.quick)
        self._unedited.clear()  # a reload repeats the edits that `setup` makes
        self.page.lay_out()

    def __panel__(self) -> Viewable:
        return self.page.view

    def servable(
        self, title: str | None = None, location: Any = True, *args: Any, **kwargs: Any
    ) -> Viewable:
        """Serve the lab as Panel does. One that has the whole page looks after its address bar."""
        if self.page.has_moved:  # it took another lab's place on a page that is being served
            return self.page.view
        return super().servable(title, location and not self.page.is_whole, *args, **kwargs)

    # What a lab writes

    def setup(self) -> None:
        """Make the lab's results, with `compute`, and its player."""

    def layout(self) -> list[Viewable]:
        """Return the lab's views, from the top down."""
        raise NotImplementedError

    def light_layout(self) -> list[Viewable] | None:
        """Return the stage and the answer for a student's light page, or None if it has none."""
        return None

    def light_controls(self) -> list[Viewable]:
        """Return views that hold the controls, of which a light page shows those that are on.

        A stage among them shows what the controls do.
        """
        return []

    def _implied(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return what else an edit of these values sets: an example puts a drawing away."""
        return {}

    def _constrain(self, changed: Set[str]) -> dict[str, Any]:
        """Return what must change for the parameters to hold together, now that these have."""
        return {}

    def _adopt(self, network: object) -> object:
        """Return what the lab keeps of a network that Python gave it."""
        return models.private_copy(network, self.model_type)

    def _slot(self, purpose: str) -> str:
        """Return the parameter that a file goes into."""
        return "file"

    def _axes(self) -> Sequence[str]:
        """Return the columns that the file's card asks for."""
        return ()

    def _read(
        self, settings: Any, upload: Upload, slot: str, options: dict[str, Any]
    ) -> DroppedFile:
        """Return the file as the lab understands it. This runs in a thread."""
        if not self.files.has_button:
            raise InputError("this lab takes no file")
        reading = upload.read(**options)
        return replace(described(reading, reading.cloud.size, sampled=False), value=reading.cloud)

    def _accept(self, slot: str, file: DroppedFile) -> None:
        self.edit(**{slot: file})

    def _uses(self, slot: str) -> bool:
        """Return whether the file in this slot is on show, and not only kept."""
        return True

    def _remedy(self, file: DroppedFile) -> Action | None:
        """Return a button that may help with a file that was refused."""
        return None

    def _show_model(self, model: Model, key: str = "") -> None:
        """Show a model that was dropped, here or else in the lab that takes its kind."""
        name = models.lab_of(model)
        if self.model_type and isinstance(model, self.model_type) and name != "train":
            self.edit(trained=models.put(models.StoredModel(model), key))
        elif self.page.is_among_labs:
            self.page.open_in_its_lab(models.StoredModel(model), beside=False)
        else:
            raise InputError(f"that model is for the {name.title()} lab")

    def _remembered(self) -> object:
        """Return what this tab should keep beside the history, as JSON can hold it."""
        return None

    def _recall(self, remembered: Any) -> None:
        """Take up what `_remembered` last gave in this tab, or None. The page has just come up."""

    async def _restored(self, resumed: bool) -> None:
        """Act once the tab's history is back. Unless it was `resumed`, a link has led here."""

    def _leave_page(self) -> None:
        """Act once the page has been closed or reloaded, or a scene has replaced the lab."""

    def _left_out_of_link(self) -> str:
        """Return the words for any work on show that a link cannot hold."""
        own = self._unlinkable_changes(self.history.present.values)
        return " or ".join([*(["your file"] if self.files.in_use() else []), *own])

    def _unlinkable_changes(self, values: Mapping[str, Any]) -> list[str]:
        """Return the labels of changed parameters that neither a link nor the browser can hold."""
        bound = self._bound_parameters()
        return [
            f"“{field.label}”"
            for name, field in self.fields().items()
            if not (links.is_linkable(field) or isinstance(field, PythonOnly) or name in bound)
            and not same(values[name], self._unedited.get(name, values[name]))
        ]

    def _copies(self) -> dict[str, str]:
        """Return what each of the lab's own `page.copy_button`s would copy now."""
        return {}

    @param.depends("trained", "network")
    def _has_own_model(self) -> bool:
        return bool(self.model_type) and self.settings.is_own

    @property
    def _is_on_gpu(self) -> bool:
        """Whether a GPU computed what is shown."""
        return False

    @property
    def _sketch(self) -> str | None:
        """The strokes that the visitor could send to a wall, or None where nobody draws them."""
        return None

    # Its parameters and its link

    @classmethod
    def fields(cls) -> dict[str, param.Parameter]:
        """Return the parameters that hold the state. Each takes references, as Panel's own do."""
        if "_fields" not in vars(cls):
            cls._fields = {
                name: field
                for name, field in cls.param.objects().items()
                if name != "name" and not name.startswith("_") and not isinstance(field, Output)
            }
            for field in cls._fields.values():
                field.allow_refs = True
        return cls._fields

    @classmethod
    def defaults(cls, *names: str) -> dict[str, Any]:
        return {name: cls.fields()[name].default for name in names or cls.fields()}

    @classmethod
    def bundle(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return cls.bundles.get(values.get(cls.bundled_by, ""), {})

    @classmethod
    def settings_for(cls, **values: object) -> Any:
        """Return the settings that a lab with these parameters would start with."""
        return cls.settings_type(cls.defaults() | cls.bundle(values) | values)

    @property
    def settings(self) -> Any:
        """The present values, for a thread or a function that knows no Panel."""
        return self.settings_type(self.history.present.values)

    def values(self, names: Iterable[str] | None = None) -> dict[str, Any]:
        known = self.history.present.values if hasattr(self, "history") else {}
        return {
            name: copied(getattr(self, name), known.get(name)) for name in names or self.fields()
        }

    @classmethod
    def to_link(cls, values: Mapping[str, Any], *, whole: bool = False) -> dict[str, str]:
        """Return those values that differ from the usual. With `whole`, the unlinked ones too."""
        return links.encode(cls._linked(whole), values, cls.bundle(values))

    @classmethod
    def from_link(
        cls, link: Mapping[str, str], *, whole: bool = False
    ) -> tuple[dict[str, Any], list[str]]:
        """Return a link's values, and a notice for each bad one."""
        values, notices = links.decode(cls._linked(whole), link)
        return cls.bundle(link) | values, notices

    @classmethod
    def _linked(cls, whole: bool) -> dict[str, param.Parameter]:
        return {k: field for k, field in cls.fields().items() if whole or k not in cls.unlinked}

    # Its history

    def edit(self, gesture: Hashable = None, /, **values: Any) -> None:
        """Set parameters as one step. Edits in a row with the same `gesture` share their step."""
        values, gesture = self._implied(values) | values, gesture or current_gesture.get()
        known = self.history.present.values
        self._unedited = {name: known.get(name) for name in values} | self._unedited
        self._change(values, values.keys(), partial(self.history.record, gesture=gesture))

    def draw(self, drag: Drag, name: str = "drawing", unit: float = 1, **more: Any) -> None:
        """Add a drag's path to a `Strokes` parameter, in which 1 stands for `unit` on the stage."""
        before = self.history.before(drag.gesture)[name]
        self.edit(drag.gesture, **{name: with_stroke(before, drag.path / unit)}, **more)

    def amend(self, **values: Any) -> None:
        """Set parameters as part of the present step, from which they follow."""
        self._change(values, values.keys(), self.history.amend)

    def undo(self) -> None:
        if self.history.can_undo:
            self.go_to(self.history.index - 1)

    def redo(self) -> None:
        if self.history.can_redo:
            self.go_to(self.history.index + 1)

    def go_to(self, index: int) -> None:
        """Show a step of the history."""
        self.history.replace(self.history.steps, index)
        self.notices.settle("file")
        self.restore(self.history.work(self.history.present))

    def restore(self, values: Mapping[str, Any], *, as_new_step: bool = False) -> None:
        """Put back the values of an earlier step as they were, so that they imply nothing."""
        self._change(values, set(), self.history.record if as_new_step else self.history.amend)

    def show_scene(self, values: Mapping[str, Any]) -> None:
        """Show a scene that the lecturer sent, as one step that Undo takes back."""
        self.edit(**values)
        self.history.present.is_scene = True
        self.amend()  # so that the browser and the views hear of the mark

    def _set_from_python(self, *events: param.parameterized.Event) -> None:
        """Make a step of an assignment, or of a reference's new value. An edit has its step."""
        values, known = self.values(event.name for event in events), self.history.present.values
        if all(same(value, known[name]) for name, value in values.items()):
            return
        if self._is_setting_widgets:  # another parameter follows the same widget
            self.amend(**values)
        else:
            self.edit(self._slider_gesture(values), **values)

    def _slider_gesture(self, names: Iterable[str]) -> Hashable:
        """Return a gesture that lasts until the sliders behind these parameters are let go."""
        refs = [ref for name, ref in self._param__private.refs.items() if name in names]
        owners = [source.owner for ref in refs for source in resolve_ref(ref)]
        held = [(id(o), repr(o.value_throttled)) for o in owners if hasattr(o, "value_throttled")]
        return tuple(held) if held and self.page.is_shown else None

    def _change(
        self, values: Mapping[str, Any], changed: Set[str], record: Callable[[dict[str, Any]], None]
    ) -> None:
        """Set and record the values. Only then do views hear, so none sees half of a change."""
        with pn.io.hold(), batch_call_watchers(self):
            try:
                self._assign(values)
                self._make_consistent(changed)
            except Exception:
                self._assign(self.history.present.values)
                raise
            record(self.values())
            self._revision += 1
        if not self._is_setting_widgets:
            self._set_widgets(values)

    def _set_widgets(self, names: Iterable[str]) -> None:
        """Give these parameters' values to the widgets that they were given."""
        self._is_setting_widgets = True
        try:
            for name, source in list(self._param__private.refs.items()):
                if name in names and name != "network" and (widget := _widget_of(source)):
                    with suppress(ValueError):
                        widget.value = getattr(self, name)
        finally:
            self._is_setting_widgets = False

    def _bound_parameters(self) -> list[str]:
        """Return the parameters that follow a function or an expression, which cannot be set."""
        return [name for name, ref in self._param__private.refs.items() if not _widget_of(ref)]

    def _assign(self, values: Mapping[str, Any]) -> None:
        """Set these and keep their references, as a Panel widget does for a change on the page."""
        new = {
            name: copied(value)
            for name, value in values.items()
            if not same(value, getattr(self, name))
        }
        with _syncing(self, list(new)):
            self.param.update(new)

    def _make_consistent(self, changed: Set[str]) -> None:
        if self.model_type and "network" in changed and self.network is not None:
            self._assign({"network": self._adopt(self.network), "trained": ""})
        if self.trained:
            try:
                models.get(self.trained, self.model_type)
            except InputError as error:
                self.notices.say("trained", str(error))
                self._assign({"trained": ""})
        self._assign(self._constrain(changed))

    # Its results, its files and its views

    def compute(
        self,
        work: Callable[..., T],
        on: Sequence[str] = (),
        *,
        more: Reference = (),
        when: Reference = True,
        then: Callable[[T], None] | None = None,
        quick: bool = False,
        batch: Batch[T] | None = None,
    ) -> Computed[T]:
        """Return `work(settings, *more)`, made anew in a thread when one of `on` or `more` changes.

        Args:
            more: a reference to further arguments, or to None while the result is not wanted.
            when: a reference to whether it is wanted.
            then: gets each new result, before the views do.
            quick: whether it follows the pointer.
            batch: makes it for several pages at once, if they ask together.
        """

        def key() -> tuple | None:
            extra, values = resolve_value(more), self.history.present.values
            is_wanted = extra is not None and resolve_value(when)
            return (*(_comparable(values[name]) for name in on), *extra) if is_wanted else None

        def done(result: Computed[T]) -> None:
            self.notices.say(result, result.fault)
            if then and not result.fault:
                then(result.value)  # type: ignore[arg-type]

        def arguments() -> tuple:
            return self.settings, *resolve_value(more)

        def shared() -> Outcomes | None:
            return self.page.outcomes if self.history.present.is_scene else None

        def is_shown() -> bool:
            return self.page.is_shown

        result = Computed(
            work, key, arguments, done, is_shown, quick=quick, batch=batch, shared=shared
        )
        self._computed[result] = [*(self.param[name] for name in on), more, when]
        if "network" in on:  # a module that is assigned again may have learnt since
            self.param.watch(result.renew, "network", onlychanged=False, precedence=0)
        return result

    async def computed(self, *, only_quick: bool = False) -> None:
        """Wait until the results are those of the present state."""
        results = [result for result in self._computed if result.quick or not only_quick]
        while has_loop() and (tasks := [r.task for r in results if r.busy and r.task]):
            await asyncio.wait(tasks)

    def depends(self, function: Callable[[], object], *names: str) -> Reference:
        """Return a reference to `function()`, as `param.depends` with these names would make it."""
        found = []
        for name in names:
            *path, last = name.split(".")
            owner = reduce(getattr, path, self)
            found.append(owner.param[last] if last in owner.param else getattr(owner, last))
        return depending(function, *found)

    def equals(self, name: str, *values: object) -> Reference:
        """Return a reference to whether the parameter has one of these values."""
        return pn.bind(values.__contains__, self.param[name])

    def stage(self, classes: str = "", player: Player | None = None, **params: Reference) -> Stage:
        """Return a stage in the labs' style, whose pointer waits for the lab's quick results."""
        style: dict[str, Any] = {"css_classes": ["stage", *classes.split()], "view": (0, 0, 1, 1)}
        stage = Stage(player=player, margin=0, sizing_mode=None, lenient=True, **style)
        stage.settled = partial(self.computed, only_quick=True)
        return linked(stage, **params)

    def undo_buttons(self, classes: str = "") -> list[pn.widgets.Button]:
        """Return Undo and Redo."""
        first = self.depends(lambda: not self.history.can_undo, "_revision")
        last = self.depends(lambda: not self.history.can_redo, "_revision")
        undo = button("Undo", self.undo, "undo", f"terse {classes}", disabled=first)
        redo = button("Redo", self.redo, "redo", "bare", disabled=last)
        return [self.ui.hinted(undo, "Ctrl+Z"), self.ui.hinted(redo, "Redo (Ctrl+Shift+Z)")]

    def open(self, source: str | Path | Measure, **options: Any) -> None:
        """Show a file or a cloud, as if it had been dropped. `options` are those of `read`."""
        if isinstance(source, Measure):
            name, content = "cloud.csv", encode(source, ".csv")
        elif not isinstance(source, str | Path):
            raise InputError(f"open takes a path or a Measure, not {type(source).__name__}")
        else:
            name, content = Path(source).name, Path(source).read_bytes()
        upload = Upload(models.key_of(content), name, len(content))
        upload.receive(0, content)
        self.files.open(upload, options)


def _widget_of(reference: Reference) -> Any:
    """Return the widget whose value this reference is, if it is one's."""
    is_value = isinstance(reference, param.Parameter) and reference.name == "value"
    owner = reference.owner if is_value else reference
    return owner if isinstance(owner, pn.widgets.Widget) else None


def _comparable(value: object) -> object:
    """Return a value that `==` can judge. Arrays and tables equal only themselves."""
    return (id(value), value) if hasattr(value, "__array__") else value
