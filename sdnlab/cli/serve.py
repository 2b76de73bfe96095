"""Open the labs, on this computer alone."""

import argparse
import os
import sys

from sdnlab.bundled import APPS
from sdnlab.cli.options import whole


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=whole(1, 65535), default=5006)
    add("--data", metavar="PATH", help="a copy of ModelNet, or other 3-D shapes, to browse")
    add("--show", action="store_true", help="open a browser")


def run(args: argparse.Namespace) -> int:
    from panel.command import main as panel  # the other commands run without Panel

    from sdnlab.lab.gallery import local_shapes

    if args.data:
        os.environ["SDNLAB_DATA"] = args.data
        local_shapes()  # now, so that a fault in the data is reported before anything starts
    origins = [
        f"--allow-websocket-origin={host}:{args.port}" for host in ("localhost", "127.0.0.1")
    ]
    sys.argv = ["panel", "serve", str(APPS), "--address=127.0.0.1", f"--port={args.port}", *origins]
    sys.argv += ["--show"] * args.show
    panel()
    return 0
