"""How many generated photographs of pen digits the `digits` model reads rightly.

    python -m benchmarks.photographs pendigits-train.npz

The digits are by the last fifth of the writers, on whom neither the model nor the finding of ink
was fitted. Target: 95% of 500. The exit status is 1 if it is missed.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sdnlab
from sdnlab.ink import Stroke, ink, split_strokes
from sdnlab.io import inspect
from sdnlab.models import Classifier, load_as
from tests.io.camera import HARDSHIPS, photograph

TARGET = 0.95
SHARE = 0.7  # of the photographs have each hardship


def drawings(path: Path, fifth: int, count: int, seed: int) -> Iterator[tuple[list[Stroke], int]]:
    """Digits by the writers in that fifth of them, counting from 0."""
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    writers, rank = np.unique(arrays["writer"], return_inverse=True)
    among = np.flatnonzero(5 * rank // len(writers) == fifth)
    for k in np.random.default_rng(seed).choice(among, count, replace=False):
        span = slice(*arrays["offsets"][k : k + 2])
        points = arrays["points"][span].astype(np.float64)
        yield split_strokes(points, arrays["stroke"][span]), int(arrays["labels"][k])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("digits", type=Path, help="an .npz of pen digits")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tuning", action="store_true", help="the fourth fifth of the writers")
    args = parser.parse_args()
    model = load_as(Classifier, "digits")

    def answer(cloud: sdnlab.Measure) -> int:
        return int(model.predict(cloud).argmax())

    rows = []
    for k, (strokes, label) in enumerate(
        drawings(args.digits, 3 if args.tuning else 4, args.count, args.seed)
    ):
        rng = np.random.default_rng([args.seed, args.tuning, k])
        has = rng.random(len(HARDSHIPS)) < SHARE
        data, _ = photograph(strokes, rng, np.array(HARDSHIPS)[has].tolist())
        read = answer(inspect(data, name="photograph.jpg").cloud)
        rows.append([read == label, answer(ink(strokes)) == label, *has])
    right, drawn, *hardships = np.array(rows).T
    groups = {"all": np.ones_like(right), **dict(zip(HARDSHIPS, hardships, strict=True))}
    for name, among in (groups | {"all four": np.all(hardships, 0)}).items():
        print(f"{name:10}{right[among].sum():4} of {among.sum():3}  {right[among].mean():6.1%}")
    print(f"The strokes themselves, with no camera: {drawn.mean():.1%}")
    return 0 if right.mean() >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
