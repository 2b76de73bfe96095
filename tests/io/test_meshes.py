"""Meshes: their vertices, and their surfaces by area."""

import numpy as np
import pytest

import sdnlab
from sdnlab import InputError
from sdnlab.io import inspect
from tests.io.samples import FACES, POINTS, PYRAMIDS, off, opened, points

MESHES = [
    name for name in PYRAMIDS if name.lower().endswith(("ply", "off", "obj", "stl", "glb", "gltf"))
]


@pytest.mark.parametrize("name", MESHES)
def test_the_surface_is_sampled_by_area(name):
    x, y, z = inspect(PYRAMIDS[name], name=name).surface(20_000).points.numpy().T
    on_base = np.isclose(z, 0.5, rtol=0, atol=1e-12)
    assert on_base.mean() == pytest.approx(1 / (1 + np.sqrt(2)), abs=0.015)
    assert np.allclose((1.5 - z)[~on_base], np.maximum(abs(x - 1), abs(y - 1))[~on_base])
    assert z[~on_base].mean() == pytest.approx(0.5 + 1 / 3, abs=0.01)
    assert np.histogram2d(x[on_base], y[on_base], 2)[0] == pytest.approx(on_base.sum() / 4, rel=0.1)


@pytest.mark.parametrize("first", range(6))
def test_a_concave_face_is_not_spilled_over(first):
    corner = np.array([[0, 0, 0], [2, 0, 0], [2, 1, 0], [1, 1, 0], [1, 2, 0], [0, 2, 0]])
    x, y, _ = opened(off(corner, [np.roll(range(6), first)]), ".off").surface(6000).points.numpy().T
    quarters = np.histogram2d(x, y, 2, [[0, 2], [0, 2]])[0]
    assert quarters.ravel().tolist() == pytest.approx([2000, 2000, 2000, 0], rel=0.1)


def test_read_gives_vertices_or_a_seeded_sample(tmp_path):
    (path := tmp_path / "pyramid.off").write_bytes(off())
    assert sdnlab.read(path).points.tolist() == POINTS.tolist()
    first, again, other = (sdnlab.read(path, sample=9, seed=seed).points for seed in (1, 1, 2))
    assert first.shape == (9, 3)
    assert first.equal(again)
    assert not first.equal(other)


def test_without_faces_the_surface_is_the_cloud():
    reading = opened(off(faces=[]), ".off")
    assert not reading.is_mesh
    assert reading.surface(100) is reading.cloud


@pytest.mark.parametrize("keyword", ["OFF", "  OFF ", "", "# cube\nOFF # yes\n\n# counts\n"])
def test_off_headers(keyword):
    assert points(off(keyword=keyword), ".off") == POINTS.tolist()


def test_obj_keeps_unused_vertices_and_counts_back_from_the_latest():
    reading = opened(
        "v 0 0 0\nv 1 0 0 .5 .5 .5\nv\t0 1 0\nf -3//1 -2//1 \\\n-1//1\nv 9 9 9\n", ".obj"
    )
    assert reading.cloud.size == 4
    assert reading.surface(100).points.sum(1).max() <= 1


def test_faces_go_with_their_dropped_vertices():
    vertices = [[np.nan] * 3, *POINTS[:4]]
    faces = [[(corner + 1) % 5 for corner in face] for face in FACES]
    assert np.allclose(opened(off(vertices, faces), ".off").surface(100).points[:, 2], 0.5)


def test_a_mesh_without_area_cannot_be_sampled():
    with pytest.raises(InputError, match="no area"):
        opened(off(faces=[[0, 1, 1]]), ".off").surface(10)
