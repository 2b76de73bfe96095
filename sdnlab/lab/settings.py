"""A lab's settings as plain values, and the labs' own kinds of parameter."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import param


class File(param.Parameter):
    """A parameter that holds a `DroppedFile`, or None. A link says only that there was one."""


class ModelKey(param.String):
    """A parameter that holds the key of a model on the server. The browser may keep its file."""

    def __init__(self, doc: str):
        super().__init__("", regex=r"^[A-Za-z0-9_-]{0,32}\Z", doc=doc)


class PythonOnly(param.Parameter):
    """A parameter that holds an object which only Python can give, such as a network."""


class Output(param.Parameter):
    """A parameter that holds what the lab has computed. It is in no link and no step of Undo."""


class Encoded(param.String):
    """A parameter that holds text which `decode` can read. It raises ValueError for any other."""

    __slots__ = ("decode",)

    def __init__(self, default: str, decode: Callable[[str], object], **params: Any):
        self.decode = decode
        super().__init__(default, **params)

    def _validate(self, value: Any) -> None:
        super()._validate(value)
        self.decode(value)


class Settings:
    """A lab's parameters at one moment, as attributes. A thread can read them in safety."""

    def __init__(self, values: Mapping[str, object]):
        vars(self).update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the lab has no parameter {name!r}")

    def values(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def replace(self, **changes: object) -> Self:
        return type(self)(vars(self) | changes)

    @property
    def is_own(self) -> bool:
        """Whether the visitor has given a model of her own."""
        return bool(self.trained) or self.network is not None
