import subprocess
import sys

import holoviews as hv
import numpy as np
import pytest
import torch

import sdnlab
from sdnlab import InputError, Measure, dynamics


def test_a_cloud_shows_its_atoms_by_weight_and_not_its_padding():
    picture = sdnlab.plot(Measure([[0, 1, 9], [2, 3, 8], [7, 7, 7]], [1, 4, 0]), axes=(0, 2))
    assert np.allclose(picture.array(), [[0, 9, 0.2], [2, 8, 0.8]])
    small, large = hv.render(picture).renderers[0].data_source.data["size"]
    assert large == pytest.approx(2 * small)


def test_a_batch_is_a_grid_that_says_what_it_leaves_out():
    grid = sdnlab.plot(Measure(torch.randn(30, 5, 1)))
    assert (len(grid), grid.opts["title"]) == (12, "The first 12 of 30 clouds")
    assert hv.render(grid)


def test_a_plan_joins_each_point_to_its_partner():
    a, b = Measure([[0, 0], [0, 5]]), Measure([[1, 5], [1, 0]])
    picture = sdnlab.plot(a, b, sdnlab.wasserstein(a, b, plan=True)[1])
    assert picture.Segments.I.array().tolist() == [[0, 0, 1, 0, 0.5], [0, 5, 1, 5, 0.5]]
    assert len(hv.render(picture).renderers) == 3


def test_a_trajectory_follows_each_point():
    step = dynamics.Descent(dynamics.Pairs(lambda x, y: (x - y).square().sum(-1) / 2), 0.1)
    picture = sdnlab.plot(dynamics.trajectory(step, Measure([[0, 0], [1, 0]]), 1))
    paths = sorted(path[:, 0].tolist() for path in picture.Path.I.split(datatype="array"))
    assert np.allclose(paths, [[0, 0.1], [1, 0.9]])
    assert len(hv.render(picture).renderers) == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([np.zeros((3, 2))], "takes a Measure"),
        ([[]], "one or more"),
        ([Measure([[0, 0]]), None, [[1]]], "both"),
        ([Measure([[0, 0]]), Measure([[0, 0]]), [[1, 0]]], "shape"),
    ],
)
def test_what_cannot_be_drawn_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        sdnlab.plot(*arguments)


def test_axes_go_by_name_and_a_plan_is_found_on_request(tmp_path):
    (tmp_path / "cloud.csv").write_text("u,v\n0,5\n1,7\n")
    cloud = sdnlab.read(tmp_path / "cloud.csv")
    assert sdnlab.plot(cloud, axes=("v", "u")).array(["v", "u"]).tolist() == [[5, 0], [7, 1]]
    target = Measure([[1.0, 8], [0, 4]])
    for plan in (True, sdnlab.wasserstein(cloud, target, plan=True)):
        moves = sdnlab.plot(cloud, target, plan).Segments.I.array()
        assert sorted(moves.tolist()) == [[0, 5, 0, 4, 0.5], [1, 7, 1, 8, 0.5]]


def test_importing_sdnlab_loads_no_dashboard_library():
    code = "import sdnlab, sys; print({'panel', 'holoviews', 'bokeh', 'param'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
