"""A lab's state. Declared once with param, it gives the controls, the link and the checks."""

import math
from collections.abc import Mapping
from typing import Any, Self

import param

from sdnlab.errors import InputError


class Settings(param.Parameterized):
    """Each parameter's name is its name in the link, and so a public promise."""

    theme: param.Selector[str] = param.Selector(objects=["auto", "light", "dark"])
    file = param.Boolean(False, doc="Use the file that the visitor dropped")

    @classmethod
    def fields(cls) -> dict[str, param.Parameter]:
        return {name: field for name, field in cls.param.objects().items() if name != "name"}

    @classmethod
    def from_link(cls, link: Mapping[str, str]) -> tuple[Self, list[str]]:
        """The state, and a notice for each bad value, which alone falls back to its default."""
        state, notices = cls(), []
        for name, field in cls.fields().items():
            if name in link:
                try:
                    setattr(state, name, _parse(field, link[name]))
                except ValueError:
                    notices.append(
                        f"Ignored {name}=“{shorten(link[name])}” in the link: "
                        f"it must be {_rule(field)}."
                    )
        if state.file:
            state.file = False
            notices.append("A link cannot carry a file. Drop the file here again.")
        return state, notices

    @classmethod
    def from_message(cls, values: object) -> Self:
        try:
            if not isinstance(values, dict) or not set(values) <= set(cls.fields()):
                raise ValueError("they are not this lab's")
            return cls(**values)
        except (TypeError, ValueError) as error:
            raise InputError(f"The page sent bad settings: {shorten(str(error), 120)}") from None

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.fields()}


def shorten(text: str, length: int = 40) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _parse(field: param.Parameter, text: str) -> Any:
    if isinstance(field, param.Boolean):
        return {"1": True, "true": True, "0": False, "false": False}.get(text.lower(), text)
    if isinstance(field, param.Integer):
        return int(text)
    if isinstance(field, param.Number):
        if not math.isfinite(number := float(text)):
            raise ValueError(text)
        return number
    return text


def _rule(field: param.Parameter) -> str:
    if isinstance(field, param.Boolean):
        return "1 or 0"
    if isinstance(field, param.Number):
        kind = "a whole number" if isinstance(field, param.Integer) else "a number"
        low, high = field.bounds or (-math.inf, math.inf)
        return f"{kind} from {low:,} to {high:,}"
    if isinstance(field, param.Selector):
        return "one of " + ", ".join(field.objects)
    return "as the lab wrote it, and may have been cut short"
