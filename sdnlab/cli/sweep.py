"""The `sdnlab sweep` command."""

import argparse
import re
from dataclasses import fields
from typing import Any

from sdnlab.cli import runs, train
from sdnlab.cli.data import tell
from sdnlab.cli.options import check_device, whole
from sdnlab.errors import InputError
from sdnlab.models import load_as
from sdnlab.training import Plan
from sdnlab.training.comparison import DEFAULT, Summary
from sdnlab.training.sweep import Sweep, grid

_SETTINGS = {
    field.name: field.default for field in fields(Plan) if field.name not in ("task", "seed")
}


def configure(parser: argparse.ArgumentParser) -> None:
    train.configure(parser)
    add = parser.add_argument_group("the sweep").add_argument
    add(
        "--vary",
        action="append",
        default=[],
        metavar="SETTING=A,B",
        help=f"a setting's values, of which one may be {DEFAULT}; may be repeated",
    )
    add("--seeds", type=whole(1, 1000), default=3, metavar="N", help="for each (default: 3)")
    add("--workers", type=whole(1, 1024), metavar="N", help="runs at once (default: one a core)")


def run(args: argparse.Namespace) -> int:
    check_device(args)
    if args.overwrite:
        raise InputError("a sweep replaces no run: add --resume to go on, or choose another folder")
    plan = train.plan_of(args)
    plans = grid(plan, _varied(args), args.seeds)
    start = load_as(plan.spec.model, args.start) if args.start else None
    data = train.read_data(args, plan, start, {})
    is_inked = isinstance(data, list) and any(each.kind == "pen" for each in data)
    if is_inked and any(p.augments("inkings") != plan.augments("inkings") for p in plans.values()):
        raise InputError("inkings are part of the data, so a sweep cannot switch them off for some")
    notes = dict.fromkeys(plans, train.notes_of(args))
    sweep = Sweep(plans, data, args.out, start, notes, device=args.device)
    done: list[Summary] = []
    try:
        for each in sweep.run(resume=args.resume, workers=args.workers):
            done.append(each)
            tell(f"{len(done)} of {len(plans)}: {each.folder.name}: {runs.outcome(each)}")
    except KeyboardInterrupt:
        raise KeyboardInterrupt("the runs so far are saved: add --resume to go on") from None
    runs.show(sorted(done, key=lambda each: each.folder), args)
    return 0 if any(each.is_finished for each in done) else 1


def _varied(args: argparse.Namespace) -> dict[str, list[Any]]:
    """Return each `--vary` as a field of `Plan` and its values, read as its flag reads them."""
    parser = argparse.ArgumentParser(exit_on_error=False, allow_abbrev=False)
    train.configure(parser)

    def value(name: str, word: str) -> Any:
        if word == DEFAULT:
            return _SETTINGS[name]
        if _SETTINGS[name] is False and word in ("true", "false"):
            return word == "true"
        flag = f"--{name.replace('_', '-')}={word}"
        try:
            return getattr(train.plan_of(parser.parse_args([args.task, "--out=.", flag])), name)
        except argparse.ArgumentError as error:
            raise InputError(f"--vary {flag[2:]}: {error.message}") from None

    found: dict[str, list[Any]] = {}
    for given in args.vary:
        flag, _, words = given.partition("=")
        if (name := flag.strip("- ").replace("-", "_")) not in _SETTINGS or not words:
            known = ", ".join(name.replace("_", "-") for name in _SETTINGS)
            raise InputError(f"--vary takes SETTING=A,B, not {given!r}. The settings are {known}")
        if getattr(args, name) not in (None, _SETTINGS[name]):
            raise InputError(f"{flag} is both set and varied: leave out --{flag}")
        outside_brackets = r",(?![^()]*\))"
        values = [value(name, word.strip()) for word in re.split(outside_brackets, words)]
        found[name] = [*dict.fromkeys([*found.get(name, []), *values])]
    return found
