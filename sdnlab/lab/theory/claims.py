"""What each experiment of the Theory lab claims, in a formula and a few words."""

from markupsafe import Markup

from sdnlab.lab.theory.settings import TheorySettings

_SYMBOLS = {
    "x": Markup("<i>x<sub>i</sub></i>"),
    "y": Markup("<i>y<sub>i</sub></i>"),
    "other": Markup("<i>x<sub>j</sub></i>"),
    "total": Markup("∑<sub><i>j</i></sub> <i>w<sub>j</sub></i>"),
}

# A formula, a claim and an aside, by the kind of block or else by the topic.
_CLAIMS = {
    "all-pairs": (
        "{y} = {total} <i>f</i> ({x}, {other})",
        "The elementary block. Each point meets every other, makes one proposal for each, and "
        "moves to their mean.",
        "Here <i>f</i> is a short step towards the other point, turned to the left. A network "
        "learns its own.",
    ),
    "local": (
        "{y} ∝ {total} <i>k<sub>ij</sub></i> <i>f</i> ({x}, {other})",
        "Only neighbours count, through a window <i>k</i> that fades to zero at the radius. It is "
        "the measure’s convolution.",
        "",
    ),
    "push-forward": (
        "{y} = <i>h</i>({x})",
        "If <i>f</i> ignores the other point, each moves alone. Here <i>h</i> is a wave.",
        "",
    ),
    "integration": (
        "<i>y</i> = {total} <i>g</i>({other})",
        "If <i>f</i> ignores the point itself, all land in one place: the measure has become a "
        "vector.",
        "",
    ),
    "tensorization": (
        "({x}, {other}), with weight <i>w<sub>i</sub></i> <i>w<sub>j</sub></i>",
        "Each pair becomes one point of a measure in four dimensions. It is drawn here at half "
        "the gap from the first to the second.",
        "",
    ),
    "trained": (
        "",
        "Your digit goes through the classifier, block by block: three local, then one of all "
        "pairs.",
        "Out shows the features’ two main directions, and the colours three.",
    ),
    "measures": (
        "",
        "A computer stores a cloud as an array, a row for each point. A measure says only how much "
        "mass lies where. Shuffle or copy the rows, and it is the same measure. Add a light "
        "outlier, and it is nearly the same.</p>"
        "<p>Our network averages by weight, so a point with little mass has little say. PointNet "
        "takes a maximum over the rows, in which the lightest point counts as much as any.",
        "Belief moved is the share of a network’s confidence that went to other digits.",
    ),
    "distance": (
        "W<sub><i>p</i></sub><sup><i>p</i></sup> = min<sub><i>π</i></sub> ∑ "
        "<i>π<sub>ij</sub></i> |{x} − <i>y<sub>j</sub></i>|<sup><i>p</i></sup>",
        "The cheapest way to carry blue’s mass to orange. Sinkhorn’s plan is blurred, which makes "
        "it smooth and quick to find.",
        "",
    ),
    "robustness": (
        "W<sub>1</sub>(<i>Tα</i>, <i>Tβ</i>) ≤ <i>L</i> · W<sub>1</sub>(<i>α</i>, <i>β</i>)",
        "Propositions 1 to 4: each block has a constant, and they multiply along a network.",
        "<i>T</i> is a network with random weights, <i>α</i> your cloud, and <i>β</i> that cloud "
        "perturbed.",
    ),
    "universality": (
        "",
        "Can these blocks compute any continuous property of a cloud, such as its mean radius "
        "<i>F</i>? Yes, as closely as you like, in two ways.</p>"
        "<p><b>Theorem 1.</b> Share each point’s mass among the nearest nodes of a grid, and "
        "compute <i>F</i> from those. Raise Grid: the copy nears your cloud. From noise turns "
        "it back into points.</p>"
        "<p><b>Theorem 2.</b> Average one fitted function over single points, pairs or triples. "
        "Longer tuples usually err less.",
        "Error is for your cloud, and Usually for random ones.",
    ),
}


def claim(state: TheorySettings) -> Markup:
    parts = _CLAIMS[state.block if state.topic == "inside" else state.topic]
    styled = zip(("formula", "", "muted"), parts, strict=True)
    return Markup("".join(f'<p class="{kind}">{part}</p>' for kind, part in styled if part)).format(
        **_SYMBOLS
    )
