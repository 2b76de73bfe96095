"""Numbers as a lab writes them: figures, bars, tables and a classifier's verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from markupsafe import Markup

from sdnlab.lab.components.style import colour
from sdnlab.measure import Measure

UNSURE = 0.5
"""`digits` was trained to spread its belief on scribbles: below this, a lab says so."""


def figure(value: float, digits: int = 3) -> str:
    """Return a number with that many significant digits, and a real minus sign."""
    if value and not 1e-6 <= abs(value) < 1e9:
        return f"{value:.{digits - 1}e}".replace("-", "−")
    rounded = float(f"{value:.{digits}g}")
    return (f"{rounded:,.9f}".rstrip("0").rstrip(".") if rounded else "0").replace("-", "−")


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def warning_list(warnings: Sequence[str]) -> Markup:
    line = Markup('<p class="warning">{}</p>')
    return Markup().join(line.format(sentence(doubt)) for doubt in warnings)


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def percent(share: float) -> str:
    return ">99.9%" if share > 0.9995 else f"{share:.1%}"


def status(content: str) -> Markup:
    return Markup('<p role="status">{}</p>').format(content)


def heading_status(content: str) -> Markup:
    return Markup('<h2 role="status">{}</h2>').format(content)


@dataclass(frozen=True)
class Bar:
    name: str
    share: float
    reading: str
    top: bool = False
    rank: int = 0
    """Among a verdict's classes, of which a phone has room for three."""


def bars(rows: Sequence[Bar], label: str) -> Markup:
    item = Markup(
        '<li class="{0}" style="--share:{1.share:.3%};--rank:{1.rank}"><span>{1.name}</span>'
        '<div class="track"><div></div></div><span>{1.reading}</span></li>'
    )
    items = (
        item.format("top" if bar.top else "unlikely" if bar.rank > 2 else "", bar) for bar in rows
    )
    return Markup('<ol class="bars" aria-label="{}">{}</ol>').format(label, Markup().join(items))


def lengths(
    rows: Sequence[tuple[str, float, bool]], label: str, written: Callable[[float], str]
) -> Markup:
    """Return a bar for each name, value and whether it stands out. The longest fills its track."""
    most = max((value for _, value, _ in rows), default=0) or 1
    return bars([Bar(name, value / most, written(value), top) for name, value, top in rows], label)


@dataclass(frozen=True)
class Verdict:
    """A classifier's probabilities; none if it has nothing to read."""

    classes: Sequence[str] = ()
    chances: Sequence[float] = ()

    @classmethod
    def of(cls, classifier: Any, cloud: Measure) -> Self:
        return cls(classifier.classes, classifier.predict(cloud).tolist())

    @property
    def label(self) -> str:
        return self.classes[int(np.argmax(self.chances))] if self.chances else ""

    def markup(self, noun: str, when_empty: str, *, with_bars: bool = True, of: str = "") -> Markup:
        """Without a `noun`, it is never called unsure. Of over ten classes, the top five show."""
        chances = list(self.chances) or [0.0] * len(self.classes)
        ranked = sorted(range(len(chances)), key=lambda k: -chances[k])
        unsure = bool(noun and self.chances) and max(chances) < UNSURE
        words = f"at best{of}: this looks like no {noun}" if unsure else when_empty
        if self.chances and not unsure:
            words = f"{percent(max(chances))} confident{of}"
        label = self.label.replace("_", " ")
        answer = Markup(
            '<p role="status" class="answer {}"><strong class="{}">{}</strong> <span>{}</span></p>'
        ).format("unsure" if unsure else "", "word" if len(label) > 2 else "", label, words)
        rows = [
            Bar(
                self.classes[k].replace("_", " "),
                chances[k],
                percent(chances[k]) if self.chances else "",
                bool(self.chances) and k == ranked[0],
                ranked.index(k),
            )
            for k in (range(len(chances)) if len(chances) <= 10 else ranked[:5])
        ]
        listed = bars(rows, "Confidences") if with_bars else ""
        lettered = len(rows) > 3 and all(len(bar.name) <= 2 for bar in rows)
        whole = Markup('<div class="verdict {}">{}{}</div>')
        return whole.format("lettered" if lettered else "", answer, listed)


def table(*rows: Sequence[str], head: Sequence[str] = ()) -> Markup:
    """Return a table, each of whose rows starts with its name."""
    lines = [_cells("th", head)] if head else []
    lines += [_cells("th", row[:1]) + _cells("td", row[1:]) for row in rows]
    return Markup('<table class="figures">{}</table>').format(_cells("tr", lines))


def matrix(counts: Sequence[Sequence[int]], names: Sequence[str], caption: str) -> Markup:
    """Return a confusion matrix. If the names are long, columns go by the numbers of their rows."""
    numbered = sum(map(len, names)) > 32 and max(map(len, names)) > 2
    across = [str(k + 1) for k in range(len(names))] if numbered else names
    lines = [_cells("th", ["", *across])]
    for i, (name, line) in enumerate(zip(names, counts, strict=True)):
        cells = [
            Markup('<th scope="row">{}</th>').format(f"{name}\xa0{i + 1}" if numbered else name)
        ]
        for j, n in enumerate(line):
            share = (n / (sum(line) or 1)) ** 0.5
            fill = f"{colour('accent' if i == j else 'warm')} {share:.0%}, {colour('hover')}"
            ink = f";color:{colour('on-accent')}" if share > 0.6 else ""
            cell = Markup('<td style="background:color-mix(in srgb, {}){}">{}</td>')
            cells.append(cell.format(fill, ink, n or ""))
        lines.append(Markup().join(cells))
    whole = Markup('<table class="matrix"><caption>{}</caption>{}</table>')
    return whole.format(caption, _cells("tr", lines))


def _cells(tag: str, contents: Sequence[str]) -> Markup:
    return Markup().join(Markup("<{0}>{1}</{0}>").format(tag, content) for content in contents)
