"""How every command prints: answers as JSON, and errors and warnings as plain lines."""

import argparse
import json
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from sdnlab.errors import InputError, InputWarning


def is_leader() -> bool:
    """Return whether this process prints: of those that `torchrun` starts, only the first does."""
    return os.environ.get("RANK", "0") == "0"


def as_json(record: dict[str, Any]) -> str:
    try:
        return json.dumps(record, allow_nan=False)
    except ValueError:
        raise InputError("the result overflows: the values are too large") from None


def error_text(error: Exception) -> str:
    """Return an error's message, followed by the flags of the options that could mend it."""
    flags = [f"--{name}" for name in getattr(error, "options", ()) if f"--{name}" not in str(error)]
    return f"{error} (see {' and '.join(flags)})" if flags else str(error)


def report_error(path: str, error: InputError, args: argparse.Namespace) -> None:
    if args.json:
        print(as_json({"file": path, "error": error_text(error)}), flush=True)
    else:
        print(f"{path}: {error_text(error)}", file=sys.stderr)


def report_warnings(path: str, messages: Iterable[str]) -> None:
    for message in messages:
        print(f"{path}: warning: {message}", file=sys.stderr)


@contextmanager
def warnings_about(subject: str) -> Iterator[None]:
    """Print each of the library's warnings in this context once, under the subject's name."""
    usual, said = warnings.showwarning, set[str]()

    def show(message: Warning | str, category: type[Warning], *rest: Any) -> None:
        if not issubclass(category, InputWarning):
            usual(message, category, *rest)
        elif str(message) not in said and is_leader():
            said.add(str(message))
            report_warnings(subject, [str(message)])

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield
