"""Open the labs: on this computer alone, or with --classroom to its network."""

import argparse
import os
import socket
import sys
from ipaddress import IPv4Address

from sdnlab.bundled import APPS
from sdnlab.cli.options import whole
from sdnlab.errors import InputError

_VIRTUAL = ("docker", "br-", "veth", "virbr", "vbox", "vmnet", "vethernet", "tun", "utun")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=whole(1, 65535), default=5006)
    add("--classroom", action="store_true", help="let everyone on the network in, with no login")
    add("--host", metavar="NAME", help="with --classroom, the name or address that students use")
    add("--data", metavar="PATH", help="a copy of ModelNet, or other 3-D shapes, to browse")
    add("--show", action="store_true", help="open a browser")


def run(args: argparse.Namespace) -> int:
    from panel.command import main as panel  # the other commands run without Panel

    from sdnlab.lab.common.examples import local_shapes

    if args.host and not args.classroom:
        raise InputError("--host goes with --classroom")
    if args.data:
        os.environ["SDNLAB_DATA"] = args.data
        local_shapes()  # now, so that a fault in the data is reported before anything starts
    hosts = ["localhost", "127.0.0.1"]
    if args.classroom:
        public = [args.host] * bool(args.host) + network_addresses()
        _announce([f"http://{host}:{args.port}/apps" for host in public])
        name = socket.gethostname().lower()
        hosts += [*public, name, f"{name.removesuffix('.local')}.local"]
    address = "0.0.0.0" if args.classroom else "127.0.0.1"
    sys.argv = ["panel", "serve", str(APPS), f"--address={address}", f"--port={args.port}"]
    sys.argv += [f"--allow-websocket-origin={host}:{args.port}" for host in hosts]
    sys.argv += ["--show"] * args.show
    panel()
    return 0


def network_addresses() -> list[str]:
    """This computer's IPv4 addresses, the likeliest to be the classroom's first."""
    import psutil

    running = {name for name, state in psutil.net_if_stats().items() if state.isup}
    found = [
        (name.lower().startswith(_VIRTUAL), IPv4Address(link.address))
        for name, links in psutil.net_if_addrs().items()
        for link in links
        if name in running and link.family == socket.AF_INET
    ]
    found.sort(key=lambda pair: (pair[0], pair[1].is_link_local, not pair[1].is_private))
    return [str(address) for _, address in found if not address.is_loopback]


def _announce(links: list[str]) -> None:
    import segno

    if not links:
        raise InputError("this computer is on no network: join the classroom's, or start a hotspot")
    os.environ["SDNLAB_CLASSROOM"] = links[0]  # for the home page
    print("The labs are open to everyone on this network, with no login. Students go to\n")
    print(f"    {links[0]}\n")
    segno.make(links[0], micro=False).terminal(compact="utf" in (sys.stdout.encoding or "").lower())
    if others := links[1:]:
        print(f"\nIf that is the wrong network, try {' or '.join(others)}")
    print("\nThe home page shows this code too. Ctrl-C closes the labs.\n", flush=True)
