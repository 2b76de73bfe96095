"""What a user, or a model, says about the roles of a table's columns."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sdnlab.io.names import key, spelling, usual
from sdnlab.io.options import Naming, Options
from sdnlab.io.table import folded, listing

UNLABELLED = "unlabelled"
"""This is the one class of data that has no labels, which is enough for a VAE."""

NONE = "none"
"""As a `group` this says that samples are independent, and as a `label` that there is none."""


@dataclass(frozen=True)
class Labelling:
    """The columns that hold labels, samples, groups, targets and covariates.

    None means the column with a usual name.

    `sample` and `group` may each name several columns, with commas between them.
    """

    label: str | None = None
    sample: str | None = None
    group: str | None = None
    """Clouds that share its value, such as a donor, stay in one split."""
    targets: Sequence[str] | None = None
    """These columns hold numbers to learn, in place of a label. With () they are looked for."""
    covariates: Sequence[str] = ()
    """These values of the sample, such as an age, become coordinates of each of its atoms."""
    paired: bool = False
    """If this is True, the label says "before" or "after", and the group joins the two."""
    supervised: bool = True
    """If this is False, no labels are to be learnt, and unusable ones are passed over."""
    remembered: Mapping[str, str | None] = field(default_factory=dict)
    """These are a model's own "label", "sample" and "group", used where such columns exist."""

    def named(self, role: str, names: Sequence[str]) -> list[str]:
        """Return those of the `names` that were given this role. A missing one is an error."""
        if given := getattr(self, role):
            return [] if given == NONE else [spelling(names, n) for n in _several(given, names)]
        known = {key(name): name for name in names}
        wanted = _several(self.remembered.get(role) or "", names)
        return [known[key(name)] for name in wanted] if {*map(key, wanted)} <= {*known} else []

    def label_in(self, names: Sequence[str]) -> str | None:
        """Return the column of labels, or None."""
        found = self.named("label", names) or usual(names, "stage" if self.paired else "label")
        return found[0] if found and self.label != NONE else None

    def groups_in(self, names: Sequence[str]) -> list[str]:
        """Return the columns that name a subject. Pairs are joined by one alone."""
        if self.group == NONE:
            return []
        found = self.named("group", names) or usual(names, "subject")
        return found[:1] if self.paired else found

    def as_remembered(self) -> Self:
        """Return the same labelling, for a table that need not have the columns that it names."""
        roles = [
            role for role in ("label", "sample", "group") if getattr(self, role) not in (None, NONE)
        ]
        remembered = {**self.remembered, **{role: getattr(self, role) for role in roles}}
        return replace(self, **dict.fromkeys(roles), remembered=remembered)  # type: ignore[arg-type]

    def given(self) -> list[str]:
        """Return every name that was given a role."""
        texts = self.label, self.sample, self.group, *self.remembered.values()
        names = [name for text in texts if text for name in {text, *text.split(",")}]
        return [*names, *(self.targets or ()), *self.covariates]

    def naming(self, options: Options, *roles: str) -> Naming:
        """Return the reader's options, with the columns that hold names, in which 01 is not 1."""
        if self.targets is None:
            roles += ("stage" if self.paired else "label",)
        names = set(self.given()) - {*(self.targets or ()), *self.covariates}
        return Naming(**vars(options), roles=("sample", "subject", *roles), names=[*names])


def _several(text: str, names: Iterable[str]) -> list[str]:
    """Return the names in a list with commas, unless the whole of it is one column's name."""
    return [text] if text in names else [name.strip() for name in text.split(",") if name.strip()]


def respelt(
    names: NDArray[np.str_], warn: Callable[[str], None], counts: NDArray | None = None
) -> NDArray[np.str_]:
    """Give names that differ only in case or spaces the commonest of their spellings.

    `counts` says how often each stands, where that is not once.
    """
    distinct, codes = np.unique(names, return_inverse=True)
    alike = defaultdict(list)
    for k in np.argsort(-np.bincount(codes, counts), kind="stable"):
        alike[folded(distinct[k])].append(k)
    for spellings in alike.values():
        if len(spellings) > 1:
            merged = listing(distinct[spellings].tolist())
            warn(f"took {merged} for one name, as they differ only in case or spaces")
            distinct[spellings] = distinct[spellings[0]]
    return distinct[codes]
