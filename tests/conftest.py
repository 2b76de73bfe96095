import json
import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from sdnlab import kernels
from sdnlab.cli import main

settings.register_profile("sdnlab", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("sdnlab")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _seeded_and_isolated(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setenv("SDNLAB_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def shared():
    if not (folder := os.environ.get("SDNLAB_TEST_DATA")):
        pytest.skip("SDNLAB_TEST_DATA does not name the folder of real data")
    return Path(folder)


@pytest.fixture(params=["torch", "compiled"])
def path(request):
    """Runs a test on each path of the kernels."""
    with kernels.use(request.param):
        yield request.param


@pytest.fixture
def command(capsys):
    """Runs `sdnlab ... --json`, and gives its exit status and the objects that it printed."""

    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        return status, [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return run
