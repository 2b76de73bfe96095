"""A run as one HTML file, which plays with no server and no network.

Panel's `save` embeds widgets' states, and plays no frames. This page gives the scripts of `Stage`
and `Player` their messages from the file.
"""

import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from jinja2 import StrictUndefined, Template

from sdnlab.bundled import VERSION
from sdnlab.lab.components import wire
from sdnlab.lab.components.component import script
from sdnlab.lab.components.player import Frame, Player, changes
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.components.style import sheet, themed

StageState = Mapping[str, Any]
"""A stage's `layers`, `view` and `label`, and any of `follows`, `hint`, `caption` and `turns`."""


class SavedPage:
    """A saved page gathers frames, and keeps only their drawn fields, so it holds no names."""

    def __init__(self) -> None:
        self.frames: list[str] = []
        """Each is the JSON of what has changed since the one before."""
        self.size = 0
        """This estimates the size of the HTML file so far, in bytes."""
        self._layers: dict[str, int] = {}
        self._last: dict[str, Any] = {}

    def add(self, frame: Frame, stages: Sequence[StageState]) -> None:
        """Add a frame, with what each stage shows at that moment."""
        names = {name for s in stages for layer in s["layers"] for name in layer.names.values()}
        names |= {f"{name}_ids" for name in names} | {s.get("follows") for s in stages}
        fields = {name: value for name, value in vars(frame).items() if name in names}
        fields |= {"time": frame.time, "clock": frame.clock, "stages": [*map(self._stage, stages)]}
        before = self._last
        if fields["stages"] == before.get("stages"):
            fields["stages"] = before["stages"]
        self._last = dict.fromkeys(before) | fields  # or the page would go on showing a lost field
        self.frames.append(wire.encode(changes([before, self._last])[1]))
        self.size += len(self.frames[-1])

    def _stage(self, shown: StageState) -> dict[str, Any]:
        for layer in shown["layers"]:
            if layer.text not in self._layers:
                self._layers[layer.text] = len(self._layers)
                self.size += len(layer.text)
        layers = [self._layers[layer.text] for layer in shown["layers"]]
        return {"hint": "", "caption": "", **shown, "layers": layers, "name": shown["label"]}

    def html(
        self, title: str, question: str, theme: str, speed: float, camera: tuple[float, ...] | None
    ) -> bytes:
        """Return the file. It plays at this speed, under this question."""
        last = wire.encode(json.loads(self.frames[-1]) | {"end": ""})
        frames, layers = ",".join([*self.frames[:-1], last]), ",".join(self._layers)
        rest = {
            "speed": speed,
            "camera": camera,
            "sheets": {
                "stage": "".join([*Stage._stylesheets, sheet("saved-stage")]),
                "player": "".join(Player._stylesheets),
            },
            "constants": Player._constants,
        }
        run = f'{{"frames":[{frames}],"layers":[{layers}],{wire.encode(rest)[1:]}'
        source = (files(__package__) / "templates/saved.html").read_text("utf-8")
        page = Template(source, autoescape=True, undefined=StrictUndefined).render(
            title=title,
            question=question,
            theme=theme,
            version=VERSION,
            css=themed(":root", ":root[data-theme=dark]") + sheet("saved"),
            modules=script("saved")[1],
            stages=json.loads(self.frames[0])["stages"],
            run=run.replace("<", r"\u003c"),  # so that no text can end its script
        )
        return page.encode(errors="replace")
