"""The runs that the Train lab keeps, and its sweeps, without a browser."""

import csv
import io
import json
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import panel as pn
import pytest
from torch.testing import assert_close

import sdnlab
from sdnlab.errors import InputError
from sdnlab.lab import TrainLab
from sdnlab.lab.concurrency import exchange
from sdnlab.lab.train import jobs, store, sweeps
from sdnlab.lab.train.listing import names
from sdnlab.lab.train.results import Results
from sdnlab.lab.train.store import Store, new_entry
from sdnlab.models.checkpoint import to_bytes
from sdnlab.state import state_folder
from sdnlab.training.comparison import Group, read_run
from sdnlab.training.run import is_in_use
from sdnlab.training.sweep import worker_pool
from tests.browser import eventually
from tests.cohorts import cohort
from tests.lab.tab import Tab

FIXTURES = Path(__file__).parents[1] / "fixtures"
KEY, SMALL = "a" * 32, {"depth": 1, "width": 8, "batch": 4, "points": 16, "steps": 50}


@pytest.fixture(autouse=True)
def _sweeps_in_a_thread(monkeypatch):
    """A process takes seconds to start. tests/lab/test_train_page.py has the real ones."""
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(sweeps, "_pool", lambda: (pool, 1))
        yield


def opened(key=KEY, **settings):
    lab = TrainLab(**SMALL | settings)
    lab._runs.identify(key)
    return lab


def settled(lab):
    eventually(lambda: not jobs._queue, 120)
    lab._tick()
    return lab


def trained(lab, order="go"):
    lab._order(order)
    return settled(lab)


def restarted(lab):
    """Return the lab as the same tab finds it once the server has forgotten all."""
    remembered = json.loads(json.dumps(lab._remembered()))
    for job in list(jobs._jobs.values()):
        jobs.forget(job)
    again = TrainLab(**lab.from_link(lab.to_link(lab.values()))[0])
    again._recall(remembered)
    again._runs.identify(KEY)
    return again


def rows(lab):
    return {row["name"]: id for id, row in lab._runs.listed.rows.items()}


def on_disk():
    return b"".join(p.read_bytes() + bytes(p) for p in state_folder("").rglob("*") if p.is_file())


def swept(lab, **how):
    lab._sweep.start(**how)
    assert lab.notices.texts == {}
    eventually(lambda: not is_in_use(lab._runs.sweep), 240)
    lab._runs.refresh()
    return lab._sweep.results


def test_a_click_brings_back_settings_and_model_after_a_restart_for_one_visitor(command):
    first = to_bytes((lab := trained(opened())).result)
    lab.width = 16
    lab = restarted(trained(lab))
    assert (set(rows(lab)), lab._run.headline()[:5]) == ({"width=8", "width=16"}, "Done.")
    assert [line.name for line in lab._runs._chart().lines] == ["Classifier, Toy classes"]
    lab._runs.open(rows(lab)["width=8"])
    assert (lab.width, to_bytes(lab.result)) == (8, first) and lab._run.picture.table
    lab.undo()
    assert lab.width == 16
    lab._go_on_from_model()
    assert trained(lab)._run.job.rows[0]["loss"] < lab._runs.chosen_runs()[0].log[0]["loss"]
    assert len(command("runs")[1]) == 3

    other = opened("b" * 32)
    other._runs.open(next(iter(rows(lab).values())))
    assert (rows(other), other.result) == ({}, None)
    assert KEY not in json.dumps(lab.page._for_browser()) and KEY.encode() not in on_disk()


def test_an_unfinished_run_goes_on_after_a_restart_as_its_command_repeats_it(command, tmp_path):
    lab = trained(opened(), "step")
    lab.rate = 0.02
    lab = restarted(trained(lab, "step"))
    assert lab._run.headline() == "Paused at 2 of 50 steps"
    words = shlex.split(trained(lab)._run.job.command)
    assert "1:0.02" in words and command(*words[1:-1], tmp_path / "run", "--device", "cpu")[0] == 0
    (kept,) = lab._runs.listed.runs.values()
    assert kept.is_finished
    assert_close(sdnlab.load(kept.folder).state_dict(), sdnlab.load(tmp_path / "run").state_dict())


def test_only_the_job_that_went_on_last_writes_a_run():
    first, second = trained(opened(), "step"), opened()
    second._runs.open(*rows(second).values())
    trained(second)
    assert "goes on in another tab" in trained(first, "step")._run.headline()
    assert read_run(first._run.job.record.folder).is_finished


