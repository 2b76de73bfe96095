"""The one error and the one warning that users are meant to read."""

import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Self

_listener: ContextVar[list[str] | None] = ContextVar("sdnlab warnings", default=None)


class Advice(str):
    """A message that names the reader's options which could mend its cause, in `.options`."""

    options: tuple[str, ...] = ()

    def __new__(cls, text: str, *options: str) -> Self:
        advice = super().__new__(cls, text)
        advice.options = options
        return advice


class InputError(ValueError):
    """A cloud, file or setting cannot be used. The message names the cause, in plain text."""

    @property
    def options(self) -> tuple[str, ...]:
        """Return the reader's options that could mend the error, such as "decimal" or "columns"."""
        return options_of(self.args[0]) if self.args else ()

    def within(self, place: object) -> "InputError":
        """Return the same error, with the name of a file or of a part of one before its message."""
        return InputError(prefixed(place, self.args[0] if self.args else ""))


class InputWarning(UserWarning):
    """There is an answer, but a reason to doubt it, or a setting was changed to reach it."""


def warn(message: str) -> None:
    if (listener := _listener.get()) is None:
        warnings.warn(message, InputWarning, stacklevel=3)
    elif message not in listener:
        listener.append(message)


@contextmanager
def collected() -> Iterator[list[str]]:
    """Collect this thread's warnings in a list, instead of issuing them.

    `warnings.catch_warnings` would take every thread's.
    """
    mark = _listener.set(messages := list[str]())
    try:
        yield messages
    finally:
        _listener.reset(mark)


@contextmanager
def enough_memory() -> Iterator[None]:
    """Turn running out of memory, which torch reports as a `RuntimeError`, into an `InputError`."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise InputError(
            "there is not enough memory: use fewer points, a smaller batch or a smaller model"
        ) from error


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("out of memory", "not enough memory", "can't allocate memory", "bad_alloc")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def cause_of(error: BaseException) -> str:
    """Return an error's kind and the first line of its message."""
    return traceback.format_exception_only(error)[0].strip().splitlines()[0]


def prefixed(place: object, message: str) -> Advice:
    """Put the name of a file or its part before a message, and keep the message's options."""
    return Advice(f"{place}: {message}", *options_of(message))


def options_of(message: object) -> tuple[str, ...]:
    return message.options if isinstance(message, Advice) else ()
