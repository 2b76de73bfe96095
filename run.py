"""Sets up `.venv`, then opens the lab (`python3 run.py`) or runs the tests (`python3 run.py test`).

Further arguments go to `sdnlab serve` or to pytest. Only the first run needs a network.
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TORCH = "torch==2.13.0"  # the release that the tests and figures were made with
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


def python(*arguments: str) -> int:
    return subprocess.call([str(PYTHON), *arguments])


def install(extras: str) -> None:
    """Does nothing if pyproject.toml is as it was when these extras were last installed."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp = VENV / f"installed{extras}.sha256"
    if stamp.exists() and stamp.read_text() == digest:
        return
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True)
    if python("-m", "pip", "install", TORCH, "--editable", f"{ROOT}{extras}"):
        sys.exit("The installation failed; pip's message is above.")
    stamp.write_text(digest)


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("sdnlab needs Python 3.11 or newer.")
    if arguments[:1] != ["test"]:
        install("")
        return python("-m", "sdnlab", "serve", "--show", *arguments)
    install("[test]")
    if not os.environ.get("SDNLAB_CHROMIUM") and not any(map(shutil.which, BROWSERS)):
        python("-m", "playwright", "install", "chromium")  # without one, browser tests skip
    os.chdir(ROOT)
    return python("-m", "pytest", *arguments[1:])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
