"""The `sdnlab` command. A subcommand is a module with `configure` and `run`.

Only the one that is asked for is imported, so that `sdnlab --help` need not wait for torch.
"""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module

from sdnlab.bundled import VERSION
from sdnlab.cli.printing import as_json, error_text, is_leader, warnings_about
from sdnlab.errors import InputError, enough_memory

COMMANDS = {
    "serve": "Open the labs: on this computer alone, or with --classroom to its network.",
    "info": "Show what is read from each file: its points, columns, bounds and mean.",
    "classify": "Classify the cloud in each file.",
    "predict": "Answer for each sample of a table or folder: a label, numbers or a cloud.",
    "distance": "Measure the Wasserstein distance between the clouds in two files.",
    "flock": "Find where the birds x,y,vx,vy in a file end up, and write their positions x,y.",
    "flow": "Move the cloud in a file down an energy or along a learnt flow, and write its end.",
    "forecast": "Foresee where the individuals in tracks go next, by a law of motion.",
    "fates": "Give each cell's chance of each fate, its ancestry and its growth, by a learnt flow.",
    "train": "Train a model, and write RUN/model.safetensors.",
    "sweep": "Train a run for each combination of some settings and each seed, and rank them.",
    "runs": "List the runs in a folder, with the best validation score first.",
    "code": "Print a run as a torch script that holds its weights.",
    "evaluate": "Score a model: on clouds with answers, on snapshots, or on simulated flocks.",
}


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Windows redirects in a code page without Greek
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    words = sys.argv[1:] if argv is None else argv
    with _imports_without_gc() if argv is None else nullcontext():
        args = _parser(words[:1]).parse_args(words)
    try:
        with warnings_about("sdnlab"), enough_memory():
            return args.run(args)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, OSError) as error:
        if args.json:
            print(as_json({"error": error_text(error)}))
        else:
            print(f"sdnlab: {error_text(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interruption:
        if str(interruption) and is_leader():
            print(f"sdnlab: {interruption}", file=sys.stderr)
        atexit.register(_leave_the_solver)
        return 130


@contextmanager
def _imports_without_gc() -> Iterator[None]:
    """Keep the collector off torch's objects, during their import and until the process ends.

    Walking over them would take a third of a short command's time.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _leave_the_solver() -> None:
    """Exit at once if the exact solver is still running.

    An orderly exit would share the processor with it for seconds.
    """
    from sdnlab.transport import is_solving

    if is_solving():
        sys.stdout.flush()
        os._exit(130)


def _parser(wanted: Container[str] = COMMANDS) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "sdnlab", description="Neural networks on probability measures.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"sdnlab {VERSION}")
    parser.set_defaults(json=False)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in [name for name in COMMANDS if name in wanted] or COMMANDS:  # help lists them all
        summary = COMMANDS[name]
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name not in wanted:
            continue
        module = import_module(f"sdnlab.cli.{name}")
        module.configure(command)
        command.set_defaults(run=module.run, command=name)
        if name != "serve":
            command.add_argument("--json", action="store_true", help="print one object a line")
    return parser
