"""Run by `panel serve apps/` once, at start-up."""

from sdnlab.lab import prepare_server


def on_server_loaded(server_context: object) -> None:
    prepare_server()
