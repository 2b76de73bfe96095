"""A lab's parameters as the text of a link, and back. Their names are a public promise."""

import math
from collections.abc import Mapping
from typing import Any

import param

from sdnlab.lab.settings import File, PythonOnly

NO_FILE = "A link cannot carry a file. Drop the file here again."
_IN_LINKS = {"controls": "show"}  # in Python, `show` is Panel's method

Fields = Mapping[str, param.Parameter]


def encode(fields: Fields, values: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of each field's value that differs from `usual`, or else from its default."""
    return {
        _IN_LINKS.get(name, name): written(values[name])
        for name, field in fields.items()
        if name in values
        and not isinstance(field, PythonOnly)
        and values[name] != usual.get(name, field.default)
    }


def decode(fields: Fields, link: Mapping[str, str]) -> tuple[dict[str, Any], list[str]]:
    """Return the link's values, and a notice for each bad one, which alone is left out."""
    values: dict[str, Any] = {}
    notices: list[str] = []
    for name, field in fields.items():
        text = link.get(key := _IN_LINKS.get(name, name))
        if text is None or isinstance(field, PythonOnly):
            continue
        if isinstance(field, File):
            if text not in ("0", "false") and NO_FILE not in notices:
                notices.append(NO_FILE)
            continue
        try:
            field._validate(value := _parse(field, text))
            values[name] = value
        except ValueError:
            notices.append(
                f"Ignored {key}=“{shorten(text)}” in the link: it must be {_rule(field)}."
            )
    return values, notices


def shorten(text: str, length: int = 40) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def written(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, int | float):
        return str(int(value) if value == int(value) else value)
    return "1"


def _parse(field: param.Parameter, text: str) -> Any:
    if isinstance(field, param.Boolean):
        return {"1": True, "true": True, "0": False, "false": False}.get(text.lower(), text)
    if isinstance(field, param.Integer):
        return int(text)
    if isinstance(field, param.Number):
        if not math.isfinite(number := float(text)):
            raise ValueError(text)
        return number
    if isinstance(field, param.Selector):
        return {written(value): value for value in field.objects}.get(text, text)
    return text


def _rule(field: param.Parameter) -> str:
    if isinstance(field, param.Boolean):
        return "1 or 0"
    if isinstance(field, param.Number):
        kind = "a whole number" if isinstance(field, param.Integer) else "a number"
        low, high = field.bounds or (-math.inf, math.inf)
        return f"{kind} from {low:,} to {high:,}"
    if isinstance(field, param.Selector):
        return "one of " + ", ".join(map(written, field.objects))
    return "as the lab wrote it, and may have been cut short"
