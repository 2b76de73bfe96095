"""Default settings on public data, by the command, beside its baselines on the same splits."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from sdnlab.training.formatting import comparison_table, format_table

STUDIES = {
    "musk1": "classifier --folds 5",
    "elephant": "classifier --folds 5",
    "hiv": "classifier --folds 5",
    "qm7": "regressor",
    "bcrxl": "predictor --arcsinh 5 --folds 4",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="that holds NAME.csv.gz for each study")
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--seed", default="0")
    args = parser.parse_args()
    for name in args.only:
        with tempfile.TemporaryDirectory() as run:
            data = ["--data", str(args.folder / f"{name}.csv.gz"), "--seed", args.seed]
            words = ["train", *STUDIES[name].split(), *data, "--out", run, "--json"]
            last = json.loads(subprocess.check_output([sys.executable, "-m", "sdnlab", *words]))
        table = format_table(comparison_table(last["report"]))
        print(f"\n{name}: the last fit took {last['seconds']:.0f} s\n{table}", flush=True)


if __name__ == "__main__":
    main()
