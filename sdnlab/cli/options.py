"""Argument types and flags that several commands share."""

import argparse
from collections.abc import Callable


def whole(least: int, most: int = 2**31 - 1) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"needs a whole number from {least} to {most:,}")
        return int(text)

    return convert


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", help="cuda, mps or cpu (default: the first that is there)")


def add_farthest(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--farthest", action="store_true", help="sample ModelNet's meshes by farthest points"
    )
