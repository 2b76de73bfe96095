"""A network's blocks as a short text, with each one's formula, shape and cost.

The text is parsed and never evaluated, and nothing here makes a tensor. So a stack from a link or
a file is measured against the limits before it takes any memory.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from math import isqrt, log10
from typing import NamedTuple

from sdnlab.errors import InputError

MAX_LENGTH, MAX_BLOCKS, MAX_WIDTH = 400, 16, 1024
MIN_RADIUS, MAX_RADIUS = 0.01, 100.0
MAX_VALUES, MAX_PRODUCTS = 1 << 25, 1 << 34
"""For one cloud, a block may hold this many numbers, and make this many multiplications."""
BATCH_LIMITS = {"values": 1 << 28}
"""In a step of training, all blocks together may hold this many numbers."""
MIN_POINTS = 32
"""Every stack must be within the limits for a cloud of this many points."""
NOISE_DRAWS = 4
"""Outside training, a noise block splits each atom among this many fixed draws."""

FORMULAS = {
    "pointwise": "yᵢ = relu(A xᵢ + b)",
    "pairs": "yᵢ = Σⱼ wⱼ relu(A[xᵢ; xⱼ] + b)",
    "local": "yᵢ = Σⱼ wⱼ kᵢⱼ relu(A[xᵢ; xⱼ] + b) / Σⱼ wⱼ kᵢⱼ",
    "tensorize": "yᵢⱼ = [xᵢ; xⱼ], of weight wᵢ wⱼ",
    "noise": "yᵢ = [xᵢ; uᵢ], with uᵢ Gaussian",
    "integrate": "y = Σᵢ wᵢ relu(A xᵢ + b)",
    "dense": "y = relu(A x + b)",
}
"""The kinds of block, each with its formula."""

WINDOW = "kᵢⱼ = max(0, 1 − (distance / radius)²)"
"""How much a local block weighs a pair, by the distance between the two atoms' positions."""

EXAMPLES = {
    "pointwise": "pointwise(32)",
    "pairs": "pairs(32)",
    "local": "local(32, 0.5)",
    "tensorize": "tensorize",
    "noise": "noise(2)",
    "integrate": "integrate(128)",
    "dense": "dense(64)",
}
"""Each kind of block as it is written, with a usual size."""

_NARROWEST_NORM = 8  # channels; a norm takes two degrees of freedom from them
_WORD = re.compile(r"[^\s,()]+\s*\([^()]*\)|[^\s,]+")
_BLOCK = re.compile(r"([a-z-]+)\s*(?:\(([^()]*)\))?")


class StackError(InputError):
    """A stack cannot work. `.index` counts the block at fault from 0, and `.reason` says why."""

    def __init__(self, reason: str, index: int | None = None, block: object = ""):
        super().__init__(reason if index is None else f"block {index + 1}, {block}: {reason}")
        self.reason, self.index = reason, index


@dataclass(frozen=True)
class Block:
    """One block of a stack. `str` gives its text."""

    kind: str
    width: int = 0
    """It gives this many channels, or adds them if it is noise. 0 is for a block with no size."""
    radius: float = 0.0

    def __str__(self) -> str:
        sizes = ", ".join(f"{size:.12g}" for size in (self.width, self.radius) if size)
        return f"{self.kind}({sizes})" if sizes else self.kind

    @property
    def formula(self) -> str:
        """This is its formula without any norm, which depends on its place in a stack."""
        return "y = Σᵢ wᵢ xᵢ" if self == Block("integrate") else FORMULAS.get(self.kind, "")


class Step(NamedTuple):
    """A block in its place in a stack, with its output's shape and its cost for one cloud."""

    block: Block
    inputs: int
    """It receives this many channels."""
    atoms: int
    """Its output has this many atoms, or 0 if that is a vector."""
    channels: int
    carried: int
    """The first of its channels are the position, which it passes on to a later local block."""
    parameters: int
    products: int
    """It makes at most about this many multiplications."""
    values: int
    """It holds about this many numbers."""
    is_normalised: bool
    """A mean shrinks the differences between its inputs, so a layer norm follows a wide one.

    That of an integral belongs to the dense block after it. So a stack that ends in its integral
    answers by a linear read-out.
    """

    @property
    def formula(self) -> str:
        formula = self.block.formula
        if self.is_normalised and self.block.kind == "dense":
            return formula.replace("x", "norm(x)")
        return formula.replace("= ", "= norm(") + ")" if self.is_normalised else formula

    @property
    def shape(self) -> str:
        own = self.channels - self.carried
        channels = f"({self.carried} + {own:,})" if self.carried else f"{own:,}"
        return f"{self.atoms:,} × {channels}" if self.atoms else channels

    @property
    def cost(self) -> str:
        if not self.parameters:
            return "no parameters"
        return f"{self.parameters:,} parameters, {_rounded(self.products)} multiplications"


