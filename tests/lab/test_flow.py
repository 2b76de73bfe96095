"""The Flow lab's layers and its comparison. Without a browser."""

import io
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from sdnlab.lab import FlowLab
from sdnlab.lab.flow import files
from tests.lab.tab import Tab
from tests.lab.test_history import drag, stages


def run_of(lab):
    return [(frame.time, frame.left.tolist(), frame.energies) for frame in lab.player.frames]


def steered(**params):
    tab = Tab(FlowLab(points=20, **params))
    tab.lab.player.position = 4
    tab.lab.edit(potential="bowl", target=[[[0.1, 0], [0.2, 0.1]]])
    tab.lab.player.position = 40
    return tab


@pytest.mark.parametrize("playing", [False, True])
def test_velocity_and_plan_leave_a_steered_run_as_it_was(playing):
    lab = steered().lab
    lab.player.position = 2
    run = run_of(lab)
    lab.player.playing = playing
    for field, plan in (True, False), (False, True), (True, True):
        lab.edit(field=field, plan=plan)
        frame = lab.player.frames[20 if playing else 2]
        assert (frame.left_field is not None, frame.left_plan is not None) == (field, plan)
    lab.undo()
    assert run_of(lab)[: len(run)] == run


def test_a_run_does_not_depend_on_the_layers_that_were_on():
    assert run_of(steered(field=True, plan=True).lab) == run_of(steered().lab)


def test_a_rewound_frame_gets_the_layers_of_its_own_energy_also_after_a_restart():
    (unsteered := FlowLab(points=20)).player.position = 2
    unsteered.edit(field=True, plan=True)
    lab = steered().restart()
    lab.player.position = 2
    lab.edit(field=True, plan=True)
    now, then = lab.player.frame, unsteered.player.frame
    assert np.allclose(now.left_field, then.left_field, atol=0.01)
    assert np.allclose(np.sort(now.left_plan[:, 1], 0), np.sort(then.left_plan[:, 1], 0))


def test_a_comparison_says_that_its_target_is_shared_and_only_the_side_drawn_on_takes_it_up():
    lab = FlowLab(preset="ring", points=20, tool="target")
    lab.edit(compare=True)
    assert stages(lab)[0].hint == "Draw the target of both"
    drag(stages(lab)[1].on_drag, (0, 0), (1, 1))
    assert (lab.match, lab.match_b) == ("none", "sinkhorn")


def test_the_csv_of_an_unmoved_file_has_its_numbers_as_they_were_written(tmp_path):
    points = np.random.default_rng(0).normal(1000, 30, (20, 2)).round(2)
    np.savetxt(path := tmp_path / "a.csv", points, "%.2f", ",", header="x,y", comments="")
    lab = FlowLab()
    lab.open(path)
    rows = [line.split(",") for line in lab._table()().decode().splitlines()[1:]]
    assert [row[:3] for row in rows] == [[str(x), str(y), "0.05"] for x, y in points.tolist()]


def test_in_the_outlier_preset_only_the_balanced_side_is_dragged():
    lab = FlowLab(preset="outlier", points=30)
    lab.plan = True
    frame = lab.player.frame
    assert frame.left_plan[:, 1, 1].min() < -1 < frame.right_plan[:, 1, 1].min()
    lab.plan = False
    lab.player.position = 90
    assert [
        (side[:, 1] < -1).sum() for side in (lab.player.frame.left, lab.player.frame.right)
    ] == [3, 0]
    _, whole, (share, near) = lab._distances.value
    assert whole[0] < whole[1] and near[1] < near[0] and share == pytest.approx(0.1)
    assert "without the far 10%" in lab._distance_bars()


@pytest.mark.parametrize("match", ["gaussian", "laplacian"])
def test_a_kernel_distance_falls(match):
    lab = FlowLab(match=match, width=1.5, points=20)
    lab.player.position = 20
    assert lab.player.frame.energies[0] < 0.8 * lab.player.frames[0].energies[0]


UPPER = np.array([[-1, 0.1], [3, 0.1], [3, 2.5], [-1, 2.5]])


def circled(**settings):
    """The lesson's lab, once the upper branch is circled."""
    lab = FlowLab(mode="learnt", **settings)
    drag(stages(lab)[0].on_drag, *UPPER)
    return lab


def test_the_lesson_on_fates_is_true():
    usual, steady, quiet = (
        circled(**change)._ancestry.value for change in ({}, {"growth": 0}, {"diffusion": 0})
    )
    assert usual.reached == pytest.approx(usual.seen, abs=0.07)
    assert (usual.reached, steady.reached) == pytest.approx((0.7, 0.5), abs=0.05)
    undecided = [(abs(each.chances[0] - 0.5) < 0.4).float().mean() for each in (usual, quiet)]
    assert undecided[0] > 0.35 > 0.1 > undecided[1]


