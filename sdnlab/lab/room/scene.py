"""What a lecturer sends: a lab's settings as a link has them, and her files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sdnlab.lab.base import Lab
from sdnlab.lab.concurrency.computed import Outcomes
from sdnlab.lab.inputs.upload import DroppedFile
from sdnlab.lab.settings import File, PythonOnly


@dataclass(frozen=True)
class Scene:
    lab: str = "classify"
    link: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, DroppedFile] = field(default_factory=dict)
    """The lecturer's files, by parameter."""
    number: int = field(default=0, compare=False)
    """It rises with each that is sent, so a page can tell one that it has not shown yet."""
    outcomes: Outcomes = field(default_factory=dict, compare=False)
    """What the first page to show it computed, for all the others."""

    @classmethod
    def of(cls, lab: Lab, **changes: Any) -> "Scene":
        values = lab.values(_shared(lab))
        values |= {name: value for name, value in changes.items() if name in values}
        return cls(lab.page.route, lab.to_link(values), lab.files.in_use())

    def values_for(self, lab: Lab) -> dict[str, Any] | None:
        """Return the scene as a lab's parameters, or None for another lab than the scene's."""
        if lab.page.route != self.lab:
            return None
        given, fields = lab.from_link(self.link)[0], lab.fields()
        slots = (name for name, field in fields.items() if isinstance(field, File))
        values = {name: given.get(name, fields[name].default) for name in _shared(lab)}
        return values | {name: self.files.get(name) for name in slots}


def _shared(lab: Lab) -> list[str]:
    """Return the parameters that a scene sets. Each page keeps its own theme and tool."""
    return [
        name
        for name, field in lab.fields().items()
        if not isinstance(field, File | PythonOnly) and name not in ("theme", *lab.unlinked)
    ]
