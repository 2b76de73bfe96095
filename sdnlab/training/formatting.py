"""Tables of scores, for a terminal and for a run's page."""

from itertools import zip_longest

from sdnlab.training.metrics import METRIC_NAMES
from sdnlab.training.task import Scores


def format_table(rows: list[list[str]]) -> str:
    """Return the cells as lines of text, in columns that are aligned on the left."""
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def format_comparison(report: Scores) -> str:
    """Return the `comparison_table` as text, under a line that says what was scored."""
    return f"{describe_split(report)}\n{format_table(comparison_table(report))}"


def comparison_table(report: Scores) -> list[list[str]]:
    """Return a report's scores beside its baselines', as the cells of a table with a heading."""

    def cell(scores: Scores, name: str) -> str:
        value, spread = scores.get("mean", scores).get(name), scores.get("spread", {}).get(name)
        form = {"accuracy": "{:.1%}", "auc": "{:.3f}", "r2": "{:.3f}"}.get(name, "{:.4g}")
        if value is None:  # no fold has two classes, or two numbers
            return f"{form.format(scores[name])} (pooled)" if name in scores else ""
        return " ± ".join(form.format(each) for each in (value, spread) if each is not None)

    names = [name for name in METRIC_NAMES if name in report]
    rows = {"sdnlab": report, **report.get("baselines", {})}
    cells = [[who, *(cell(scores, name) for name in names)] for who, scores in rows.items()]
    return [["", *map(METRIC_NAMES.__getitem__, names)], *cells]


def describe_split(report: Scores) -> str:
    """Return words that say which samples a report's scores are of."""
    if "folds" in report:
        folds = f"{len(report['folds'])} folds of {report['count']:,} samples"
        return f"{folds}: the mean over the folds ± their standard deviation"
    if report["split"] == "all":
        return f"all {report['count']:,} samples"
    return f"{report['split']} split of {report['count']:,}"
