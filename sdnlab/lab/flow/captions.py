"""What the Flow lab writes beside a flow: its formula, its distances, and its origin."""

from functools import partial

from markupsafe import Markup

from sdnlab.lab.components.readings import figure, lengths
from sdnlab.lab.flow.fates import Ancestry, Fan, members
from sdnlab.lab.flow.learnt import Film
from sdnlab.lab.flow.settings import FlowSettings, Terms
from sdnlab.lab.links import written

ABOUT = Markup(
    "One block, applied again and again, runs a cloud down an energy: "
    '<span class="formula"><i>f</i> (<i>x</i>, <i>x</i>′) = <i>x</i> − 2<i>τ</i> '
    "∇<sub><i>x</i></sub> <i>F</i>(<i>x</i>, <i>x</i>′)</span>"
)

_POTENTIALS = {
    "bowl": "|x|² / 2",
    "double-well": "(x₁² − 1)² / 4 + x₂² / 2",
    "moat": "(|x|² − 1)² / 4",
}
_NO_GROUP = "Circle some cells of the last snapshot, but not all"
_RAISED = str.maketrans("0123456789.", "⁰¹²³⁴⁵⁶⁷⁸⁹·")


def formulas(state: FlowSettings) -> Markup:
    learnt = [("∫ V dα", "V is a network"), ("∬ F dα dα", "F is a sum of Gaussians")]
    sides = (
        [learnt if state.interaction else learnt[:1]]
        if state.mode == "learnt"
        else [*map(_terms, state.sides())]
    )
    block = Markup('<div class="{}"><p class="formula small">E(α) = {}</p>{}</div>')
    note = Markup('<p class="muted note">{}</p>')
    return Markup().join(
        block.format(
            "keyed" if len(sides) > 1 else "",
            " + ".join(term for term, _ in terms) or "0",
            Markup().join(note.format(meaning) for _, meaning in terms),
        )
        for terms in sides
    )


def line(terms: Terms) -> str:
    """Return one side's energy as a line of plain text."""
    listed = _terms(terms)
    total = " + ".join(term for term, _ in listed) or "0"
    return ". ".join([f"E(α) = {total}", *(meaning for _, meaning in listed)])


def distances(title: str, rows: list[tuple[str, float, bool]]) -> Markup:
    return Markup('<p class="heading">{}</p>{}').format(
        title, lengths(rows, title, partial(figure, digits=2))
    )


def target_distances(
    first: float, now: list[float], near: tuple[float, list[float]] | None
) -> Markup:
    """Return bars of W2 to the target. A far part that one side ignores would outweigh the rest."""

    def rows(values: list[float]) -> list[tuple[str, float, bool]]:
        names = ("Left", "Right") if len(values) > 1 else ("Now",)
        return [(name, value, True) for name, value in zip(names, values, strict=True)]

    whole = distances("Distance W₂ to the target", [("At first", first, False), *rows(now)])
    if not near:
        return whole
    return whole + distances(f"W₂ without the far {near[0]:.0%}", rows(near[1]))


