"""glTF 2 and GLB: the scene's vertices where a viewer draws them, before any animation.

trimesh is not used: it leaves out skins, morph targets, instances and sparse arrays, and
misplaces what hangs from a camera's node.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sdnlab.errors import InputError
from sdnlab.io import text
from sdnlab.io.formats.gltf_buffers import Accessors
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.table import Table, check_complete, geometry, quote

_POINTS, _LINES, _TRIANGLES, _STRIP = 0, 1, 4, 5
_COMPRESSIONS = ("draco", "meshopt")
_MOST_PARTS = 20_000

Json = dict[str, Any]


def read(data: bytes, options: Options, limits: Limits, folder: Path | None = None) -> Table:
    """Read the scene's vertices and faces.

    `folder` is where the file lies, if it is on disk: its data may be in files beside it.
    """
    description, chunk = _chunks(data) if data.startswith(b"glTF") else (text.utf8(data), b"")
    limits.check_values(sum(map(description.count, b",[{")))
    header = json.loads(description)
    _check(header)
    arrays, nodes = Accessors(header, chunk, folder, limits), header.get("nodes", [])
    world = _world_matrices(nodes)
    vertices, faces, count, corners = [], [], 0, 0
    for number, part in _parts(header):
        node = nodes[number]
        points = _morphed(part, node, header, arrays, limits)
        if "skin" in node and "JOINTS_0" in part["attributes"]:
            points = _skinned(points, part, header["skins"][node["skin"]], world, arrays)
            copies = np.eye(4)[None]  # by the standard, only its joints place it
        else:
            copies = world[number] @ _instances(node, arrays, limits)
        triangles = _triangles(part, len(points), arrays)
        corners += len(copies) * triangles.size
        limits.check_shape(count + len(copies) * len(points), 3)
        limits.check_values(corners, "corners")
        vertices.append((points @ copies[:, :3, :3].mT + copies[:, None, :3, 3]).reshape(-1, 3))
        firsts = count + len(points) * np.arange(len(copies))
        faces.append((triangles + firsts[:, None, None]).reshape(-1, 3))
        count += len(vertices[-1])
    if not count:
        raise InputError("the file is empty: its scene holds no points")
    table = geometry(np.concatenate(vertices), [np.concatenate(faces)] if corners else None)
    return replace(table, up="y")


def _chunks(data: bytes) -> tuple[bytes, bytes]:
    """Return a GLB file's description, and the buffer that follows it."""
    check_complete(len(data), int.from_bytes(data[8:12], "little"), "bytes")
    end = 20 + int.from_bytes(data[12:16], "little")
    size = int.from_bytes(data[end : end + 4], "little")
    return data[20:end], data[end + 8 : end + 8 + size]


def _check(header: Json) -> None:
    if not str(header.get("asset", {}).get("version", 2)).startswith("2"):
        raise InputError("only version 2 of glTF can be read")
    for name in header.get("extensionsRequired", []):
        if any(word in name for word in _COMPRESSIONS):
            raise InputError(f"the file uses {quote(name)}; export it without that extension")
    nodes = header.get("nodes", [])
    children = [child for node in nodes for child in node.get("children", [])]
    roots = {root for scene in header.get("scenes", []) for root in scene.get("nodes", [])}
    is_known = all(0 <= number < len(nodes) for number in (*roots, *children))
    if not is_known or len(set(children)) < len(children) or roots.intersection(children):
        raise InputError("the scene is damaged: its nodes do not form a tree")
    meshes = [header["meshes"][node["mesh"]]["primitives"] for node in nodes if "mesh" in node]
    if len(nodes) + sum(map(len, meshes)) > _MOST_PARTS:
        raise InputError(f"the scene has more nodes and parts than the limit of {_MOST_PARTS:,}")


def _parts(header: Json) -> Iterator[tuple[int, Json]]:
    """Yield each primitive of the scene that the file opens with, after its node's number."""
    scene = header.get("scenes", [{}])[header.get("scene", 0)]
    waiting = list(dict.fromkeys(scene.get("nodes", [])))
    while waiting:
        node = header["nodes"][number := waiting.pop()]
        waiting += node.get("children", [])
        for part in header["meshes"][node["mesh"]]["primitives"] if "mesh" in node else ():
            if "POSITION" in part["attributes"]:
                yield number, part


