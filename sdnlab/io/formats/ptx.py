"""Leica's PTX: scans on a grid of rays, each placed in the world by its own matrix."""

from dataclasses import replace

import numpy as np

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table, check_complete, choose_numbered, geometry

_HEADER = 10  # lines: the grid's two sizes, the scanner's place and three axes, and the matrix


def read(data: bytes, options: Options, limits: Limits) -> Table:
    lines = text.lines(data, limits)
    spans, at, total = [], 0, 0
    while at < len(lines):
        check_complete(len(lines) - at, _HEADER, "lines of header")
        if not (lines[at].isdigit() and lines[at + 1].isdigit()):
            raise InputError("a scan does not start with its numbers of columns and rows")
        count = int(lines[at]) * int(lines[at + 1])
        limits.check_shape(total := total + count, 3)
        check_complete(len(lines) - at - _HEADER, count)
        spans.append((at + _HEADER, at := at + _HEADER + count))
    if options.part is not None:
        spans = [spans[choose_numbered(len(spans), options.part, "scan")[0]]]

    points, void = [], []
    for start, stop in spans:
        matrix = text.numbers(lines[start - 4 : start], range(4))
        local = text.numbers(lines[start:stop], range(3))
        points.append(local @ matrix[:3, :3] + matrix[3, :3])
        void.append(~local.any(1))  # a ray with no return
    return replace(geometry(np.concatenate(points)), void=np.concatenate(void))
