"""The drawings that a class has sent, as a list, a table and a data set."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sdnlab.data.clouds import Dataset
from sdnlab.data.folders import Reader
from sdnlab.data.labelling import Labelling
from sdnlab.data.sources import dataset_in
from sdnlab.errors import InputError
from sdnlab.io.table import listing
from sdnlab.lab.inputs import strokes

MAX_DRAWINGS, MAX_EACH = 1000, 30
"""The most on a wall, and from one student. Removed ones count, since they can be put back."""
MAX_CLASSES, MAX_NAME = 10, 20
MAX_STROKES = 30

_SAMPLES = 8 * MAX_STROKES  # that a drawing keeps, so that a browser can hold a full wall
_ASKING = re.compile(r"^(?:draw\s+)?(?:(?:an?|the)\s+)?", re.I)


class Drawing(NamedTuple):
    student: str
    label: str
    strokes: str


class Wall:
    def __init__(self) -> None:
        self.classes: list[str] = []
        """All the classes that were ever asked for."""
        self.sent: list[Drawing] = []
        self.removed: list[Drawing] = []
        self.restored: list[Drawing] = []
        """Those that were put back since the last removal, for Redo."""

    @property
    def drawings(self) -> list[Drawing]:
        removed = set(self.removed)
        return [drawing for drawing in self.sent if drawing not in removed]

    def sent_by(self, student: str) -> list[Drawing]:
        return [drawing for drawing in self.sent if drawing.student == student]

    def open_classes(self, names: Iterable[str]) -> tuple[str, ...]:
        """Return the names as the wall spells them, since a data set ignores their case."""
        known, wanted = {_key(name): name for name in self.classes}, []
        for name in names:
            if not 0 < len(name.strip()) <= MAX_NAME:
                raise InputError(f"A name has up to {MAX_NAME} letters. Put commas between names.")
            wanted.append(known.setdefault(_key(name), name))
        drawn = {drawing.label for drawing in self.sent} | set(wanted)
        if len(drawn) > MAX_CLASSES:
            raise InputError(f"A wall holds up to {MAX_CLASSES} classes. Open a new room for more.")
        names = list(known.values())
        self.classes = names if len(names) <= MAX_CLASSES else [n for n in names if n in drawn]
        return tuple(dict.fromkeys(wanted))

    def add(self, student: str, label: str, drawn: str) -> None:
        """Put a student's drawing on the wall, unless she has sent the same one before."""
        if not (drawn and strokes.are_strokes(drawn)):
            raise InputError("Draw something first.")
        if label not in self.classes:
            raise InputError("The lecturer no longer asks for that.")
        if len(paths := strokes.decode(drawn)) > MAX_STROKES:
            raise InputError(f"The wall takes drawings of up to {MAX_STROKES} strokes.")
        drawing, own = (
            Drawing(student, label, strokes.encode(paths, _SAMPLES)),
            self.sent_by(student),
        )
        if first := next((each for each in own if each.strokes == drawing.strokes), None):
            if first.label == label:
                return
            raise InputError(f"You have sent this one already, as {first.label}. Clear it first.")
        if len(own) >= MAX_EACH:
            raise InputError(f"You have sent {MAX_EACH} drawings, which is all that one may.")
        if len(self.sent) >= MAX_DRAWINGS:
            raise InputError(f"The wall is full: it holds {MAX_DRAWINGS:,} drawings.")
        self.sent.append(drawing)

    def remove(self, drawing: Drawing) -> None:
        if drawing not in self.removed:
            self.removed, self.restored = [*self.removed, drawing], []

    def put_back(self) -> None:
        """Put back the drawing that was removed last."""
        if self.removed:
            self.restored.append(self.removed.pop())

    def remove_again(self) -> None:
        """Remove the drawing that was put back last."""
        if self.restored:
            self.removed.append(self.restored.pop())


def names_in(request: str) -> list[str]:
    """Return the classes that a request names: cat and dog, for "Draw a cat, a dog"."""
    parts = (" ".join(part.split()) for part in request.split(","))
    return [_ASKING.sub("", part) for part in parts if part]


def as_csv(drawings: Sequence[Drawing]) -> bytes:
    """Return the wall as a table, with students numbered in the order of their first drawings."""
    if not drawings:
        raise InputError("The wall is empty.")
    students = list(dict.fromkeys(drawing.student for drawing in drawings))
    return strokes.as_csv(
        [drawing.strokes for drawing in drawings],
        label=[drawing.label for drawing in drawings],
        student=[f"student {students.index(drawing.student) + 1}" for drawing in drawings],
    )


def as_dataset(drawings: Sequence[Drawing]) -> Dataset:
    """Return the data set of `sdnlab train --group student`: no student is in both splits."""
    drawers = Counter(label for label, _ in {(each.label, each.student) for each in drawings})
    if len(drawers) < 2:
        raise InputError("Training needs drawings of two things. Ask for another.")
    if lone := sorted(label for label, students in drawers.items() if students < 2):
        raise InputError(
            f"Only one student has drawn {listing(lone)}, so nobody else’s drawings could check "
            "the model. Wait for more, or remove them."
        )
    quiet = Reader(warn=lambda _: None)
    return dataset_in(as_csv(drawings), "wall.csv", Labelling(group="student"), quiet)


def _key(name: str) -> str:
    return "".join(name.casefold().split())
