"""One reader for each format. A new format is a new module and a line in `READERS`.

A reader takes the file's bytes, asks `limits` before it takes memory, and returns a `Table`.
It raises `InputError` where it can name the cause; any other error is reported as damage.
Libraries are imported inside the readers, so that only those who need them wait for them.
"""

from collections.abc import Callable

from sdnlab.io.formats import (
    asc,
    delimited,
    e57,
    fcs,
    gltf,
    h5ad,
    image,
    json,
    las,
    npy,
    obj,
    off,
    parquet,
    pcd,
    ply,
    ptx,
    stl,
    xlsx,
    xyz,
)
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.packing import OPENERS
from sdnlab.io.table import Table

READERS: dict[str, Callable[[bytes, Options, Limits], Table]] = {
    ".csv": delimited.read,
    ".tsv": delimited.read,
    ".txt": delimited.read,
    ".xyz": xyz.read,
    ".pts": xyz.read,
    ".asc": asc.read,
    ".ptx": ptx.read,
    ".xlsx": xlsx.read,
    ".parquet": parquet.read,
    ".h5ad": h5ad.read,
    ".json": json.read,
    ".npy": npy.read,
    ".npz": npy.read,
    ".ply": ply.read,
    ".off": off.read,
    ".coff": off.read,
    ".obj": obj.read,
    ".stl": stl.read,
    ".glb": gltf.read,
    ".gltf": gltf.read,
    ".pcd": pcd.read,
    ".las": las.read,
    ".laz": las.read,
    ".e57": e57.read,
    ".fcs": fcs.read,
    ".lmd": fcs.read,
    ".png": image.read,
    ".jpg": image.read,
    ".jpeg": image.read,
    ".webp": image.read,
    ".tif": image.read,
    ".tiff": image.read,
    ".bmp": image.read,
    ".heic": image.read,
    ".heif": image.read,
}
SUFFIXES = (*READERS, *OPENERS)
"""A readable file's name ends in one of these. A compression's suffix follows a format's."""

MAPPABLE = (delimited.read, xyz.read)
"""These readers also take a memory map, which saves a copy of a large file."""
