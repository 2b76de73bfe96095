"""What the name of a column or a file says: its role, its words and its unit."""

import re
from collections.abc import Sequence
from functools import lru_cache

from sdnlab.errors import Advice, InputError
from sdnlab.io.names import has_role, usual
from sdnlab.io.table import Column, listing, quote

FRAME, TIME, ID, RECORDING = "frame", "time", "track", "recording"
DATE, COHORT, BREED = "date", "cohort", "breed"

METRES = {"nm": 1e-9, "µm": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3}
METRES |= {"inch": 0.0254, "ft": 0.3048, "yd": 0.9144}
SECONDS = {"µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0}
PIXELS, DEGREES = "px", "°"

_SPELLINGS = {
    "µm": "um|μm|microns?|micromet(er|re)s?",
    "m": "met(er|re)s?",
    "inch": "inches",
    "ft": "feet|foot",
    "yd": "yds|yards?",
    PIXELS: "pixels?",
    DEGREES: "deg(rees?)?",
    "µs": "us|μs",
    "ms": "msec|milliseconds?",
    "s": "secs?|seconds?",
    "min": "minutes?",
    "h": "hours?",
}
_SUFFIX = re.compile(r"(?P<name>.+?)(?:\s*[(\[](?P<enclosed>.*)[)\]]|[/_ .](?P<plain>[^\W\d_]+))")


def with_role(columns: Sequence[Column], role: str) -> list[Column]:
    """Return the columns whose names give them that role, unit or no unit, the likeliest first."""
    named = {split_unit(column.name)[0]: column for column in reversed(columns)}
    return [named[name] for name in usual(reversed(named), role)]


def chosen(columns: Sequence[Column], wanted: str | int, option: str) -> Column:
    """Return the column that an option gives by its name, its second name or its position."""
    text = str(wanted).strip()
    for spelling in (str.strip, str.casefold, lambda name: split_unit(name)[0].casefold()):
        for column in columns:
            if spelling(text) in (spelling(column.name), spelling(column.marker)):
                return column
    if text.isdecimal() and int(text) < len(columns):
        return columns[int(text)]
    names = listing([column.name for column in columns])
    raise InputError(Advice(f"there is no column {quote(text)}; the columns are {names}", option))


def unit_named(text: str) -> str:
    """Return the usual symbol of a unit of length or time, or "" if the text is none."""
    text = text.strip().lower()
    if text in (*METRES, *SECONDS, PIXELS, DEGREES):
        return text
    return next((unit for unit, forms in _SPELLINGS.items() if re.fullmatch(forms, text)), "")


@lru_cache(maxsize=2**14)
def split_unit(name: str) -> tuple[str, str]:
    """Split a name from its unit, with one result for "X (cm)", "x/cm" and "x_cm"."""
    if match := _SUFFIX.fullmatch(name := name.strip()):
        unit = unit_named(match["enclosed"] or match["plain"] or "")
        if unit or match["enclosed"] is not None:
            return match["name"], unit
    return name, ""


def unit_of(column: Column) -> str:
    """Return the unit that a column's name or a row of units states, or "" if neither does."""
    return split_unit(column.name)[1] or unit_named(column.unit)


def numbered(name: str, role: str) -> list[re.Match[str]]:
    """Find where a name gives a role's word and a number, such as "trial 2" or "fishB"."""
    places = re.finditer(r"([A-Z]?[a-z]+|[A-Z]+)[ _.=-]?(\d+|[A-Z](?![A-Za-z]))", name)
    return [place for place in places if has_role(place[1], role)]
