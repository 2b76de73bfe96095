"""Argument types and flags that several commands share."""

import argparse
import math
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from sdnlab.devices import CPU, choose_device, device_for, is_auto
from sdnlab.errors import InputError


def whole(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"needs a whole number from {least} to {most:,}")
        return int(text)

    return convert


def positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < (number := float(text)) < math.inf:
            return number
    raise argparse.ArgumentTypeError("needs a positive number")


class StoreOnce(argparse.Action):
    """Stores a flag's value, and refuses a second one, which would silently replace the first."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        args: argparse.Namespace,
        value: object,
        flag: str | None = None,
    ) -> None:
        if getattr(args, self.dest) not in (None, value):
            cure = ": join them with a comma" if self.metavar == "A,B" else ", and takes one value"
            parser.error(f"{flag} is given twice{cure}")
        setattr(args, self.dest, value)


def refuse(args: argparse.Namespace, flags: Iterable[str], case: str) -> None:
    """Raise an `InputError` if one of these flags, which would have no effect, was given.

    One that was not given is None.
    """
    for name in flags:
        if (value := getattr(args, name)) is not None:
            flag = ("no-" if value is False else "") + name.replace("_", "-")
            raise InputError(f"--{flag} does not go with {case}")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        default="auto",
        help="cuda, cuda:N, mps or cpu (default: auto, which takes a GPU where that is faster)",
    )


def check_device(args: argparse.Namespace) -> None:
    """Refuse an unusable `--device` before any file is read.

    "auto" needs no check, and may never start a card.
    """
    if not is_auto(args.device):
        choose_device(args.device)


def place_model(model: Any, args: argparse.Namespace, sizes: Iterable[int], calls: int = 1) -> None:
    """Move a model to the card, if that is quicker for so many calls on clouds of these sizes.

    A cloud that the model merges counts as the few atoms that are left, since the CPU merges it.
    """
    most = model.most_atoms if getattr(model, "merges", False) else sys.maxsize
    points = sum(min(size, most) for size in sizes)
    if (device := device_for(args.device, points=points, steps=calls)) != CPU:
        model.to(device)
