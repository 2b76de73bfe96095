"""Run by `panel serve apps/` at start-up, and before each visitor's session is made."""

from tornado.httputil import HTTPServerRequest

from sdnlab.lab import prepare_server
from sdnlab.lab.server.pages import token_payload


def on_server_loaded(server_context: object) -> None:
    prepare_server(server_context)


def process_request(request: HTTPServerRequest) -> dict[str, object]:
    return token_payload(request)
