"""A sweep of 12 toy runs against the same runs in turn, and the lab's table of 500 runs.

Both sweeps are whole commands, so their times hold the start of Python and of the workers.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sdnlab.lab.train.store import MOST_RUNS, Store, new_entry
from sdnlab.training.run import CONFIG, read_config
from tests.browser import chromium, ready, serving

SWEEP = "sweep classifier --data toy --vary width=16,64 --vary learning-rate=0.001,0.01 --seeds 3"
KEY = "0" * 32
# From the moment that the table's script asks for its key, to a frame with all of its rows.
_TIMER = """
localStorage.setItem("sdnlab runs key", "%s")
const read = Storage.prototype.getItem
Storage.prototype.getItem = function (name) {
  if (name === "sdnlab runs key") window.asked ??= performance.now()
  return read.call(this, name)
}"""
_ELAPSED = "new Promise(requestAnimationFrame).then(() => performance.now() - window.asked)"


def seconds(folder: Path, *flags: str) -> float:
    command = [sys.executable, "-m", "sdnlab", *SWEEP.split(), "--device", "cpu", *flags]
    began = time.perf_counter()
    subprocess.run([*command, "--out", str(folder)], check=True, capture_output=True)
    return time.perf_counter() - began


def table_seconds(run: Path, state: Path) -> list[float]:
    """Return the time to list copies of a run on three visits, none of which has read them yet."""
    os.environ["SDNLAB_STATE"] = str(state)
    store, config = Store(KEY), read_config(run)
    for k in range(MOST_RUNS):
        shutil.copytree(run, folder := new_entry(store, "run"))
        config["plan"]["width"], config["settings"]["seed"] = 8 + k // 10, k % 10
        (folder / CONFIG).write_text(json.dumps(config))
    times = []
    with chromium() as browser, serving(SDNLAB_STATE=str(state)) as address:
        for _ in range(3):
            page = browser.new_page()
            page.add_init_script(_TIMER % KEY)
            page.goto(f"{address}/apps?lab=train")
            page.locator(f".runs tbody tr:nth-child({MOST_RUNS})").wait_for(timeout=60_000)
            times.append(page.evaluate(_ELAPSED) / 1000)
            ready(page).close()
    return times


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("--only-table", action="store_true", help="leave out the two long sweeps")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seconds(folder / "warm", "--steps", "10")  # compiles the loops
        if not args.only_table:
            alone, swept = seconds(folder / "a", "--workers", "1"), seconds(folder / "b")
            print(f"12 runs: {swept:.1f} s, against {alone:.1f} s in turn: {swept / alone:.2f}")
        times = table_seconds(next((folder / "warm").glob("width*")), folder / "state")
        print(f"A table of {MOST_RUNS} runs opens in", ", ".join(f"{t:.2f} s" for t in times))


if __name__ == "__main__":
    main()
