"""Charts as SVG and CSV."""

import csv
import io
import math
from xml.etree import ElementTree

import pytest

from sdnlab.lab.components.figures import HeatMap, Line, LineChart
from tests.browser import downloaded, press

HOSTILE = '=1+1 <script>"&\x07'
SVG = "{http://www.w3.org/2000/svg}"


def parts(svg, tag):
    return list(ElementTree.fromstring(str(svg)).iter(SVG + tag))


@pytest.mark.parametrize("log", [False, True])
def test_a_point_lies_on_the_grid_line_of_its_value_and_nan_breaks_a_line(log):
    values = [1, 10, math.nan, 100, 1000] if log else [0, 20, math.nan, 60, 80]
    svg = LineChart("Loss", [Line("a", [1, 2, 3, 4, 5], values)], log_y=log).svg()
    ticks = {
        t.text: float(t.get("y")) - 4 for t in parts(svg, "text") if t.get("text-anchor") == "end"
    }
    *pieces, _key = (p for p in parts(svg, "polyline") if p.get("stroke-width") == "2")
    heights = [float(point.split(",")[1]) for p in pieces for point in p.get("points").split()]
    assert len(pieces) == 2
    assert heights == pytest.approx([ticks[f"{v:,}"] for v in values if v == v], abs=0.11)


def test_text_stays_text_in_svg_and_in_a_spreadsheet():
    chart = LineChart(HOSTILE, [Line(HOSTILE, [1, 2], [-0.5, math.nan])], "@x")
    for svg in chart.svg(), HeatMap(HOSTILE, [HOSTILE], ["a"], [[(1, HOSTILE, "")]]).svg():
        assert parts(svg, "text")[0].text == HOSTILE[:-1] + " " and not parts(svg, "script")
    head, row = csv.reader(io.StringIO(chart.csv().decode()))
    assert not any(cell.startswith(("=", "@")) for cell in head + row)
    assert list(map(float, row[1:])) == [1, -0.5]


def test_an_empty_chart_is_saved_too():
    chart = LineChart("Loss", [Line("a", [], [])], log_x=True)
    assert parts(chart.svg(), "text") and chart.csv() == b"series,x,Loss\n"


def test_a_labs_chart_is_saved_as_it_is_shown(visit):
    page = visit("/apps?lab=theory&topic=distance")
    page.wait_for_selector(".chart .plot")
    page.get_by_role("button", name="Export the chart").first.click()
    assert parts(downloaded(page, "SVG").read_text(), "polyline")
    with page.expect_download() as saved:
        press(page, "CSV")
    head, *rows = saved.value.path().read_text().splitlines()
    assert len(rows) > 2 and saved.value.suggested_filename.split("-")[0] in head.lower()
    press(page, "Close")
