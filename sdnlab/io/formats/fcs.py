"""Flow cytometry's FCS 2.0 to 3.2, on a linear scale.

The header can name patients. Only the channels' names leave this module, even in errors.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import Advice, InputError
from sdnlab.io import text
from sdnlab.io.formats import fcs_events
from sdnlab.io.layout import distinct_names
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Column, Table, check_complete, choose_numbered

_START = re.compile(rb"FCS\d\.\d {4}[ \d]{16}")
_DESCRIBING = {"time", "index", "classification"}  # of version 3.2's kinds of measurement
_MOST_SETS = 10_000


class _Set(NamedTuple):
    """One data set of an FCS file, whose own offsets count from `base`."""

    base: int
    keywords: dict[str, str]
    """The keywords are in upper case, without the $. Each byte of a value is one character."""
    spans: list[tuple[int, int]]
    """These are the events' first and last bytes, according to the header and the keywords."""
    end: int


def read(data: bytes, options: Options, limits: Limits) -> Table:
    if not data.startswith(b"FCS"):
        raise InputError("the file does not start with FCS, so it is not in FCS format")
    starts = list(_starts(data))
    index, warnings = choose_numbered(len(starts), options.part, "data set")
    found = _data_set(data, starts[index])
    keywords = found.keywords
    stored = fcs_events.decode(memoryview(data)[found.base :], found.spans, keywords, limits)
    channels = range(1, len(stored) + 1)
    detectors = [keywords.get(f"P{i}N") or keywords.get(f"P{i}S") or f"P{i}" for i in channels]
    values = [_linear(stored[i - 1], keywords, i) for i in channels]

    spillover, compensated = _spillover(keywords), None
    if spillover and options.compensate:
        compensated = True
        _compensate(values, detectors, spillover)
    elif spillover and options.compensate is None and not _is_identity(spillover):
        compensated = False
        warning = "the file's spillover matrix was not applied; the compensate option applies it"
        warnings.append(Advice(warning, "compensate"))

    labels = _as_text(detectors + [keywords.get(f"P{i}S", "") for i in channels])
    names, markers = distinct_names(labels[: len(stored)]), labels[len(stored) :]
    columns = [
        Column(
            name,
            column,
            marker="" if marker == name else marker,
            describes=keywords.get(f"P{i}TYPE", "").lower() in _DESCRIBING,
        )
        for i, name, marker, column in zip(channels, names, markers, values, strict=True)
    ]
    return Table(columns, warnings=warnings, compensated=compensated)


def _starts(data: bytes) -> Iterator[int]:
    """Yield where each data set begins: where $NEXTDATA says, or where files were joined."""
    base = 0
    for _ in range(_MOST_SETS):
        yield base
        try:
            found = _data_set(data, base)
        except (InputError, ValueError):  # an error only if this set is the one to be read
            return
        step = _offset(found.keywords.get("NEXTDATA", ""))
        if step and _START.match(data, base + step):
            base += step
        elif joined := _START.search(data, base + max(found.end, 1)):
            base = joined.start()
        else:
            if step and base + step >= len(data) + 2:  # lost with the file's end
                yield base + step
            return
    raise InputError(f"the file has more data sets than the limit of {_MOST_SETS:,}")


def _data_set(data: bytes, base: int) -> _Set:
    check_complete(len(data), base + 58, "bytes")
    first, last, start, stop = (_offset(data[base + at : base + at + 8]) for at in (10, 18, 26, 34))
    check_complete(len(data), base + last + 1, "bytes")
    if not 0 < first < last:
        raise InputError("the FCS header does not say where its keywords are")
    segment = data[base + first : base + last + 1]
    keywords = _keywords(segment)
    begin, end = (_offset(keywords.get(name, "")) for name in ("BEGINSTEXT", "ENDSTEXT"))
    if begin and data.startswith(segment[:1], base + begin):  # some makers keep other things there
        keywords = _keywords(data[base + begin : base + end + 1]) | keywords
    declared = _offset(keywords.get("BEGINDATA", "")), _offset(keywords.get("ENDDATA", ""))
    spans = [span for span in ((start, stop), declared) if all(span)]
    return _Set(base, keywords, spans, max(last, min((stop for _, stop in spans), default=0)))