def _world_matrices(nodes: list[Json]) -> dict[int, NDArray]:
    """Return the `[4, 4]` matrix that places each node in the scene."""
    children = {child for node in nodes for child in node.get("children", [])}
    world, waiting = {}, [(k, np.eye(4)) for k in range(len(nodes)) if k not in children]
    while waiting:
        number, parent = waiting.pop()
        node = nodes[number]
        given = {
            name: [node[name]] for name in ("translation", "rotation", "scale") if name in node
        }
        matrix = np.reshape(node.get("matrix", np.eye(4)), (4, 4)).T
        world[number] = parent @ matrix @ _matrices(**given)[0]
        waiting += [(child, world[number]) for child in node.get("children", [])]
    return world


def _matrices(
    translation: ArrayLike = ((0, 0, 0),),
    rotation: ArrayLike = ((0, 0, 0, 1),),
    scale: ArrayLike = ((1, 1, 1),),
) -> NDArray:
    """Return matrices `[k, 4, 4]` that scale, then rotate by quaternions, and then shift."""
    from scipy.spatial.transform import Rotation

    turns = np.asarray(rotation, np.float64)
    turns = np.where(turns.any(1, keepdims=True), turns, (0, 0, 0, 1))  # some write 0 for none
    linear = Rotation.from_quat(turns).as_matrix() * np.asarray(scale, np.float64)[:, None]
    shifts = np.asarray(translation, np.float64)
    matrices = np.tile(np.eye(4), (max(len(linear), len(shifts)), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = linear, shifts
    return matrices


def _instances(node: Json, arrays: Accessors, limits: Limits) -> NDArray:
    """Return a matrix for each copy of the node's mesh, of which there is usually one."""
    given = node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes", {})
    names = [name for name in ("TRANSLATION", "ROTATION", "SCALE") if name in given]
    parts = {name.lower(): arrays[given[name]] for name in names}
    limits.check_unpacked(16 * 8 * max(map(len, parts.values()), default=1))
    return _matrices(**parts)


def _morphed(part: Json, node: Json, header: Json, arrays: Accessors, limits: Limits) -> NDArray:
    """Return the vertices, moved by each morph target's weight on the node, or else on the mesh."""
    number = part["attributes"]["POSITION"]
    limits.check_shape(header["accessors"][number]["count"], 3)
    if not header["accessors"][number].keys() & {"bufferView", "sparse"}:
        raise InputError("the positions are kept by an extension; export them as plain floats")
    points = arrays[number].astype(np.float64, copy=False)
    weights = node.get("weights", header["meshes"][node["mesh"]].get("weights", ()))
    for weight, target in zip(weights, part.get("targets", ()), strict=False):
        if weight and "POSITION" in target:
            points += weight * arrays[target["POSITION"]]
    return points


def _skinned(
    points: NDArray, part: Json, skin: Json, world: dict[int, NDArray], arrays: Accessors
) -> NDArray:
    """Return each vertex as the weighted mean of where its joints put it."""
    joints, attributes = np.stack([world[joint] for joint in skin["joints"]]), part["attributes"]
    if "inverseBindMatrices" in skin:
        joints = joints @ arrays[skin["inverseBindMatrices"]].reshape(-1, 4, 4)[: len(joints)].mT
    moved, total = np.zeros_like(points), np.zeros((len(points), 1))
    for name in (name for name in attributes if name.startswith("JOINTS_")):
        weights = arrays[attributes[name.replace("JOINTS", "WEIGHTS")]]
        for joint, weight in zip(arrays[attributes[name]].T, weights.T[..., None], strict=True):
            matrices = joints[np.where(weight[:, 0] > 0, joint, 0), :3]
            moved += weight * (
                np.einsum("nij,nj->ni", matrices[..., :3], points) + matrices[..., 3]
            )
            total += weight
    if not total.all():
        raise InputError(
            "a vertex of the skin is bound to no joint; export it with the skin applied"
        )
    return moved / total


def _triangles(part: Json, count: int, arrays: Accessors) -> NDArray[np.int64]:
    """Return `[faces, 3]` vertex numbers. Points and lines have none."""
    if (mode := part.get("mode", _TRIANGLES)) in (_POINTS, _LINES):
        return np.empty((0, 3), np.int64)
    if mode not in (_TRIANGLES, _STRIP):
        raise InputError("the file holds fans or chains of lines; export it as triangles")
    corners = arrays[part["indices"]][:, 0] if "indices" in part else np.arange(count)
    if corners.dtype.kind != "i" or ((corners < 0) | (corners >= count)).any():
        raise InputError("a face uses a vertex that its mesh does not have")
    if mode == _STRIP:
        return np.column_stack([corners[:-2], corners[1:-1], corners[2:]])
    return corners.reshape(-1, 3)
