"""What the Train lab offers for each task."""

from typing import Any, NamedTuple


class Offer(NamedTuple):
    title: str
    data: tuple[str, ...]
    """The first is where it starts."""
    wants: str
    """The file that it needs."""
    picture: str
    score: tuple[str, str, bool]
    """Its column in the metrics, its name, and whether it is a share."""
    settings: dict[str, Any]
    shipped: bool = True


_LABELLED = "a ZIP with a folder for each class, or a table with sample and label columns"
_W2 = "validation_w2", "Validation W₂", False

OFFERS = {
    "classifier": Offer(
        "Classifier",
        ("toy", "mnist-sample", "drawn", "file"),
        _LABELLED,
        "Confusion",
        ("validation_accuracy", "Validation accuracy", True),
        {},
    ),
    "regressor": Offer(
        "Regressor",
        ("toy-numbers", "file"),
        "a table with a sample column, and a column with each sample’s number",
        "Its answers",
        ("validation_mae", "Validation error", False),
        {"data": "toy-numbers", "steps": 400},
        shipped=False,
    ),
    "predictor": Offer(
        "Cloud predictor",
        ("toy-pairs", "file"),
        "a table with a sample or donor column, and a label that says before or after",
        "Its prediction",
        _W2,
        {"data": "toy-pairs", "block": "pointwise", "batch": 8, "points": 128, "steps": 400},
        shipped=False,
    ),
    "vae": Offer(
        "VAE",
        ("mnist-sample", "toy", "drawn", "file"),
        _LABELLED,
        "Its manifold",
        _W2,
        {"data": "mnist-sample", "steps": 1500},
    ),
    "gan": Offer(
        "GAN",
        ("toy", "mnist-sample", "drawn", "file"),
        _LABELLED,
        "What it makes",
        _W2,
        {"steps": 1500},
        shipped=False,
    ),
    "flock": Offer(
        "Flock predictor",
        ("flocks",),
        "",
        "A flock’s end",
        ("validation_median_error", "Validation error", True),
        {"data": "flocks", "block": "all-pairs"},
    ),
    "flow": Offer(
        "Learnt flow",
        ("snapshots", "file"),
        "a table with a time column",
        "The flow",
        _W2,
        {"data": "snapshots", "block": "all-pairs", "batch": 2, "points": 128, "steps": 300},
    ),
    "motion": Offer(
        "Law of motion",
        ("tracks", "file"),
        "a table with a frame or time, an id and a position",
        "Frames ahead",
        ("validation_relative_error", "Error over constant velocity’s", False),
        {"data": "tracks", "width": 16, "rate": 0.02, "steps": 400},
    ),
}

DATA_TITLES = {
    "toy": "Toy classes",
    "mnist-sample": "MNIST sample",
    "drawn": "Draw my own",
    "file": "My file",
    "flocks": "Simulated flocks",
    "snapshots": "Simulated cells",
    "tracks": "Simulated fish",
    "toy-numbers": "Toy rings",
    "toy-pairs": "Toy cells and a drug",
}
