"""Reading tables of many shapes, beside pandas."""

import csv
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import sdnlab
from benchmarks.interfaces.measuring import Call, Case
from sdnlab.data import clouds_from, open_tracks

ROWS = (2_000, 100_000, 1_000_000)

rng = np.random.default_rng()


def noise(rows: int, columns: Any = "xyz") -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(rows, len(columns))), columns=list(columns))


def cohort(rows: int, size: int = 0, prefix: str = "s") -> pd.DataFrame:
    """Return a long table of samples with `size` rows, or else of 100 samples, in two classes."""
    owners = np.arange(rows) // (size or rows // 100)
    table = noise(rows, "xy").mul(1 + owners % 2, axis=0).round(5)
    samples = np.array([f"{prefix}{k}" for k in range(owners[-1] + 1)], object)
    return table.assign(sample=samples[owners], label=np.where(owners % 2, "wide", "narrow"))


def _long_names(rows: int) -> pd.DataFrame:
    return cohort(rows, prefix="2024-03-18_spleen_unstimulated_tube")


def _genes(columns: int, rows: int = 200) -> pd.DataFrame:
    letters = rng.choice(list(ascii_uppercase), (2 * columns, 4))
    names = dict.fromkeys(f"{''.join(each)}{rng.integers(30)}" for each in letters)
    return noise(rows, list(names)[:columns]).round(4)


def _cells(rows: int) -> pd.DataFrame:
    table = noise(rows, ["CD3", "CD4", "CD8", "CD19"]).round(3)
    return table.mask(rng.random(table.shape) < 0.01).assign(
        barcode=[f"AAC{k:013X}-1" for k in rng.integers(2**50, size=rows)]
    )


def walks(rows: int) -> pd.DataFrame:
    places = (rng.normal(size=(rows // 20, 20, 2)).cumsum(0) + 500).reshape(-1, 2).round(2)
    index = pd.MultiIndex.from_product([range(rows // 20), range(20)], names=["frame", "id"])
    return pd.DataFrame(places, index, ["x", "y"]).reset_index()


def saved(
    table: Callable[[int], pd.DataFrame], name: str = "table.csv", **options: Any
) -> Callable[[Path, int], Path]:
    """Return a function that writes such a table into a folder, as pandas does."""

    def write(folder: Path, size: int) -> Path:
        kind = {".parquet": "parquet", ".xlsx": "excel"}.get(Path(name).suffix, "csv")
        getattr(table(size), f"to_{kind}")(folder / name, index=False, **options)
        return folder / name

    return write


def _files(folder: Path, count: int) -> Path:
    for k in range(count):
        noise(1000).round(5).to_csv(folder / f"{k}.csv", index=False)
    return folder


def _read_files(folder: Path) -> list[pd.DataFrame]:
    return [pd.read_csv(path) for path in folder.iterdir()]


def _counts(folder: Path, cells: int, genes: int = 500) -> Path:
    import anndata

    matrix = sparse.csr_matrix(rng.poisson(0.1, (cells, genes)), dtype=np.float32)
    anndata.AnnData(matrix).write_h5ad(path := folder / "cells.h5ad")
    return path


def _read_counts(path: Path) -> pd.DataFrame:
    import anndata

    return anndata.read_h5ad(path).to_df()


def _in_memory(path: Path) -> tuple[Call, Call]:
    table = pd.read_csv(path)
    return (
        partial(clouds_from, table),
        lambda: {name: rows.to_numpy() for name, rows in table.groupby("sample")[["x", "y"]]},
    )


def _case(
    feature: str,
    write: Callable[[Path, int], Path],
    ours: Callable[[Path], object] = sdnlab.read,
    peer: Callable[[Path], object] = pd.read_csv,
    sizes: tuple[int, ...] = ROWS,
    unit: str = "rows",
) -> Case:
    def calls(path: Path) -> tuple[Call, Call]:
        return partial(ours, path), partial(peer, path)

    return Case(f"Read {feature}", "Python", "pandas", sizes, unit, write, calls, memory=True)


_GERMAN: Any = {"sep": ";", "decimal": ","}
_FAST_GZIP = {"method": "gzip", "compresslevel": 1}

CASES = [
    _case("CSV, 17 digits", saved(noise)),
    _case("CSV, 5 decimals", saved(lambda rows: noise(rows).round(5))),
    _case(
        "semicolons, CRLF, accents",
        saved(partial(cohort, prefix="Gefäß "), lineterminator="\r\n", **_GERMAN),
        clouds_from,
        partial(pd.read_csv, **_GERMAN),
    ),
    _case(
        "XYZ with spaces",
        saved(noise, "scan.xyz", sep=" ", header=False),
        peer=partial(pd.read_csv, sep=" ", header=None),
    ),
    _case("long names", saved(_long_names), clouds_from),
    _case("quoted", saved(cohort, quoting=csv.QUOTE_ALL), clouds_from),
    _case("gzip", saved(_long_names, "table.csv.gz", compression=_FAST_GZIP), clouds_from),
    _case("barcodes and gaps", saved(_cells)),
    _case("wide, 200 rows", saved(_genes), sizes=(100, 2_000, 20_000), unit="columns"),
    _case(
        "samples of 100 rows",
        saved(lambda count: cohort(100 * count, 100)),
        clouds_from,
        lambda path: dict(iter(pd.read_csv(path).groupby("sample"))),
        (20, 600, 6_000),
        "samples",
    ),
    _case("a folder", _files, clouds_from, _read_files, (5, 50, 500), "files"),
    _case("Parquet", saved(_long_names, "table.parquet"), clouds_from, pd.read_parquet),
    _case("XLSX", saved(noise, "table.xlsx"), peer=pd.read_excel, sizes=(100, 2_000, 20_000)),
    Case(
        "Read a DataFrame", "Python", "pandas", ROWS, "rows", saved(_long_names), _in_memory, True
    ),
    _case("tracks", saved(walks), open_tracks),
]
if find_spec("anndata"):
    CASES.append(
        _case("sparse H5AD", _counts, peer=_read_counts, sizes=(100, 5_000, 50_000), unit="cells")
    )
