"""The dashboards. A lab holds state and draws; whatever it computes is a library call."""

from sdnlab.lab.server import prepare_server
from sdnlab.lab.shell import open_page

__all__ = ["open_page", "prepare_server"]
