"""Which device the commands and the labs take, and that they give the CPU's answers on it."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import sdnlab
from sdnlab import InputError, InputWarning, devices
from sdnlab.data import open_dataset
from sdnlab.data.builtin.flocks import PAPER_VELOCITIES, paper_scene
from sdnlab.devices import CPU, choose_device, device_for
from sdnlab.lab import FlockLab, FlowLab
from sdnlab.lab.flock import flight
from sdnlab.lab.flow import film, scenes
from sdnlab.lab.flow.settings import MAX_POINTS
from sdnlab.lab.train.jobs import Job
from sdnlab.training import Plan, train
from sdnlab.training.precision import has_bfloat16
from sdnlab.training.process_group import training_device
from tests.steps import small_task

FAR = 1e7  # where float32 has no digits left after the point


@pytest.fixture(autouse=True)
def unchosen(monkeypatch):
    monkeypatch.delenv("SDNLAB_DEVICE", raising=False)
    caches = devices._default_device, devices._checked_device, devices._empty
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


def test_auto_keeps_small_work_on_the_cpu_and_a_name_is_obeyed(card, monkeypatch):
    monkeypatch.setenv("SDNLAB_DEVICE", str(card.device))
    assert device_for("auto", pairs=5000**2, points=10_000) == CPU
    assert device_for(pairs=500**2, steps=math.inf) == CPU
    assert not card.operations
    assert device_for(pairs=6000**2, steps=300) == device_for(points=10**7) == card.device
    assert (device_for(str(card.device)), device_for("cpu", pairs=10**9)) == (card.device, CPU)


def test_auto_trains_on_a_card_only_if_the_run_repays_its_start(card, monkeypatch):
    def chosen(recipe, steps, name=None, **settings):
        plan = Plan("classifier", recipe, steps=steps, **settings)
        return training_device(plan.make(open_dataset("mnist-sample")), name)

    monkeypatch.setenv("SDNLAB_DEVICE", str(card.device))
    assert chosen("small", 100) == chosen("digits", 5) == chosen("digits", 5000, "cpu") == CPU
    assert not card.operations
    assert chosen("digits", 100) == chosen("small", 1, str(card.device)) == card.device
    light = CPU if card.rules == "mps" else card.device  # which has no graphs
    assert chosen("small", 5000) == chosen("small", 300, folds=5) == light


def test_a_model_that_a_card_trained_is_back_where_it_was(card, tmp_path):
    train(task := small_task("classifier", "general"), tmp_path, device=str(card.device))
    assert card.operations
    assert task.model.predict(task.clouds[0]).is_cpu


def test_a_card_too_old_for_torch_is_passed_over_with_a_warning(card, monkeypatch):
    empty = torch.empty
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "empty", lambda size, device: empty(size, device=card.device))
    monkeypatch.setattr(torch.Tensor, "fill_", Mock(side_effect=RuntimeError("no kernel image")))
    with pytest.warns(InputWarning, match="no kernel image; the CPU does the work"):
        assert choose_device() == CPU
    with pytest.raises(InputError, match="cannot compute on cuda: no kernel image"):
        choose_device("cuda")


@pytest.mark.parametrize("device", ["cuda:99", "abacus", "meta", ""])
@pytest.mark.parametrize(
    "line",
    [
        "classify absent.csv",
        "distance absent.csv absent.csv",
        "flock absent.csv --out out.csv",
        "flow absent.csv --energy ring --out out.csv",
        "evaluate digits --data absent",
        "train flock --out run",
    ],
)
def test_a_device_that_is_not_there_is_the_first_error(command, line, device):
    status, (record,) = command(*line.split(), "--device", device)
    assert (status, "torch" in record["error"], device in record["error"]) == (1, True, True)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    birds = paper_scene(PAPER_VELOCITIES[0], 12, rng).points.numpy()
    np.save("birds.npy", birds + np.array([FAR, 0, 0, 0]))
    np.save("near.npy", rng.normal(size=(20, 2)))
    for k in range(4):
        (tmp_path / f"digits/{k % 2}").mkdir(parents=True, exist_ok=True)
        np.save(f"digits/{k % 2}/{k}.npy", rng.normal(size=(20, 2)))
    for name, shift in (("a", 0), ("b", 1)):
        np.save(f"{name}.npy", rng.normal(size=(20, 2)) + FAR + shift)


@pytest.mark.parametrize(
    "line",
    [
        "classify near.npy --attribution out.csv",
        "distance a.npy b.npy --blur 0.5",
        "flock birds.npy --coupling 0.7 --reach 20 --out out.csv",
        "flock birds.npy --predict --out out.csv",
        "flow a.npy --energy sinkhorn --blur 0.5 --target b.npy --steps 2 --out out.csv",
        "flow near.npy --energy ring --energy bowl --temperature 0.1 --steps 2 --out out.csv",
        "flow near.npy --model flow --duration 0.2 --out out.csv",
        "evaluate digits --data digits --split all",
        "evaluate vae --data digits --split all",
    ],
)
def test_a_command_gives_the_cpus_answer_on_a_card(card, command, files, line):
    def answer(device):
        status, (record,) = command(*line.split(), "--device", device)
        assert status == 0, record
        numbers = [value for value in record.values() if isinstance(value, float)]
        numbers += record.get("probabilities", {}).values()
        return [*numbers, *sdnlab.read("out.csv").points.flatten()] if "out" in line else numbers

    expected = answer("auto")
    assert not card.operations
    np.testing.assert_allclose(answer(card.device), expected, atol=0.01, rtol=0)
    assert card.operations > 20


@pytest.mark.parametrize("card", ["cuda"], indirect=True)
@pytest.mark.parametrize("line", ["classify", "predict --model digits"])
def test_many_files_together_repay_a_cards_start(card, command, files, monkeypatch, line):
    monkeypatch.setenv("SDNLAB_DEVICE", str(card.device))
    monkeypatch.setattr(devices, "POINT_SECONDS", 0.1)
    assert (command(*line.split(), "near.npy")[0], card.operations) == (0, 0)
    assert command(*line.split(), "near.npy", "a.npy", "b.npy")[0] == 0 < card.operations


def test_the_exact_distance_says_that_it_stays_on_the_cpu(card, files, capsys):
    assert sdnlab.cli.main(["distance", "a.npy", "b.npy", "--device", str(card.device)]) == 0
    assert "on the CPU alone" in capsys.readouterr().err


@pytest.fixture
def lab_card(card, monkeypatch):
    """The server's, and worth the smallest scene."""
    monkeypatch.setenv("SDNLAB_DEVICE", str(card.device))
    for name in ("START_SECONDS", "LAUNCH_SECONDS", "_MPS_LAUNCH_SECONDS"):
        monkeypatch.setattr(devices, name, 0)
    return card


