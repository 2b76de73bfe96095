"""`sdnlab serve` opens the labs on this computer or to a classroom."""

import argparse
import os
import re
import socket
import sys
from ipaddress import IPv4Address

from sdnlab.bundled import APPS
from sdnlab.cli.options import add_device, whole
from sdnlab.devices import choose_device
from sdnlab.errors import InputError

_VIRTUAL = ("docker", "br-", "veth", "virbr", "vbox", "vmnet", "vethernet", "tun", "utun")
MOST_PROCESSES = 4
"""A classroom gets at most this many processes unasked, since each takes memory of its own."""


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=whole(1, 65535), default=5006)
    add("--classroom", action="store_true", help="let everyone on the network in, with no login")
    add("--host", metavar="NAME", help="with --classroom, the name or address that students use")
    add(
        "--allow-origin",
        action="append",
        type=_origin,
        default=[],
        metavar="ADDRESS",
        help="also answer to this name, such as a proxy's https://labs.example.edu (repeatable)",
    )
    add(
        "--num-procs",
        type=whole(1, 64),
        metavar="N",
        help=f"the processes that serve; for a classroom, one a core up to {MOST_PROCESSES}",
    )
    add("--data", metavar="PATH", help="a copy of ModelNet, or other 3-D shapes, to browse")
    add("--show", action="store_true", help="open a browser")
    add_device(parser)


def run(args: argparse.Namespace) -> int:
    from panel.command import main as panel  # the other commands run without Panel

    from sdnlab.lab.inputs.examples import local_shapes
    from sdnlab.lab.server.origins import answer_only_to
    from sdnlab.lab.server.startup import prepare_to_fork

    if args.host and not args.classroom:
        raise InputError("--host goes with --classroom")
    os.environ["SDNLAB_DEVICE"] = str(device := choose_device(args.device))
    processes = args.num_procs or (classroom_processes(device.type) if args.classroom else 1)
    if processes > 1 and (device.type != "cpu" or not hasattr(os, "fork")):
        raise InputError("--num-procs needs --device cpu, and Linux or macOS")
    if args.data:
        os.environ["SDNLAB_DATA"] = args.data
        local_shapes()  # now, so that a fault in the data is reported before anything starts
    hosts, address = ["localhost", "127.0.0.1"], "0.0.0.0" if args.classroom else "127.0.0.1"
    if args.classroom:
        public = [args.host, *network_addresses()] if args.host else network_addresses()
        _announce([f"http://{host}:{args.port}/apps" for host in public])
        name = socket.gethostname().lower()
        hosts += [*public, address, name, f"{name.removesuffix('.local')}.local"]
    hosts += [origin for origin in args.allow_origin if ":" not in origin]
    origins = [f"{host.lower()}:{args.port}" for host in hosts] + args.allow_origin
    answer_only_to(origins)
    sys.argv = ["panel", "serve", str(APPS), f"--address={address}", f"--port={args.port}"]
    sys.argv += [f"--allow-websocket-origin={origin}" for origin in origins]
    if args.show:
        sys.argv.append("--show")
    if processes > 1:
        sys.argv.append(f"--num-procs={processes}")
        prepare_to_fork()
    panel()
    return 0


def classroom_processes(device: str = "cpu") -> int:
    """Return one for each core. Only on Linux, and without a card, is it safe to fork torch."""
    if sys.platform != "linux" or device != "cpu":
        return 1
    return min(len(os.sched_getaffinity(0)), MOST_PROCESSES)


def _origin(text: str) -> str:
    """Parse an origin as a browser names it, without the scheme or a default port."""
    shape = r"(?:https?://)?([a-z0-9_.-]+)(?::(\d{1,5}))?(?:/.*)?"
    if not (found := re.fullmatch(shape, text.strip().lower())) or int(found[2] or 0) > 65535:
        raise argparse.ArgumentTypeError(
            "needs one name or IPv4 address, such as labs.example.edu or https://labs.example.edu:8443"
        )
    usual = {"http": ["80"], "https": ["443"]}.get(text.lower().partition("://")[0], ["80", "443"])
    return found[1] if found[2] in (None, *usual) else f"{found[1]}:{int(found[2])}"


def network_addresses() -> list[str]:
    """Return this computer's IPv4 addresses, the likeliest to be the classroom's first."""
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

    from sdnlab.lab.concurrency import store

    if not links:
        raise InputError("this computer is on no network: join the classroom's, or start a hotspot")
    os.environ["SDNLAB_CLASSROOM"] = links[0]  # for the home page
    print("The labs are open to everyone on this network, with no login. Students go to\n")
    print(f"    {links[0]}\n")
    segno.make(links[0], micro=False).terminal(compact="utf" in (sys.stdout.encoding or "").lower())
    if others := links[1:]:
        print(f"\nIf that is the wrong network, try {' or '.join(others)}")
    print(f"\nRooms, with their drawings and models, are kept for {store.ROOM_DAYS} days in")
    print(store.path())
    print("\nThe home page shows this code too. Ctrl-C closes the labs.\n", flush=True)