def parse(text: str) -> tuple[Block, ...]:
    """Return the blocks of a stack that can work, or raise a `StackError`."""
    blocks = read(text)
    check_order(blocks)
    check_cost(trace(blocks, 1, MIN_POINTS), MIN_POINTS)
    return blocks


def read(text: str) -> tuple[Block, ...]:
    """Return the blocks that a text names, whether or not they can work in that order."""
    return tuple(read_block(word, index) for index, word in enumerate(split(text)))


def split(text: str) -> list[str]:
    """Return each block's own text."""
    if not isinstance(text, str):
        raise StackError(f"the layers are a text, such as {EXAMPLES['integrate']!r}")
    if len(text) > MAX_LENGTH or len(words := _WORD.findall(text)) > MAX_BLOCKS:
        raise StackError(f"a stack has at most {MAX_BLOCKS} blocks, in {MAX_LENGTH} characters")
    return words


def as_text(blocks: Iterable[Block]) -> str:
    return " ".join(map(str, blocks))


def check_order(blocks: Sequence[Block], *, is_whole: bool = True) -> None:
    """Raise a `StackError` at the first block that cannot take what the one before it gives."""
    kinds = [block.kind for block in blocks]
    for index, block in enumerate(blocks):
        before = kinds[:index]
        if block.kind == "dense" and "integrate" not in before:
            reason = "it takes a vector, but gets a measure: put integrate before it"
        elif block.kind != "dense" and "integrate" in before:
            reason = "it takes a measure, but integrate has made that a vector"
        elif block.kind == "local" and "tensorize" in before:
            reason = "it needs each atom's position, and a pair has none: put it before tensorize"
        else:
            continue
        raise StackError(reason, index, block)
    if is_whole and not blocks:
        raise StackError(f"the stack is empty: the least is {EXAMPLES['integrate']}")
    if is_whole and "integrate" not in kinds:
        reason = "it gives a measure, but the answer needs a vector: put integrate after it"
        raise StackError(reason, len(blocks) - 1, blocks[-1])


