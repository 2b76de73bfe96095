"""Widgets for a lab's parameters, which a lesson can hide."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import panel as pn
import param
from bokeh.models import CustomJSTickFormatter
from panel.viewable import Viewable
from param.parameterized import resolve_value

from sdnlab.errors import InputError
from sdnlab.lab.components import thumbnails
from sdnlab.lab.components.references import (
    Reference,
    depending,
    derived,
    linked,
    parameters_of,
    two_way,
    watch,
)
from sdnlab.lab.components.widgets import menu, styled, text

V = TypeVar("V", bound=Viewable)

_POWER_OF_TEN = """const value = +(10 ** tick).toPrecision(2)
return (whole ? Math.round(value) : value).toLocaleString('en', {maximumSignificantDigits: 2})"""
_FORMATS = {"": "0,0.[000]", "%": "0%"}


@dataclass(frozen=True)
class Control:
    """A part of the page that a lesson can hide."""

    name: str
    label: str
    view: Viewable


class Controls:
    """Makes a lab's widgets. A `when` is a reference, and the view shows while it is true.

    Args:
        lab: the owner of the parameters.
        edit: gets a gesture, and the values that the visitor chose as keywords.
        end_gesture: hears that a slider was let go.
    """

    def __init__(
        self, lab: param.Parameterized, edit: Callable[..., None], end_gesture: Callable[[], None]
    ):
        self._lab, self._edit, self._end_gesture = lab, edit, end_gesture
        self._lesson = lab.param["controls"]
        self._conditions: dict[int, Reference] = {}
        self._children: dict[int, list[Viewable]] = {}
        self._hints: dict[str, dict[str, Reference]] = {}
        self.offered: list[Control] = []

    def when(self, condition: Reference, view: V) -> V:
        self._conditions[id(view)] = condition
        return linked(view, visible=derived(bool, condition))

    def note(self, content: Reference, classes: str = "") -> pn.pane.HTML:
        """Return a text that takes no room while it is empty."""
        return self.when(content, text(content, classes))

    def later(self, condition: Reference, box: V) -> V:
        """Do as `when`, but send the children only once they are needed. Each costs 3 ms."""
        assert isinstance(box, pn.Column | pn.Row)
        self._children[id(box)] = children = box.objects

        def fill() -> None:
            if not box.objects and resolve_value(condition):
                box.objects = children

        if not resolve_value(condition):
            box.objects = []
            watch(fill, condition)
        return self.when(condition, box)

    def control(self, name: str, label: str, view: V, when: Reference = True) -> V:
        """Return the view, which a lesson shows if its `controls` has this name."""
        self.offered.append(Control(name, label, view))
        self._conditions[id(view)] = when
        visible = derived(lambda _, on: bool(on) and self.wanted(name), self._lesson, when)
        return linked(view, visible=visible)

    def wanted(self, name: str) -> bool:
        return (names := resolve_value(self._lesson)) is None or name in names.split(".")

    def section(self, box: V, when: Reference = True) -> V:
        """Return the box, which goes when a lesson has hidden all the controls in it."""

        def visible(lesson: str | None, on: object, *_: object) -> bool:
            own = [] if lesson is None else self.in_view(box, top=True)
            return bool(on) and (not own or any(self.wanted(control.name) for control in own))

        self._conditions[id(box)] = when
        conditions = [self._conditions.get(id(view)) for view in box.select()]
        return linked(
            box, visible=derived(visible, self._lesson, when, *parameters_of(*conditions))
        )

    def in_view(self, view: Viewable, *, top: bool = False) -> list[Control]:
        """Return the controls there that would show if no lesson hid them."""
        if not top and not resolve_value(self._conditions.get(id(view), True)):
            return []
        own = [control for control in self.offered if control.view is view]
        children = self._children.get(id(view), getattr(view, "objects", []))
        return own + [control for child in children for control in self.in_view(child)]

    def conditions_in(self, view: Viewable) -> list[Reference]:
        """Return the conditions on which `in_view` depends."""
        children = self._children.get(id(view), getattr(view, "objects", []))
        inner = [condition for child in children for condition in self.conditions_in(child)]
        return [self._conditions.get(id(view), True), *inner]

    def hinted(self, view: V, title: Reference = None, **about: Reference) -> V:
        """Return the view, with a title, a `name` or a `role` for `scripts/browser.js` to apply."""
        self._hints[key := f"hint-{len(self._hints)}"] = {"title": title, **about}
        view.css_classes = [*view.css_classes, key]
        return view

    def hints(self) -> dict[str, dict[str, str]]:
        """Return each hint by its CSS class."""
        return {
            key: {name: resolve_value(v) if callable(v) else v for name, v in hint.items()}
            for key, hint in self._hints.items()
        }

    def slider(
        self, name: Reference, unit: str = "", when: Reference = True, **params: Reference
    ) -> pn.widgets.FloatSlider:
        """Return a parameter's slider, which is logarithmic for a positive one with no step.

        Whole numbers up to 100 go in steps of 1.
        """
        field, value, put = self._parameter(name, is_dragged=True)
        slider = linked(self.number(field, value, put, unit), **params)
        return self.control(field.name, field.label, slider, when)

    def number(
        self, field: Any, value: Reference, put: Callable[[float], object], unit: str = ""
    ) -> pn.widgets.FloatSlider:
        """Return a slider with the label and the bounds of a `param.Number`."""
        if None in (field.bounds or [None]):
            raise InputError(f"the parameter {field.name!r} needs bounds, to have a slider")
        (low, high), kind = field.bounds, round if isinstance(field, param.Integer) else float
        style = styled("signed" if low < 0 else "", "slider") | {"label": field.label}
        is_linear = low <= 0 or (kind is round and high <= 100)
        usual = math.ceil((high - low) / 100) if kind is round else (high - low) / 100
        if step := field.step or (usual if is_linear else None):
            form = _FORMATS.get(unit) or CustomJSTickFormatter(
                code=f"return +tick.toFixed(2) + '{unit}'"
            )
            slider = pn.widgets.FloatSlider(start=low, end=high, step=step, format=form, **style)
            two_way(slider, value, put, meant=lambda x: kind(min(max(round(x, 9), low), high)))
        else:
            first, last = math.log10(low), math.log10(high)
            form = CustomJSTickFormatter(code=_POWER_OF_TEN, args={"whole": kind is round})
            slider = pn.widgets.FloatSlider(
                start=first, end=last, step=(last - first) / 40, value=first, format=form, **style
            )
            two_way(slider, value, put, math.log10, lambda x: kind(float(f"{10**x:.2g}")))
        slider.param.watch(lambda _: self._end_gesture(), "value_throttled")
        return self.hinted(slider, field.doc, name=field.label)

    def switch(self, name: str, when: Reference = True) -> pn.widgets.CheckBoxGroup:
        field, value, put = self._parameter(name)
        # A group of one, since a tap on the label of Bokeh's lone checkbox does nothing.
        box = pn.widgets.CheckBoxGroup(options=[field.label], **styled("", "switch"))
        two_way(box, value, put, lambda on: [field.label] if on else [], bool)
        return self.control(name, field.label, self.hinted(box, field.doc), when)

    def choice(
        self,
        name: str,
        labels: Mapping[str, str] | None = None,
        classes: str = "",
        *,
        lead: str = "",
        when: Reference = True,
    ) -> pn.widgets.RadioBoxGroup:
        """Return segments, after `lead`. A lesson cannot hide those of an unlinked parameter."""
        field, value, put = self._parameter(name)
        options = {_label(field, each, labels, str): each for each in field.objects}
        boxes = self.picker(field.label, options, value, put, classes)
        boxes.styles = {"--lead": f"'{lead}'"} if lead else {}
        if name in getattr(self._lab, "unlinked", ()):
            return self.when(when, boxes)
        return self.control(name, field.label, boxes, when)

    def picker(
        self,
        label: str,
        options: Mapping[str, object],
        value: Reference,
        put: Callable[[Any], object],
        classes: str = "",
        pictures: Sequence[str] = (),
    ) -> pn.widgets.RadioBoxGroup:
        """Return radio boxes, of which none is checked while `value` is no option's."""
        boxes = pn.widgets.RadioBoxGroup(options=dict(options), **styled(classes, "choice"))
        if pictures:
            boxes.stylesheets += [thumbnails.as_options(pictures)]
        two_way(boxes, derived(lambda now: now if now in options.values() else None, value), put)
        return self.hinted(boxes, role="radiogroup", name=label)

    def presets(
        self, presets: Mapping[str, tuple[str, Any]], is_own: Reference, classes: str = ""
    ) -> pn.widgets.RadioBoxGroup:
        """Return the choice of `preset` by its label. None is checked while the scene `is_own`."""
        _, value, put = self._parameter("preset")
        options = {label: name for name, (label, _) in presets.items()}
        shown = derived(lambda name, is_own: None if is_own else name, value, is_own)
        return self.picker("Presets", options, shown, put, f"presets {classes}")

    def cards(
        self,
        label: str,
        cards: Reference,
        press: Callable[[Any], object],
        classes: str,
        *more_sheets: str,
    ) -> pn.widgets.CheckBoxGroup:
        """Return small pictures with captions. A press gives the card's value."""
        style = styled(f"gallery {classes}", "choice", *more_sheets)
        sheets, boxes = [*style["stylesheets"]], pn.widgets.CheckBoxGroup(**style)

        def options(found: Sequence[thumbnails.Card]) -> dict[str, int]:
            # Options must differ, and a space without width does not show.
            return {card.caption + "\u200b" * k: k for k, card in enumerate(found)}

        def pictures(found: Sequence[thumbnails.Card]) -> list[str]:
            return [*sheets, thumbnails.as_options([card.picture for card in found])]

        linked(boxes, options=derived(options, cards), stylesheets=derived(pictures, cards))
        two_way(boxes, [], lambda places: press(resolve_value(cards)[places[0]].value))
        return self.hinted(boxes, role="group", name=label)

    def menu(
        self,
        name: Reference,
        labels: Mapping[str, str] | None = None,
        when: Reference = True,
        offered: Reference = None,
    ) -> pn.widgets.Select:
        """Return a parameter's menu, of all its values or of those `offered`."""
        field, value, put = self._parameter(name)

        def options(values: Sequence[str] | None) -> dict[str, object]:
            return {_label(field, v, labels, str.capitalize): v for v in values or field.objects}

        select = menu(field.label, derived(options, offered), value, put)
        return self.control(field.name, field.label, select, when)

    def _parameter(
        self, name: Reference, *, is_dragged: bool = False
    ) -> tuple[Any, Reference, Callable[[object], None]]:
        """Return a parameter, its value and its setter.

        `name` may be a reference, for a control that serves `NAME` and `NAME_b` in turn.
        """
        lab, first = self._lab, resolve_value(name).removesuffix("_b")
        served = [lab.param[each] for each in (first, f"{first}_b") if each in lab.param]

        def put(value: object) -> None:
            now = resolve_value(name)
            self._edit(now if is_dragged else None, **{now: value})

        return served[0], depending(lambda: getattr(lab, resolve_value(name)), name, *served), put


def _label(
    field: Any, value: Any, labels: Mapping[str, str] | None, form: Callable[[str], str]
) -> str:
    """Return the label that was given for a choice, or else its name in this form."""
    name = next(name for name, each in field.get_range().items() if each is value or each == value)
    return (labels or {}).get(name, name if field.names else form(name))
