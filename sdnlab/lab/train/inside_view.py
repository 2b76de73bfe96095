"""The view inside a network: a cloud to draw and tap, each block's output, and its channels."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import panel as pn
import param
from panel.viewable import Viewable

from sdnlab.lab.components.gestures import Drag
from sdnlab.lab.components.layers import Lines
from sdnlab.lab.components.references import Reference, derived, linked, two_way, watch
from sdnlab.lab.components.stage import Stage
from sdnlab.lab.components.widgets import button, card, column, header, menu, row, styled, text
from sdnlab.lab.inputs import strokes
from sdnlab.lab.train.builder import with_sheet
from sdnlab.lab.train.inside import DRAWING, MODELS, Choice, Grid, Pictures, pictures

if TYPE_CHECKING:
    from sdnlab.lab.train.lab import TrainLab


class InsideView(pn.viewable.Viewer):
    """Shows the model that a lab's `inside` names. Its stages are made when it is first opened.

    Args:
        latest: a reference to a tuple of the lab's own model.
    """

    cloud = param.Integer(DRAWING)
    block = param.Integer(0)
    channel = param.Integer(0)
    place = param.NumericTuple(None, length=2, doc="Where the cloud was tapped")

    def __init__(self, lab: "TrainLab", latest: Reference):
        super().__init__()
        self._lab, self._before = lab, ""
        self._is_open = pn.bind(lambda inside: inside != "closed", lab.param.inside)

        choice = (self.param[name] for name in Choice._fields)
        more = derived(lambda latest, *now: (*latest, Choice._make(now)), latest, *choice)
        on = "inside", "drawing", "tried", "task", "data", "file"
        self._pictures = lab.compute(pictures, on, more=more, when=self._is_open, quick=True)
        self._body = linked(with_sheet(column("stack")), visible=self._is_open)
        watch(lambda: self.param.update(cloud=DRAWING), lab.param.drawing)
        watch(self._fill, self._is_open)
        self._fill()
        toggle = button(
            derived(lambda is_open: "Close" if is_open else "Look inside", self._is_open),
            lambda: lab.edit(inside="run" if lab.inside == "closed" else "closed"),
        )
        self.view = card("inside", header("Inside the network", toggle), self._body)

    def __panel__(self) -> Viewable:
        return self.view

    @property
    def _shown(self) -> Pictures:
        return self._pictures.value or Pictures()

    def _follow(self, function: Callable[[Pictures], object]) -> Reference:
        return derived(lambda _: function(self._shown), self._pictures.param.value)

    def _fill(self) -> None:
        if self._body.objects or self._lab.inside == "closed":
            return
        lab, follow = self._lab, self._follow
        cloud = lab.stage(
            label="The cloud inside",
            layers=follow(lambda found: [*found.cloud]),
            view=(0, 0, 0.5, 0.5),
            hint=follow(lambda found: "Draw, or tap a point" if found.is_planar else "Tap a point"),
            caption=follow(lambda found: found.caption),
            pen=Lines([], width=2),
            on_drag=self._touch,
        )
        grids = (
            self._grid("Each block’s output", "block", lambda found: found.blocks),
            self._grid("The block’s channels", "channel", lambda found: found.channels),
        )
        self._body.objects = [
            with_sheet(row("row choosing", *self._menus())),
            with_sheet(row("views", cloud, *grids)),
            text(follow(lambda found: found.words), "findings"),
        ]

    def _menus(self) -> list[Viewable]:
        def offered(found: Pictures) -> dict[str, int]:
            return found.clouds or {"None": DRAWING}

        def chosen(found: Pictures, cloud: int) -> int:
            numbers = [*offered(self._shown).values()]
            return cloud if cloud in numbers else numbers[0]

        lab, follow = self._lab, self._follow
        options = {title: name for name, title in MODELS.items()}
        name = derived(lambda inside: inside.replace("closed", "run"), lab.param.inside)
        model = menu("Model", options, name, lambda name: lab.edit(inside=name), "menu")
        now = derived(chosen, self._pictures.param.value, self.param.cloud)
        cloud = menu("Cloud", follow(offered), now, lambda k: self.param.update(cloud=k), "menu")
        channel = pn.widgets.IntSlider(
            label="Channel", start=1, end=2, value=1, **styled("slider", "slider")
        )
        channel.end = follow(lambda found: max(found.width, 2))
        now = derived(
            lambda k, _: min(k + 1, self._shown.width),
            self.param.channel,
            self._pictures.param.value,
        )
        two_way(channel, now, lambda k: self.param.update(channel=k - 1))
        erase = button("Erase the drawing", lambda: lab.edit(drawing=""), "clear")
        erase.disabled = pn.bind(lambda drawing: not drawing, lab.param.drawing)
        return [model, cloud, channel, erase]

    def _grid(self, label: str, name: str, grid: Callable[[Pictures], Grid]) -> Stage:
        """Return a stage of small pictures, of which a tap or an arrow key chooses one."""

        def tap(drag: Drag) -> None:
            if drag.ended and not drag.moved:
                self.param.update({name: grid(self._shown).at(drag.place)})

        def step(right: float, up: float) -> None:
            most = self._shown.width if name == "channel" else len(self._shown.blocks.numbers)
            now = min(getattr(self, name), most - 1)
            self.param.update({name: (now + int(right - up)) % most})

        return self._lab.stage(
            label=label,
            layers=self._follow(lambda found: [*grid(found).layers]),
            view=self._follow(lambda found: grid(found).view),
            caption=self._follow(lambda found: grid(found).caption),
            on_drag=tap,
            on_key=step,
        )

    def _touch(self, drag: Drag) -> None:
        """A tap chooses the listener, and any longer drag is a stroke."""
        if drag.began:
            self._before = self._lab.drawing if self.cloud == DRAWING else ""
        if drag.moved and self._shown.is_planar:
            self._lab.edit(drag.gesture, drawing=strokes.with_stroke(self._before, drag.path))
        elif drag.ended and not drag.moved:
            self.place = tuple(drag.place.tolist())
