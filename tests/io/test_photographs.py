"""The ink in photographs, and the pictures that must not be taken for one."""

import io

import numpy as np
import pytest
from PIL import Image
from scipy.spatial import KDTree
from sklearn.datasets import load_sample_image

import sdnlab
from sdnlab.errors import options_of
from tests.drawings import DRAWINGS
from tests.io.camera import HARDSHIPS, photograph
from tests.io.samples import opened, picture, saved

pytestmark = pytest.mark.filterwarnings("error")


def densely(strokes):
    steps = np.linspace(0, 1, 20)[:, None, None]
    return [(s[:-1] + steps * np.diff(s, axis=0)).swapaxes(0, 1).reshape(-1, 2) for s in strokes]


def assert_is_the_ink(reading, path):
    taken, near = reading.cloud.points.numpy(), 0.06 * np.ptp(path, axis=0).max()
    assert reading.cloud.weights.numpy()[KDTree(path).query(taken)[0] < near].sum() > 0.97
    assert np.mean(KDTree(taken).query(path)[0] < near) > 0.95


@pytest.mark.parametrize(
    ("digit", "hardships"),
    [("1", ["shadow"]), ("7", ["ruling"]), ("4", ["desk"]), *((d, HARDSHIPS) for d in DRAWINGS)],
)
def test_the_ink_is_taken_and_nothing_else(digit, hardships):
    data, path = photograph(densely(DRAWINGS[digit]), np.random.default_rng(int(digit)), hardships)
    reading = opened(data, ".jpg")
    assert_is_the_ink(reading, path)
    (warning,) = reading.warnings
    assert "read as a photograph" in warning
    assert options_of(warning) == ("foreground",)
    assert sdnlab.load("digits").predict(reading.cloud).argmax() == int(digit)


def test_a_large_photograph_keeps_its_pixel_units_and_can_be_a_density():
    data, path = photograph(densely(DRAWINGS["3"]), np.random.default_rng(1))
    small = Image.open(io.BytesIO(data))
    large = small.resize((3 * small.width, 3 * small.height))
    assert_is_the_ink(opened(saved(lambda file: large.save(file, "JPEG")), ".jpg"), 3 * path + 1)
    assert opened(data, ".jpg", foreground="dark").cloud.size > small.width * small.height / 10


Y, X = np.mgrid[:160, :160]
RING = np.exp(-((np.hypot(X - 80, Y - 80) - 40) ** 2) / 12)
DENSITIES = {
    "ring": RING,
    "ring and disc": np.maximum(RING, np.hypot(X - 80, Y - 80) < 20),
    "blobs": np.exp(-(np.hypot(X - 50, Y - 50) ** 2) / 600) + (np.hypot(X - 120, Y - 130) < 4),
    "dots": (X % 23 // 3 == 3) & (Y % 31 // 3 == 5),
    "ramp": X / 160,
    "scenery": load_sample_image("china.jpg")[::3, ::3].mean(2) / 255,
}


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
@pytest.mark.parametrize("name", DENSITIES)
def test_a_density_stays_one(name, kind):
    shape = DENSITIES[name].astype(float)
    noise = np.random.default_rng(0).normal(0, 3, shape.shape)
    for pixels in (
        255 * shape,
        255 - 255 * shape,
        220 - 200 * shape + noise,
        30 + 200 * shape + noise,
    ):
        reading = opened(picture(pixels.clip(0, 255).astype(np.uint8), kind), ".png")
        assert "photograph" not in " ".join(reading.warnings)


def test_only_a_camera_s_grain_makes_a_shade_a_shadow():
    smooth = (240 - X / 2) * (1 - 0.9 * RING)
    grain = np.random.default_rng(0).normal(0, 3, X.shape)
    for pixels, is_photograph in (smooth, False), (smooth + grain, True):
        warnings = opened(picture(pixels.astype(np.uint8)), ".png").warnings
        assert ("photograph" in " ".join(warnings)) == is_photograph


def test_the_photographs_of_others(shared):
    model = sdnlab.load("digits")
    digits = {
        "shadow.jpg": 1,
        "ruled.jpg": 6,
        "surround.jpg": 4,
        "gradient.jpg": 2,
        "three.webp": 3,
    }
    for name, digit in digits.items():
        assert model.predict(sdnlab.io.inspect(shared / "cases" / name).cloud).argmax() == digit