def test_a_model_that_is_not_on_the_disk_follows_its_tab_to_other_processes(monkeypatch, tmp_path):
    monkeypatch.setattr(exchange, "FOLDER", tmp_path / "exchange")
    monkeypatch.setattr(exchange, "_IS_IN_MEMORY", True)
    monkeypatch.setattr(exchange, "IOLoop", Mock())
    monkeypatch.setattr("sdnlab.lab.train.lab.task_id", lambda: 0)
    Tab(lab := opened()).drop("cells.csv", cohort(10).to_csv(index=False).encode())
    lab.param.update(SMALL)
    model = to_bytes(trained(lab).result)
    for _ in range(2):
        lab._leave_page()
        lab = restarted(lab)
        assert to_bytes(lab.result) == model
    assert b"safetensors" not in on_disk()


def test_the_top_bar_leads_back_to_the_model_that_was_trained_from_a_given_one():
    tab = Tab(lab := opened())
    tab.drop("first.safetensors", first := to_bytes(trained(lab).result))
    assert (further := to_bytes(trained(lab).result)) != first
    assert to_bytes(tab.follow({}, resume=True).result) == further


def test_nothing_of_an_upload_is_written_without_consent():
    frame = cohort(10)[["CD3", "CD8", "sample", "label"]].rename(columns={"CD3": "secret column"})
    frame["sample"], frame["label"] = "secret sample" + frame["sample"], "secret" + frame["label"]
    tab = Tab(lab := opened())
    tab.drop("secret.csv", content := frame.to_csv(index=False).encode())
    lab.param.update(SMALL | {"seeds": 1, "vary": "width", "vary_over": "8"})
    assert swept(trained(lab)).done == 1 and all(r["score"] for r in lab._runs.listed.rows.values())
    assert b"secret" not in on_disk() and b"safetensors" not in on_disk()
    assert "Only its scores were kept" in restarted(lab)._run.headline()

    lab.consent = True
    assert b"secret column" in on_disk() and b"secret sample" not in on_disk()
    assert "consent" not in lab.page.query() and not lab.from_link({"consent": "1"})[0]
    model = to_bytes(trained(lab).result)
    assert b"secret sample" in on_disk()
    again = Tab(restarted(lab))
    assert to_bytes(again.lab.result) == model and "Drop its file" in again.lab._run.headline()
    again.drop("secret.csv", content)
    assert again.lab._run.picture.table
    tab.drop("other.csv", content)
    assert not lab.consent


@pytest.mark.parametrize(
    ("limit", "reason"),
    [("MOST_RUNS", "you may keep"), ("MOST_BYTES", "delete some"), ("SERVER_BYTES", "no room")],
)
def test_past_a_quota_a_run_trains_unkept_until_another_is_deleted(monkeypatch, limit, reason):
    lab = trained(opened(), "step")
    usage, (old,) = lab._runs.listed.usage, lab._runs.listed.runs
    assert usage.size >= len(on_disk())
    monkeypatch.setattr(store, limit, 1 if limit == "MOST_RUNS" else usage.size)
    lab._order("stop")
    assert reason in trained(lab, "step")._status() and lab.result
    assert ["not kept" in row["about"] for row in lab._runs.listed.rows.values()] == [False, True]
    lab._sweep.start()
    assert "sweep" in lab.notices.texts
    lab._runs.choose([*lab._runs.listed.runs], True)
    lab._runs.attempt("runs", lab._runs._delete())
    assert (on_disk().count(old.encode()), rows(lab), lab.result) == (0, {}, None)
    assert not trained(lab, "step")._run.job.warnings


def test_room_that_is_promised_is_not_given_twice(monkeypatch):
    monkeypatch.setattr(store, "SERVER_BYTES", 3000)

    def reserve(key):
        try:
            (own := Store(str(key))).reserve(new_entry(own, "sweep"), {"runs": 2, "each": 500})
        except InputError:
            return False
        return True

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(reserve, range(8))) == 3


