"""A column of words as coordinates: "element=C" is 1 where `element` is C, and 0 elsewhere."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import Advice, InputError
from sdnlab.io.names import key
from sdnlab.io.table import Column, Table, listing, quote

MOST = 100
"""A column may have at most this many categories."""


def indicators(name: str, words: Iterable[str]) -> list[str]:
    """Return the names of the one-hot coordinates that stand for a column with these words."""
    if len(found := sorted(set(words) - {""})) > MOST:
        message = f"column {quote(name)} has {len(found):,} different words, over {MOST}"
        raise InputError(Advice(message, "columns"))
    return [f"{name}={word}" for word in found]


def with_indicators(table: Table, wanted: Sequence[str | int]) -> Table:
    """Add to the table each wanted column NAME=WORD that one of its own can give."""
    own, asked = {key(column.name): column for column in table.columns}, defaultdict(list)
    for name in map(str, wanted):
        source, sign, word = name.partition("=")
        if sign and key(name) not in own and key(source) in own:
            asked[key(source)].append((name, word))
    added = []
    for source, names in asked.items():
        texts = own[source].labels()
        added += [Column(n, (texts == word) * 1.0, source=own[source].name) for n, word in names]
    return replace(table, columns=[*table.columns, *added], matrix=None) if added else table


def unknown_words(
    table: Table, chosen: Sequence[Column], rows: NDArray | slice = slice(None)
) -> list[str]:
    """Return a warning for each column with a word in those rows that no chosen column marks."""
    warnings = []
    for source in dict.fromkeys(column.source for column in chosen if column.source):
        marks = [column.values[rows] for column in chosen if column.source == source]
        if (others := np.sum(marks, 0) == 0).any():
            column = next(column for column in table.columns if column.name == source)
            words = column.take(rows).take(others).factorize(keep_na=True)[1]
            warnings.append(unknown_word(source, words.tolist()))
    return warnings


def unknown_word(name: str, words: Sequence[str]) -> str:
    """Return the warning that a column has categories for which a model has no coordinate."""
    return (
        f"column {quote(name)} has {listing(words)}, a category that is not known; "
        "those rows count as being of none"
    )