def snapshot_distances(film: Film) -> Markup:
    """Return bars of W2 to five snapshots at most, counted back from the last."""
    *errors, unmoved = film.errors
    times = film.model.course.times[1:]
    rows = [(f"t = {figure(t, 4)}", error, True) for t, error in zip(times, errors, strict=True)]
    shown = rows[:: -((len(rows) + 4) // 5)][::-1]
    return distances("W₂ from the flow to each snapshot", [*shown, ("Not moving", unmoved, False)])


def provenance(film: Film | None, is_dropped: bool) -> Markup:
    words = ""
    if film:
        origin = "a simulated population" if film.model.course.simulated else "your data"
        words = f"Learnt from {len(film.snapshots)} snapshots of {origin}."
        if is_dropped:
            words += " This fit is short and rough: the Train lab makes a better one."
        if film.model.dimension > 2:
            words += f" Shown in the two main directions of {film.model.dimension}."
        if not film.is_real:
            words += " The dots and the bars are of the stand-ins that its file keeps for them."
    return Markup(
        '<p>{}</p><p class="muted">No cell was seen twice. Drift, interaction, noise and growth '
        "were fitted so that each snapshot flows into the next, and other fits may do as well. "
        "Drop a table with a column of times to learn your own.</p>"
    ).format(words)


def findings(film: Film | None, group: str, fan: Fan | None, ancestry: Ancestry | None) -> Markup:
    """Return what the flow says of the population's size, the circled group and the tapped cell."""
    lines = []
    if film and film.model.course.counted:
        lines.append(f"The population ends {figure(film.mass, 2)} times as large.")
    if ancestry:
        lines.append(
            f"The circle holds {ancestry.seen:.0%} of the last snapshot, "
            f"and {ancestry.reached:.0%} of the first one’s descendants."
        )
    elif film and group and members(film, group) is None:
        lines.append(f"{_NO_GROUP}.")
    if fan and fan.chance is not None:
        lines.append(f"The tapped cell’s chance to join it is {fan.chance:.0%}.")
    return Markup('<p class="findings" role="status">{}</p>').format(" ".join(lines))


def hint(group: str, fan: Fan | None, ancestry: Ancestry | None) -> str:
    """Return the stage's own line, which on a phone is the only answer in sight."""
    if not ancestry:
        return _NO_GROUP if group else "Tap a cell, or circle some of the last (orange) ones"
    joins = f"{ancestry.reached:.0%} of descendants join the circle"
    if fan and fan.chance is not None:
        return f"{joins}, and {fan.chance:.0%} of the tapped cell’s"
    return f"{joins}. Greener is likelier"


def _power(p: float) -> str:
    if not p:
        return "½ log r"
    return f"r{written(p).translate(_RAISED)}" + (f" / {written(2 * p)}" if p != 0.5 else "")


def _terms(terms: Terms) -> list[tuple[str, str]]:
    """Return each term of one side's energy, and what its letters stand for."""
    profile = {
        "power": f"{_power(terms.attraction)} − {_power(terms.repulsion)}",
        "gaussian": f"−exp(−r² / 2ℓ²), ℓ = {written(terms.reach)}",
        "morse": f"1.5 exp(−r / ℓ) − exp(−r), ℓ = {written(terms.reach)}",
    }.get(terms.pair)
    depth, potential = (
        f"{written(terms.depth)} " if terms.depth != 1 else "",
        _POTENTIALS.get(terms.potential),
    )
    kernel = {"gaussian": "exp(−r² / 2R²)", "laplacian": "exp(−r / R)"}.get(terms.match)
    width = written(terms.width)
    listed = [
        (terms.own, "G(α)", "G is your energy"),
        (profile, "∬ F dα dα", f"F(r) = {profile}"),
        (potential, f"{depth}∫ V dα", f"V(x) = {potential}"),
        (terms.noise, f"{written(terms.noise)} ∫ α log α", "The entropy is estimated"),
        (terms.match == "sinkhorn", "S(α, β)", f"Sinkhorn divergence, blur {written(terms.blur)}"),
        (terms.match == "unbalanced", "U(α, β)", f"Unbalanced Sinkhorn divergence, reach {width}"),
        (kernel, "K(α, β)", f"K = ∬ k d(α−β) d(α−β), k = {kernel}, reach R = {width}"),
        (terms.match == "energy", "D(α, β)", "D = 2 E|X−Y| − E|X−X′| − E|Y−Y′|"),
    ]
    return [(term, meaning) for used, term, meaning in listed if used]


def longer(dropped: bool) -> Markup:
    """Return a link to the Train lab, which asks for a visitor's own table again."""
    link = "?lab=train&task=flow" + ("&data=file" if dropped else "")
    return Markup('<a href="{}">Train one for longer</a>').format(link)
