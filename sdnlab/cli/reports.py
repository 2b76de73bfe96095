"""Scores as text for a terminal."""

from itertools import zip_longest
from typing import Any

from sdnlab.training.supervised import comparison, scope

_MATRIX = 20  # classes; a larger confusion matrix is only in the JSON


def report_text(scores: dict[str, Any]) -> str:
    """Of a classifier, a regressor, a predictor or a law of motion."""
    if "horizon" in scores:
        return _motion_text(scores)
    parts = [_classes_text(scores)] if "classes" in scores else []
    if "baselines" in scores or not parts:
        parts.append(f"{scope(scores)}\n{aligned(comparison(scores))}")
        if "baseline_accuracy" in scores and scores.get("baselines"):
            parts[-1] += "\nThese baselines see each column's mean, deviation, median and range."
    if len(targets := scores.get("targets", {})) > 1:
        rows = {repr(name): comparison(each) for name, each in targets.items()}
        head = max((table[0] for table in rows.values()), key=len)
        parts.append("Those errors are the first target's, and R² is the mean over these:")
        parts.append(aligned([head, *([name, *table[1][1:]] for name, table in rows.items())]))
    if "mce" in scores:
        cells = [["corruption", "accuracy", "error over DGCNN's on ModelNet40"]] + [
            [kind, f"{each['accuracy']:.1%}", f"{each['error_ratio']:.2f}"]
            for kind, each in scores["corruptions"].items()
        ]
        parts.append(aligned([*cells, ["mCE", "", f"{scores['mce']:.3f}"]]))
    return "\n\n".join(parts)


def aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _classes_text(scores: dict[str, Any]) -> str:
    names = [name if name.isprintable() else repr(name) for name in scores["classes"]]
    width = max(5, *map(len, names))
    where = "out of fold" if "folds" in scores else f"{scores['split']} split"
    where += ", turned at random" * ("turned" in scores)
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
    shown = len(names) <= _MATRIX
    heading = "  answers, in this order" * shown
    lines += ["", f"{'class':{width}}   count  precision  recall      F1{heading}"]
    rows = zip(names, scores["classes"].values(), scores["confusion"], strict=True)
    for k, (name, row, answers) in enumerate(rows):
        given = sum(each[k] for each in scores["confusion"])
        bases = {"precision": given, "recall": row["count"], "f1": given + row["count"]}
        precision, recall, f1 = (f"{row[key]:.1%}" if n else "-" for key, n in bases.items())
        lines.append(
            f"{name:{width}}{row['count']:8,}{precision:>11}{recall:>8}{f1:>8} "
            + "".join(f"{count:5}" for count in answers) * shown
        )
    return "\n".join(lines)


def flock_text(scores: dict[str, Any]) -> str:
    return (
        f"{scores['birds']} birds: W2 error as a share of that of 'nothing moves'\n"
        f"the paper's cases    {', '.join(f'{error:.1%}' for error in scores['paper_errors'])}\n"
        f"unseen scenes        {scores['median_error']:.1%}, the median of {scores['count']}"
    )


def flow_text(scores: dict[str, Any]) -> str:
    names = ("flow", "previous", "interpolation", "floor")
    lines = ["W2 to each snapshot", f"{'time':>10}" + "".join(f"{name:>15}" for name in names)]
    for row in scores["snapshots"]:
        cells = "".join(f"{row[name]:15.4g}" if name in row else " " * 15 for name in names)
        lines.append(f"{row['time']:10g}{cells}" + "  held out" * row["held_out"])
    if "cosine" in scores:
        lines.append(f"cosine with the true velocity field: {scores['cosine']:.3f}")
    return "\n".join(lines)


def _motion_text(scores: dict[str, Any]) -> str:
    found = {"learnt law": scores, **scores["baselines"]}
    names = {"cucker_smale": "fitted Cucker-Smale"}
    rows = [
        [names.get(k, k.replace("_", " ")), f"{s['relative_error']:.3f}"] for k, s in found.items()
    ]
    fitted = ", ".join(
        f"{k} {found['cucker_smale'][k]:.4g}" for k in ("coupling", "reach", "exponent")
    )
    return (
        f"the last third of the time: squared error {scores['horizon']} frames ahead, "
        f"over constant velocity's\n{aligned(rows)}\n"
        f"Cucker-Smale's parameters, where a frame lasts {found['cucker_smale']['dt']:g}: {fitted}"
    )


def vae_text(scores: dict[str, Any]) -> str:
    """Or a GAN's."""
    distances = {
        "reconstruction_w2": "W2 to the reconstruction",
        "typical_w2": "   to the class's typical one",
        "resampled_w2": "   to a resample of itself",
        "matched_w2": "W2 to a matched sample",
    }
    lines = [f"{scope(scores)}; W2 is in the model's scaled units"]
    lines += [f"{name:<31}{scores[key]:.3f}" for key, name in distances.items() if key in scores]
    if "nearest_neighbour" in scores:
        made, real = scores["nearest_neighbour"], scores["nearest_neighbour_control"]
        lines.append(
            f"told from real by its nearest  {made:.1%}; 50% is best, real ones {real:.1%}"
        )
    if "class_kept" in scores:
        lines.append(f"class kept                     {scores['class_kept']:.1%}")
    if "prior_shares" in scores:
        shares = (f"{name} {share:.1%}" for name, share in scores["prior_shares"].items())
        lines.append(f"classes of prior samples       {', '.join(shares)}")
    return "\n".join(lines)
