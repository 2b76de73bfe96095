"""The confusion matrix of the bundled digits. A cell shows its mistakes, and a mistake opens."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import panel as pn
import torch

from sdnlab.lab.components import thumbnails
from sdnlab.lab.components.controls import Controls
from sdnlab.lab.components.readings import count, matrix
from sdnlab.lab.components.references import derived
from sdnlab.lab.components.widgets import column, row, text
from sdnlab.lab.inputs import examples, models
from sdnlab.lab.inputs.framing import fitted
from sdnlab.training.tasks.classifier.scores import all_logits, confusion


@dataclass(frozen=True)
class Mistakes:
    counts: list[list[int]]
    misread: dict[int, tuple[int, int]]
    """Each example's label, and the answer."""


@cache
def mistakes() -> Mistakes:
    digits = examples.digits()
    logits, labels = all_logits(models.shipped("digits"), digits), torch.from_numpy(digits.labels)
    pairs = enumerate(zip(labels.tolist(), logits.argmax(-1).tolist(), strict=True))
    return Mistakes(confusion(logits, labels).tolist(), {k: p for k, p in pairs if p[0] != p[1]})


@cache
def digit_picture(example: int) -> str:
    return thumbnails.of_cloud(fitted(examples.digits()[example]))


def views(ui: Controls, found: Mistakes, open_example: Callable[[int], None]) -> list[Any]:
    cell = pn.rx(())

    def choose(pair: tuple[int, ...]) -> None:
        cell.rx.value = pair

    def shown(cell: tuple[int, ...]) -> list[thumbnails.Card]:
        return [
            thumbnails.Card(digit_picture(k), f"{label} → {guess}", k)
            for k, (label, guess) in found.misread.items()
            if cell in ((), (label, guess))
        ]

    pairs = sorted(set(found.misread.values()))
    options = {f"{i} read as {j}: {count(found.counts[i][j], 'time')}": (i, j) for i, j in pairs}
    cells = ui.picker("Cells", {**options, "All mistakes": ()}, cell, choose, "cells")
    places = (
        f"label:nth-child({k}){{grid-area:{i + 2}/{j + 2}}}" for k, (i, j) in enumerate(pairs, 1)
    )
    cells.stylesheets += ["".join(places)]
    table = text(matrix(found.counts, list("0123456789"), "True digit down, answer across"), "even")
    cards = ui.cards("Misread digits", derived(shown, cell), open_example, "wrapped")
    summary = (
        f"It misreads {len(found.misread)} of the {len(examples.digits()):,} bundled MNIST test "
        "digits. Pick a cell to see its mistakes, and a digit to open it."
    )
    return [text(summary, "muted"), row("mistakes", column("overlay", table, cells), cards)]
