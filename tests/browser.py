"""A real server and a real Chromium, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from playwright.sync_api import sync_playwright

from run import BROWSERS

READY = "The presets are ready"
ROOT = Path(__file__).parent.parent
PANEL_SERVE = [sys.executable, "-m", "panel", "serve", "apps/", "--address", "127.0.0.1"]


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=60) as response:
        return response.read().decode()


@contextmanager
def serving(command=PANEL_SERVE, cwd=ROOT, until="", **environment):
    """Runs a server on a free port, and gives its address once its log holds `until`.

    A traceback in the log is a failure.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryFile("a+") as log:
        process = subprocess.Popen(
            [*command, "--port", str(port)],
            cwd=cwd,
            env=os.environ | environment,
            stdout=log,
            stderr=log,
        )
        try:
            address = _when_up(f"http://localhost:{port}", process)
            while log.seek(0) or until not in log.read():
                assert process.poll() is None, "the server stopped"
                time.sleep(0.5)
            yield address
        finally:
            process.kill()
            process.wait()
            log.seek(0)
            assert "Traceback" not in (text := log.read()), text


def _when_up(address, process):
    for _ in range(600):
        assert process.poll() is None, "the server stopped"
        try:
            fetch(f"{address}/apps")
        except OSError:
            time.sleep(0.2)
        else:
            return address
    raise TimeoutError("the server did not start")


@contextmanager
def chromium():
    """The one in SDNLAB_CHROMIUM, on the PATH, or installed by Playwright. None without any."""
    named = os.environ.get("SDNLAB_CHROMIUM") or next(
        filter(None, map(shutil.which, BROWSERS)), None
    )
    with sync_playwright() as playwright:
        executable = named or playwright.chromium.executable_path
        if not Path(executable).exists():
            yield None
            return
        with playwright.chromium.launch(
            executable_path=executable, args=["--disable-quic"]
        ) as browser:
            yield browser


def on_canvas(canvas, point, size=1.0, corner=(0, 0)):
    """On screen, a point of the unit square, y up, drawn `size` of the canvas across."""
    box = canvas.bounding_box()
    side = min(box["width"], box["height"])
    left, top = box["x"] + (box["width"] - side) / 2, box["y"] + (box["height"] - side) / 2
    return left + side * (corner[0] + size * point[0]), top + side * (
        corner[1] + size * (1 - point[1])
    )


def draw(canvas, strokes, *, steps=2, lift=True, **placing):
    mouse = canvas.page.mouse
    for stroke in strokes:
        first, *rest = (on_canvas(canvas, point, **placing) for point in stroke)
        mouse.move(*first)
        mouse.down()
        for point in rest:
            mouse.move(*point, steps=steps)
        if lift:
            mouse.up()


def canvas(page):
    return page.get_by_label("Drawing canvas")


def press(page, name):
    page.get_by_role("button", name=name).click()


def reach_frame(page, index):
    page.wait_for_function(f"document.getElementById('scrub').valueAsNumber >= {index}")


def downloaded(page, button):
    with page.expect_download(timeout=90_000) as download:
        press(page, button)
    return Path(download.value.path())


def picture(locator):
    locator.page.evaluate("new Promise(requestAnimationFrame)")
    return locator.evaluate("canvas => canvas.toDataURL()")


def drop(page, name, content):
    content = content if isinstance(content, bytes) else content.encode()
    page.get_by_label("Open a file").set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": content}
    )
