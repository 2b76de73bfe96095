"""FCS files, against the standard and against the ways in which instruments depart from it."""

import flowio
import numpy as np
import pytest

from sdnlab import InputError, InputWarning
from sdnlab.data import open_dataset
from sdnlab.errors import options_of
from sdnlab.io.reading import align
from tests.io.samples import fcs, opened, points, saved

pytestmark = pytest.mark.filterwarnings("error")

AB, EVENTS = ["A", "B"], [[1, 700], [258, 5], [3, 1023]]
FLAT = [value for event in EVENTS for value in event]


def integers(bits, body, dtype="<u4", **keywords):
    return fcs(AB, EVENTS, dtype, body=body, P1B=bits, P2B=bits, **keywords)


def in_bytes(size, order):
    return b"".join(value.to_bytes(size, order) for value in FLAT)


SAME = {
    "24 bits": integers(24, in_bytes(3, "little")),
    "24 bits, high first": integers(24, in_bytes(3, "big"), ">u4"),
    "48 bits": integers(48, in_bytes(6, "big"), ">u4"),
    "10 bits in two bytes": integers(10, in_bytes(2, "little")),
    "12 bits, packed": integers(12, bytes.fromhex("".join(f"{v:03x}" for v in FLAT)), ">u4"),
    "10 bits, packed low first": integers(
        10, sum(v << 10 * k for k, v in enumerate(FLAT)).to_bytes(8, "little")
    ),
    "words swapped": integers(
        32, b"".join(b"\0\0" + v.to_bytes(2, "little") for v in FLAT), BYTEORD="3,4,1,2"
    ),
    "text of fixed width": integers(4, b"".join(b"%04d" % v for v in FLAT), DATATYPE="A"),
    "delimited text": integers("*", b"1 700\r\n258,5\n3\t1023", DATATYPE="A"),
    "a type for each channel": fcs(
        AB, EVENTS, "<f8,<u4", "3.2", DATATYPE="F", P1DATATYPE="D", P2DATATYPE="I", MODE=None
    ),
    "no count of events": fcs(AB, EVENTS, "<u2", "2.0", TOT=None),
    "no names": fcs(AB, EVENTS, "<u2", "2.0", P1N=None, P2N=None),
    "no offsets in the keywords": fcs(AB, EVENTS, BEGINDATA=None, ENDDATA=None),
    "zeros for offsets in the keywords": fcs(AB, EVENTS, BEGINDATA=0, ENDDATA=0),
    "blank offsets in the header": fcs(AB, EVENTS, offsets=(" ", " ")),
    "wrong offsets in the header": fcs(AB, EVENTS, offsets=(300, 423)),
    "an end one too far": fcs(AB, EVENTS, offsets=(400, 424), ENDDATA=424),
    "empty values": fcs(AB, EVENTS, P1R="", P1G="", P2S="", COM=""),
    "words for numbers": fcs(AB, EVENTS, "<u2", P1R="NA", P2G="n/a", P2E="NA"),
    "a range with decimals": fcs(AB, EVENTS, "<u2", P1R="1024.0", P2R="1.024e3"),
    "lower case": fcs(AB, EVENTS).replace(b"$PAR", b"$par").replace(b"$P1B", b"$p1b"),
    "a form feed for a delimiter": fcs(AB, EVENTS).replace(b"|", b"\f"),
    "an identity for spillover": fcs(AB, EVENTS, SPILLOVER="2,A,B,1,0,0,1"),
}


@pytest.mark.parametrize("name", SAME)
def test_each_way_of_storing_gives_the_same_events(name):
    reading = opened(SAME[name], ".fcs")
    assert (reading.cloud.points.tolist(), reading.warnings) == (EVENTS, ())


