"""The table of a visitor's runs.

Panel's Tabulator loads an extension, and leaves sorting by a click to mix scores that cannot be
compared. This one also hands over the key that tells whose runs they are.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from sdnlab.lab.components.component import Component, script
from sdnlab.lab.components.style import sheet


class RunTable(Component):
    """`shown` gives the order of the rows, and each row under its id, so only changes are sent."""

    _esm, _importmap = script("runs")
    _stylesheets: ClassVar = [sheet("runs")]

    def __init__(self, shown: Callable[[], dict[str, object]], **handlers: Callable[..., Any]):
        super().__init__(sizing_mode=None, margin=0)
        vars(self).update({f"_on_{kind}": each for kind, each in handlers.items()}, _shown=shown)

    def update(self) -> None:
        self._show()
