"""The names that a server answers to, and the reason that a refused visitor is given.

A list of origins alone keeps no one out: a foreign page can have its own name resolve to this
computer, and Tornado lets in any socket whose `Origin` equals its `Host`. So `sdnlab serve` looks
at the `Host` of every request too.
"""

import logging
from collections.abc import Iterable
from functools import lru_cache

from bokeh.server.tornado import BokehTornado
from bokeh.server.util import check_allowlist
from bokeh.settings import settings
from tornado.httputil import HTTPServerRequest, split_host_and_port

log = logging.getLogger(__name__)

_names: set[str] = set()  # none under `panel serve`, which answers to any


def answer_only_to(origins: Iterable[str]) -> None:
    """Answer only to these names, at any port: a tunnel or a proxy may have its own."""
    _names.update(split_host_and_port(origin)[0] for origin in origins)


def answer(server: BokehTornado, request: HTTPServerRequest) -> tuple[int, str] | None:
    """Return a status and a text, unless the request goes its usual way."""
    if _names and request.host_name not in _names:
        return 403, _logged(_advice("This server does not answer to the name", request.host))
    if request.path.endswith("/apps/refusal"):  # a script cannot see why its socket failed
        asked = request.query_arguments.get("origin", [b""])[-1].decode(errors="replace")
        return 200, _refusal(server, request, asked)
    if _names and request.headers.get("Upgrade", "").lower() == "websocket":
        origin = request.headers.get("Origin", f"//{request.host}")  # no browser, if it has none
        if reason := _refusal(server, request, origin):
            return 403, _logged(reason)
    return None


def _refusal(server: BokehTornado, request: HTTPServerRequest, origin: str) -> str:
    """Return why a page from this origin gets no socket, or "" if it gets one."""
    place = origin.lower().rpartition("//")[2]
    allowed = list(settings.allowed_ws_origin() or server.websocket_origins)
    if place == request.host.lower() or check_allowlist(place, allowed):
        return ""
    return _advice("This server takes no connections from pages at", place)


def _advice(refusal: str, place: str) -> str:
    flag = "--allow-origin" if _names else "--allow-websocket-origin"
    place = "".join(filter(str.isprintable, place[:260]))
    return f"{refusal} {place}. If that is yours, start the server with {flag} {place}"


@lru_cache(maxsize=256)
def _logged(reason: str) -> str:
    """Log a reason once, however often a page asks, and return it."""
    log.warning("Refused a connection. %s", reason)
    return reason
