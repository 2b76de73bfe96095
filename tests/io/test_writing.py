"""What is written is read back unchanged."""

import csv

import numpy as np
import pytest
import torch

from sdnlab import InputError, Measure
from sdnlab.io import inspect
from sdnlab.io.writing import WRITABLE_SUFFIXES, encode, write
from tests.io.samples import opened


@pytest.mark.parametrize("suffix", WRITABLE_SUFFIXES)
@pytest.mark.parametrize("dimension", [1, 2, 3, 6])
@pytest.mark.parametrize("weighted", [False, True])
def test_round_trip(tmp_path, suffix, dimension, weighted):
    random = np.random.default_rng(0)
    points = random.normal(size=(50, dimension)) * 10.0 ** random.integers(-20, 20, (50, 1))
    cloud = Measure(points, random.random(50) if weighted else None)
    write(path := tmp_path / f"cloud{suffix.upper()}", cloud)
    reading = inspect(path)
    assert reading.cloud.points.equal(cloud.points)
    torch.testing.assert_close(reading.cloud.weights, cloud.weights, rtol=1e-15, atol=0)
    assert reading.warnings == ()


def test_csv_has_a_header_and_weights_only_if_they_differ():
    assert encode(Measure([[1, 2.5]]), ".csv") == b"x,y\n1.0,2.5\n"
    assert encode(Measure([[1], [2]], [1, 3]), ".csv", ["a"]) == b"a,weight\n1.0,0.25\n2.0,0.75\n"
    assert encode(Measure([[1, 2]]), ".csv", ["0", "1"]).startswith(b"x,y\n")


def test_formulas_stay_text():
    names = ("=SUM(A1,B1)", "+1+1", "-x", "@cmd", "<b>a;=1</b>")
    data = encode(Measure(np.ones((2, 5))), ".csv", names)
    header = next(csv.reader(data.decode().splitlines()))
    assert header == ["'" + name for name in names[:4]] + [names[4]]
    assert opened(data).columns == names


def test_a_name_cannot_break_a_ply_header():
    data = encode(Measure([[1, 2]]), ".ply", ["CD3 A", "b\nend_header"])
    assert opened(data, ".ply").cloud.points.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("name", "cloud", "columns", "message"),
    [
        ("a.obj", Measure([[1]]), None, "cannot write '.obj'"),
        ("a.csv", Measure([[[1]]]), None, "batch"),
        ("a.csv", Measure([[1, 2]]), ["a"], "2 different column names"),
        ("a.csv", Measure([[1], [2]], [1, 2]), ["weight"], "mistaken for the weights"),
        ("absent/a.csv", Measure([[1]]), None, "cannot be written"),
    ],
)
def test_refusals(tmp_path, name, cloud, columns, message):
    with pytest.raises(InputError, match=message):
        write(tmp_path / name, cloud, columns)