def test_a_sweep_leaves_each_block_out_and_goes_on_with_its_own_settings():
    lab = opened(layers="local(8, 0.5) pointwise(8) pointwise(8) integrate(8)", seeds=2)
    assert sweeps.usual_values(lab.settings, "without") == "nothing, local, pointwise 1, pointwise"
    lab.edit(vary_over="nothing, pointwise", versus="rate", versus_over="0.01")
    lab._sweep.start()
    lab._sweep.stop()
    eventually(lambda: not is_in_use(lab._runs.sweep), 120)
    lab = restarted(lab)
    assert lab._sweep.results.headline() == "Stopped at 0 of 4 runs"
    lab.edit(width=64, seeds=9)
    found = swept(lab, resume=True)
    table = list(csv.DictReader(io.StringIO(found.csv().decode())))
    assert [(row["without"], row["seed"]) for row in table] == [
        (without, seed) for without in ("nothing", "pointwise") for seed in "01"
    ]
    scores = [float(row["validation_accuracy"]) for row in table[2:]]
    assert (
        f"{np.mean(scores):.1%}" in found.svg() and f"{np.std(scores, ddof=1):.1%}" in found.svg()
    )
    (first, *_), curve = found.averaged().runs, found.runs[0].log
    scored = [row["validation_accuracy"] for row in curve if "validation_accuracy" in row]
    assert first.score == pytest.approx(np.mean(scored))
    lab._runs.open(rows(lab)["layers=local(8, 0.5) integrate(8) seed=1"])
    assert lab.layers == lab.result.architecture.layers == "local(8, 0.5) integrate(8)"
    assert (lab.rate, lab.seed, lab._last_row()["validation_accuracy"]) == (0.01, 1, scores[1])


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"vary": "width", "vary_over": "8, 9999"}, "from 8 to 128"),
        ({"vary_over": "pairs"}, "no block “pairs”"),
        ({"vary_over": "integrate"}, "integrate"),
        ({"vary": "width", "versus": "rate", "seeds": 10}, "120 runs"),
        ({"data": "file"}, "Open or drop"),
    ],
)
def test_a_bad_sweep_says_why_and_writes_nothing(settings, reason):
    (lab := opened(**settings))._sweep.start()
    assert reason in lab.notices.texts["sweep"] and not lab._runs.store.entries()


def test_luck_is_seldom_called_a_difference_and_a_real_one_is():
    run, rng = read_run(FIXTURES / "swept-run-format-1"), np.random.default_rng(0)
    places = {f"{k} {seed}": [k] for k in range(4) for seed in range(3)}
    about = {"axes": [["width", [0, 1, 2, 3]]], "link": {}, "places": places}

    def verdict(*means):
        def made(k, seed):
            settings = run.settings | {"width": k, "seed": seed}
            scores = {"validation_accuracy": rng.normal(means[k], 0.01)}
            return replace(run, folder=Path(f"{k} {seed}"), settings=settings, scores=scores)

        cells = {(k,): Group({}, [made(k, seed) for seed in range(3)]) for k in range(4)}
        return Results(Path(), about, cells, False, False).verdict()

    assert sum("width 0" in verdict(*[0.9] * 4).partition("worse:")[2] for _ in range(400)) < 30
    assert "Clearly worse: width 0" in verdict(0.8, 0.9, 0.9, 0.9)


def made_up(without, *scores):
    run = read_run(FIXTURES / "swept-run-format-1")
    cells = {
        (k,): Group(
            {},
            [
                replace(
                    run,
                    folder=Path(f"{k} {seed}"),
                    settings=run.settings | {"width": k, "seed": seed},
                    scores={"validation_accuracy": score},
                )
                for seed, score in enumerate(each)
            ],
        )
        for k, each in enumerate(scores)
    }
    places = {run.folder.name: place for place, cell in cells.items() for run in cell.runs}
    axis = ["without", without] if without else ["width", [*range(len(scores))]]
    return Results(Path(), {"axes": [axis], "link": {}, "places": places}, cells, False, False)


def test_a_block_is_judged_against_the_whole_stack_and_a_tie_has_no_best():
    scores = [0.8, 0.81], [0.6, 0.61], [0.81, 0.79], [0.9, 0.91]
    assert made_up(["nothing", "local", "pairs", "dense"], *scores).verdict() == (
        "Compared with the whole stack. Clearly worse: local left out (−20.0 points). Clearly "
        "better: dense left out (+10.0 points). May be luck: pairs left out (−0.5 points)."
    )
    assert "No change: dense left out." in made_up(["nothing", "dense"], [1], [1]).verdict()
    assert made_up(None, [1], [1]).verdict() == "All settings score the same."
    assert "in a tie: width 0; width 2." in made_up(None, [1], [0.5], [1]).verdict()


