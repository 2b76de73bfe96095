"""A classifier's scores as text for a terminal."""

from sdnlab.training.formatting import format_comparison, format_table
from sdnlab.training.task import Scores

_MOST_CLASSES = 20  # a larger confusion matrix is only in the JSON


def format_report(scores: Scores) -> str:
    """Return each class's scores, and then the baselines' and the corruptions', if any."""
    parts = [_format_classes(scores)]
    if "baselines" in scores:
        parts.append(format_comparison(scores))
        if "baseline_accuracy" in scores and scores["baselines"]:
            parts[-1] += "\nThese baselines see each column's mean, deviation, median and range."
    if "mce" in scores:
        cells = [["corruption", "accuracy", "error over DGCNN's on ModelNet40"]] + [
            [kind, f"{each['accuracy']:.1%}", f"{each['error_ratio']:.2f}"]
            for kind, each in scores["corruptions"].items()
        ]
        parts.append(format_table([*cells, ["mCE", "", f"{scores['mce']:.3f}"]]))
    return "\n\n".join(parts)


def _format_classes(scores: Scores) -> str:
    names = [name if name.isprintable() else repr(name) for name in scores["classes"]]
    width = max(5, *map(len, names))
    where = "out of fold" if "folds" in scores else f"{scores['split']} split"
    if "turned" in scores:
        where += ", turned at random"
    lines = [
        f"{where}: {scores['errors']:,} wrong of {scores['count']:,}",
        f"accuracy             {scores['accuracy']:.2%}",
        f"mean over classes    {scores['class_accuracy']:.2%}",
        f"log loss             {scores['log_loss']:.4f}",
        f"calibration error    {scores['calibration_error']:.2%}",
    ]
    if "baseline_accuracy" in scores:
        baseline = scores["baseline_accuracy"]
        lines.append(f"baseline             {baseline:.2%} (logistic, on mean and covariance)")
    has_matrix = len(names) <= _MOST_CLASSES
    heading = "  answers, in this order" if has_matrix else ""
    lines += ["", f"{'class':{width}}   count  precision  recall      F1{heading}"]
    rows = zip(names, scores["classes"].values(), scores["confusion"], strict=True)
    for k, (name, row, answers) in enumerate(rows):
        given = sum(each[k] for each in scores["confusion"])
        bases = {"precision": given, "recall": row["count"], "f1": given + row["count"]}
        precision, recall, f1 = (f"{row[key]:.1%}" if n else "-" for key, n in bases.items())
        counts = "".join(f"{count:5}" for count in answers) if has_matrix else ""
        lines.append(f"{name:{width}}{row['count']:8,}{precision:>11}{recall:>8}{f1:>8} {counts}")
    return "\n".join(lines)
