"""What every lab is: parameters that hold its state, values computed from them, and views.

A change of any parameter goes one way: to the values that depend on it, and then to every view.
"""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import panel as pn

from sdnlab.errors import InputError
from sdnlab.io.writing import encode
from sdnlab.lab.common import models
from sdnlab.lab.common.computed import Computed
from sdnlab.lab.common.controls import Controls
from sdnlab.lab.common.files import Files
from sdnlab.lab.common.notices import Action, Notices
from sdnlab.lab.common.state import File, ModelState, State
from sdnlab.lab.common.upload import Opened, Upload
from sdnlab.lab.parts.background import has_loop, in_thread
from sdnlab.lab.parts.pace import Paced
from sdnlab.measure import Measure
from sdnlab.models import Model

T = TypeVar("T")

_MOST_UNDONE = 200


class Lab(State, pn.viewable.Viewer):
    """A subclass also inherits from its own `State`, and writes `_prepare` and `_layout`."""

    title: ClassVar[str]
    summary: ClassVar[str]
    _undoable: ClassVar[tuple[str, ...]] = ()
    """The parameters that hold a visitor's work."""
    _undone_too: ClassVar[tuple[str, ...]] = ()
    """Settings that Undo puts back with the work, though it takes back no change of theirs."""
    _covered: ClassVar[dict[str, tuple[str, ...]]] = {}
    """The drawing that each file puts away, so that a link never shows one that was hidden."""
    _kind: ClassVar[models.Kinds | None] = None
    """Of the model that it shows; None for any."""

    def __init__(self, network: object = None, **params: Any):
        params |= {} if network is None else {"network": network}
        if unknown := params.keys() - {"name", *self.fields()}:
            raise TypeError(f"{type(self).__name__} has no parameter {min(unknown)!r}")
        if callable(params.get("model")):
            raise InputError("model names a shipped one; give your own as network=...")
        params = self.bundle(params) | params
        super().__init__(**params)
        self._notices, self._ui, self._files = Notices(), Controls(self), Files(self)
        self._computed: list[Computed] = []
        self._past: list[dict[str, Any]] = []
        self._redraws: list[Callable[[], None]] = [self._ui.redraw, self._files.redraw]
        self._shown = False  # a browser has it
        self._update_soon = Paced(self._update)
        self._assigning = self._updating = self._dirty = False
        self.param.update(self._mended(params.keys()))
        self._prepare()
        self._updating = True
        for value in self._computed:
            value.poll(shown=False, here=value.quick)
        self._body = self._layout()
        self._updating = False
        self.param.watch(self._changed, list(self.fields()))
        self._update()

    def open(self, source: str | Path | Measure, **options: Any) -> None:
        """Show a file or a cloud, as if it had been dropped. `options` are those of `read`."""
        if isinstance(source, Measure):
            name, content = "cloud.csv", encode(source, ".csv")
        elif not isinstance(source, str | Path):
            raise InputError(f"open takes a path or a Measure, not {type(source).__name__}")
        else:
            name, content = Path(source).name, Path(source).read_bytes()
        upload = Upload("", name, len(content))
        upload.receive(0, content)
        self._files.open(upload, options)

    def edit(self, **values: Any) -> None:
        """What a control does: as setting the parameters, but Undo takes back a change of work."""
        if values.keys() & self._undoable:
            self._remember()
        self._assign(**self._implied(values.keys(), values) | values)

    # What a lab writes

    def _prepare(self) -> None:
        """Make its computed values, and its player."""

    def _layout(self) -> list[Any]:
        raise NotImplementedError

    def _implied(self, changed: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        """What else changes when these are set: choosing an example puts a drawing away."""
        return {}

    def _mended(self, changed: Any) -> dict[str, Any]:
        """What must change for the state to hold together, now that these have."""
        if not isinstance(self, ModelState):
            return {}
        if "network" in changed and self.network is not None:
            return {"network": self._adopted(self.network), "trained": ""}
        if "trained" in changed and self.trained:
            try:
                models.get(self.trained, self._kind)
            except InputError as error:
                self._notices.say("trained", str(error))
                return {"trained": ""}
        return {}

    @property
    def _has_own_model(self) -> bool:
        return isinstance(self, ModelState) and self.is_own

    @property
    def _runs_by_itself(self) -> bool:
        """Its readings change with no hand on it, so they can wait for other visitors' strokes."""
        return False

    @property
    def _is_on_gpu(self) -> bool:
        """Whether a GPU computed what is shown."""
        return False

    @property
    def _sketch(self) -> str | None:
        """The strokes that the visitor could send to a wall; None where nobody can draw them."""
        return None

    def _show_scene(self, values: Mapping[str, Any]) -> None:
        """Someone else's. Undo takes back all that it changes."""
        if changes := {k: value for k, value in values.items() if getattr(self, k) != value}:
            self._remember(*changes)
            self._assign(**changes)
        self._update()

    def _adopted(self, network: object) -> Any:
        return models.private_copy(network, self._kind)

    def _slot(self, purpose: str) -> str:
        return "file"

    def _axes(self) -> Sequence[str]:
        return ()

    def _read(self, state: Any, upload: Upload, slot: str, options: dict[str, Any]) -> Opened:
        raise InputError("this lab takes no file")

    def _accept(self, slot: str, file: Opened) -> None:
        self._edit_file(slot, file)

    def _remedy(self, file: Opened) -> Action | None:
        return None

    async def _open_model(self, upload: Upload) -> None:
        self._show_model(await in_thread(models.dropped, upload.content(), upload.name))

    def _show_model(self, model: Model) -> None:
        if not (self._kind and isinstance(model, self._kind)):
            raise InputError(f"that model is for the {models.lab_of(model).title()} lab")
        models.lab_of(model)
        self.trained = models.put(models.Kept(model))

    # How it runs

    def _compute(
        self,
        work: Callable[..., T],
        on: Sequence[str],
        *,
        more: Callable[[], tuple | None] = tuple,
        then: Callable[[T], None] | None = None,
        quick: bool = False,
    ) -> Computed[T]:
        """`work(state, *more())`, anew when any of those changes, unless `more()` is None."""

        def key() -> tuple | None:
            extra = more()
            return None if extra is None else (*(getattr(self, name) for name in on), *extra)

        def done(value: Computed[T]) -> None:
            self._notices.say(value, value.fault)
            with pn.io.hold():
                if then and not value.fault:
                    then(value.value)  # type: ignore[arg-type]
                if self._runs_by_itself and not value.quick:
                    self._update_soon()
                else:
                    self._update(answered=value.quick)

        made = Computed(work, key, lambda: (self._frozen(), *(more() or ())), done, quick=quick)
        self._computed.append(made)
        return made

    def _frozen(self) -> Any:
        """The state as it is now, for a thread to read."""
        kind = next(
            c for c in type(self).__mro__ if issubclass(c, State) and not issubclass(c, Lab)
        )
        return kind(**self.values(kind.fields()))

    def _assign(self, **values: Any) -> None:
        """Set these, and imply nothing."""
        before, self._assigning = self._assigning, True
        try:
            self.param.update(**values)
        finally:
            self._assigning = before

    def _changed(self, *events: Any) -> None:
        changed = {event.name: event.new for event in events}
        more = {} if self._assigning else self._implied(changed.keys(), changed)
        more = {name: value for name, value in more.items() if name not in changed}
        if not self._updating:
            self._updating = True
            try:
                self._assign(**more)
                self._assign(**self._mended(changed.keys() | more.keys()))
            finally:
                self._updating = False
        if changed.keys() & self._undoable:
            self._files.move_on()
        self._ui.rebind()
        self._update()

    def _update(self, *_: object, answered: bool = False) -> None:
        """Views wait for a quick value that is on its way, and so change together."""
        self._dirty = True
        if self._updating:
            return
        self._updating = True
        try:
            while self._dirty:
                self._dirty = False
                for value in self._computed:
                    value.poll(shown=self._shown)
                if answered or not any(value.quick and value.busy for value in self._computed):
                    with pn.io.hold():
                        for redraw in self._redraws:
                            redraw()
        finally:
            self._updating = False

    async def _settled(self) -> None:
        while has_loop() and (
            tasks := [v.task for v in self._computed if v.quick and v.busy and v.task]
        ):
            await asyncio.wait(tasks)

    def _files_in_use(self) -> dict[str, Opened]:
        slots = (name for name, field in self.fields().items() if isinstance(field, File))
        return {name: file for name in slots if (file := getattr(self, name))}

    def _edit_file(self, slot: str, file: Opened, **more: Any) -> None:
        self.edit(**self.defaults(*self._covered.get(slot, ())), **{slot: file}, **more)

    def _restorable_past(self, most: int) -> list[dict[str, Any]]:
        """The last steps of Undo, back to one with a file that the page no longer keeps."""
        used, steps = self._files_in_use(), list[dict[str, Any]]()
        for values in self._past[: -most - 1 : -1]:
            files = {name: value for name, value in values.items() if isinstance(value, Opened)}
            if any(name not in used or file.key != used[name].key for name, file in files.items()):
                break
            steps.insert(0, values)
        return steps

    def _remember(self, *more: str) -> None:
        """Call it just before each change that Undo should take back."""
        names = self._undoable + self._undone_too + more
        self._past = [*self._past[-_MOST_UNDONE:], self.values(names)]

    def _undo(self) -> None:
        if self._past:
            *self._past, last = self._past
            self._notices.settle("file")
            self._assign(**last)
            self._update()
