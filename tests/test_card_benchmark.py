"""`python -m benchmarks.card` runs where there is only torch and NumPy, and can find a fault."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from torch.testing import assert_close

import sdnlab
from benchmarks.card import cases, races, steps
from benchmarks.card.report import TRITON, Report
from sdnlab.errors import warn
from sdnlab.kernels.gpu import Kernel
from sdnlab.models.checkpoint import shipped
from sdnlab.training.tasks import TASKS
from tests.browser import ROOT
from tests.stand_in import REAL_CARD, stand_in

BARE = "torch torchgen functorch numpy filelock fsspec jinja2 markupsafe networkx sympy mpmath"
ON_STAND_IN = """
import runpy, sys, unittest.mock
sys.modules["pytest"] = unittest.mock.Mock()
from tests.stand_in import stand_in
with stand_in("mps"):
    runpy.run_module("benchmarks.card", run_name="__main__")
"""


@pytest.mark.skipif(REAL_CARD or torch.version.cuda is not None, reason="needs CUDA's libraries")
def test_it_runs_on_a_card_with_no_other_library_and_no_metadata(tmp_path):
    for name in [*BARE.split(), "typing_extensions", "yaml"]:  # YAML is for the stand-in
        spec = find_spec(name)
        source = Path((spec.submodule_search_locations or [spec.origin])[0])
        (tmp_path / source.name).symlink_to(source)
    line = [sys.executable, "-S", "-c", ON_STAND_IN, "--trial", "--device", "standin"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run(line, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.startswith("STANDIN, with torch")
    rows = {row.split(" | ")[0][2:]: row for row in done.stdout.splitlines() if " | " in row}
    assert {f"Model {name}" for name in shipped()} < set(rows)
    lacking = {name.partition(",")[0] for name, row in rows.items() if "needs" in row}
    training = {"Training shapes", "Training flow", "Training vae", *steps.SIZES}
    assert {"wasserstein"} < lacking <= {"wasserstein", *training}
    assert " off" not in done.stdout


@pytest.mark.parametrize("name", shipped())
def test_it_reads_a_model_as_the_library_does(name):
    assert_close(cases.load(name).state_dict(), sdnlab.load(name).state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    "name", ["wasserstein", "Training shapes", "Training flow", "Training vae"]
)
def test_the_checks_that_need_scipy_pass(card, name):
    report = Report(card.device)
    assert float(*report.check(name, cases.checks(20)[name], ["compiled"])) < 1e-3
    assert (report.faults, card.operations > 0) == ([], True)


def test_it_times_every_task_as_a_graph_eagerly_and_on_the_cpu():
    assert TASKS.keys() <= steps.SIZES.keys()
    with stand_in("cuda", graphs=True) as card:
        report, (name, timers) = Report(card.device), next(steps.steps(card.device, 16, 0.01))
        assert all(float(cell) > 0 for cell in report.time_steps(name, timers))
    assert (report.faults, card.used["replay"] > 0) == ([], True)


def test_it_checks_every_triton_kernel(triton_device, monkeypatch):
    launched, attempt = set(), Kernel.attempt

    def noting(kernel, *arguments):
        launched.add(kernel.name)
        return attempt(kernel, *arguments)

    monkeypatch.setattr(Kernel, "attempt", noting)
    report = Report(torch.device(triton_device))
    sizes = {
        "LocalInteraction": 16,
        "sinkhorn": 4,
        "CuckerSmale": 4,
        "EnergyDistance": 4,
        "Layers": 4,
    }
    for name, n in sizes.items():  # the local block's atoms need neighbours
        report.check(name, cases.checks(n)[name], ["triton"])
    assert (report.faults, launched) == ([], {kernel.name for kernel in TRITON})


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        (lambda x: 1.02 * x, "0.02 away"),
        (lambda x: x * torch.nan, "nan away"),
        (lambda x: x.view(7), "invalid for input"),
        (lambda x: Mock(side_effect=RuntimeError("an illegal memory access"))(), "illegal"),
        (lambda x: warn("it takes its torch path") or x, "takes its torch path"),
    ],
)
def test_a_wrong_answer_an_error_and_a_fallback_are_faults(slip, said):
    def case(device, path):
        return [torch.ones(2), torch.ones(3) if path == "torch" else slip(torch.ones(3))]

    report = Report(torch.device("cpu"))
    assert report.check("Ones", case, ["compiled", "torch"])[1] == "0e+00"
    assert [said in fault for fault in report.faults] == [True]


def test_a_peer_that_fails_or_differs_is_marked_and_is_no_fault():
    ways = {races.OURS: lambda: torch.ones(2).clone, "half": lambda: (torch.ones(2) / 2).clone}
    report = Report(torch.device("cpu"))
    peers = report.time("Ones", ways | {"broken": lambda: 1 / 0}, 0)[-1]
    assert (peers.endswith("50% off; broken failed"), report.faults) == (True, [])
