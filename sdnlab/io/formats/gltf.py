"""glTF 2 and GLB, through trimesh: the scene's meshes and points, each where its node puts it."""

import io
import json
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table, check_complete, geometry, quote

_MODES = (0, 1, 4, 5)  # points, lines, triangles and strips; trimesh passes over the others
_UNDECODED = ("draco", "meshopt", "gpu_instancing")
_MOST_PARTS = 20_000


def read(data: bytes, options: Options, limits: Limits, folder: Path | None = None) -> Table:
    """`folder` is where the file lies, if it is on disk: its data may be in files beside it."""
    import trimesh

    if binary := data.startswith(b"glTF"):
        check_complete(len(data), int.from_bytes(data[8:12], "little"), "bytes")
        description = data[20 : 20 + int.from_bytes(data[12:16], "little")]
    else:
        description = data = text.utf8(data)
    limits.check_values(sum(map(description.count, b",[{")))
    header = json.loads(description)
    _check(header, limits)
    scene = trimesh.load_scene(
        io.BytesIO(data),
        "glb" if binary else "gltf",
        resolver=_buffers(header, folder, limits),
        skip_materials=True,
        process=False,
    )
    vertices, faces, count = [], [], 0
    for node in scene.graph.nodes_geometry:
        matrix, name = scene.graph[node]
        shape = scene.geometry[name]
        vertices.append(np.asarray(shape.vertices) @ matrix[:3, :3].T + matrix[:3, 3])
        if isinstance(shape, trimesh.Trimesh) and len(shape.faces):
            if shape.faces.max() >= len(shape.vertices):
                raise InputError("a face uses a vertex that its mesh does not have")
            faces.append(np.asarray(shape.faces) + count)
        count += len(shape.vertices)
    if not vertices:
        raise InputError("the file is empty: its scene holds no points")
    return geometry(np.concatenate(vertices), [np.concatenate(faces)] if faces else None)


def _check(header: dict[str, Any], limits: Limits) -> None:
    """trimesh trusts the counts, and takes what it cannot decode for zeros or leaves it out."""
    if not str(header.get("asset", {}).get("version", 2)).startswith("2"):
        raise InputError("only version 2 of glTF can be read")
    required = [*header.get("extensionsRequired", [])]
    required += [name for name in header.get("extensionsUsed", []) if "instancing" in name]
    if unread := [name for name in required if any(word in name for word in _UNDECODED)]:
        raise InputError(f"the file uses {quote(unread[0])}; export it without that extension")
    accessors, nodes = header.get("accessors", []), header.get("nodes", [])
    limits.check_values(sum(abs(accessor["count"]) for accessor in accessors))
    limits.check_unpacked(sum(view["byteLength"] for view in header.get("bufferViews", [])))
    limits.check_unpacked(sum(64 * a["count"] for a in accessors if "bufferView" not in a))
    children = [child for node in nodes for child in node.get("children", [])]
    roots = {root for scene in header.get("scenes", []) for root in scene.get("nodes", [])}
    if len(set(children)) < len(children) or roots.intersection(children):
        raise InputError("the scene is damaged: its nodes do not form a tree")

    meshes = [header["meshes"][node["mesh"]]["primitives"] for node in nodes if "mesh" in node]
    if len(nodes) + sum(map(len, meshes)) > _MOST_PARTS:
        raise InputError(f"the scene has more nodes and parts than the limit of {_MOST_PARTS:,}")
    points = corners = 0
    for part in (part for mesh in meshes for part in mesh):
        places = accessors[part["attributes"]["POSITION"]]
        if "sparse" in places or places.get("normalized") or "bufferView" not in places:
            raise InputError("the positions are sparse or quantised; export them as plain floats")
        if part.get("mode", 4) not in _MODES:
            raise InputError("the file holds fans or chains of lines; export it as triangles")
        points += places["count"]
        corners += accessors[part["indices"]]["count"] if "indices" in part else 0
    limits.check_shape(points, 3)
    limits.check_values(corners, "corners")


def _buffers(header: dict[str, Any], folder: Path | None, limits: Limits) -> Any:
    """The files that hold the data, by name. Only those in or below the folder are opened."""
    found: dict[str, bytes] = {}
    for uri in {buffer.get("uri", "data:") for buffer in header.get("buffers", [])}:
        if uri.startswith("data:"):
            continue
        path = folder and (folder / unquote(uri)).resolve()
        if not (folder and path and path.is_relative_to(folder.resolve()) and path.is_file()):
            raise InputError(
                f"its points are in {quote(uri)}, which is not beside it; GLB keeps all in one file"
            )
        limits.check_file(sum(map(len, found.values())) + path.stat().st_size)
        found[uri] = path.read_bytes()
    return found
