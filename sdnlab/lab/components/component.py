"""A Panel component that talks to its script by messages.

Panel holds a parameter's change back for 50 ms, which a pointer cannot wait for. A message goes at
once, and the script sends its next only when this one has been answered.
"""

import base64
import inspect
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.resources import files
from typing import Any, ClassVar

import panel as pn
import param
from panel.custom import JSComponent

from sdnlab.lab.components import patches, wire
from sdnlab.lab.concurrency import budget

MAX_MESSAGE = 4 << 20
"""Characters. A file comes in pieces of less."""

MAX_WAITING = 16
"""Messages that one component may have unanswered."""

_LONG, _SECONDS_EACH = 100_000, 2e-8  # characters of a message that is charged for, and their cost

log = logging.getLogger(__name__)


def script(name: str) -> tuple[str, Any]:
    """Return a component's `_esm` and `_importmap`: a module of `scripts/` and its imports."""
    return f'export {{render}} from "sdnlab/{name}"', {"imports": _modules(name)}


def _modules(name: str) -> dict[str, str]:
    source = (files(__package__) / f"scripts/{name}.js").read_bytes()
    found = {f"sdnlab/{name}": "data:text/javascript;base64," + base64.b64encode(source).decode()}
    for other in re.findall(rb'^import .* "sdnlab/(\w+)"', source, re.M):
        found |= _modules(other.decode())
    return found


class Component(JSComponent):
    """The script's `ask(KIND, values)` calls `_on_KIND`, and its `listen` hears `_tell`.

    If the handler returns a float, so does `ask`.
    """

    __abstract = True
    _synced: ClassVar[tuple[str, ...]] = ()
    """The parameters that Panel keeps in step with the script. The others go by message."""

    def __init_subclass__(cls) -> None:
        own = {k: v for k, v in vars(cls).items() if isinstance(v, param.Parameter)}
        cls._rename = {name: None for name in own if name not in cls._synced}
        for name in cls._rename:
            own[name].precedence = -1

    def __init__(self, **params: Any):
        super().__init__(**params)
        self._heard, self._waiting = False, 0
        self._told: dict[str, object] = {}
        patches.apply()

    @property
    def on_page(self) -> bool:
        return self._heard and bool(self._models)

    def _shown(self) -> dict[str, object]:
        """Return the state that the script keeps a copy of."""
        return {}

    def _show(self, *_: object) -> None:
        """Send what has changed of it."""
        if self._heard:
            now = self._shown()
            changes = {k: v for k, v in now.items() if k not in self._told or self._told[k] != v}
            self._told = now
            self._tell(**changes)

    def _tell(self, **message: object) -> None:
        if message and self._heard:
            self._send_msg(wire.encode(message))

    def _on_hello(self) -> None:
        self._heard, self._told = True, {}
        self._show()

    def _handle_msg(self, data: Any) -> None:
        """Act at once. Panel would start a coroutine late, which the next button could overtake."""
        if self._waiting >= MAX_WAITING or not isinstance(data, str) or len(data) > MAX_MESSAGE:
            return
        self._waiting, number, outcome = self._waiting + 1, None, None
        with self._logging_faults():
            message = json.loads(data)
            number = str(message["id"])
            outcome = getattr(self, f"_on_{message['kind']}")(**message["values"])
        pn.state.execute(partial(self._answer, number, outcome, len(data)))

    async def _answer(self, number: str | None, outcome: Any, size: int) -> None:
        try:
            with self._logging_faults():
                outcome = await outcome if inspect.isawaitable(outcome) else outcome
            if size > _LONG:
                (own := budget.allowance()).charge(size * _SECONDS_EACH)
                await own.wait()
        finally:
            self._waiting -= 1
            self._tell(done=number, reply=outcome if isinstance(outcome, float) else None)

    @contextmanager
    def _logging_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            log.exception("%s failed to answer its page", type(self).__name__)
