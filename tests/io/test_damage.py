"""Truncated, corrupted and oversized files get a result or one clear error."""

import gzip
import struct
import tracemalloc
import zlib
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sdnlab import InputError
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.data.sources import dataset_in
from sdnlab.io import inspect
from sdnlab.io.limits import BROWSER_LIMITS, COMMAND_LIMITS
from tests.io import samples
from tests.io.samples import PICTURES, PYRAMIDS

pytestmark = pytest.mark.filterwarnings("error")

FILES = PYRAMIDS | PICTURES
FILES["grid.asc"] = b"ncols 2\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 1\n1 2\n3 4\n"
FILES["wells.fcs"] = 2 * samples.fcs(["a", "b"], [[1, 2]], SPILL="2,a,b,1,0.2,0.1,1", P1S="CD3")
UNDECLARED = (".csv", ".tsv", ".txt", ".xyz", ".asc", ".obj")
TOKENS = [b"-1", b"0", b"999999999", b"1e999", b"nan", b"\n", b'"', b",", b"#", b"\xff\xff\xff\x7f"]


def attempt(data, name, **options):
    """The reading, or None after an error of one plain line."""
    try:
        reading = inspect(data, name=name, limits=BROWSER_LIMITS, **options)
        assert reading.cloud.points.isfinite().all()
        assert reading.surface(5).points.isfinite().all()
    except InputError as error:
        assert str(error).isprintable()
        assert 0 < len(str(error)) < 1000
        return None
    return reading


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=30, deadline=None)
@given(data=st.data())
def test_truncation_never_shortens_a_declared_cloud(name, data):
    whole = FILES[name]
    reading = attempt(whole[: -data.draw(st.integers(1, len(whole)))], name)
    if reading is not None and not name.endswith(UNDECLARED) and not reading.warnings:
        assert reading.cloud.size == attempt(whole, name).cloud.size


@pytest.mark.parametrize("name", FILES)
@settings(max_examples=40, deadline=None)
@given(data=st.data())
def test_corruption(name, data):
    broken = bytearray(FILES[name])
    patch = st.binary(max_size=4) | st.sampled_from(TOKENS)
    edit = st.tuples(st.integers(0, len(broken)), patch, st.booleans())
    for at, new, insert in data.draw(st.lists(edit, min_size=1, max_size=3)):
        broken[at : at if insert else at + max(len(new), 1)] = new
    choices = [{}, {}, {"compensate": True}, {"part": "2"}]
    attempt(bytes(broken), name, **data.draw(st.sampled_from(choices)))


@settings(max_examples=80)
@given(data=st.data())
def test_a_damaged_archive_gives_a_data_set_or_an_error(data):
    files = {f"{k}.csv": samples.TABLE for k in range(4)}
    table = "file,label\n" + "".join(f"{k},{'ab'[k % 2]}\n" for k in range(4))
    target = data.draw(st.sampled_from(["table", "archive"]))

    def damaged(whole):
        at = data.draw(st.integers(0, len(whole)))
        patch = data.draw(st.binary(min_size=1, max_size=3) | st.sampled_from(TOKENS))
        return whole[:at] + patch + whole[at + len(patch) :]

    archive = samples.zipped(
        files | {"labels.csv": damaged(table.encode()) if target == "table" else table}
    )
    with suppress(InputError):
        content = damaged(archive) if target == "archive" else archive
        found = dataset_in(content, "a.zip", Labelling(), Reader(warn=lambda _: None))
        assert np.isfinite(found.train.points).all()


def patched(name, at, layout, *values):
    data = bytearray(FILES[name])
    struct.pack_into(layout, data, at, *values)
    return bytes(data)


def huge_png():
    data = patched("bar.png", 16, ">II", 50_000, 50_000)
    return data[:29] + struct.pack(">I", zlib.crc32(data[12:29])) + data[33:]


