"""Widgets and panes that follow a lab's state. None keeps a state of its own."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import panel as pn
import param
from bokeh.models import CustomJSTickFormatter
from markupsafe import escape

from sdnlab.lab.common.state import State
from sdnlab.lab.parts import thumbnails, widgets
from sdnlab.lab.parts.widgets import styled

V = TypeVar("V")
Condition = Callable[[], object]
Name = str | Callable[[], str]
"""A parameter's name, or what gives it for a control that serves several in turn."""

_POWER_OF_TEN = "return (10 ** tick).toLocaleString('en', {maximumSignificantDigits: 2})"
_FORMATS = {"": "0,0.[000]", "%": "0%"}


@dataclass(frozen=True)
class Control:
    """Something that a lesson can hide."""

    name: str
    label: str
    view: Any


class Controls:
    def __init__(self, state: State):
        self._state = state
        self._followers: list[tuple[Any, str, Callable[[], object]]] = []
        self._bindings: list[Callable[[], None]] = []
        self._conditions: dict[int, Condition] = {}
        self._children: dict[int, list[Any]] = {}
        self._setting = False
        self.offered: list[Control] = []
        self._hints: dict[str, dict[str, Any]] = {}

    def follow(self, view: V, /, **rules: Callable[[], object]) -> V:
        """Each rule gives one of the view's parameters, whenever anything has changed."""
        for name, rule in rules.items():
            self._followers.append((view, name, rule))
            setattr(view, name, rule())
        return view

    def redraw(self) -> None:
        with self._from_state():
            for view, name, rule in self._followers:
                if (value := rule()) != getattr(view, name):
                    setattr(view, name, value)
        self.rebind()

    def rebind(self) -> None:
        """Only the widgets' values."""
        with self._from_state():
            for binding in self._bindings:
                binding()

    def bind(
        self,
        widget: V,
        get: Callable[[], Any],
        put: Callable[[Any], object],
        shown: Callable[[Any], Any] = lambda value: value,
        meant: Callable[[Any], Any] = lambda value: value,
    ) -> V:
        """`shown` turns a value into the widget's, and `meant` turns it back."""
        view: Any = widget

        def pull() -> None:
            if meant(view.value) != (value := get()):
                view.value = shown(value)

        view.value = shown(get())
        self._bindings.append(pull)

        def push(event: Any) -> None:
            if not self._setting:
                put(meant(event.new))
                self.rebind()  # the state may have taken it otherwise, or not at all

        view.param.watch(push, "value")
        return widget

    def when(self, condition: Condition, view: V) -> V:
        self._conditions[id(view)] = condition
        return self.follow(view, visible=lambda: bool(condition()))

    def later(self, condition: Condition, box: Any) -> Any:
        """`when`, for a box whose children go to the browser only once they are first needed."""
        children, box.objects = box.objects, []
        self._children[id(box)] = children
        self.follow(box, objects=lambda: children if box.objects or condition() else [])
        return self.when(condition, box)

    def control(self, name: str, label: str, view: V, when: Condition = lambda: True) -> V:
        self.offered.append(Control(name, label, view))
        self.when(lambda: self.wanted(name) and when(), view)
        self._conditions[id(view)] = when
        return view

    def wanted(self, name: str) -> bool:
        return self._state.show is None or name in self._state.show.split(".")

    def section(self, box: Any, when: Condition = lambda: True) -> Any:
        """A box that goes when a lesson has hidden all the controls in it."""

        def any_left() -> bool:
            own = [] if self._state.show is None else self.in_view(box, top=True)
            return not own or any(self.wanted(control.name) for control in own)

        self.when(lambda: when() and any_left(), box)
        self._conditions[id(box)] = when
        return box

    def in_view(self, view: Any, *, top: bool = False) -> list[Control]:
        """The controls there that would show if no lesson hid them."""
        if not top and id(view) in self._conditions and not self._conditions[id(view)]():
            return []
        own = [control for control in self.offered if control.view is view]
        children = self._children.get(id(view), getattr(view, "objects", []))
        return own + [control for child in children for control in self.in_view(child)]

    def hinted(self, view: Any, title: Any = None, **about: Any) -> Any:
        """A title, a `name` or a `role`, or what gives one, for `scripts/browser.js` to apply."""
        self._hints[key := f"hint-{len(self._hints)}"] = {"title": title, **about}
        view.css_classes = [*view.css_classes, key]
        return view

    def hints(self) -> dict[str, dict[str, str]]:
        """By CSS class."""
        return {
            key: {name: text() if callable(text) else text for name, text in hint.items()}
            for key, hint in self._hints.items()
        }

    def text(self, content: Callable[[], str], classes: str = "") -> pn.pane.HTML:
        return self.follow(widgets.text("", classes), object=lambda: str(escape(content())))

    def slider(self, name: Name, unit: str = "", when: Condition = lambda: True) -> Any:
        """A parameter without a step gets a logarithmic one."""
        field = self._field(name)
        slider = self.number(field, *self._access(name), unit)
        return self.control(field.name, field.label, slider, when)

    def number(self, field: Any, get: Callable[[], Any], put: Callable, unit: str = "") -> Any:
        (low, high), kind = field.bounds, round if isinstance(field, param.Integer) else float
        style = styled("signed" * (low < 0), "slider") | {"label": field.label}
        if step := field.step:
            form = _FORMATS.get(unit) or CustomJSTickFormatter(
                code=f"return +tick.toFixed(2) + '{unit}'"
            )
            slider = pn.widgets.FloatSlider(start=low, end=high, step=step, format=form, **style)
            self.bind(
                slider, get, put, meant=lambda value: kind(min(max(round(value, 9), low), high))
            )
        else:
            first, last = math.log10(low), math.log10(high)
            form = CustomJSTickFormatter(code=_POWER_OF_TEN)
            slider = pn.widgets.FloatSlider(
                start=first, end=last, step=(last - first) / 40, value=first, format=form, **style
            )
            self.bind(slider, get, put, math.log10, lambda value: kind(float(f"{10**value:.2g}")))
        return self.hinted(slider, field.doc, name=field.label)

    def switch(self, name: str, when: Condition = lambda: True) -> Any:
        field = self._field(name)
        # A group of one, since a tap on the label of Bokeh's lone checkbox does nothing.
        box = pn.widgets.CheckBoxGroup(options=[field.label], **styled("", "switch"))
        self.bind(box, *self._access(name), lambda on: [field.label] * on, bool)
        self.hinted(box, field.doc)
        return self.control(name, field.label, box, when)

    def choice(
        self,
        name: str,
        labels: Mapping[str, str] | None = None,
        classes: str = "",
        *,
        lead: str = "",
        when: Condition = lambda: True,
    ) -> Any:
        """Segments, after `lead`. A lesson cannot hide those of an unlinked parameter."""
        field = self._field(name)
        options = {(labels or {}).get(value, value): value for value in field.objects}
        boxes = self.picker(field.label, options, *self._access(name), classes)
        boxes.styles = {"--lead": f"'{lead}'"} if lead else {}
        if name in self._state.unlinked:
            return self.when(when, boxes)
        return self.control(name, field.label, boxes, when)

    def picker(
        self,
        label: str,
        options: Mapping[str, Any],
        get: Callable[[], Any],
        put: Callable[[Any], object],
        classes: str = "",
        pictures: Sequence[str] = (),
    ) -> Any:
        """Radio boxes. None is checked while `get` gives no option's value."""
        boxes = pn.widgets.RadioBoxGroup(options=dict(options), **styled(classes, "choice"))
        boxes.stylesheets += [thumbnails.as_options(pictures)] * bool(pictures)
        self.bind(boxes, lambda: value if (value := get()) in boxes.values else None, put)
        return self.hinted(boxes, role="radiogroup", name=label)

    def cards(
        self,
        label: str,
        cards: Callable[[], Sequence[thumbnails.Card]],
        press: Callable[[Any], object],
        classes: str,
        *more_sheets: str,
    ) -> Any:
        """Small pictures with captions. A press gives the card's value."""
        style = styled(f"gallery {classes}", "choice", *more_sheets)
        sheets = [*style["stylesheets"]]
        boxes = self.follow(
            pn.widgets.CheckBoxGroup(**style),
            # Options must differ, and a space without width does not show.
            options=lambda: {c.caption + "\u200b" * k: k for k, c in enumerate(cards())},
            stylesheets=lambda: [*sheets, thumbnails.as_options([c.picture for c in cards()])],
        )
        self.bind(boxes, list, lambda places: places and press(cards()[places[0]].value))
        return self.hinted(boxes, role="group", name=label)

    def menu(
        self,
        name: Name,
        labels: Mapping[str, str] | None = None,
        when: Condition = lambda: True,
        offered: Callable[[], Sequence[str]] | None = None,
    ) -> Any:
        field = self._field(name)

        def options() -> dict[str, str]:
            values = offered() if offered else field.objects
            return {(labels or {}).get(value, value.capitalize()): value for value in values}

        select = pn.widgets.Select(label=field.label, options=options(), **styled("", "input"))
        if offered:
            self._bindings.append(lambda: setattr(select, "options", options()))
        return self.control(field.name, field.label, self.bind(select, *self._access(name)), when)

    def _field(self, name: Name) -> Any:
        return type(self._state).param[name if isinstance(name, str) else name()]

    def _access(self, name: Name) -> tuple[Callable[[], Any], Callable[[Any], None]]:
        now = (lambda: name) if isinstance(name, str) else name
        state: Any = self._state
        return lambda: getattr(state, now()), lambda value: state.edit(**{now(): value})

    @contextmanager
    def _from_state(self) -> Iterator[None]:
        before, self._setting = self._setting, True
        try:
            yield
        finally:
            self._setting = before
