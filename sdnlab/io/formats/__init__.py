"""One reader for each format. A new format is a new module and a line in `READERS`.

A reader takes the file's bytes, asks `limits` before it takes memory, and returns a `Table`.
It raises `InputError` where it can name the cause; any other error is reported as damage.
Libraries are imported inside the readers, so that only those who need them wait for them.
"""

from collections.abc import Callable

from sdnlab.io.formats import (
    delimited,
    fcs,
    image,
    json,
    las,
    npy,
    obj,
    off,
    pcd,
    ply,
    stl,
    xlsx,
    xyz,
)
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table

READERS: dict[str, Callable[[bytes, Options, Limits], Table]] = {
    ".csv": delimited.read,
    ".tsv": delimited.read,
    ".txt": delimited.read,
    ".xyz": xyz.read,
    ".pts": xyz.read,
    ".xlsx": xlsx.read,
    ".json": json.read,
    ".npy": npy.read,
    ".npz": npy.read,
    ".ply": ply.read,
    ".off": off.read,
    ".coff": off.read,
    ".obj": obj.read,
    ".stl": stl.read,
    ".pcd": pcd.read,
    ".las": las.read,
    ".laz": las.read,
    ".fcs": fcs.read,
    ".png": image.read,
    ".jpg": image.read,
    ".jpeg": image.read,
}
SUFFIXES = tuple(READERS)

MAPPABLE = (delimited.read, xyz.read)
"""Readers that also take a memory map, which saves a copy of a large file."""
