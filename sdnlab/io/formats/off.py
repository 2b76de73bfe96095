"""OFF and its relatives, such as COFF, which add colours or normals after each vertex."""

import re

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table, check_complete, geometry, surplus

# The keyword is optional, and many of ModelNet's files run it into the counts: "OFF490 518 0".
_HEADER = re.compile(rb"(?:(?:ST)?C?N?OFF)?\s*(\d+)[ \t]+(\d+)(?:[ \t]+\d+)?$", re.I | re.M)


def read(data: bytes, options: Options, limits: Limits) -> Table:
    lines = text.lines(data, limits)
    header = _HEADER.match(b"\n".join(lines[:2]))
    if header is None:
        raise InputError("the file does not start with OFF and its counts of vertices and faces")
    vertex_count, face_count = map(int, header.groups())
    limits.check_shape(vertex_count, 3)
    body = lines[1 + header[0].count(b"\n") :]
    vertices, faces = body[:vertex_count], body[vertex_count : vertex_count + face_count]
    check_complete(len(vertices), vertex_count, "vertices")
    check_complete(len(faces), face_count, "faces")
    rest = body[vertex_count + face_count :]
    return geometry(text.numbers(vertices, range(3)), text.polygons(faces), surplus(rest))
