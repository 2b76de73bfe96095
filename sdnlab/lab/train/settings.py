"""The Train lab's parameters, the plan that they make, and the examples that a visitor draws."""

import json
from typing import Any

from sdnlab.errors import InputError
from sdnlab.lab.inputs import strokes
from sdnlab.lab.settings import Settings
from sdnlab.models import stack
from sdnlab.training import Plan
from sdnlab.training.settings import BLOCKS
from sdnlab.training.spec import TaskSpec
from sdnlab.training.tasks import TASKS

MAX_CLASSES, MAX_EXAMPLES, MAX_NAME = 6, 90, 20
MAX_ATOMS = 16_384
"""A batch has at most this many, which with the bounds below limits a step's time and memory."""

MOST_SAMPLES = 200

ANOTHER_NETWORK = (
    "A stack is another network than the sliders’: it has no residual blocks and no power mean."
)

_STACK_LIMITS = {"values": 1 << 26, "products": 1 << 33, "parameters": 750_000}
_MOST_BIRDS, _MOST_CELLS, _WIDEST_MEMBER, _WIDEST_LAW = 96, 256, 64, 32


def drawn_classes(text: str) -> list[tuple[str, list[str]]]:
    """Return drawn classes from their JSON: a list of [name, [encoded strokes, ...]]."""
    try:
        classes = [(name, list(drawings)) for name, drawings in json.loads(text[:30_000])]
        every = [drawing for _, drawings in classes for drawing in drawings]
        sound = all(isinstance(name, str) and len(name) <= MAX_NAME for name, _ in classes)
        sound &= all(drawing and strokes.are_strokes(drawing) for drawing in every)
    except (RecursionError, TypeError):
        sound = False
    if not (sound and len(classes) <= MAX_CLASSES and len(every) <= MAX_EXAMPLES):
        raise ValueError("these are not drawn examples")
    return classes


def drawings_csv(text: str) -> bytes:
    """Return a long table of pen samples, which `sdnlab train` reads too."""
    drawings = [(name.strip(), each) for name, all_ in drawn_classes(text) for each in all_]
    if not drawings or not all(name for name, _ in drawings):
        raise InputError("Give each class a name, and draw a few examples of it on the pad.")
    names, texts = zip(*drawings, strict=True)
    return strokes.as_csv(texts, label=names)


def blocks_for(task: str, own_data: bool) -> list[str]:
    few = own_data and "committee" in TASKS[task].recipes
    return [*(BLOCKS[1:] if task == "predictor" else BLOCKS), *(["committee"] if few else [])]


class TrainSettings(Settings):
    @property
    def spec(self) -> TaskSpec:
        return TASKS[self.task]

    @property
    def encodes(self) -> bool:
        """Whether the task's network reduces a cloud to a vector."""
        return "radius" in self.spec.uses

    @property
    def takes_arcsinh(self) -> bool:
        """Whether a new network can take the arcsinh of a file's values."""
        is_fixed = self.scaling == "fixed" or not self.encodes
        return (
            (self.data, self.start) == ("file", "fresh")
            and is_fixed
            and "arcsinh" in self.spec.uses
        )

    @property
    def takes_counts(self) -> bool:
        """Whether a new network can learn the population's size from the numbers of rows."""
        return "counts" in self.spec.uses and self.start == "fresh"

    @property
    def is_uploaded(self) -> bool:
        """Whether a run would learn from a visitor's file, or from a model that may have."""
        return self.data == "file" or self.start == "own"

    @property
    def lacks_consent(self) -> bool:
        return self.is_uploaded and not self.consent

    @property
    def takes_layers(self) -> bool:
        """Whether the network may be a stack."""
        return "layers" in self.spec.uses and self.start == "fresh" and self.block != "committee"

    @property
    def has_stack(self) -> bool:
        """Whether `layers` takes the place of the sliders."""
        return bool(self.layers) and self.takes_layers

    @property
    def stack(self) -> str:
        """The network as a stack's text: the one that was given, or one of the sliders' sizes."""
        kind = {"all-pairs": "pairs"}.get(self.block, self.block)
        block = stack.Block(kind, self.width, self.radius if kind == "local" else 0)
        return self.layers or stack.as_text([block] * self.depth) + " integrate(128) dense(128)"

    def plan(self) -> Plan:
        if self.task == "motion":
            law: dict[str, Any] = {"depth": self.depth, "walls": self.walls}
            law["width"] = min(self.width, _WIDEST_LAW)
            run: dict[str, Any] = {"learning_rate": self.rate, **self.values(("steps", "seed"))}
            return Plan(
                "motion", horizon=self.horizon, **run, **(law if self.start == "fresh" else {})
            )
        points, batch, kind = self.points, self.batch, self.spec
        if self.task == "flock":
            points = min(points, _MOST_BIRDS) // 16 * 16  # each size is simulated and stored once
        elif kind.takes not in ("labels", "numbers"):
            points, batch = min(points, _MOST_CELLS), min(batch, 4 if self.task == "flow" else 64)
        own = self.data == "file" and self.encodes
        recipe = "general" if own or "small" not in kind.recipes else "small"
        layers: dict[str, Any] = {"depth": self.depth, "width": self.width}
        if "block" in kind.uses:
            layers["block"] = self.block
        if self.encodes and self.block == "local":
            layers["radius"] = self.radius
        if self.has_stack:
            layers = {"layers": self.layers}
        if self.block == "committee":
            recipe, layers = "committee", {"width": min(self.width, _WIDEST_MEMBER)}
        if own:
            layers["scaling"] = self.scaling
        if self.takes_arcsinh:
            layers["arcsinh"] = self.arcsinh or None
        if self.takes_counts:
            layers["counts"] = self.counts
        plan = Plan(
            self.task,
            recipe,
            **(layers if self.start == "fresh" else {}),
            learning_rate=self.rate,
            batch=min(batch, MAX_ATOMS // points),
            points=points,
            steps=self.steps,
            seed=self.seed,
        )
        check_stack(plan.layers or "", plan)
        return plan


def check_stack(layers: str, plan: Plan) -> None:
    """Refuse a stack that would take too much of a server that visitors share."""
    points, batch = plan.points or 1, plan.batch or 1
    steps = stack.trace(stack.read(layers), 2, points, training=True)
    stack.check_batch(steps, points, batch, _STACK_LIMITS)
