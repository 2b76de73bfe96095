"""The stage: a canvas that draws layers, plays a player's frames and takes the pointer.

Bokeh's draw tools send nothing during a stroke, and a `DynamicMap` cannot paint 1,500 birds 30
times a second.
"""

import json
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import param

from sdnlab.errors import InputError
from sdnlab.lab.components import survey
from sdnlab.lab.components.component import Component, script
from sdnlab.lab.components.gestures import Drag, current_gesture
from sdnlab.lab.components.layers import Layer, Lines, Points
from sdnlab.lab.components.player import Player
from sdnlab.lab.components.style import PALETTE, colour, sheet
from sdnlab.lab.concurrency import budget


class Stage(Component):
    """Draws `layers` with equal aspect and y up. Its `on_` parameters hear the pointer."""

    layers = param.List(
        item_type=Layer,
        doc="From the bottom up. None draws nothing",
        allow_refs=True,
        allow_None=True,
    )
    view = param.NumericTuple(
        None,
        length=4,
        doc="A centre, and half the width and height that always show; None fits the layers",
    )
    follows = param.String(doc="A frame's field that moves the view, and may widen it")
    label = param.String("Drawing canvas", doc="Its accessible name")
    hint = param.String(doc="Text along its top")
    caption = param.String(doc="Text along its bottom")
    turns = param.Boolean(doc="Drags and arrow keys turn the camera")
    camera = param.NumericTuple((0.7, 0.4), doc="Yaw and pitch, in radians")
    pen = param.ClassSelector(class_=Lines, doc="How a drag looks until it is answered")
    ring = param.ClassSelector(class_=Points, doc="A mark under the pointer")
    grips = param.List(doc="Places over which the cursor is a hand")

    on_drag: Any = param.Callable(doc="Gets a `Drag` as it goes")
    on_hover: Any = param.Callable(doc="Gets the place under the pointer, or None")
    on_zoom: Any = param.Callable(doc="Gets the place under the wheel, and a factor")
    on_key: Any = param.Callable(doc="Gets an arrow's steps right and up; Enter is (0, 0)")

    lenient = param.Boolean(doc="Skips in silence a layer whose field the frames lack")
    key, film = param.String(), param.String()

    _esm, _importmap = script("stage")
    _synced = "label", "key", "film"
    _stylesheets: ClassVar = [
        sheet("stage"),
        ":host{" + "".join(f"--stage-{name}:{colour(name)};" for name in PALETTE) + "}",
    ]

    def __init__(self, layers: Sequence[Layer] = (), player: Player | None = None, **params: Any):
        params = {"margin": (5, 10)} | params
        if "sizing_mode" not in params:
            params["sizing_mode"] = "fixed" if "width" in params else "stretch_width"
        if params["sizing_mode"] in ("fixed", "stretch_width"):
            params.setdefault("height", 420)
        layers = list(layers) if isinstance(layers, Sequence) else layers
        key = secrets.token_hex(6)
        super().__init__(layers=layers, key=key, film=player.key if player else key, **params)
        self.settled: Callable[[], Awaitable[None]] | None = None
        """Waited for before the next gestures are asked for."""
        self._drag: Drag | None = None
        self._allowance = budget.allowance()
        self._sent: list[str] = []
        self._player, self._first = player, player.frames[0] if player and player.frames else None
        self._check()
        self.param.watch(self._check, ["layers", "view"], precedence=0)
        self.param.watch(self._show, [*Stage._rename, "label"], precedence=1)
        if player and not self.lenient:
            player.param.watch(self._frames_changed, "frames")

    def _check(self, *_: object) -> None:
        if self.view and min(self.view[2:]) <= 0:
            raise InputError(
                f"a view is a centre and two positive half sizes (x, y, w, h), not {self.view}"
            )
        if self._player is None and any(layer.names for layer in self.layers or ()):
            raise InputError("a layer names a frame’s field, so its stage needs a player")

    def _frames_changed(self, event: Any) -> None:
        if (first := event.new[0] if event.new else None) is not self._first:
            self._first = first
            self._show()

    def _shown(self) -> dict[str, object]:
        plain = ("follows", "caption", "turns", "camera", "grips")
        first, layers = None if self.lenient else self._first, self.layers or []
        return {
            **{name: getattr(self, name) for name in plain},
            "view": self.view or survey.view_of(layers, self._first),
            "hint": (first and survey.missing_field(layers, first)) or self.hint,
            "layers": [layer.text for layer in layers],
            "name": self.label,
            "pen": self.pen and json.loads(self.pen.text),
            "ring": self.ring and json.loads(self.ring.text),
            "drags": bool(self.on_drag),
            "hovers": bool(self.on_hover),
            "zooms": bool(self.on_zoom),
            "keys": bool(self.on_key),
        }

    def _tell(self, **message: Any) -> None:
        """A layer that the browser has already goes as its place there."""
        if "layers" not in message:
            return super()._tell(**message)
        texts, known = message.pop("layers"), self._sent
        message["layers"] = [known.index(t) if t in known else json.loads(t) for t in texts]
        self._sent = texts
        return super()._tell(**message)

    def _on_hello(self) -> None:
        self._sent = []
        super()._on_hello()

    def _on_gestures(self, gestures: list[list[Any]]) -> Awaitable[float]:
        began = time.monotonic()
        self._act_on(gestures)
        return self._rest(began)

    async def _rest(self, began: float) -> float:
        """Return the seconds that the pointer should rest."""
        if self.settled:
            await self.settled()
        return self._allowance.rest_after(time.monotonic() - began)

    def _act_on(self, gestures: list[list[Any]]) -> None:
        """Act on the last of a run of moves, hovers or turns. A pen's press joins its moves."""
        kinds = [gesture[0] for gesture in gestures]
        values = np.array([gesture[1:] for gesture in gestures], float).reshape(-1, 4)
        if not np.isfinite(values).all():
            return
        first, is_held = 0, False
        for k, (kind, (x, y, more, pixel)) in enumerate(zip(kinds, values.tolist(), strict=True)):
            if kind in ("move", "hover", "turn") and kinds[k + 1 : k + 2] == [kind]:
                continue
            if kind == "down":
                self._drag = Drag(np.array([[x, y]]), True, False, pixel, more * pixel)
                if not (is_held := bool(self.pen) and kinds[k + 1 : k + 2] == ["move"]):
                    self._dragged(self._drag)
            elif kind in ("move", "up") and self._drag:
                places: Any = values[first : k + 1, :2] if kind == "move" else []
                self._dragged(self._drag.extended(places, began=is_held, ended=kind == "up"))
                is_held = False
            elif kind in ("hover", "leave") and self.on_hover:
                self.on_hover((x, y) if kind == "hover" else None)
            elif kind == "zoom" and self.on_zoom:
                self.on_zoom((x, y), more)
            elif kind == "key" and self.on_key:
                self.on_key(x, y)
            elif kind == "turn":
                self.camera = (x, y)
            first = k + 1

    def _dragged(self, drag: Drag) -> None:
        self._drag = None if drag.ended else drag
        if self.on_drag:
            mark = current_gesture.set(drag.gesture)
            try:
                self.on_drag(drag)
            finally:
                current_gesture.reset(mark)
