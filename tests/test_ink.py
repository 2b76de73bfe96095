import numpy as np
import pytest
import torch
from torch.testing import assert_close

from sdnlab import InputError
from sdnlab.ink import distance_to, ink
from tests.drawings import DRAWINGS


def test_position_and_size_only_move_the_ink():
    plain, moved = ink(DRAWINGS["4"]), ink([300 * stroke - 7000 for stroke in DRAWINGS["4"]])
    assert_close((moved.points, moved.weights), (300 * plain.points - 7000, plain.weights))


def test_speed_pauses_and_retracing_leave_the_same_ink():
    (fast,) = DRAWINGS["7"]
    slow = np.vstack(
        [np.linspace(fast[0], fast[1], 400), np.tile(fast[1], (50, 1)), fast[2:], fast[::-1]]
    )
    assert_close(
        (ink([slow]).points, ink([slow]).weights), (ink([fast]).points, ink([fast]).weights)
    )


def test_a_line_is_as_wide_as_the_brush():
    cloud = ink([np.array([[0.0, 0], [0, 18]])], brush=0.2)
    row = cloud.weights[cloud.points[:, 1] == 9]
    assert (row.sum() / row.max()).item() == pytest.approx(0.2 * 18)
    assert_close(cloud.mean(), torch.tensor([0.0, 9]).double())


def test_the_pen_is_lifted_between_strokes():
    strokes = [np.array([[0.0, 0], [0, 1]]), np.array([[1.0, 0], [1, 1]])]
    assert distance_to(strokes, np.array([[0.5, 0.5], [-3, 5]])).tolist() == [0.5, 5]


def test_a_tap_is_one_atom_and_nothing_is_an_error():
    assert ink([np.array([[2.0, 3]])]).points.tolist() == [[2, 3]]
    with pytest.raises(InputError, match="empty"):
        ink([])
