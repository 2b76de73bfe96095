"""The builder, in which a stack's blocks are added, removed, reordered and sized."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import panel as pn
from markupsafe import Markup
from panel.viewable import Viewable

from sdnlab.errors import InputError
from sdnlab.lab.components.readings import sentence
from sdnlab.lab.components.references import Reference, derived, linked, negated, two_way, watch
from sdnlab.lab.components.style import sheet
from sdnlab.lab.components.widgets import button, column, heading, menu, row, styled, text
from sdnlab.lab.train.data import data_of
from sdnlab.lab.train.settings import ANOTHER_NETWORK, TrainSettings
from sdnlab.models import stack
from sdnlab.models.stack import Block, StackError, Step

if TYPE_CHECKING:
    from sdnlab.lab.train.lab import TrainLab

Box = TypeVar("Box", pn.Row, pn.Column)

_INPUTS = "layers", "task", "data", "file", "start", "block", "points", "batch"
_GOES_BEFORE = {"dense": (), "integrate": ("dense",), "local": ("tensorize", "integrate", "dense")}
_BLOCK = Markup(
    '<p><b>{}</b> <span class="formula small">{}</span></p><p class="note muted">{}</p>'
    '<p class="warning">{}</p>'
)


@dataclass(frozen=True)
class Description:
    """What a stack makes of one of the data's clouds, up to any block that cannot work."""

    steps: tuple[Step, ...] = ()
    cloud: str = ""
    error: StackError | None = None


def describe(state: TrainSettings) -> Description:
    """Return each block's shape and cost for the lab's data, and the stack's first fault."""
    dimension, points, error = 2, state.points, None
    try:
        data: Any = data_of(state)
        dimension, points = data[0].train.dimension, min(points, data[0].train.most_atoms)
    except InputError:  # the data's own line says what is missing
        data = None
    try:
        plan = state.plan()
        if data:
            plan.meta_model(data)
    except StackError as caught:
        error = caught
    blocks: list[Block] = []
    try:
        for word in stack.split(state.layers):
            stack.check_order([*blocks, block := stack.read_block(word)], is_whole=False)
            blocks.append(block)
    except StackError:  # as the plan has found
        pass
    steps = stack.trace(blocks, dimension, points, training=True)
    return Description(tuple(steps), f"{points:,} × {dimension:,}", error)


def with_block(words: list[str], kind: str) -> None:
    """Insert a block of that kind at the last place where it can work."""
    later = _GOES_BEFORE.get(kind, ("integrate", "dense"))
    place = next((k for k, word in enumerate(words) if word.startswith(later)), len(words))
    words.insert(place, stack.EXAMPLES[kind])