def _offset(field: str | bytes) -> int:
    """Parse an offset, taking a blank for 0, and also a negative one, which stands for "none"."""
    return max(int(field.strip() or 0), 0)


def _keywords(segment: bytes) -> dict[str, str]:
    """Parse a segment into its keywords and their values.

    A doubled delimiter stands for itself inside a value, and after a name for an empty value.
    """
    content = segment.decode("latin-1")
    mark, escaped = content[:1], re.escape(content[:1])
    other = f"[^{escaped}]"
    pair = rf"({other}++)(?:{escaped}|$)({other}(?:{other}++|{escaped}{escaped})*+|)"
    pairs = sorted(re.findall(pair, content), key=lambda found: found[0].startswith("$"))
    return {
        name.strip().upper().removeprefix("$"): value.replace(2 * mark, mark).strip(" \0\t\r\n")
        for name, value in pairs
    }


def _as_text(values: list[str]) -> list[str]:
    joined = "\n".join(value.replace("\n", " ") for value in values).encode("latin-1")
    decoded = text.decode(joined)
    return [" ".join(name.split()) for name in decoded.split("\n")]


def _number(value: str | None, default: float) -> float:
    """Parse a positive number, or return the default, since writers put such things as NA."""
    with suppress(ValueError):
        if 0 < (number := float(value or "")) < math.inf:
            return number
    return default


def _linear(values: NDArray, keywords: dict[str, str], i: int) -> NDArray:
    """Undo a channel's logarithmic amplifier or gain. Floats are never logarithmic."""
    top = _number(keywords.get(f"P{i}R"), 0)
    if values.dtype.kind == "u" and top > 1:  # bits above the range are the instrument's own
        values = values & (2 ** min((math.ceil(top) - 1).bit_length(), 8 * values.itemsize) - 1)
    if "time" in (keywords.get(f"P{i}{suffix}", "").lower() for suffix in ("N", "TYPE")):
        return values * np.float64(_number(keywords.get("TIMESTEP"), 1))
    decades, _, lowest = keywords.get(f"P{i}E", "").partition(",")
    if _number(decades, 0) and values.dtype.kind != "f":
        if not top:
            raise InputError(f"channel {i} is logarithmic, but its range $P{i}R is no number")
        return _number(lowest, 1) * 10 ** (float(decades) * values / top)
    gain = _number(keywords.get(f"P{i}G"), 1)
    return values if gain == 1 else values / np.float64(gain)


def _spillover(keywords: dict[str, str]) -> list[str]:
    """Return the count of channels, their names and the matrix row by row, or an empty list."""
    for name in ("SPILLOVER", "SPILL", "COMP"):
        if len(fields := keywords.get(name, "").strip(", ").split(",")) > 1:
            return [field.strip() for field in fields]
    return []


def _is_identity(spillover: list[str]) -> bool:
    with suppress(ValueError):
        n = int(spillover[0])
        matrix = np.array(spillover[-n * n :], float).reshape(n, n)
        return np.array_equal(matrix, np.eye(n))
    return False


def _compensate(values: list[NDArray], detectors: list[str], spillover: list[str]) -> None:
    """Take the spillover out of the channels' values, in place.

    What was measured is the true signal, as a row, times the matrix.
    """
    places = {str(i + 1): i for i in range(len(detectors))}
    places |= {name.casefold(): i for i, name in enumerate(detectors)}
    try:
        n = int(spillover[0])
        matrix = np.array(spillover[1 + n :], float).reshape(n, n)
        channels = [places[name.casefold()] for name in spillover[1 : 1 + n]]
    except (KeyError, ValueError):
        message = "the spillover matrix is damaged, or does not name this file's channels"
        raise InputError(Advice(message, "compensate")) from None
    if len(set(channels)) < n or not np.isfinite(matrix).all() or np.linalg.cond(matrix) > 1e12:
        raise InputError(Advice("the spillover matrix has no inverse", "compensate"))
    true = np.linalg.inv(matrix).T @ np.array([values[i] for i in channels], np.float64)
    for i, column in zip(channels, true, strict=True):
        values[i] = column
