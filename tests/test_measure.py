import numpy as np
import pytest
import torch
from torch.testing import assert_close

from sdnlab import InputError, Measure


def test_weights_are_normalised_for_each_cloud():
    cloud = Measure([[[0], [4]], [[0], [4]]], [[1, 3], [5, 0]])
    assert cloud.weights.tolist() == [[0.25, 0.75], [1, 0]]
    assert cloud.mean().tolist() == [[3], [0]]


@pytest.mark.parametrize("scale", [1e-300, 1e308])
def test_weights_of_any_size_survive_float32_points(scale):
    assert Measure(torch.zeros(2, 1), np.array([scale, scale])).weights.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("points", "dtype"),
    [
        (np.zeros((2, 2)), torch.float64),
        (np.zeros((2, 2), ">f4")[::-1], torch.float32),
        ([[1, 2]], torch.float64),
        (torch.zeros(2, 2, dtype=torch.int32), torch.float64),
        (torch.zeros(2, 2, dtype=torch.float16), torch.float32),
    ],
)
def test_types(points, dtype):
    cloud = Measure(points)
    assert cloud.points.dtype == cloud.weights.dtype == dtype


@pytest.mark.parametrize(
    ("points", "weights", "cause"),
    [
        ([], None, "empty"),
        (np.zeros((0, 2)), None, "empty"),
        ([1, 2], None, "shape"),
        ([["a", "b"]], None, "real numbers"),
        ([[1, 2], [3]], None, "equal length"),
        ([[1j]], None, "real numbers"),
        ([[0], [np.nan]], None, "finite"),
        ([[0], [1]], [1], "one for each point"),
        ([[0], [1]], [2, -1], "negative"),
        ([[0], [1]], [1, np.inf], "finite"),
        ([[[0]], [[1]]], [[1], [0]], "all zero"),
    ],
)
def test_bad_input_names_its_cause(points, weights, cause):
    with pytest.raises(InputError, match=cause):
        Measure(points, weights)


def test_stacking_pads_without_moving_the_mean():
    batch = Measure.stack([Measure([[0], [3]]), Measure(torch.ones(4, 1))])
    assert batch.mean().tolist() == [[1.5], [1]]
    assert batch[0].weights.tolist() == [0.5, 0.5, 0, 0]


def test_a_density_on_a_grid_has_the_moments_of_its_gaussian():
    x, y = np.linspace(-6, 8, 80), np.linspace(-5, 1, 60)
    density = np.exp(-((x[:, None] - 1) ** 2) / 2 - (y + 2) ** 2 / (2 * 0.25))
    cloud = Measure.from_grid(density, [x, y])
    assert_close(cloud.mean(), torch.tensor([1.0, -2.0]).double(), atol=1e-6, rtol=0)
    variance = cloud.weights @ (cloud.points - cloud.mean()) ** 2
    assert_close(variance, torch.tensor([1, 0.25]).double(), atol=1e-6, rtol=0)
    with pytest.raises(InputError, match="axis"):
        Measure.from_grid(density, [y, x])


def test_gradients_reach_a_grids_empty_nodes():
    density = torch.tensor([1.0, 0.0, 1.0], requires_grad=True)
    Measure.from_grid(density).mean().sum().backward()
    assert density.grad.tolist() == [-0.5, 0, 0.5]