class Builder(pn.viewable.Viewer):
    """Shows and edits a lab's `layers`. Its widgets are made when there first is a stack."""

    def __init__(self, lab: "TrainLab"):
        super().__init__()
        self._lab, self._rows = lab, with_sheet(column("tight"))
        self.is_open = lab.depends(lambda: lab.settings.has_stack, *_INPUTS)
        self._described = lab.compute(describe, _INPUTS, when=self.is_open)
        self.is_offered = lab.depends(lambda: lab.settings.takes_layers, "task", "start", "block")
        self.is_hidden = derived(
            lambda is_open, _: not (is_open and lab.ui.wanted("layers")),
            self.is_open,
            lab.param.controls,
        )
        begin = button(
            "Build another, block by block",
            lambda: lab.edit(layers=lab.settings.stack),
            "",
            "compact end",
        )
        self._box = linked(with_sheet(column("stack")), visible=self.is_open)
        begin.visible = negated(self.is_open)
        self.view = column("builder", begin, self._box)
        watch(self._grow, self.is_open)
        self._grow()

    def __panel__(self) -> Viewable:
        return self.view

    @property
    def _words(self) -> list[str]:
        try:
            return stack.split(self._lab.layers)
        except StackError:
            return []

    @property
    def _description(self) -> Description:
        return self._described.value or Description()

    def _follow(self, function: Callable[[], object]) -> Reference:
        return derived(lambda *_: function(), self._lab.param.layers, self._described.param.value)

    def _grow(self) -> None:
        """Make the rows that the stack needs and that have not been made."""
        if not self._lab.settings.has_stack:
            return
        if missing := range(len(self._rows), len(self._words)):
            self._rows.extend([self._row(k) for k in missing])
        if not self._box.objects:
            self._box.objects = [text(self._follow(self._title)), self._rows, self._tools()]

    def _title(self) -> Markup:
        found = self._description
        error = found.error and found.error.index is None and sentence(found.error.reason)
        return Markup(
            '<div class="line">{}<span class="muted">from a cloud of {}</span></div>'
            '<p class="note muted">{}</p><p class="warning">{}</p>'
        ).format(heading("Network"), found.cloud, ANOTHER_NETWORK, error or "")

    def _tools(self) -> Viewable:
        lab, kinds = self._lab, {"Add a block…": "", **{k.title(): k for k in stack.FORMULAS}}
        add = menu("Add a block", kinds, "", self._add, "unlabelled adding")
        add.disabled = self._follow(lambda: len(self._words) >= stack.MAX_BLOCKS)
        written = pn.widgets.TextInput(
            label="The stack as text",
            max_length=stack.MAX_LENGTH,
            **styled("unlabelled written", "input"),
        )
        two_way(written, lab.param.layers, lambda typed: lab.edit(layers=" ".join(typed.split())))
        leave = button("Use the sliders", lambda: lab.edit(layers=""), "", "compact")
        return with_sheet(row("row", add, written, leave))

    def _row(self, k: int) -> Viewable:
        def classes() -> list[str]:
            found = self._description
            is_vector = self._block(k).kind in ("integrate", "dense")
            is_faulty = found.error is not None and found.error.index == k
            return [
                "block",
                "vector" if is_vector else "measure",
                "faulty" if is_faulty else "sound",
            ]

        def tool(label: str, icon: str, change: Callable[[list[str]], object]) -> Viewable:
            return button(label, partial(self._edit, change), icon, "quiet bare compact")

        def move(words: list[str], to: int) -> None:
            words.insert(to, words.pop(k))

        name, follow = f"block {k + 1}", self._follow
        up = tool(f"Move {name} up", "up", partial(move, to=max(k - 1, 0)))
        down = tool(f"Move {name} down", "down", partial(move, to=k + 1))
        box = row(
            "block",
            text(follow(partial(self._about, k))),
            self._size(k, "radius", f"Radius of {name}", stack.MIN_RADIUS, stack.MAX_RADIUS),
            self._size(k, "width", f"Channels of {name}", 1, stack.MAX_WIDTH),
            linked(up, disabled=k == 0),
            linked(down, disabled=follow(lambda: k + 1 == len(self._words))),
            tool(f"Remove {name}", "close", lambda words: words.pop(k)),
        )
        is_there = follow(lambda: k < len(self._words))
        return linked(with_sheet(box), css_classes=follow(classes), visible=is_there)

    def _size(self, k: int, field: str, label: str, least: float, most: float) -> Viewable:
        def resize(words: list[str], size: float | None) -> None:
            if size and getattr(block := self._block(k), field):
                words[k] = str(replace(block, **{field: min(max(size, least), most)}))  # type: ignore[arg-type]

        kind, step = (pn.widgets.IntInput, 8) if field == "width" else (pn.widgets.FloatInput, 0.1)
        number = kind(label=label, step=step, **styled(f"unlabelled size {field}", "input"))
        size = self._follow(lambda: getattr(self._block(k), field))
        two_way(number, size, lambda size: self._edit(partial(resize, size=size)))
        return linked(number, visible=derived(bool, size))

    def _block(self, k: int) -> Block:
        """Return a block, or one with no sizes that is named by its text if that is at fault."""
        word = "".join(self._words[k : k + 1])
        try:
            return stack.read_block(word)
        except StackError:
            return Block(word)

    def _about(self, k: int) -> Markup:
        block, found = self._block(k), self._description
        reason = found.error.reason if found.error and found.error.index == k else ""
        formula, facts = block.formula, ""
        if k < len(found.steps) and (step := found.steps[k]).block.kind == block.kind:
            formula = step.formula
            facts = (
                f"gives {step.shape if step.atoms else f'a vector of {step.shape}'} · {step.cost}"
            )
        if block.kind == "local":
            facts = " · ".join(filter(None, [stack.WINDOW, facts]))
        return _BLOCK.format(f"{k + 1}. {block.kind}", formula, facts, reason and sentence(reason))

    def _add(self, kind: str) -> None:
        self._edit(partial(with_block, kind=kind))

    def _edit(self, change: Callable[[list[str]], object]) -> None:
        try:
            change(words := self._words)
        except IndexError:  # a second press overtook the first one's answer
            return
        if len(layers := " ".join(words)) <= stack.MAX_LENGTH:
            self._lab.edit(layers=layers)


def with_sheet(box: Box) -> Box:
    """Return the box, with the style sheet of the builder and of the view inside."""
    box.stylesheets = [*box.stylesheets, sheet("network")]
    return box