def trace(
    blocks: Sequence[Block], dimension: int, points: int, *, space: int = 0, training: bool = False
) -> list[Step]:
    """Follow a cloud of that size through the blocks, and return each one's shape and cost.

    Args:
        space: this many leading columns are the position; by default all of them.
    """
    steps: list[Step] = []
    n, d = points, dimension
    for index, block in enumerate(blocks):
        is_needed = any(later.kind == "local" for later in blocks[index + 1 :])
        carried, c = (space or dimension) if is_needed else 0, block.width
        atoms, channels, parameters = n, carried + c, (d + 1) * c
        products, values = n * d * c, n * max(d, c)
        is_product = [False, False, *(step.block.kind == "tensorize" for step in steps)]
        takes_pairs = is_product[-2:] == [False, True]
        match block.kind:
            case "pointwise" if takes_pairs:  # each atom of a pair is multiplied once
                products, values = isqrt(n) * d * c + n * c, max(isqrt(n) * d, n * c)
            case "pairs":
                parameters, products, values = _sorted_pairs(n, d, c)
            case "local":
                parameters = (2 * d + 1 + (space or dimension)) * c
                products, values = 2 * products + n * n * c, max(2 * n * c, n * n)
            case "tensorize":
                atoms, channels, carried, values = n * n, 2 * d, 0, 0
            case "noise":
                atoms, channels = n if training else n * NOISE_DRAWS, d + c
                parameters, products, values = 0, 0, atoms * channels
            case "integrate":
                atoms, channels = 0, c or d
                values = values if training else n * d  # it sums its own channels in pieces
                if takes_pairs:  # which are never built
                    _, products, values = _sorted_pairs(isqrt(n), d // 2, c)
            case "dense":
                atoms, products, values = 0, d * c, c
        normed = c if block.kind in ("pairs", "local") else 0
        if block.kind == "dense" and blocks[index - 1].kind == "integrate":
            normed = blocks[index - 1].width
        if is_normalised := normed >= _NARROWEST_NORM:
            parameters += 2 * normed
        cost = parameters, products, values
        steps.append(Step(block, d, atoms, channels, carried, *cost, is_normalised))
        n, d = atoms, channels
    return steps


def check_cost(steps: Sequence[Step], points: int) -> None:
    """Raise a `StackError` at the first block that is past the limits for one cloud."""
    for index, step in enumerate(steps):
        if step.values > MAX_VALUES:
            need, limit = f"hold {_rounded(step.values)} numbers", MAX_VALUES
        elif step.products > MAX_PRODUCTS:
            need, limit = f"make {_rounded(step.products)} multiplications", MAX_PRODUCTS
        else:
            continue
        atoms = steps[index - 1].atoms if index else points
        grown = f", which are {_rounded(atoms)} atoms by then" if atoms > points else ""
        fewer = "fewer points, " if points > MIN_POINTS else ""
        raise StackError(
            f"it would {need} for a cloud of {points:,} points{grown}, and the limit is "
            f"{_rounded(limit)}: take {fewer}fewer channels or fewer blocks that multiply atoms",
            index,
            step.block,
        )


def check_batch(steps: Sequence[Step], points: int, batch: int, limits: Mapping[str, int]) -> None:
    """Raise a `StackError` at the dearest block, if a step of training is past one of the limits.

    `limits` bounds the sum over the blocks of "values", "products" or "parameters".
    """
    clouds = f"a batch of {batch:,} clouds of {points:,} points"
    smaller = "fewer points, a smaller batch or fewer channels"
    for name, limit in limits.items():
        times, need, cure = {
            "values": (batch, clouds + " would hold {} numbers", smaller),
            "products": (batch, clouds + " would take {} multiplications", smaller),
            "parameters": (1, "the stack would have {} parameters", "fewer channels"),
        }[name]
        costs = [times * getattr(step, name) for step in steps]
        if sum(costs) > limit:
            index = costs.index(max(costs))
            reason = f"{need.format(_rounded(sum(costs)))}, and the limit is {_rounded(limit)}"
            raise StackError(f"{reason}: take {cure}", index, steps[index].block)


def most_points(blocks: Sequence[Block], dimension: int, space: int = 0) -> int:
    """Return the size of the largest cloud for which every block is within the limits."""

    def is_past(points: int) -> bool:
        steps = trace(blocks, dimension, points, space=space)
        return any(step.values > MAX_VALUES or step.products > MAX_PRODUCTS for step in steps)

    return bisect_left(range(1, MAX_VALUES + 1), True, key=is_past)


def builds_pairs(blocks: Sequence[Block]) -> bool:
    """Tell whether the n² atoms of a tensorization are visited, and not just integrated over."""
    return any(a.kind == "tensorize" and b.kind != "integrate" for a, b in pairwise(blocks))


def _sorted_pairs(n: int, d: int, c: int) -> tuple[int, int, int]:
    """Return the parameters, products and values of a mean over all pairs that is sorted."""
    return (2 * d + 1) * c, n * c * (2 * d + n.bit_length()), n * max(d, 2 * c)


def read_block(word: str, index: int = 0) -> Block:
    """Return the block that one of a stack's words names."""

    def wrong(reason: str) -> StackError:
        return StackError(reason, index, repr(word[:40]))

    if not (match := _BLOCK.fullmatch(word.lower())):
        raise wrong(f"write a name and its sizes in brackets, such as {EXAMPLES['local']}")
    kind, sizes = match[1], [size.strip() for size in (match[2] or "").split(",")]
    if kind not in FORMULAS:
        guess = "".join(f"did you mean {k}? " for k in get_close_matches(kind, FORMULAS, 1))
        raise wrong(f"{guess}{'The' if guess else 'the'} blocks are {', '.join(FORMULAS)}")
    sizes = [] if sizes == [""] else sizes
    if len(sizes) not in {"tensorize": [0], "integrate": [0, 1], "local": [1, 2]}.get(kind, [1]):
        raise wrong(f"write it as in {EXAMPLES[kind]}")
    if not sizes:
        return Block(kind)
    if not (re.fullmatch("[0-9]+", sizes[0]) and 1 <= int(sizes[0]) <= MAX_WIDTH):
        raise wrong(f"its channels are a whole number from 1 to {MAX_WIDTH:,}")
    if kind != "local":
        return Block(kind, int(sizes[0]))
    radius = (*sizes, "0.5")[1]
    is_number = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?", radius)
    if not (is_number and MIN_RADIUS <= float(radius) <= MAX_RADIUS):
        raise wrong(f"its radius is a number from {MIN_RADIUS:g} to {MAX_RADIUS:g}")
    return Block(kind, int(sizes[0]), round(float(radius), 6))


def _rounded(count: int) -> str:
    """Return a count in a few characters, such as "4.2 million"."""
    if count >= 10**15:
        return f"over 10^{int(log10(count))}"
    for size, name in (10**12, "trillion"), (10**9, "billion"), (10**6, "million"):
        if count >= size:
            return f"{count / size:.3g} {name}"
    return f"{count:,}"
