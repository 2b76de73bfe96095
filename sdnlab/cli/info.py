"""`sdnlab info` shows what is read from each file."""

import argparse
from itertools import zip_longest

from sdnlab.cli.files import Record, add_read_options, for_each_file
from sdnlab.io import Reading

_SHOWN = 20  # columns


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE")
    add_read_options(parser)


def run(args: argparse.Namespace) -> int:
    return for_each_file(args.files, args, _describe, _render)


def _describe(path: str, reading: Reading) -> Record:
    cloud = reading.cloud
    return {
        "points": cloud.size,
        "dimension": cloud.dimension,
        "columns": list(reading.columns),
        "min": cloud.points.amin(0).tolist(),
        "max": cloud.points.amax(0).tolist(),
        "mean": cloud.mean().tolist(),
        "warnings": list(reading.warnings),
        **({"markers": list(reading.markers)} if any(reading.markers) else {}),
        **({"arcsinh": reading.arcsinh} if reading.arcsinh else {}),
    }


def _render(record: Record) -> str:
    pairs = zip_longest(record["columns"], record.get("markers", ()), fillvalue="")
    names = [name if name.endswith(marker) else f"{name} ({marker})" for name, marker in pairs]
    # A name may hold a terminal's control codes.
    names = [name if name.isprintable() else repr(name) for name in names[:_SHOWN]]
    width = max(map(len, names))
    statistics = ("min", "max", "mean")
    scale = f", as arcsinh(value / {record['arcsinh']:g})" if "arcsinh" in record else ""
    lines = [
        f"{record['file']}: {record['points']:,} points in dimension {record['dimension']}{scale}",
        " " * (width + 2) + "".join(f"{statistic:>18}" for statistic in statistics),
    ]
    for i, name in enumerate(names):
        lines.append(f"  {name:{width}}" + "".join(f"{record[s][i]:18.10g}" for s in statistics))
    if record["dimension"] > _SHOWN:
        lines.append(f"  and {record['dimension'] - _SHOWN:,} more; --json shows all")
    return "\n".join(lines)
