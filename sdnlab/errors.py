"""The one error that users are meant to read."""


class InputError(ValueError):
    """A cloud, file or setting cannot be used. The message names the cause, in plain text."""