BILLION = b"1000000000"
CLAIMS = {
    "plain.off": FILES["plain.off"].replace(b"5 5", BILLION + b" 5"),
    "big.ply": FILES["big.ply"].replace(b"vertex 5", b"vertex " + BILLION),
    "little.ply": FILES["little.ply"].replace(b"face 6", b"face " + BILLION),
    "binary.pcd": FILES["binary.pcd"].replace(b"POINTS 5", b"POINTS " + BILLION),
    "text.pcd": FILES["text.pcd"].replace(b"1 1 1 4", b"1 1 1 " + BILLION),
    "compressed.pcd": FILES["compressed.pcd"].replace(b"P\0\0\0", b"\0\0\0\x7f"),
    "counted.pts": BILLION + FILES["counted.pts"][1:],
    "array.npy": FILES["array.npy"].replace(b"(5, 3), }" + b" " * 9, b"(" + BILLION + b", 3), }"),
    "binary.STL": patched("binary.STL", 80, "<I", 10**9),
    "survey.laz": patched("survey.laz", 107, "<I", 10**9),
    "floats.fcs": samples.fcs(["CD3"], [[1]], TOT=10**9),
    "scan.ptx": BILLION + FILES["scan.ptx"][1:],
    "grid.asc": FILES["grid.asc"].replace(b"ncols 2", b"ncols " + BILLION),
    "scene.gltf": FILES["scene.gltf"].replace(b'"count": 5', b'"count": ' + BILLION),
    "bar.bmp": patched("bar.bmp", 18, "<ii", 50_000, 50_000),
    "bar.png": huge_png(),
    "sparse.csv": b"1," * 999 + b"1" + b"\n" * 100_000,
}


@pytest.mark.parametrize("name", CLAIMS)
def test_a_claim_past_the_limits_is_refused_before_memory_is_taken(name):
    attempt(FILES.get(name, b"1"), name)  # so that imports are not counted
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="over the limit"):
            inspect(CLAIMS[name], name=name, limits=BROWSER_LIMITS)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", PYRAMIDS)
def test_every_format_obeys_the_limit_on_points(name):
    with pytest.raises(InputError, match="over the limit of 4"):
        inspect(FILES[name], name=name, limits=replace(BROWSER_LIMITS, points=4))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.npz", samples.npz(points=np.zeros((9000, 3)))),
        ("a.xlsx", samples.xlsx(a=[[0] * 9] * 500)),
        ("a.csv.gz", gzip.compress(b"0,0\n" * 50_000)),
    ],
    ids=["npz", "xlsx", "gz"],
)
def test_an_archive_that_unpacks_to_too_much(name, data):
    with pytest.raises(InputError, match="unpacks to"):
        inspect(data, name=name, limits=replace(BROWSER_LIMITS, unpacked_bytes=100_000))


def test_a_file_past_the_limit(tmp_path):
    with (path := tmp_path / "large.csv").open("wb") as file:
        file.truncate(BROWSER_LIMITS.file_bytes + 1)
    with pytest.raises(InputError, match="limit of 100 MB"):
        inspect(path, limits=BROWSER_LIMITS)
    assert COMMAND_LIMITS.points >= 10_000_000


def test_a_laz_file_that_claims_a_layer_of_gigabytes():
    (start,) = struct.unpack_from("<I", FILES["layered.laz"], 96)
    with pytest.raises(InputError, match="compressed bytes"):
        inspect(patched("layered.laz", start + 8 + 36 + 4, "<I", 2**32 - 1), name="a.laz")


def test_a_laz_file_that_claims_billions_of_chunks():
    data = FILES["survey.laz"]
    (table,) = struct.unpack_from("<q", data, struct.unpack_from("<I", data, 96)[0])
    with pytest.raises(InputError, match="chunks"):
        inspect(patched("survey.laz", table + 4, "<I", 2**32 - 1), name="a.laz")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.off", samples.off(faces=[]).replace(b"5 0", b"4 0")),
        ("a.ply", samples.ply("binary_big_endian", []).replace(b"vertex 5", b"vertex 4")),
        ("a.pcd", FILES["binary.pcd"].replace(b"POINTS 5", b"POINTS 4")),
        ("a.las", patched("survey.las", 107, "<I", 4)),
    ],
    ids=["off", "ply", "pcd", "las"],
)
def test_a_count_that_is_too_small_is_noticed(name, data):
    assert "more than its header declares" in inspect(data, name=name).warnings[0]
