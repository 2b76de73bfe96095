import gc
import json
import os
import signal
import warnings
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from sdnlab import kernels
from sdnlab.cli import main
from tests.browser import ROOT, install, pip
from tests.stand_in import RULES, stand_in

settings.register_profile("sdnlab", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("sdnlab")
torch.set_num_threads(1)
gc.set_threshold(20_000, 4, 30)  # as in a server

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported, which torch may do

# A shell starts a background job with Ctrl+C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _seeded_and_isolated(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("SDNLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SDNLAB_STATE", str(tmp_path / "state"))


@pytest.fixture(scope="session")
def shared():
    if not (folder := os.environ.get("SDNLAB_TEST_DATA")):
        pytest.skip("SDNLAB_TEST_DATA does not name the folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """A folder outside the checkout, with sdnlab installed in it from a wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", ROOT, "--wheel-dir", folder)
    return install(next(folder.glob("*.whl")), folder / "site")


@pytest.fixture(params=["torch", "compiled"])
def path(request):
    """Runs a test on each path of the kernels."""
    with kernels.use(request.param):
        yield request.param


@pytest.fixture(params=RULES)
def card(request):
    """Runs a test with the stand-in device, under each card's rules."""
    with stand_in(request.param) as card:
        yield card


@pytest.fixture
def triton_device():
    """Where Triton's kernels run in this test: on a card, or on the CPU in its interpreter.

    A kernel that falls back to its torch path fails the test.
    """
    pytest.importorskip("triton")
    with kernels.use("triton"), warnings.catch_warnings():
        warnings.filterwarnings("error", "the Triton kernel")
        yield "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture
def command(capsys):
    """Runs `sdnlab ... --json`, and gives its exit status and the objects that it printed."""

    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        return status, [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run


def pytest_collection_finish():
    """Spare each later collection of garbage a walk over all that the imports have made."""
    gc.collect()
    gc.freeze()


def pytest_make_parametrize_id(val, argname):
    """An archive's bytes hold the time, and all workers must collect the same names."""
    return argname if isinstance(val, bytes) else None
