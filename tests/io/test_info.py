"""`sdnlab info`, on files made here and on those of real tools."""

import json

import numpy as np
import pytest

from sdnlab.cli import main
from sdnlab.io import inspect
from sdnlab.io.reading import align
from tests.io.samples import fcs


@pytest.fixture
def info(capsys):
    def run(*arguments):
        status = main(["info", "--json", *map(str, arguments)])
        return status, [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "table.csv").write_text("x,y,weight\n0,4,1\n4,8,3\n,1,1\n")
    return path


def test_a_file_that_fails_does_not_stop_the_others(info, table, tmp_path):
    status, (failed, record) = info(tmp_path / "absent.csv", table)
    assert status == 1
    assert set(failed) == {"file", "error"}
    assert "dropped 1 of 3" in record.pop("warnings")[0]
    assert record == {
        "file": str(table),
        "points": 2,
        "dimension": 2,
        "columns": ["x", "y"],
        "min": [0, 4],
        "max": [4, 8],
        "mean": [3, 7],
    }


def test_flags_reach_the_reader(info, table):
    status, (record,) = info(table, "--columns", "y", "--arcsinh", 8, "--header", "--decimal", ".")
    assert (status, record["max"], record["arcsinh"]) == (0, [np.arcsinh(1)], 8)


def test_plain_output_keeps_warnings_and_errors_apart(capsys, table):
    assert main(["info", str(table), "absent.csv"]) == 1
    out, err = capsys.readouterr()
    assert "2 points in dimension 2" in out
    assert "warning: dropped 1" in err
    assert "absent.csv: no such file" in err


def test_real_files_match_their_manifest(info, shared):
    for entry in json.loads((shared / "formats/manifest.json").read_text()):
        name = entry["file"]
        status, (record,) = info(shared / "formats" / name)
        assert (status, record["points"]) == (0, entry["points"]), name
        if not name.endswith(".fcs"):  # whose manifest counts time as a coordinate
            for bound in ("min", "max"):
                assert record[bound] == pytest.approx(entry[bound], rel=1e-12, abs=1e-6), name


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("joined_header.off", {"points": 3, "max": [2, 1, 0]}),
        ("comment_quad.off", {"points": 4}),
        ("unreferenced.obj", {"points": 4, "max": [9, 9, 9]}),
        ("bom.ply", {"min": [1, 2, 3], "max": [4, 5, 6]}),
        ("nan.pcd", {"points": 3, "mean": [1, 1, 1]}),
        ("utm.xyz", {"min": [500000, 5600000.01, 10], "max": [500000, 5600000.11, 10]}),
        ("log_amp.fcs", {"min": [1], "max": [100], "mean": [37]}),
    ],
)
def test_cases_that_other_tools_get_wrong(info, shared, name, right):
    _, (record,) = info(shared / "cases" / name)
    for field, value in right.items():
        assert record[field] == pytest.approx(value, rel=1e-12)
    assert len(record["warnings"]) == (name == "nan.pcd")


@pytest.mark.parametrize(
    ("arguments", "mean", "warning"),
    [
        ("fcs32_mixed.fcs --columns Peaks", [325], None),
        ("markers.fcs --columns CD3,CD4", [1000, 20], None),
        ("wells.fcs --part 2 --columns 0", [20], None),
        ("spill.fcs --compensate", [1000 / 3] * 2, None),
        ("empty_value.fcs", [2, 5], None),
        ("range_na.fcs", [2, 5], None),
        ("no_begindata.fcs", [2, 5], None),
        ("blank_offsets.fcs", [2], None),
        ("bits24.fcs", [270_001 / 3, 3], None),
        ("two_sets.lmd", [1.5], "2 data sets"),
        ("joined.fcs", [6], "2 data sets"),
        ("splat_packed.ply", [0.5, 1, 0.75], None),
        ("zeros.ply", [0.075, 0.075, 1], "4 of 8"),
        ("withheld.las", [1 / 3, 1 / 3, 11], "withheld"),
        ("cc.asc", [2, 3.25, 1.15], None),
        ("cells.csv.gz", [603, 1797.75], "left out"),
        ("named_away/two.csv", [2, 100, 6], None),
    ],
)
def test_cases_that_users_of_other_tools_reported(info, shared, arguments, mean, warning):
    name, *flags = arguments.split()
    _, (record,) = info(shared / "cases" / name, *flags)
    assert record["mean"] == pytest.approx(mean)
    assert [warning in found for found in record["warnings"]] == [True] * bool(warning)


def test_markers_stand_beside_their_detectors(capsys, tmp_path):
    (path := tmp_path / "a.fcs").write_bytes(fcs(["FSC-A", "PE-A"], [[1, 2]], P2S="CD4"))
    main(["info", str(path)])
    assert "PE-A (CD4)" in capsys.readouterr().out


def test_cases_of_a_quad_and_of_swapped_channels(shared):
    quad = inspect(shared / "cases/comment_quad.off").surface(10_000)
    assert quad.mean().tolist() == pytest.approx([1, 0.5, 0], abs=0.02)
    a, b = align(*(inspect(shared / f"cases/order_{which}.fcs") for which in "ab"))
    assert a.points.equal(b.points)
