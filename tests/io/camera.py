"""Photographs of pen strokes, as a phone takes them: uncropped, tilted and badly lit."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from scipy.special import expit

HARDSHIPS = ("shadow", "ruling", "desk", "tilt")

_PENS = [(20, 20, 25), (25, 40, 130), (40, 60, 170), (90, 90, 95), (170, 30, 35)]
_RULINGS = [(150, 180, 220), (110, 140, 200), (170, 170, 170), (120, 120, 120)]
_FINE = 2  # the page is drawn at twice the size, for smooth edges


def photograph(strokes, rng, hardships=HARDSHIPS):
    """A JPEG's bytes, and the strokes' points in its pixels, y up. `strokes` have y up too."""
    side = int(rng.integers(240, 720))
    size = np.array(rng.permutation([side, int(side * rng.choice([1, 4 / 3, 16 / 9]))]))
    samples = np.concatenate(strokes)
    low, high = samples.min(0), samples.max(0)
    extent = rng.uniform(0.2, 0.6)
    centre = rng.uniform(-1, 1, 2) * (0.7 - extent) / 2
    # The page's unit is the picture's shorter side, and its origin the picture's centre.
    placed = [centre + (s - (low + high) / 2) * [1, -1] * extent / max(high - low) for s in strokes]

    warp = np.eye(3)
    if "tilt" in hardships:
        turn = np.radians(rng.uniform(-12, 12))
        warp[:2, :2] = [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
        warp[2, :2] = rng.uniform(-0.15, 0.15, 2)

    def seen(points):
        mapped = np.column_stack([points, np.ones(len(points))]) @ warp.T
        return mapped[:, :2] / mapped[:, 2:] * side + size / 2

    def traced(points):
        return [*map(tuple, _FINE * seen(np.array(points)))]

    page = Image.new("RGB", tuple(_FINE * size), tuple(rng.integers(228, 250, 3)))
    pen = ImageDraw.Draw(page)
    if "ruling" in hardships:
        _rule(pen, traced, rng, max(1, round(_FINE * side * rng.uniform(0.002, 0.005))))
    colour = _PENS[rng.integers(len(_PENS))]
    width = max(3, round(_FINE * side * extent * rng.uniform(0.015, 0.07)))
    for stroke in placed:
        pen.line(traced(stroke), colour, width)
        for point in traced(stroke):
            pen.ellipse(
                [*np.subtract(point, width / 2 - 0.5), *np.add(point, width / 2 - 0.5)], colour
            )
    if "desk" in hardships:
        margins = extent / 2 + rng.uniform(0.06, 0.45, (2, 2))
        (x0, y0), (x1, y1) = centre - margins[0], centre + margins[1]
        sheet = Image.new("L", page.size)
        ImageDraw.Draw(sheet).polygon(traced([(x0, y0), (x1, y0), (x1, y1), (x0, y1)]), 255)
        page = Image.composite(page, _desk(page.size, rng), sheet)

    page = page.reduce(_FINE).filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1)))
    pixels = np.asarray(page) * _light(size, rng, "shadow" in hardships)
    pixels += rng.normal(0, rng.uniform(1, 6), (*pixels.shape[:2], 1))
    file = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
        file, "JPEG", quality=int(rng.integers(40, 92))
    )
    x, y = seen(np.concatenate(placed)).T - 0.5
    return file.getvalue(), np.column_stack([x, size[1] - 1 - y])


def _rule(pen, traced, rng, width):
    """Lines or squares, and perhaps a red margin."""
    colour, squared = _RULINGS[rng.integers(len(_RULINGS))], rng.random() < 0.3
    for at in np.arange(-1.5, 1.5, rng.uniform(0.06, 0.25)) + rng.uniform(0, 0.1):
        pen.line(traced([(-1.5, at), (1.5, at)]), colour, width)
        if squared:
            pen.line(traced([(at, -1.5), (at, 1.5)]), colour, width)
    if rng.random() < 0.4:
        at = rng.uniform(-0.48, -0.3)
        pen.line(traced([(at, -1.5), (at, 1.5)]), (220, 110, 120), width)


def _desk(size, rng):
    """From dark wood to pale, with a grain."""
    grain = Image.fromarray(rng.normal(1, rng.uniform(0, 0.12), (120, 6)).astype(np.float32))
    shade = np.asarray(grain.resize(size, Image.Resampling.BICUBIC))[..., None]
    colour = rng.uniform(40, 200) * np.array([1, rng.uniform(0.7, 1), rng.uniform(0.5, 1)])
    return Image.fromarray((shade * colour).clip(0, 255).astype(np.uint8))


def _light(size, rng, shadow):
    """A warm lamp that falls off with distance, and the edge of a shadow, hard or soft."""
    x, y = np.meshgrid(*((np.arange(n) - n / 2) / size.min() for n in size))
    lamp = rng.uniform(-0.8, 0.8, 2)
    light = rng.uniform(0.75, 1) / (
        1 + rng.uniform(0, 0.5) * np.hypot(x - lamp[0], y - lamp[1]) ** 2
    )
    if shadow:
        angle, bend = rng.uniform(0, 2 * np.pi), rng.uniform(-1, 1)
        across, along = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        depth = across + bend * along**2 - rng.uniform(-0.1, 0.4)
        light *= 1 - rng.uniform(0.2, 0.6) * expit(depth / 10 ** rng.uniform(-2.5, -1.2))
    return light[..., None] * [1, rng.uniform(0.9, 1), rng.uniform(0.75, 1)]
