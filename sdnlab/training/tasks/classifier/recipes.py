"""The recipes of the shipped classifiers, of the paper's two, and of the baselines.

The "paper" recipes follow the paper's text: one block, tensorization, integration, three dense
layers, weighted cross-entropy, Xavier initialisation and Adam. The authors' code is another
network, with two blocks on each point's 29 nearest neighbours, 1,000 integrated features, batch
normalisation and a dropout of 0.7. The "authors" recipes keep its 1,000 features, and take the
"paper" recipes' data, loss and optimiser.
"""

from dataclasses import replace

from sdnlab.data.augment import Augmentation
from sdnlab.models import Architecture
from sdnlab.training.encoding import (
    COMMITTEE_RECIPE,
    DRAWING_AUGMENTATION,
    SMALL_ARCHITECTURE,
    Recipe,
)
from sdnlab.training.task import Schedule

_GENERAL = Recipe(
    Architecture(widths=(32, 64), features=128, power=4, head=(128,)),
    Schedule(steps=600),
    scaling="fixed",
    batch=32,
    reshift=True,
    smoothing=0.05,
)


# For a few hundred drawings or digits, whose place and size mean nothing.
_SMALL = Recipe(
    SMALL_ARCHITECTURE,
    Schedule(steps=400),
    batch=32,
    points=(64,),
    augmentation=DRAWING_AUGMENTATION,
    smoothing=0.05,
)

_DIGITS = Recipe(
    Architecture(
        widths=(64, 64, 96, 96), radii=(0.5, 0.5, 0.5), features=384, power=4, head=(256,)
    ),
    Schedule(steps=18_000, learning_rate=4e-3),
    batch=128,
    points=(56, 64, 72, 88, 120),
    augmentation=DRAWING_AUGMENTATION,
    smoothing=0.05,
    scribbles=2400,
)

# This is not offered itself: the any-pose recipes and the baselines of shapes begin from it.
PLAIN_SHAPES = Recipe(
    Architecture(
        widths=(64, 64, 64, 96, 128),
        radii=(0.35, 0.35, 0.7, 0.7, 0.7),
        features=512,
        power=4,
        head=(256,),
        dropout=0.3,
    ),
    Schedule(steps=16_000, learning_rate=2e-3, weight_decay=0.1),
    batch=32,
    points=(160, 160, 192, 192, 256, 256, 320, 512),
    leading=0.3,
    augmentation=Augmentation(
        turn=4, quarter_turns=0.3, mirror=True, stretch=0.15, warp=0.03, jitter=0.02
    ),
    smoothing=0.2,
)

# No jitter and no slight turns: `--corruptions` tests on those.
_SHAPES = Recipe(
    Architecture(
        widths=(32, 64, 96, 128, 128, 160),
        radii=(0.2, 0.3, 0.45, 0.7, 0.7, 0.9),
        features=768,
        power=4,
        head=(256,),
        dropout=0.3,
    ),
    Schedule(steps=42_000, learning_rate=3e-3, weight_decay=0.1),
    batch=64,
    points=(256, 384, 256, 512) * 24 + (640,) * 4,
    augmentation=Augmentation(quarter_turns=0.3, mirror=True, stretch=0.22, warp=0.06),
    smoothing=0.2,
    mixing=0.5,
)

_SHAPES_ANY_POSE = replace(
    PLAIN_SHAPES,
    architecture=replace(PLAIN_SHAPES.architecture, pose=3),
    schedule=replace(PLAIN_SHAPES.schedule, steps=18_000),
    points=(128, 128, 128, 160, 160, 192, 192, 192, 256, 320),
    augmentation=Augmentation(mirror=True, stretch=0.1, warp=0.03, jitter=0.02),
)

_FURTHER_ANY_POSE = replace(
    _SHAPES_ANY_POSE,
    schedule=replace(_SHAPES_ANY_POSE.schedule, steps=20_000, learning_rate=1.5e-3),
    points=(256, 256, 256, 256, 256, 320, 320, 384),
)

# The paper gives ModelNet's widths, but not MNIST's, nor a schedule: those are ours.
_PAPER_DIGITS = Recipe(
    Architecture("paper", widths=(32,), features=200, head=(800, 400)),
    Schedule(steps=55_000, learning_rate=3e-3, optimizer="adam", validations=2),
    scaling="axes",
    batch=32,
    points=(256,),
    leading=1,  # a digit's first pixels are its brightest
    balanced=True,
    xavier=True,
)

_PAPER_SHAPES = replace(
    _PAPER_DIGITS,
    architecture=Architecture("paper", widths=(10,), features=500, head=(800, 400)),
    schedule=replace(_PAPER_DIGITS.schedule, steps=36_000, validations=1),
    scaling="cloud",  # the paper standardises each axis for MNIST only
    batch=16,
    points=(96, 96, 96, 96, 96, 256),
)


def _as_the_authors(like: Recipe, steps: int, batch: int) -> Recipe:
    """Return the recipe with the authors' network, whose radius holds about 29 atoms of 256."""
    return replace(
        like,
        architecture=Architecture(
            "authors", widths=(50,), radii=(0.55,), features=1000, head=(800, 400), dropout=0.3
        ),
        schedule=replace(like.schedule, steps=steps, learning_rate=2e-3),
        batch=batch,
        points=(256,),
    )


def _baseline(trunk: str, like: Recipe, steps: int, points: int) -> Recipe:
    """Return a recipe with our augmentation and optimiser, on a trunk without interactions."""
    return replace(
        like,
        architecture=Architecture(trunk, widths=(64, 64), features=256, head=(256,)),
        schedule=replace(like.schedule, steps=steps, validations=2),
        points=(points,),
        scribbles=0,
    )


RECIPES = {
    "general": _GENERAL,
    "committee": COMMITTEE_RECIPE,
    "small": _SMALL,
    "digits": _DIGITS,
    "shapes": _SHAPES,
    "shapes-any-pose": _SHAPES_ANY_POSE,
    "shapes-any-pose-further": _FURTHER_ANY_POSE,
    "paper-digits": _PAPER_DIGITS,
    "paper-shapes": _PAPER_SHAPES,
    "authors-digits": _as_the_authors(_PAPER_DIGITS, steps=42_000, batch=64),
    "authors-shapes": _as_the_authors(_PAPER_SHAPES, steps=30_000, batch=32),
    "deep-sets-digits": _baseline("deep-sets", _DIGITS, 3000, 96),
    "deep-sets-shapes": _baseline("deep-sets", PLAIN_SHAPES, 4000, 256),
    "pointnet-digits": _baseline("pointnet", _DIGITS, 3000, 96),
    "pointnet-shapes": _baseline("pointnet", PLAIN_SHAPES, 4000, 256),
}
