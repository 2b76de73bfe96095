"""Takes the pictures in docs/images, and the home page's tiles, from the running labs."""

import sys
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tests.browser import (
    ROOT,
    canvas,
    choose,
    chromium,
    draw,
    on_canvas,
    press,
    reach_frame,
    ready,
    serving,
    slide,
)
from tests.drawings import DRAWINGS

IMAGES = ROOT / "docs/images"
_TILE = 820 / 490

Box = dict[str, float]


def stage(page: Any, number: int = 0) -> Any:
    return page.locator(".stage:visible").nth(number)


def around(first: Any, last: Any = None, top: float | None = None) -> Box:
    """A tile as wide as the elements, about their middle or from `top` above them."""
    left, right = first.bounding_box(), (last or first).bounding_box()
    margin = -4 if top is None else 12
    width = right["x"] + right["width"] - left["x"] + 2 * margin
    y = left["y"] + (left["height"] - width / _TILE) / 2 if top is None else left["y"] - top
    return {"x": left["x"] - margin, "y": y, "width": width, "height": width / _TILE}


def pause_at(page: Any, frame: int) -> None:
    press(page, "Play")
    reach_frame(page, frame + 5)
    page.get_by_label("Time").fill(str(frame))


def classify(page: Any) -> Box:
    """Sets the scene, and gives the part of the screen that makes the tile."""
    draw(canvas(page), DRAWINGS["3"])
    page.get_by_label("Colour by effect").check()
    return around(stage(page, 1), page.locator(".bars"), top=54)


def flock(page: Any) -> Box:
    page.get_by_label("Trails").check()
    pause_at(page, 45)
    return around(stage(page))


def flow(page: Any) -> Box:
    page.get_by_label("Trails").check()
    pause_at(page, 50)
    return around(stage(page))


def manifold(page: Any) -> Box:
    for end, place in (("A", (0.85, 0.5)), ("B", (0.3, 0.25))):
        page.mouse.click(*on_canvas(stage(page), place))
        press(page, f"Pin {end}")
    reach_frame(page, 40)
    page.get_by_label("Time").fill("35")
    box = around(stage(page))
    draw(canvas(page), DRAWINGS["3"])
    page.mouse.click(*on_canvas(stage(page), (0.65, 0.75)))
    return box


def train(page: Any) -> Box:
    page.goto(f"{page.url}&data=mnist-sample")
    ready(page)
    press(page, "Start")
    page.wait_for_selector(".phase:has-text('Done')", timeout=120_000)
    draw(canvas(page), DRAWINGS["4"])
    return around(page.locator(".strip").first, top=6)


def theory(page: Any) -> Box:
    choose(page, "Distance")
    choose(page, "Sinkhorn")
    slide(page, "Blur", -0.7)
    return around(stage(page), stage(page, 1), top=58)


def film(page: Any, address: str) -> Iterator[bytes]:
    """Screenshots of three labs in use, for the README."""
    page.goto(f"{address}/apps?lab=classify&drawing=&theme=light")
    ready(page)
    first, *rest = (on_canvas(canvas(page), point) for point in np.vstack(DRAWINGS["3"]))
    page.mouse.move(*first)
    page.mouse.down()
    for point in rest + rest[-1:] * 6:
        page.mouse.move(*point)
        yield _settled(page)
    page.mouse.up()
    page.goto(f"{address}/apps?lab=flow&theme=light")
    ready(page).wait_for_selector(".chart canvas")
    pause_at(page, 130)
    for frame in range(0, 130, 4):
        page.get_by_label("Time").fill(str(frame))
        yield _settled(page)
    page.goto(f"{address}/apps?lab=manifold&theme=light")
    ready(page)
    for angle in np.linspace(0, 2 * np.pi, 48):
        place = 0.5 + 0.3 * np.array([np.cos(angle), np.sin(angle)])
        page.mouse.move(*on_canvas(stage(page), place))
        yield _settled(page)


def _settled(page: Any) -> bytes:
    page.wait_for_timeout(200)
    return page.screenshot()


def opened(png: bytes) -> Image.Image:
    return Image.open(BytesIO(png)).convert("RGB")


def save(png: bytes, path: Path) -> None:
    opened(png).quantize(256).save(path, optimize=True)


def main() -> None:
    """With names as arguments, only those labs, or "film"."""
    labs = (classify, flock, flow, manifold, train, theory)
    wanted = sys.argv[1:] or [*(lab.__name__ for lab in labs), "film"]
    with serving() as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        for lab in labs:
            if (name := lab.__name__) not in wanted:
                continue
            page.goto(f"{address}/apps?lab={name}&theme=light")
            ready(page)
            clip = lab(page)
            page.evaluate("document.activeElement.blur()")
            page.wait_for_timeout(1500)
            save(page.screenshot(), IMAGES / f"{name}.png")
            for theme in ("light", "dark"):
                save(page.screenshot(clip=clip), ROOT / f"apps/static/tiles/{name}-{theme}.png")
                page.locator("#theme").click()
                page.wait_for_timeout(500)
        if "film" in wanted:
            first, *rest = (
                opened(png).resize((1024, 576), Image.Resampling.LANCZOS)
                for png in film(page, address)
            )
            first.save(
                IMAGES / "labs.webp",
                save_all=True,
                append_images=rest,
                duration=100,
                loop=0,
                quality=55,
            )


if __name__ == "__main__":
    main()
