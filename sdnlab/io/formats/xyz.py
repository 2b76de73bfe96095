"""XYZ and PTS: text tables whose first three columns are a place and the rest describe it."""

from dataclasses import replace

from sdnlab.errors import InputError
from sdnlab.io.formats import delimited
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table


def read(data: bytes, options: Options, limits: Limits) -> Table:
    table = delimited.read(data, options, limits)
    if len(table.columns) < 2:
        raise InputError("the file is cut short or is no point cloud: it has only one column")
    return replace(table, spatial=True)
