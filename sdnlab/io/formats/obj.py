"""Wavefront OBJ. Every `v` line is a point, whether or not a face uses it."""

import re
from collections import defaultdict

import numpy as np

from sdnlab.io import text
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table, geometry


def read(data: bytes, options: Options, limits: Limits) -> Table:
    vertices: list[bytes] = []
    faces = defaultdict[int, list[bytes]](list)  # by number of corners
    seen = defaultdict[int, list[int]](list)  # how many vertices came before each face
    data = text.utf8(data).replace(b"\\\n", b" ").replace(b"\t", b" ")
    # A corner is vertex/texture/normal.
    for line in text.lines(re.sub(rb"/[-\d/]*", b"", data), limits):
        if line.startswith(b"v "):
            vertices.append(line)
        elif line.startswith(b"f ") and (corners := len(line.split()) - 1) >= 3:
            faces[corners].append(line)
            seen[corners].append(len(vertices))

    limits.check_shape(len(vertices), 3)
    polygons = []
    for corners, lines in faces.items():
        # Vertices count from 1, or back from the latest if negative.
        numbers = text.numbers(lines, range(1, corners + 1), np.int64)
        polygons.append(numbers + np.where(numbers < 0, np.array(seen[corners])[:, None], -1))
    return geometry(text.numbers(vertices, range(1, 4)), polygons)
