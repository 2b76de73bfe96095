"""The one error that users are meant to read."""

from typing import Self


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
        """The reader's options that could mend it, such as "decimal" or "columns"."""
        return options_of(self.args[0]) if self.args else ()

    def within(self, place: object) -> "InputError":
        """The same error, said of a file or a part of one."""
        return InputError(Advice(f"{place}: {self}", *self.options))


def options_of(message: object) -> tuple[str, ...]:
    return message.options if isinstance(message, Advice) else ()
