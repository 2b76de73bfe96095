"""What a lab shows and saves is its data, in their own units and ids. Without a browser."""

import io
import math

import numpy as np
import pandas as pd
import panel as pn
import pytest

import sdnlab
from sdnlab.lab import ClassifyLab, FlockLab, FlowLab, ManifoldLab, TheoryLab
from sdnlab.lab.components.layers import Density
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.inputs import strokes
from sdnlab.lab.manifold.settings import EXTENT
from sdnlab.models import Scaling
from tests.drawings import DRAWINGS

SEVEN = strokes.encode([stroke - 0.5 for stroke in DRAWINGS["7"]])
BIRD = ["x", "y", "vx", "vy"]


@pytest.fixture
def give(tmp_path):
    def give(lab, table):
        table.to_csv(tmp_path / "given.csv", index=False)
        lab.open(tmp_path / "given.csv")
        return lab

    return give


def scatter(n, columns, scale=1, shift=0):
    rows = np.random.default_rng(n).normal(size=(n, len(columns))) * scale + shift
    return pd.DataFrame(rows, columns=columns)


def saved(lab):
    names = {"id": str, "group": str}
    return pd.read_csv(io.BytesIO(lab._table()()), dtype=names, keep_default_na=False)


def stages(lab):
    return pn.panel(lab).select(Stage)


@pytest.mark.parametrize("n", [12, 1600])
def test_a_files_birds_keep_their_order_ids_groups_and_units(give, n):
    birds = scatter(n, BIRD, [2, 2, 0.05, 0.05], [5e6, 0, 0, 0])
    birds["id"] = [f"{k:04}" for k in range(n, 0, -1)]
    birds["group"] = np.resize(["NA", 'a, "b"', "-1"], n)
    birds.loc[3, "x"] = np.nan
    lab = give(FlockLab(), birds)
    lab.player.position = 1
    table = saved(lab)
    first = table[table.time == 0].reset_index(drop=True)
    expected = birds[birds.id.isin(first.id)].reset_index(drop=True)
    assert len(first) == min(n - 1, 1500) == len(table) / 2
    assert (
        first[["id", "group"]].to_numpy().tolist() == expected[["id", "group"]].to_numpy().tolist()
    )
    assert np.allclose(first[BIRD], expected[BIRD], rtol=0, atol=1e-5)
    assert len(set(lab.player.frame.groups)) == 3


def test_birds_without_ids_go_by_their_rows_in_the_file(give):
    birds = scatter(5, BIRD)
    birds.loc[1, "vx"] = np.nan
    assert saved(give(FlockLab(), birds)).id.tolist() == ["0", "2", "3", "4"]


@pytest.mark.parametrize("birds", [3, 41])
def test_the_prediction_lies_on_a_flock_that_was_thinned_in_flight(birds):
    lab = FlockLab(birds=200)
    lab.player.position = 60
    lab.birds = birds
    lab.player.position = 80
    ghost = next(layer for layer in stages(lab)[0].layers if isinstance(layer, Density))
    middle = ghost.points.mean(0) + getattr(lab.player.frame, ghost.shift)
    assert middle == pytest.approx(lab.player.frame.birds[:, :2].mean(0), abs=0.02)


@pytest.mark.parametrize("n", [30, 200])
def test_a_flow_of_a_file_is_saved_in_its_units_with_its_ids(give, n):
    cells = scatter(n, ["x", "y"], 300, 5000).assign(id=[f"cell {k}" for k in range(n)])
    lab = give(FlowLab(points=50, compare=True), cells)
    table = saved(lab)
    expected = cells[cells.id.isin(table.id)]
    assert (table.id.tolist(), len(table)) == (expected.id.tolist(), min(n, 50))
    for side in (["x", "y"], ["right_x", "right_y"]):
        assert np.allclose(table[side], expected[["x", "y"]], rtol=0, atol=0.01)
    lab.sprayed = [[[0, 0], [0, 0]]]
    lab.player.position = 1
    assert saved(lab).id.tolist() == [*table.id, "", ""]


def test_a_flow_that_has_reached_a_file_is_saved_in_that_files_units(give):
    target, lab = scatter(20, ["x", "y"], 0.01, -3), FlowLab(points=20, tool="target")
    give(lab, target)
    lab.player.position = 200
    assert np.allclose(np.sort(saved(lab).x), np.sort(target.x), rtol=0, atol=1e-3)
    lab.tool = "source"
    give(lab, scatter(20, ["x", "y"], 300, 5000))
    lab.player.position = 200
    assert np.allclose(np.sort(saved(lab).x_in_target), np.sort(target.x), rtol=0, atol=1e-3)


def test_a_decoded_cloud_is_saved_in_its_datas_units():
    vae = sdnlab.load("vae")
    vae.scaling = Scaling("fixed", (100.0, -5.0), (30.0, 2.0))
    table = saved(ManifoldLab(vae, x=1, y=0, points=128))
    assert np.allclose(table, vae.decode([1, 0], 128).points, atol=1e-2)
    assert table.x.mean() > 50


def test_manifold_goes_to_a_drawings_code_and_names_both_answers():
    lab = ManifoldLab(zoom=16, centre_x=-4, centre_y=4)
    lab.drawing = SEVEN
    assert max(abs(lab.x - lab.centre_x), abs(lab.y - lab.centre_y)) < EXTENT / 16
    assert "Yours reads as 7" in [stage.caption for stage in stages(lab)]
    texts = [pane.object for pane in pn.panel(lab).select(pn.pane.HTML)]
    assert any("in the rebuilt one" in text for text in texts)


def test_a_link_holds_the_camera():
    lab = ClassifyLab(model="shapes")
    stages(lab)[0].camera = (math.radians(100), math.radians(-30))
    other = ClassifyLab(**lab.from_link(lab.to_link(lab.values()))[0])
    assert np.degrees(stages(other)[1].camera) == pytest.approx([100, -30])


@pytest.mark.parametrize("topic", ["distance", "robustness", "universality"])
def test_clear_empties_theorys_charts(topic):
    lab = TheoryLab(topic=topic)
    assert lab._swept.marks
    next(b for b in pn.panel(lab).select(pn.widgets.Button) if b.label == "Clear").clicks += 1
    assert (lab._swept, lab._result.marks) == (None, {})
