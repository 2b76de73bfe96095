"""The answers to requests that Panel has no setting for: refusals, redirects and a lab's frame.

They reach into its server, so pyproject.toml bounds its version and tests cover each one.
"""

from typing import Any

from bokeh.server.tornado import BokehTornado
from panel.io.server import DocHandler
from panel.io.session import generate_session
from tornado.httputil import HTTPServerRequest
from tornado.web import RedirectHandler, RequestHandler

from sdnlab.lab.concurrency import priority
from sdnlab.lab.server import origins, pages

# Panel's redirect from / would lose a link's state, and from /apps/ a page's addresses would miss.
_REDIRECTS = {"/": "./apps", "/apps/": "../apps"}

_usual_handler = BokehTornado.find_handler
_usual_session: Any = DocHandler.get_session


def find_handler(server: BokehTornado, request: HTTPServerRequest, **options: Any) -> Any:
    """Return the handler of a page, a file or a socket, in place of `BokehTornado`'s method."""
    if answer := origins.answer(server, request):
        return server.get_handler_delegate(request, _Plain, {"answer": answer})
    priority.hurry()  # a class spends its first seconds on scripts and styles
    url = _REDIRECTS.get(request.path.removeprefix(server.prefix))
    if url and server.app_paths == {"/apps"}:
        redirect = {"url": url, "permanent": False}
        return server.get_handler_delegate(request, RedirectHandler, redirect)
    return _usual_handler(server, request, **options)


async def get_session(handler: Any) -> Any:
    """Answer with a lab's page but not yet its lab, since the socket may reach another process.

    Panel's `reuse_sessions` would keep the first visitor's session, and her files, for good.
    """
    app, payload = handler.application_context.application, handler._generate_token_payload()
    session = generate_session(app, handler.request, payload, initialize=False)
    return session if pages.frame(session.document) else await _usual_session(handler)


class _Plain(RequestHandler):
    """Answers in plain text, since it repeats what a stranger sent."""

    def initialize(self, answer: tuple[int, str]) -> None:
        self._status, self._text = answer

    def prepare(self) -> None:
        self.set_status(self._status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Cache-Control", "no-store")
        self.finish(self._text)
