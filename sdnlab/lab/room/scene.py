"""What a lecturer sends: a lab's settings as a link has them, and her files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sdnlab.lab.common.lab import Lab
from sdnlab.lab.common.state import File
from sdnlab.lab.common.upload import Opened


@dataclass(frozen=True)
class Scene:
    lab: str = "classify"
    link: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, Opened] = field(default_factory=dict)
    """By parameter."""
    number: int = field(default=0, compare=False)
    """It rises with each that is sent, so a page can tell one that it has not shown yet."""

    @classmethod
    def of(cls, lab: Lab, **changes: Any) -> "Scene":
        values = lab.values(_shared(lab))
        values |= {name: value for name, value in changes.items() if name in values}
        return cls(lab.title.lower(), lab.to_link(values), lab._files_in_use())

    def values_for(self, lab: Lab) -> dict[str, Any] | None:
        """None for another lab than the scene's."""
        if lab.title.lower() != self.lab:
            return None
        given = lab.from_link(self.link)[0]
        slots = (name for name, field in lab.fields().items() if isinstance(field, File))
        values = {name: given.get(name, lab.param[name].default) for name in _shared(lab)}
        return values | {name: self.files.get(name) for name in slots}


def _shared(lab: Lab) -> list[str]:
    """Each page keeps its own theme and tool."""
    return [name for name in lab.plain() if name not in ("theme", *lab.unlinked)]
