"""The DATA segment of an FCS file: each channel's values as they are stored."""

import re
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io.limits import Limits
from sdnlab.io.table import check_complete

_WIDTHS = {"I": range(1, 65), "F": (32, 64), "D": (32, 64), "A": range(1, 20)}


def decode(
    data: memoryview, spans: list[tuple[int, int]], keywords: dict[str, str], limits: Limits
) -> list[NDArray]:
    """Return each channel's values as they are stored.

    `spans` are the places that the file gives for its events, by first and last byte.
    """
    if keywords.get("MODE", "L").upper() != "L":
        raise InputError("the file holds histograms; only list-mode FCS data has events to read")
    declared = _whole(keywords, "TOT") if keywords.get("TOT") else None
    limits.check_shape(declared or 0, count := _whole(keywords, "PAR"), "events")
    if declared == 0 and all(stop <= start for start, stop in spans):
        raise InputError("the file is empty: it holds no events")
    if not (spans and count):
        raise InputError("the file does not say where its events are, or has no channels")
    channels = range(1, count + 1)
    kinds = [
        (keywords.get(f"P{i}DATATYPE") or keywords.get("DATATYPE", "")).upper() for i in channels
    ]
    if keywords.get("P1B") == "*":
        return _delimited(data, spans[0], declared, count, limits)

    widths = [_whole(keywords, f"P{i}B") for i in channels]
    for i, kind, width in zip(channels, kinds, widths, strict=True):
        if width not in _WIDTHS.get(kind, ()):
            raise InputError(f"channel {i} has a type or a width that FCS does not define")
    bits = [8 * width if kind == "A" else width for kind, width in zip(kinds, widths, strict=True)]
    padded = [-(-width // 8) * 8 for width in bits]
    if declared and all(_fits(span, declared * sum(padded)) for span in spans):
        bits = padded  # such as 10 bits, each kept in two bytes
    start, events = _extent(len(data), spans, declared, sum(bits))
    limits.check_shape(events, count, "events")
    raw = np.frombuffer(data, np.uint8, -(-events * sum(bits) // 8), start)
    order = _byte_order(keywords) if set(kinds) != {"A"} else ">"
    if bits != padded:
        return _packed(raw, events, bits, kinds, order)
    rows = raw.reshape(events, sum(bits) // 8)
    blocks = np.split(rows, [*accumulate(width // 8 for width in bits[:-1])], axis=1)
    return [_values(block, kind, order) for block, kind in zip(blocks, kinds, strict=True)]


def _whole(keywords: dict[str, str], name: str) -> int:
    if not (value := keywords.get(name, "")).isdecimal():
        raise InputError(f"the FCS keyword ${name} is missing, or is not a whole number")
    return int(value)


def _fits(span: tuple[int, int], bits: int) -> bool:
    """Return whether a span holds just that many bits, or a byte more, as many files have it."""
    return 0 <= span[1] + 1 - span[0] - -(-bits // 8) <= 1


def _extent(
    length: int, spans: list[tuple[int, int]], declared: int | None, bits: int
) -> tuple[int, int]:
    """Return where the events start, and their number, which version 2.0 need not declare."""
    spans = [span for span in spans if _fits(span, (declared or 0) * bits)] or spans
    if len({start for start, _ in spans}) > 1:
        raise InputError("the file gives two different places for its events")
    start, stop = spans[0]
    check_complete(length, stop, "bytes")
    room = 8 * (min(stop + 1, length) - start) // bits
    if declared is None:
        if not _fits((start, stop), room * bits):
            raise InputError("the file is cut short, or ends in the middle of an event")
        return start, room
    check_complete(room, declared, "events")
    if 8 * (stop - start) // bits > declared:
        raise InputError("the file holds more events than it declares")
    return start, declared


def _byte_order(keywords: dict[str, str]) -> str:
    order = re.sub(r"\D", "", keywords.get("BYTEORD", ""))
    if order and "12345678".startswith(order):
        return "<"
    if order and "87654321".endswith(order):
        return ">"
    if order == "3412":
        return "PDP"
    raise InputError("the byte order $BYTEORD is missing, or is none that FCS defines")


def _values(block: NDArray[np.uint8], kind: str, order: str) -> NDArray:
    """Decode one channel's values from a row of bytes for each event."""
    size = block.shape[1]
    if kind == "A":
        return block.view(f"S{size}")[:, 0].astype(np.int64)
    if order == "PDP":  # the high word first, and within each word the low byte
        block, order = np.ascontiguousarray(block[:, np.arange(size) ^ (size > 1)]), ">"
    if missing := 2 ** (size - 1).bit_length() - size:
        block = np.pad(block, [(0, 0), (missing, 0) if order == ">" else (0, missing)])
    return block.view(f"{order}{'u' if kind == 'I' else 'f'}{block.shape[1]}")[:, 0]


def _packed(
    raw: NDArray[np.uint8], events: int, bits: list[int], kinds: list[str], order: str
) -> list[NDArray]:
    """Decode integers that run on across the bounds of bytes, with bits in the bytes' order."""
    if set(kinds) != {"I"} or order == "PDP":
        raise InputError("only integers in a plain byte order can be packed bit by bit")
    stream = np.unpackbits(
        raw, count=events * sum(bits), bitorder="big" if order == ">" else "little"
    )
    blocks = np.split(stream.reshape(events, sum(bits)), [*accumulate(bits[:-1])], axis=1)
    lowest_first = (block[:, ::-1] if order == ">" else block for block in blocks)
    rows = (np.packbits(block, axis=1, bitorder="little") for block in lowest_first)
    return [_values(np.ascontiguousarray(block), "I", "<") for block in rows]


def _delimited(
    data: memoryview, span: tuple[int, int], declared: int | None, count: int, limits: Limits
) -> list[NDArray]:
    """Decode numbers that are stored as text, between spaces, commas or line ends."""
    check_complete(len(data), span[1] + 1, "bytes")
    limits.check_values((span[1] - span[0]) // 2)
    words = bytes(data[span[0] : span[1] + 1]).replace(b",", b" ").split()
    events = len(words) // count
    limits.check_shape(events, count, "events")
    if len(words) != count * (events if declared is None else declared):
        raise InputError("the file does not hold the number of events that it declares")
    values = np.array(words).astype(np.float64).reshape(events, count)
    return [*(values.astype(np.int64) if (values == values.round()).all() else values).T]
