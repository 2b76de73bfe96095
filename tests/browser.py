"""A real server and a real Chromium, for tests and benchmarks."""

import asyncio
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
from playwright.sync_api import sync_playwright

from run import BROWSERS

READY = "The presets are ready"
CLASSROOM = "class.test"
"""To the tests' Chromium, a name for loopback that is no secure origin."""
# What Tornado and Bokeh log when a page closes while Panel writes to it.
_LEFT_MID_MESSAGE = (
    r"Task exception was never retrieved\n(?:(?!\d{4}-).*\n)*?\S*WebSocketClosedError"
    r"|Traceback.*\n(?:  .*\n)*?.*notify_connection_lost.*\n(?:  .*\n)*AssertionError"
)
ROOT = Path(__file__).parent.parent
PANEL_SERVE = [sys.executable, "-m", "panel", "serve", "apps/", "--address", "127.0.0.1"]
# Holds back all that the components say to the server, as a slow network would.
HOLD = """
const [send, held] = [WebSocket.prototype.send, []]
let holding = false
WebSocket.prototype.send = function (message) {
  holding ||= String(message).includes("PATCH-DOC")
  holding ? held.push(() => send.call(this, message)) : send.call(this, message)
}
window.release = () => {
  WebSocket.prototype.send = send
  for (const go of held) go()
}"""


def run_apart(coroutine):
    """In a thread, since Playwright's event loop may be running in this one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, coroutine).result()


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=60) as response:
        return response.read().decode()


def pip(*arguments):
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *offline], check=True)


def install(source, site):
    """A copy of sdnlab in `site`. It is lent our compiled loops, which take a minute to make."""
    pip("install", source, "--target", site)
    for cached in (ROOT / "sdnlab").rglob("*.nb[ci]"):
        copy = site / cached.relative_to(ROOT)
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(cached, copy)
    for ours in (ROOT / "sdnlab/kernels").rglob("*.py"):
        theirs = site / ours.relative_to(ROOT)
        if theirs.exists() and theirs.read_bytes() == ours.read_bytes():
            shutil.copystat(ours, theirs)  # numba knows a source by its time
    return site


@contextmanager
def serving(command=PANEL_SERVE, cwd=ROOT, until="", port=None, path="/apps", **environment):
    """Runs a server on a free port, and gives its address once its log holds `until`.

    A traceback in the log is a failure. It warms up only if its presets are waited for.
    It starts with no rooms or runs, unless it is given a `SDNLAB_STATE`.
    """
    environment = {"SDNLAB_PRESETS": str(int(until == READY)), **environment}
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = port or probe.getsockname()[1]
    with tempfile.TemporaryFile("a+") as log, tempfile.TemporaryDirectory() as state:
        process = psutil.Popen(
            [*command, "--port", str(port)],
            cwd=cwd,
            env=os.environ | {"SDNLAB_STATE": state} | environment,
            stdout=log,
            stderr=log,
        )
        try:
            address = _when_up(f"http://localhost:{port}", path, process)
            while log.seek(0) or until not in log.read():
                assert process.poll() is None, "the server stopped"
                time.sleep(0.5)
            yield address
        finally:
            kill(process)
            log.seek(0)
            text = log.read()
            assert "Traceback" not in re.sub(_LEFT_MID_MESSAGE, "", text), text


def kill(process):
    """The server, and then the processes that it forked."""
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


def _when_up(address, path, process):
    for _ in range(2400):
        assert process.poll() is None, "the server stopped"
        try:
            fetch(address + path)
        except OSError:
            time.sleep(0.05)
        else:
            return address
    raise TimeoutError("the server did not start")


@contextmanager
def chromium():
    """The one in SDNLAB_CHROMIUM, on the PATH, or installed by Playwright. None without any.

    The headless shell goes first, since it opens a page in half the time of a whole browser.
    """
    on_the_path = filter(None, map(shutil.which, ("chromium-headless-shell", *BROWSERS)))
    named = os.environ.get("SDNLAB_CHROMIUM") or next(on_the_path, None)
    with sync_playwright() as playwright:
        executable = named or playwright.chromium.executable_path
        if not Path(executable).exists():
            yield None
            return
        mapped = f"--host-resolver-rules=MAP {CLASSROOM} 127.0.0.1"
        flags = ["--disable-quic", "--no-proxy-server", mapped]
        with playwright.chromium.launch(executable_path=executable, args=flags) as browser:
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


def choose(page, name):
    page.get_by_role("radio", name=name, exact=True).click()


def slider(page, name):
    return page.get_by_role("slider", name=name, exact=True)


def slide(page, name, value):
    """As a drag to exactly that value would. A logarithmic slider takes the logarithm."""
    slider(page, name).evaluate(
        """(handle, value) => {
          const {host} = handle.getRootNode()
          Bokeh.index.query_one((view) => view.el === host).model.value = value
        }""",
        value,
    )


def ready(page):
    """Looks at each frame, where a selector would be looked for only twice a second."""
    page.wait_for_function("'connected' in document.documentElement.dataset", timeout=60_000)
    return page


def eventually(read, seconds=30):
    """The first true thing that `read` gives."""
    deadline = time.monotonic() + seconds
    while not (found := read()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def linked(page, name):
    """A value in the address bar now. `page.url` moves only while Playwright is being called."""
    return page.evaluate("(name) => new URLSearchParams(location.search).get(name)", name)


def playhead(page):
    return int(page.get_by_role("slider", name="Time").input_value())


def reach_frame(page, index):
    eventually(lambda: playhead(page) >= index, 90)


def pause_past(page, index):
    """Pause at or after a frame, from within the page, so that a short run cannot end first."""
    page.get_by_role("slider", name="Time").evaluate(
        """async (time, index) => {
          const until = Date.now() + 90_000
          while (time.valueAsNumber < index) {
            if (Date.now() > until) throw new Error(`the run stayed at frame ${time.value}`)
            await new Promise(requestAnimationFrame)
          }
          time.parentNode.querySelector(".icon-pause").click()
        }""",
        index,
    )


def curve(page, name):
    """The heights that a chart's series shows."""
    find = "Bokeh.documents.map((doc) => doc.get_model_by_name(name)).find(Boolean)"
    return page.evaluate(f"(name) => [...{find}?.data_source.data.y ?? []]", name)


def downloaded(page, button):
    with page.expect_download(timeout=90_000) as download:
        press(page, button)
    return Path(download.value.path())


def picture(locator):
    locator.page.evaluate("new Promise(requestAnimationFrame)")
    return locator.evaluate("canvas => canvas.toDataURL()")


@contextmanager
def repainting(locator):
    before = picture(locator)
    yield
    eventually(lambda: picture(locator) != before)


def drop(page, name, content, button="Open a file"):
    content = content if isinstance(content, bytes) else content.encode()
    page.get_by_label(button).set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": content}
    )