def on_both(card, monkeypatch, work):
    found = work()
    assert card.operations > 20
    monkeypatch.setenv("SDNLAB_DEVICE", "cpu")
    card.reset()
    np.testing.assert_allclose(found, work(), atol=5e-3)
    assert not card.operations


def test_the_flock_lab_flies_on_the_card(lab_card, monkeypatch):
    first = flight.scene(state := FlockLab.settings_for(birds=50)).first
    dynamics = tuple(getattr(state, name) for name in flight.DYNAMICS)
    uncached = flight._fly.__wrapped__
    on_both(
        lab_card,
        monkeypatch,
        lambda: uncached(flight._key(first), None, dynamics, flight.Units())[-1].birds,
    )


@pytest.mark.parametrize("preset", sorted(FlowLab.bundles.keys() - {"double-well"}))  # no pairs
def test_the_flow_lab_flows_on_the_card(lab_card, monkeypatch, preset):
    monkeypatch.setattr(film, "_BATCH_FRAMES", 1)
    state = FlowLab.settings_for(
        **FlowLab.bundles[preset] | {"points": 50, "field": True, "plan": True}
    )
    first = film.first_frame(scenes.source(state), state.compare)
    course = film.Course.of(state, scenes.target(state))
    on_both(lab_card, monkeypatch, lambda: film._batch(first, course)[-1].left)


@pytest.mark.parametrize("card", ["cuda"], indirect=True)
@pytest.mark.parametrize(("lab", "size"), [(FlockLab, "birds"), (FlowLab, "points")])
def test_the_header_names_the_device_of_the_frame_that_is_shown(card, monkeypatch, lab, size):
    def header(count, advanced=True):
        shown = lab(**{size: count, "seed": 31})
        if advanced:
            shown.player.position = 1
        return shown.page._for_browser()["device"]

    monkeypatch.setenv("SDNLAB_DEVICE", str(card.device))
    monkeypatch.setattr(devices, "LAUNCH_SECONDS", 70**2 * devices.PAIR_SECONDS)
    assert (header(50), header(100), header(100, advanced=False)) == ("CPU", "GPU", "CPU")


def test_the_train_lab_trains_on_the_card_and_shows_a_copy_on_the_cpu(lab_card):
    job = Job(Plan("classifier", steps=9, batch=2, points=16), [open_dataset("toy")], None, "", [])
    job.phase, job.until = "training", 1
    job.work(lambda: False)
    assert (job.step, lab_card.operations > 100) == (1, True)
    assert job.latest.model.temperature.is_cpu


@pytest.mark.parametrize("card", ["mps"], indirect=True)
def test_no_lab_but_training_shares_apples_gpu_among_threads(card, monkeypatch):
    monkeypatch.setenv("SDNLAB_DEVICE", str(card.device))
    most = max(flight.MAX_BIRDS, MAX_POINTS + film.MAX_PAINTED)
    assert device_for(pairs=most**2, steps=math.inf) == CPU


def test_a_chosen_card_is_not_touched_again_by_the_threads_that_ask_for_it(card, monkeypatch):
    monkeypatch.setenv("SDNLAB_DEVICE", str(card.device))
    assert choose_device() == card.device
    assert card.operations
    card.reset()
    monkeypatch.setattr(torch, "empty", Mock(side_effect=AssertionError))
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                lambda points: device_for(pairs=points**2, steps=math.inf), range(1000, 3000, 100)
            )
        )
    assert (card.operations, card.waits) == (0, [])


def test_bfloat16_is_asked_of_the_card_that_trains(monkeypatch):
    current = [0]

    @contextmanager
    def switched(device):
        current.append(device.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", switched)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: current[-1] == 0)
    answers = [has_bfloat16(torch.device(name)) for name in ("cuda:0", "cuda:1", "cpu")]
    assert answers == [True, False, False]
