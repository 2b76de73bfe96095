"""ASC: a text table of points, as CloudCompare and scanners write, or an Esri grid of heights."""

import re
from dataclasses import replace

import numpy as np

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.formats import xyz
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table, check_complete, geometry, surplus

_SETTING = re.compile(rb"\s*(n(?:cols|rows)|[xy]ll\w+|cellsize|d[xy]|nodata_value)\s+(\S+)", re.I)


def read(data: bytes, options: Options, limits: Limits) -> Table:
    data = text.utf8(data)
    return _grid(data, limits) if _SETTING.match(data) else xyz.read(data, options, limits)


def _grid(data: bytes, limits: Limits) -> Table:
    """Read an Esri grid as a point at the centre of each cell. Rows run from north to south."""
    header, at = {}, 0
    while found := _SETTING.match(data, at):
        header[found[1].decode().lower()], at = float(found[2].replace(b",", b".")), found.end()
    columns, rows = int(header["ncols"]), int(header["nrows"])
    limits.check_shape(columns * rows, 3)
    if columns < 1 or rows < 1:
        raise InputError("the file is empty: its grid has no cells")
    *words, rest = [*data[at:].replace(b",", b".").split(None, columns * rows), b""]
    if len(words) > columns * rows:
        rest = words.pop()
    check_complete(len(words), columns * rows, "cells")
    z = text.numbers(words, range(1))[:, 0]
    z[z == header.get("nodata_value", -9999)] = np.nan

    def centres(axis: str, count: int) -> np.ndarray:
        step = header.get(f"d{axis}") or header["cellsize"]
        if f"{axis}llcenter" in header:
            return header[f"{axis}llcenter"] + step * np.arange(count)
        return header[f"{axis}llcorner"] + step * (np.arange(count) + 0.5)

    x, y = np.meshgrid(centres("x", columns), centres("y", rows)[::-1])
    table = geometry(np.column_stack([x.ravel(), y.ravel(), z]), warnings=surplus(rest))
    return replace(table, up="z")
