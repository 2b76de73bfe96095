"""The `sdnlab` command. A subcommand is a module with a docstring, `configure` and `run`."""

import argparse
import atexit
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from sdnlab.cli import classify, distance, evaluate, flock, flow, info, serve, train
from sdnlab.cli.printing import as_json, warnings_about
from sdnlab.errors import InputError, enough_memory
from sdnlab.training.team import is_leader
from sdnlab.transport import is_solving

COMMANDS = (serve, info, classify, distance, flock, flow, train, evaluate)


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows redirects in a code page without Greek
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        with warnings_about("sdnlab"), enough_memory():
            return args.run(args)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, OSError) as error:
        if args.json:
            print(as_json({"error": str(error)}))
        else:
            print(f"sdnlab: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interruption:
        if str(interruption) and is_leader():
            print(f"sdnlab: {interruption}", file=sys.stderr)
        atexit.register(_leave_the_solver)
        return 130


def _leave_the_solver() -> None:
    """An orderly exit would share the processor with it for seconds."""
    if is_solving():
        sys.stdout.flush()
        os._exit(130)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "sdnlab", description="Neural networks on probability measures.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"sdnlab {version('sdnlab')}")
    parser.set_defaults(json=False)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for module in COMMANDS:
        name, summary = module.__name__.rpartition(".")[2], module.__doc__
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.configure(command)
        command.set_defaults(run=module.run)
        if module is not serve:
            command.add_argument("--json", action="store_true", help="print one object a line")
    return parser
