"""param's references: parameters, methods under `param.depends`, bound functions, `rx`."""

from collections.abc import Callable
from typing import Any, TypeVar

import param
from param.parameterized import resolve_ref, resolve_value

V = TypeVar("V", bound=param.Parameterized)
Reference = Any
"""A reference, or a plain value, which stands for itself."""


def derived(function: Callable[..., object], *references: Reference) -> Reference:
    """Return a reference to `function` of these references' values.

    It is `pn.bind`, but also for methods whose `param.depends` names another object's parameters.
    """
    return depending(lambda: function(*map(resolve_value, references)), *references)


def depending(function: Callable[[], object], *references: Reference) -> Reference:
    """Return a reference to `function()`, which is called again when any of these changes."""
    if parameters := parameters_of(*references):
        return param.depends(*parameters)(lambda *_: function())
    return function()


def negated(reference: Reference) -> Reference:
    return derived(lambda value: not value, reference)


def parameters_of(*references: Reference) -> list[param.Parameter]:
    return list(dict.fromkeys(each for reference in references for each in resolve_ref(reference)))


def watch(function: Callable[[], object], *references: Reference) -> None:
    """Call `function` after any of these has changed."""
    parameters = parameters_of(*references)
    for owner in {id(each.owner): each.owner for each in parameters}.values():
        names = [str(each.name) for each in parameters if each.owner is owner]
        assert owner is not None
        owner.param.watch(lambda *_: function(), names)


def linked(view: V, /, **references: Reference) -> V:
    """Return the view, with these references as its parameters."""
    for name, reference in references.items():
        setattr(view, name, reference)
    return view


def two_way(
    view: V,
    value: Reference,
    put: Callable[[Any], object],
    shown: Callable[[Any], object] = lambda value: value,
    meant: Callable[[Any], object] = lambda value: value,
    *,
    name: str = "value",
    options: Reference = None,
) -> V:
    """Return the view, which now shows `value` and calls `put` with what the visitor chooses.

    `from_param` sets a parameter directly, so it can neither make one step of a drag nor show a
    logarithm. `shown` turns a value into the widget's, and `meant` turns it back.
    """

    def pull() -> None:
        now = resolve_value(value)
        if options is not None:  # together, or a menu would fall back to its first option
            view.param.update(options=resolve_value(options), value=shown(now))
        elif meant(getattr(view, name)) != now:
            setattr(view, name, shown(now))

    def push(event: param.parameterized.Event) -> None:
        if event.new != shown(resolve_value(value)):
            put(meant(event.new))
            pull()  # the lab may have taken it otherwise, or not at all

    if options is None:
        setattr(view, name, shown(resolve_value(value)))
    else:
        pull()
    watch(pull, value, options)
    view.param.watch(push, name)
    return view