def test_a_sweep_of_blocks_shows_its_stack_and_its_charts_name_it_and_the_data():
    lab, layers = (
        trained(opened(seeds=1, vary_over="nothing")),
        "local(8, 0.5) integrate(128) dense(128)",
    )
    assert f"changes the network to {layers}" in lab._sweep._outline()
    found = swept(lab)
    assert lab.layers == found.runs[0].settings["layers"] == layers
    assert "another network: the sliders’" in lab._status()
    assert "Toy classes; the stack local(8, 0.5)" in found.svg()
    assert f'"Toy classes","the stack {layers}"' in found.csv().decode()
    lab.undo()
    lab.edit(vary="width", vary_over="8")
    assert swept(lab).subject["network"] == "the sliders’ network block=local radius=0.5 depth=1"


@pytest.mark.parametrize(
    ("layers", "points"),
    [("noise(2) pairs(8) integrate(24)", 256), ("tensorize pointwise(512) integrate(8)", 16)],
)
def test_a_file_keeps_the_stack_and_is_not_drawn_over_runs_on_other_data(layers, points):
    tab = Tab(lab := trained(opened(layers=layers), "step"))
    lab._order("stop")
    (toy,) = lab._runs.listed.runs
    tab.drop("own.csv", cohort(10).to_csv(index=False).encode())
    assert (lab.settings.plan().layers, lab.points, lab.steps) == (layers, points, 50)
    assert trained(lab, "step")._runs.chosen == []
    lab._runs.choose([toy], True)
    assert lab._others() == []
    lab._order("stop")
    assert [run.settings["data"] for run in trained(lab, "step")._others()] == ["file"]


def test_a_running_sweep_stays_on_show_when_a_run_of_another_is_opened():
    lab = opened(seeds=1, vary="width", vary_over="8")
    first, (id,) = swept(lab).entry, lab._runs.listed.runs
    lab.edit(steps=5000)
    lab._sweep.start()
    lab._runs.open(id)
    running = lab._sweep.results
    lab._sweep.stop()
    assert running.is_running and running.entry != first
    eventually(lambda: not is_in_use(running.entry), 120)
    lab._runs.refresh()
    assert lab._sweep.results.headline() == "Stopped at 0 of 1 run"
    lab._runs.open(id)
    assert lab._sweep.results.entry == first


def test_a_sweep_ends_quietly_with_the_server(monkeypatch, caplog):
    (pool := worker_pool(1)).shutdown()
    monkeypatch.setattr(sweeps, "_pool", lambda: (pool, 1))
    assert swept(opened(seeds=1)).headline() == "Stopped at 0 of 3 runs" and not caplog.records


def test_the_saved_loss_chart_tells_the_training_loss_from_the_calibrated_one():
    lab, saved = trained(opened()), []
    lab.page.export.button = lambda figure: saved.append(figure) or pn.widgets.Button()
    lab._charts()
    rows = [*csv.DictReader(io.StringIO((chart := saved[0]()).csv().decode()))]
    held = "Validation loss, calibrated at the last step"
    assert {row["series"] for row in rows} == {"Training loss", held} and held in chart.svg()
    assert float(rows[-1]["Loss"]) == lab._last_row()["validation_loss"]


def test_an_impossible_stack_is_not_ready():
    assert "Mend the stack" in opened(layers="dense(8)")._status()
    assert "Ready" in opened(layers="integrate(8)")._status()


def test_a_name_says_how_a_run_differs_from_those_on_the_same_problem():
    run = read_run(FIXTURES / "swept-run-format-1")
    changes = {}, {"width": 16}, {"seed": 1}, {"data": "drawn", "depth": 3}
    assert names([replace(run, settings=run.settings | each) for each in changes]) == [
        "width=8 seed=0",
        "width=16 seed=0",
        "width=8 seed=1",
        "Classifier, Draw my own",
    ]


def test_a_stored_sweep_of_format_1_is_shown_and_finished():
    shutil.copytree(FIXTURES / "lab-runs-format-1", Store(KEY).folder)
    lab = opened(width=64)
    assert lab._sweep.results.headline() == "Stopped at 1 of 2 runs"
    assert swept(lab, resume=True).headline() == "Done: 2 of 2 runs"
    lab._runs.open(rows(lab)["seed=0"])
    assert (lab.width, lab.result.architecture.layers) == (8, "integrate(8)")
