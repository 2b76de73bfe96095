"""What reading a table costs, counted in calls and bytes."""

import cProfile
import csv
import pstats
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import sdnlab
from sdnlab.data import clouds_from, open_tracks
from sdnlab.io import blocks, cells, opening, rows, text
from sdnlab.io.limits import COMMAND_LIMITS
from sdnlab.io.options import Naming
from tests.tracking import film_table, walk

pytestmark = pytest.mark.filterwarnings("ignore::sdnlab.InputWarning")


def cohort(length, samples=10, prefix="s"):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(length, 2)), columns=["x", "y"])
    owners = np.arange(length) * samples // length
    return table.assign(sample=[f"{prefix}{k}" for k in owners], sick=owners % 2 == 0)


def spy(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, mock := Mock(wraps=getattr(owner, name)))
    return mock


def python_calls(work):
    (profile := cProfile.Profile()).runcall(work)
    return pstats.Stats(profile).total_calls


DIALECTS = {
    "plain": lambda table: table.to_csv(index=False),
    "quoted": lambda table: table.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "German": lambda table: table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
    "marked": lambda table: "\ufeff" + table.to_csv(index=False),
    "padded": lambda table: table.to_csv(index=False).replace(",", ", "),
    "aligned": lambda table: table.to_string(index=False, float_format=str),
    "trailing": lambda table: table.to_csv(index=False).replace("\n", ",\n"),
    "dashes": lambda table: table.assign(v=["-", *range(9)] * 500).to_csv(index=False),
    "commented": lambda table: table.to_csv(index=False).replace("\n-1.0", "\n# so far\n-1.0"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_regular_rows_are_parsed_once_by_arrow_and_never_transcoded(dialect, tmp_path, monkeypatch):
    table = cohort(5000, prefix="Gefäß")
    (path := tmp_path / "table.csv").write_bytes(DIALECTS[dialect](table).encode())
    slow = spy(monkeypatch, blocks, "_by_pandas"), spy(monkeypatch, text, "utf8")
    parse = spy(monkeypatch, blocks, "parse")
    clouds = clouds_from(path)
    assert np.array_equal(clouds["Gefäß9"].points, table[["x", "y"]][-500:])
    assert not any(each.called for each in slow)
    assert sum(len(call.args[0]) for call in parse.call_args_list) < 1.1 * path.stat().st_size


@pytest.mark.parametrize("seed", range(40))
def test_arrow_and_pandas_give_the_same_table(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    kinds = [
        ["1.5", "-2.25e3", "7", "", "NA", "inf", "0.1234567890123456789"],
        ["a", "b c", "NA", "", "N/A", "None", '"d, e"', "é", "2024-01-02"],
        ["True", "FALSE", ""],
        ["01", "1", "NA", ""],
    ]
    cells = [rng.choice(kind[: rng.integers(2, 10)], 60) for kind in kinds]
    lines = [
        "x,y,v,note,ok,sample",
        *map(",".join, zip(["1.5"] * 60, ["2"] * 60, *cells, strict=True)),
    ]
    lines.insert(rng.integers(5, 60), rng.choice(["", ",,,,,", "# note", "NA,NA,NA,NA,NA,NA"]))
    data = "\n".join(lines).encode()
    monkeypatch.setattr(rows, "_BLOCK_BYTES", int(rng.choice([400, 10**6])))

    def read():
        table = opening.open_table(data, "t.csv", COMMAND_LIMITS, Naming(roles=["sample"]))
        columns = [(c.fault, c.is_text, c.labels().tolist(), str(c.values)) for c in table.columns]
        return table.lines.tolist(), columns

    quick = read()
    monkeypatch.setattr(blocks, "_by_arrow", lambda *_: None)
    assert read() == quick


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"quoting": csv.QUOTE_ALL}])
@pytest.mark.parametrize("name", ["cell", "cell, big"])
def test_a_wide_table_is_parsed_as_few_columns(options, name, tmp_path, monkeypatch):
    values = np.random.default_rng(0).normal(size=(12, 600))
    values[3, 0] = values[11, -1] = np.nan
    table = pd.DataFrame(values, [f"{name}{k}" for k in range(12)]).add_prefix("g")
    table.assign(sample=["01", "1"] * 6).to_csv(path := tmp_path / "wide.csv", **options)
    arrow = spy(monkeypatch, blocks, "_by_arrow")
    clouds = clouds_from(path)
    assert np.array_equal(clouds["01"].points, values[::2])
    assert np.array_equal(clouds["1"].points, values[[1, 5, 7, 9]])
    is_split = "," in name and "sep" not in options  # a quoted delimiter is left to the parser
    assert (max(call.args[1].width for call in arrow.call_args_list) > 3) == is_split


def test_python_makes_no_call_for_a_row_and_few_for_a_column_or_a_sample(tmp_path):
    def calls(table, read):
        table.round(2).to_csv(path := tmp_path / "table.csv", index=False)
        return python_calls(lambda: read(path))

    def wide(width, prefix):
        names = [f"{prefix}{k}" for k in range(width)]
        return pd.DataFrame(np.random.default_rng(0).normal(size=(20, width)), columns=names)

    calls(cohort(1000), clouds_from)
    few = calls(cohort(2000), clouds_from)
    assert calls(cohort(20_000), clouds_from) - few < 1000
    assert calls(cohort(20_000, samples=1010), clouds_from) - few < 1000 * 200
    assert calls(wide(4000, "A"), sdnlab.read) - calls(wide(2000, "B"), sdnlab.read) < 2000 * 100


@pytest.mark.parametrize("kind", ["file", "frame"])
def test_a_long_name_costs_no_memory_for_each_of_its_rows(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "_MAPPED_FROM", 1)  # as for a large file
    monkeypatch.setattr(rows, "_BLOCK_BYTES", 2**15)
    table = cohort(60_000, prefix="n" * 100)
    table.to_csv(path := tmp_path / "table.csv", index=False)
    clouds_from(table[:100])
    tracemalloc.start()
    clouds_from(path if kind == "file" else table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * len(table)


def test_tracks_cost_no_call_and_few_bytes_for_a_row(tmp_path):
    def calls(frames):
        film_table(walk(20, frames)).round(2).to_csv(path, index=False)
        return python_calls(lambda: open_tracks(path))

    path = tmp_path / "tracks.csv"
    calls(100)
    assert calls(100) + 4000 > calls(5000)
    table = pd.read_csv(path)
    tracemalloc.start()
    open_tracks(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 130 * len(table)


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
@pytest.mark.parametrize("names", [3, 127, 128, 300])
def test_names_in_runs_are_numbered_as_pandas_does(dtype, gap, names):
    distinct = np.array([*(f"s{k}" for k in range(names)), gap], object)
    order = np.random.default_rng(0).permutation(np.arange(600) % len(distinct))
    column = pd.Series(distinct[order].repeat(20), dtype=dtype)[::-1]
    (codes, found), (expected, wanted) = cells.factorized(column), column.factorize()
    assert np.array_equal(codes, expected) and found.equals(wanted)
