"""A lab's settings as plain values, and the kinds of parameter that a link cannot hold."""

from collections.abc import Iterable, Mapping
from typing import Any

import param


class File(param.Parameter):
    """A parameter that holds a `DroppedFile`, or None. A link says only that there was one."""


class PythonOnly(param.Parameter):
    """A parameter that holds an object which only Python can give, such as a network."""


class Output(param.Parameter):
    """A parameter that holds what the lab has computed. It is in no link and no step of Undo."""


class Settings:
    """A lab's parameters at one moment, as attributes. A thread can read them in safety."""

    def __init__(self, values: Mapping[str, object]):
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the lab has no parameter {name!r}")

    def values(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    @property
    def is_own(self) -> bool:
        """Whether the visitor has given a model of her own."""
        return bool(self.trained) or self.network is not None
