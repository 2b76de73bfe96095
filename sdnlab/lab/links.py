"""A lab's parameters as the text of a link, and back. Their names are a public promise."""

import json
import math
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

import numpy as np
import param

from sdnlab.lab.settings import File

NO_FILE = "A link cannot carry a file. Drop the file here again."
_IN_LINKS = {"controls": "show"}  # in Python, `show` is Panel's method
_SEQUENCES = param.Tuple, param.List, param.ListSelector
_DATES = param.Date, param.CalendarDate, param.DateRange, param.CalendarDateRange
_AS_JSON = (*_SEQUENCES, *_DATES, param.Array, param.Dict)
_LINKABLE = (
    File,
    param.Boolean,
    param.Number,
    param.String,
    param.Color,
    param.Selector,
    *_AS_JSON,
)

Fields = Mapping[str, param.Parameter]


def is_linkable(field: param.Parameter) -> bool:
    """Tell whether a parameter's values can be written. Any other stays out of links."""
    return isinstance(field, _LINKABLE)


def encode(fields: Fields, values: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of each field's value that differs from `usual`, or else from its default."""
    return {
        _IN_LINKS.get(name, name): _text(field, values[name])
        for name, field in fields.items()
        if name in values
        and is_linkable(field)
        and _plain(values[name]) != _plain(usual.get(name, field.default))
    }


def decode(fields: Fields, link: Mapping[str, str]) -> tuple[dict[str, Any], list[str]]:
    """Return the link's values, and a notice for each bad one, which alone is left out."""
    values: dict[str, Any] = {}
    notices: list[str] = []
    for name, field in fields.items():
        text = link.get(key := _IN_LINKS.get(name, name))
        if text is None or not is_linkable(field):
            continue
        if isinstance(field, File):
            if text not in ("0", "false") and NO_FILE not in notices:
                notices.append(NO_FILE)
            continue
        try:
            field._validate(value := _parse(field, text))
            values[name] = value
        except (TypeError, ValueError):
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


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray) else value


def _text(field: param.Parameter, value: object) -> str:
    if isinstance(field, _AS_JSON) or (value is None and not isinstance(field, param.Selector)):
        return json.dumps(_plain(value), default=str)
    if isinstance(field, param.Selector) and not isinstance(value, str | int | float):
        return next((name for name, each in field.get_range().items() if each is value), "")
    return written(value)


def _parse(field: param.Parameter, text: str) -> Any:
    if text == "null" and field.allow_None and field.default is not None:
        return None
    if isinstance(field, _DATES):
        found = json.loads(text)
        return tuple(map(_date, found)) if isinstance(found, list) else _date(found)
    if isinstance(field, param.Array):  # param's `deserialize` would open a path that a link named
        if (array := np.array(json.loads(text))).dtype.kind not in "biuf":
            raise ValueError(text)
        return array
    if isinstance(field, _AS_JSON):
        return tuple(json.loads(text)) if isinstance(field, param.Tuple) else json.loads(text)
    if isinstance(field, param.Boolean):
        return {"1": True, "true": True, "0": False, "false": False}.get(text.lower(), text)
    if isinstance(field, param.Integer):
        return int(text)
    if isinstance(field, param.Number):
        if not math.isfinite(number := float(text)):
            raise ValueError(text)
        return number
    if isinstance(field, param.Selector):
        return {_text(field, value): value for value in field.objects}.get(text, text)
    return text


def _date(text: str) -> date:
    return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)


def _rule(field: param.Parameter) -> str:
    if isinstance(field, param.Boolean):
        return "1 or 0"
    if isinstance(field, param.Number) and not isinstance(field, _DATES):
        kind = "a whole number" if isinstance(field, param.Integer) else "a number"
        low, high = field.bounds or (-math.inf, math.inf)
        return f"{kind} from {low:,} to {high:,}"
    if isinstance(field, param.Selector):
        return "one of " + ", ".join(
            field.get_range()
            if isinstance(field, _SEQUENCES)
            else (_text(field, v) for v in field.objects)
        )
    return "as the lab wrote it, and may have been cut short"