def test_a_file_from_another_writer():
    markers = ["CD4/CD8", "IFNγ, intracellular"]
    data = saved(lambda file: flowio.create_fcs(file, FLAT, AB, opt_channel_names=markers))
    reading = opened(data, ".fcs")
    assert (reading.cloud.points.tolist(), reading.markers) == (EVENTS, tuple(markers))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (fcs(AB, EVENTS, MODE="U"), "histograms"),
        (fcs(AB, EVENTS, P2B=24), "channel 2"),
        (fcs(AB, EVENTS, BYTEORD="2,3,1,4"), "byte order"),
        (fcs(AB, EVENTS, PAR=None), r"\$PAR"),
        (fcs(AB, EVENTS, TOT=1), "more events"),
        (fcs(AB, EVENTS, "<u2", P1E="4,1", P1R="NA"), "logarithmic"),
        (fcs(AB, EVENTS, version="2.0", TOT=None)[:-8], "cut short"),
        (fcs(AB, EVENTS, BEGINDATA=396, ENDDATA=419), "two different places"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_cause(data, message):
    with pytest.raises(InputError, match=message):
        opened(data, ".fcs")


@pytest.mark.parametrize("linked", [True, False])
def test_each_data_set_can_be_read(linked):
    size = len(fcs(["A"], [[0]]))
    sets = [fcs(["A"], [[k]], NEXTDATA=size * (linked and k < 3)) for k in (1, 2, 3)]
    (warning,) = opened(data := b"".join(sets), ".lmd").warnings
    assert "3 data sets" in warning
    assert options_of(warning) == ("part",)
    assert [points(data, ".lmd", part=part) for part in (None, "2", 3)] == [[[1]], [[2]], [[3]]]
    assert opened(data, ".lmd", part="1").warnings == ()
    with pytest.raises(InputError, match="no data set '4'"):
        opened(data, ".lmd", part="4")


@pytest.mark.parametrize(
    ("keyword", "names"), [("SPILLOVER", "B,A"), ("SPILL", "B,A"), ("SPILLOVER", "3,1")]
)
def test_spillover_is_taken_out_on_request(keyword, names):
    # A gives B a quarter of its light, and B gives A a half.
    measured, true = [[100, 7, 25], [40, 8, 80]], [[100, 7, 0], [0, 8, 80]]
    data = fcs(["A", "FSC", "B"], measured, **{keyword: f"2,{names},1,0.5,0.25,1"})
    plain, compensated = opened(data, ".fcs"), opened(data, ".fcs", compensate=True)
    assert plain.cloud.points.tolist() == measured
    assert [options_of(warning) for warning in plain.warnings] == [("compensate",)]
    np.testing.assert_allclose(compensated.cloud.points, true, atol=1e-12)
    assert compensated.warnings == ()
    chosen = points(data, ".fcs", compensate=True, columns=["B"], arcsinh=5)
    np.testing.assert_allclose(chosen, np.arcsinh([[0], [16]]), atol=1e-12)


def test_compensation_that_cannot_be_done_is_not_passed_over():
    assert "nothing was compensated" in opened(fcs(AB, EVENTS), ".fcs", compensate=True).warnings[0]
    for matrix, cause in ("2,A,B,1,1,1,1", "no inverse"), ("2,A,C,1,0.1,0,1", "channels"):
        with pytest.raises(InputError, match=cause):
            opened(fcs(AB, EVENTS, SPILL=matrix), ".fcs", compensate=True)


def panel(first, second, events=EVENTS):
    return fcs(["FITC-A", "PE-A"], events, P1S=first, P2S=second)


def test_markers_choose_columns_and_name_them():
    reading = opened(panel("CD3", "CD4"), ".fcs", columns=["cd4", "FITC-A"])
    assert reading.cloud.points.tolist() == np.fliplr(EVENTS).tolist()
    assert reading.columns == reading.cloud.columns == ("CD4", "FITC-A")
    assert points("FSC-A,Comp-PE-A :: CD4\n1,2\n", columns=["CD4"]) == [[2]]
    with pytest.raises(InputError, match="'CD3' is on 'FITC-A', 'PE-A'"):
        opened(panel("CD3", "CD3"), ".fcs", columns=["CD3"])


def test_files_are_matched_by_marker_or_the_difference_is_named():
    first, told = opened(panel("CD3", "CD19"), ".fcs"), []
    swapped = opened(panel("CD19", "cd3", np.fliplr(EVENTS)), ".fcs")
    assert align(first, swapped, warn=told.append)[1].points.tolist() == EVENTS
    assert told == []
    align(first, opened(panel("CD3", "CD8"), ".fcs"), warn=told.append)
    assert told == ["'PE-A' is 'CD19' in one file, and 'CD8' in another"]


def test_a_data_set_of_two_panels_goes_by_its_markers(tmp_path):
    (tmp_path / "one.fcs").write_bytes(panel("CD3", "CD19"))
    (tmp_path / "two.fcs").write_bytes(panel("CD19", "CD3", np.fliplr(EVENTS)))
    with pytest.warns(InputWarning, match="no label column"):
        data = open_dataset(tmp_path)
    assert (data.columns, data.split("all").points.tolist()) == (("CD3", "CD19"), 2 * EVENTS)


@pytest.mark.parametrize(
    ("name", "keywords"), [("HDR-T", {}), ("Event #", {}), ("Clock", {"P1TYPE": "Time"})]
)
def test_times_and_counters_are_no_coordinates(name, keywords):
    assert opened(fcs([name, "B"], EVENTS, **keywords), ".fcs").columns == ("B",)
