"""A lab's state. Declared once with param, it gives the controls, the link and the checks."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import param

from sdnlab.errors import InputError

KEY = r"^[A-Za-z0-9_-]{0,32}\Z"
"""The form of the keys under which the server keeps a visitor's things."""


class Settings(param.Parameterized):
    """Each parameter's name is its name in the link, and so a public promise."""

    bundled_by: ClassVar[str] = "preset"
    bundles: ClassVar[dict[str, dict[str, Any]]] = {}
    """For each value of the setting `bundled_by`, others' values unless a link gives them."""

    theme: param.Selector[str] = param.Selector(objects=["auto", "light", "dark"])
    file = param.Boolean(False, doc="Use the file that the visitor dropped")
    seed = param.Integer(0, bounds=(0, 999_999), label="Seed")
    question = param.String("", regex=r"(?s)^.{0,400}\Z", doc="A lesson's, shown above the lab")
    show = param.String(
        None,
        allow_None=True,
        regex=r"^[a-z_.-]{0,600}\Z",
        doc="A lesson's controls, joined by full stops; the others are hidden",
    )

    @classmethod
    def fields(cls) -> dict[str, param.Parameter]:
        return {name: field for name, field in cls.param.objects().items() if name != "name"}

    @classmethod
    def from_link(cls, link: Mapping[str, str]) -> tuple[Self, list[str]]:
        """The state, and a notice for each bad value, which alone falls back to its default."""
        state, notices = cls(**cls.bundles.get(link.get(cls.bundled_by, ""), {})), []
        for name, field in cls.fields().items():
            if name in link:
                try:
                    setattr(state, name, _parse(field, link[name]))
                except ValueError:
                    notices.append(
                        f"Ignored {name}=“{shorten(link[name])}” in the link: "
                        f"it must be {_rule(field)}."
                    )
        if files := [
            name for name in cls.fields() if name.endswith("file") and getattr(state, name)
        ]:
            state.param.update(dict.fromkeys(files, False))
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


class ModelSettings(Settings):
    trained = param.String("", regex=KEY, doc="A visitor's own model, in place of the shipped one")


def speed() -> Any:
    """The player's setting."""
    return param.Selector(objects=["0.25", "0.5", "1", "2", "4"], default="1", label="Speed")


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
