"""Flow cytometry's FCS 2.0 to 3.1, through FlowIO, on a linear scale.

The header can name patients. Only the channels' names leave this module, even in errors.
"""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io.layout import distinct_names
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Column, Table, check_complete

_ORDERS = {"1,2,3,4": "<", "1,2": "<", "4,3,2,1": ">", "2,1": ">"}


def read(data: bytes, options: Options, limits: Limits) -> Table:
    import flowio

    if not data.startswith(b"FCS"):
        raise InputError("the file does not start with FCS, so it is not in FCS format")
    check_complete(len(data), max(int(data[18:26]) + 1, int(data[34:42])), "bytes")
    meta = flowio.FlowData(
        io.BytesIO(data), only_text=True, nextdata_offset=0, ignore_offset_discrepancy=True
    )
    limits.check_shape(meta.event_count, meta.channel_count, "events")
    values = _linear(_events(data, meta), meta)
    names = distinct_names(meta.pnn_labels)
    more = int(meta.text.get("nextdata", 0))
    return Table(
        [Column(name, column) for name, column in zip(names, values, strict=True)],
        warnings=["the file holds several data sets; only the first was read"] if more else [],
    )


def _events(data: bytes, meta: Any) -> list[NDArray]:
    """Each channel as stored. FlowIO's own decoding loops in Python and ignores the count."""
    keywords, channels = meta.text, range(1, meta.channel_count + 1)
    kind = {"I": "u", "F": "f", "D": "f"}.get(meta.data_type.strip().upper())
    order = _ORDERS.get(keywords["byteord"].replace(" ", ""))
    bits = [int(keywords[f"p{i}b"]) for i in channels] if kind else []
    in_list = keywords.get("mode", "L").strip().upper() == "L"
    if not (kind and order and in_list and {8, 16, 32, 64}.issuperset(bits)):
        raise InputError("only list-mode FCS data of 8, 16, 32 or 64 bits can be read")
    record = np.dtype([("", f"{order}{kind}{size // 8}") for size in bits])

    start, stop = meta.header["data_start"], meta.header["data_stop"]
    if not stop:  # past 99,999,999 bytes the offsets do not fit in the header
        start, stop = int(keywords["begindata"]), int(keywords["enddata"])
    if start != int(keywords.get("begindata", start)):
        raise InputError("the file gives two different places for its events")
    room = (min(stop + 1, len(data)) - start) // record.itemsize
    check_complete(room, meta.event_count, "events")
    if (stop - start) // record.itemsize > meta.event_count:  # `stop` is often one too many
        raise InputError("the file holds more events than it declares")
    records = np.frombuffer(data, record, meta.event_count, start)
    return [records[f"f{i - 1}"] for i in channels]


def _linear(stored: list[NDArray], meta: Any) -> list[NDArray]:
    """Undo each channel's logarithmic amplifier or gain."""
    scaled = []
    for number, values in enumerate(stored, 1):
        channel = meta.channels[number]
        (decades, lowest), top = channel["pne"], channel["pnr"]
        if values.dtype.kind == "u":  # bits above the range are the instrument's own
            used = min((int(top) - 1).bit_length(), 8 * values.itemsize)
            values = values & (2**used - 1)
        if number - 1 == meta.time_index:
            values = values * np.float64(meta.text.get("timestep", "").strip() or 1)
        elif decades > 0 and values.dtype.kind == "u":  # floats are linear, whatever is declared
            values = lowest * 10 ** (decades * values / top)
        elif channel["png"] not in (0, 1):
            values = values / np.float64(channel["png"])
        scaled.append(values)
    return scaled
