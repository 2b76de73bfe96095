"""The names that `sdnlab serve` answers to, and what a refused visitor is told."""

import re
import socket
import socketserver
import sys
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from sdnlab.lab.inputs.strokes import MAX_SAMPLES, encode
from tests.browser import eventually, ready, serving

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "c2RubGFiIHRlc3Qga2V5IQ==",
}


@contextmanager
def proxy():
    """On loopback. As nginx does by default, it names its `target` port in `Host`, and refuses
    a request with a line of over 8 kB."""

    class Passing(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", self.server.target)) as server:
                threading.Thread(target=self.copy, args=(server, self.request), daemon=True).start()
                self.copy(self.request, server)

        def copy(self, source, sink):
            host = b"\nHost: 127.0.0.1:%d" % self.server.target
            with suppress(OSError):
                while data := source.recv(1 << 16):
                    if data.startswith(b"GET ") and max(map(len, data.split(b"\n"))) > 8192:
                        source.sendall(b"HTTP/1.1 400 Too Large\r\nContent-Length: 0\r\n\r\n")
                        break
                    sink.sendall(re.sub(rb"\nHost: \S+", host, data))
                sink.shutdown(socket.SHUT_WR)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Passing) as server:
        server.daemon_threads, server.port = True, server.server_address[1]
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def allowed():
    with proxy() as server:
        yield server


@pytest.fixture(scope="module")
def port(allowed):
    command = [sys.executable, "-m", "sdnlab", "serve", "--device", "cpu"]
    command += ["--allow-origin", "https://Labs.example/apps"]
    with serving([*command, "--allow-origin", f"localhost:{allowed.port}"]) as address:
        allowed.target = urlsplit(address).port
        yield allowed.target


def ask(port, path, **headers):
    """Always of the server on loopback, whatever name the headers give."""
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers["Content-Type"]
    finally:
        connection.close()


@pytest.mark.parametrize("name", ["localhost:9", "127.0.0.1", "LABS.example", "labs.example:8443"])
def test_it_answers_to_its_names_at_any_port(port, name):
    assert ask(port, "/apps/static/logo.svg", Host=name)[0] == 200


@pytest.mark.parametrize("path", ["/", "/apps", "/apps/static/logo.svg", "/static/js/bokeh.min.js"])
@pytest.mark.parametrize("name", ["other.example", "localhost.other.example"])
def test_any_other_name_is_refused_with_the_flag_that_adds_it(port, name, path):
    status, text, kind = ask(port, path, Host=f"{name}:{port}")
    assert (status, kind) == (403, "text/plain; charset=utf-8")
    assert text.endswith(f"--allow-origin {name}:{port}")


def test_a_socket_needs_both_a_served_name_and_an_allowed_page(port):
    rebound = f"other.example:{port}"
    for host, why in ((rebound, "to the name"), (f"localhost:{port}", "from pages at")):
        status, text, _ = ask(port, "/apps/ws", Host=host, Origin=f"http://{rebound}", **UPGRADE)
        assert (status, f"{why} {rebound}" in text) == (403, True)
    assert ask(port, "/apps/refusal?origin=https://labs.example")[:2] == (200, "")


def test_a_lab_works_behind_a_proxy_that_is_allowed_and_shows_its_device(port, allowed, browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"http://localhost:{allowed.port}/apps?lab=theory")
        expect(ready(page).get_by_role("banner")).to_contain_text("on CPU")
        expect(page.locator(".waiting")).to_be_hidden()


@pytest.mark.parametrize(("samples", "proxied"), [(1700, True), (MAX_SAMPLES, False)])
def test_a_long_drawings_link_opens_behind_a_proxy(port, allowed, browser, samples, proxied):
    """The first fits a request but not a token. The second fits neither, until it is rewritten."""
    drawing = encode([np.random.default_rng(0).uniform(-0.4, 0.4, (samples, 2))])
    first = (
        f"http://localhost:{allowed.port if proxied else port}/apps?drawing={drawing}&lab=classify"
    )
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(first)
        eventually(lambda: "?lab=classify" in ready(page).url)
        link = page.url.replace(f":{port}/", f":{allowed.port}/")
        assert drawing in link
        page = context.new_page()
        page.goto(link.replace("?", "?seed=1&"))
        eventually(lambda: "?lab=classify" in ready(page).url and drawing in page.url)


def test_behind_any_other_proxy_the_page_says_why_it_stays_empty(port, server, browser):
    flags = {port: "--allow-origin", urlsplit(server).port: "--allow-websocket-origin"}
    for target, flag in flags.items():
        with proxy() as other, browser.new_context() as context:
            other.target, page = target, context.new_page()
            page.goto(f"http://localhost:{other.port}/apps?lab=theory")
            expect(page.get_by_text(f"{flag} localhost:{other.port}")).to_be_visible()
