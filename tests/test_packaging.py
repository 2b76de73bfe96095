"""Installed outside the checkout, the commands and the lab find their files."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.browser import ROOT, fetch, install, serving
from tests.drawings import DRAWINGS, as_csv


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_classifies_and_serves(source, tmp_path, request):
    if source == "wheel":
        site = request.getfixturevalue("installed")
    elif shutil.which("git") and (ROOT / ".git").exists():
        site = install(f"git+{ROOT.as_uri()}", tmp_path / "site")
    else:
        pytest.skip("this is not a git checkout")

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.check_output(
            [sys.executable, *arguments], cwd=tmp_path, env=environment, text=True
        )

    assert python("-c", "from sdnlab.bundled import APPS; print(APPS)").startswith(str(site))
    (tmp_path / "seven.csv").write_text(as_csv(DRAWINGS["7"]))
    assert (
        json.loads(python(site / "bin/sdnlab", "classify", "seven.csv", "--json"))["label"] == "7"
    )
    serve, warms_up = [sys.executable, "-m", "sdnlab", "serve"], str(int(source == "wheel"))
    with serving(serve, tmp_path, PYTHONPATH=str(site), SDNLAB_PRESETS=warms_up) as address:
        assert "Classify · sdnlab" in fetch(f"{address}/apps?lab=classify")
        assert "<svg" in fetch(f"{address}/apps/static/logo.svg")


def test_the_conda_environment_lists_every_dependency():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = re.findall(r"- (?:py(?=torch))?([\w-]+)", (ROOT / "environment.yml").read_text())
    assert {re.match(r"[\w-]+", line)[0] for line in needed} <= set(listed)


def test_the_lock_pins_every_dependency_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    lines = project["dependencies"] + [
        n for name in extras.keys() - {"bench"} for n in extras[name]
    ]
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.M))
    for needed in map(Requirement, lines):
        if needed.name not in ("sdnlab", "torch", "triton"):  # run.py chooses torch's build
            assert pins[canonicalize_name(needed.name)] in needed.specifier, needed