def test_cells_swell_in_one_branch_and_fade_in_the_other_and_a_tap_fans_one_out():
    lab = circled()
    last = lab.player.frames[-1]
    assert np.median(last.sizes[last.left[:, 1] > 0.1]) > 2
    assert np.median(last.vigour[last.left[:, 1] < -0.5]) < 0.9
    lab.player.position = 75
    place = lab.player.frame.left[lab.player.frame.left[:, 1].argmax()]
    drag(stages(lab)[0].on_drag, place, place)
    fan = lab._fan.value
    assert np.allclose(fan.paths[:, 0], place) and fan.paths[:, -1].std(0).min() > 0.03
    assert fan.chance > 0.9
    lab.undo()
    assert lab._fan.value is None and lab._ancestry.value


def test_a_dropped_table_of_fifty_columns_is_learnt_and_answers(tmp_path, monkeypatch):
    monkeypatch.setattr("sdnlab.lab.flow.files._STEPS", 60)
    rng, day = np.random.default_rng(0), np.arange(180) // 60
    genes = rng.normal(0, 0.2, (180, 50)) + np.outer(day, np.linspace(-1, 1, 50))
    header = ",".join(["day", *(f"gene{k}" for k in range(50))])
    np.savetxt(
        path := tmp_path / "a.csv", np.c_[day, genes], "%.3f", ",", header=header, comments=""
    )
    lab = FlowLab(cell=5)
    lab.open(path)
    *errors, unmoved = lab._learnt.value.errors
    assert (lab.mode, lab.cell) == ("learnt", -1) and errors[-1] < 0.6 * unmoved
    lab.edit(cell=5)
    assert lab._fan.value.paths.shape[::2] == (40, 2)


def test_an_answer_is_not_shown_beside_settings_that_it_is_not_of():
    lab = circled()
    before = f"{lab._ancestry.value.reached:.0%}"
    assert before in stages(lab)[0].hint and before in lab._findings()
    lab._ancestry.busy = True  # as if its thread were slow
    lab.growth = 0
    assert "1 times" in lab._findings() and "%" not in lab._findings() + lab._hint()


@pytest.fixture
def course(tmp_path, monkeypatch):
    """Two clusters at rest, in shuffled rows with barcodes."""
    monkeypatch.setattr("sdnlab.lab.flow.files._STEPS", 20)
    rng, rows = np.random.default_rng(0), np.arange(160)
    table = pd.DataFrame(rng.normal(0, 0.1, (160, 2)), [f"AC{k}" for k in rows], ["a", "b"])
    table = table.assign(b=table["b"] + rows % 2 * 4, day=rows // 80).sample(frac=1, random_state=0)
    table.to_csv(path := tmp_path / "course.csv")
    return table, path


def test_the_csv_of_a_dropped_course_has_its_first_cells_in_order_with_their_chances(course):
    (table, path), lab = course, FlowLab(mode="learnt")
    lab.open(path)
    first = table[table["day"] == 0]
    saved = pd.read_csv(io.BytesIO(lab._table()()), index_col="id")
    assert [*saved.index] == [*first.index] and np.allclose(saved[["a", "b"]], first[["a", "b"]])
    drag(stages(lab)[0].on_drag, *UPPER)
    lab.player.position = 150
    saved = pd.read_csv(io.BytesIO(lab._table()()), index_col="id")
    assert [*saved.index] == [*first.index] and not np.allclose(saved["a"], first["a"])
    assert (saved["fate_circled"] - (first["b"] > 2)).abs().mean() < 0.1


def test_a_table_is_learnt_once_and_no_other_flow_is_shown_meanwhile(course):
    lab, reloaded = FlowLab(mode="learnt"), circled()
    lab.open(course[1])
    reloaded._fit.busy = True  # as if its thread were slow
    reloaded.open(course[1])
    assert not (reloaded._layers(0) or reloaded.player.frames or "times" in reloaded._findings())
    reloaded._fit.busy = False
    reloaded._fit.refresh()
    assert reloaded._fit.value is lab._fit.value and reloaded.player.frames


def test_a_restart_shows_the_flow_of_a_dropped_table_without_learning_it_again(course, monkeypatch):
    tab = Tab(FlowLab(mode="learnt"))
    tab.drop("course.csv", course[1].read_bytes())
    tab.lab.player.position = 150
    shown, before = tab.lab._learnt.value.snapshots, tab.lab._table()()
    files._learn.cache_clear()
    monkeypatch.setattr(files, "fit", fit := Mock(wraps=files.fit))
    lab = tab.restart()
    assert (fit.call_count, lab._table()()) == (0, before)
    assert lab._learnt.value.snapshots.equal(shown) and "fitted" not in lab.page.query()
    lab.counts = True
    assert (fit.call_count, lab._learnt.value.model.course.counted) == (1, True)
