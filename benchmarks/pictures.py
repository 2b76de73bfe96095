"""Takes the screenshots in docs/images, and the home page's tiles, from the running labs."""

from io import BytesIO
from pathlib import Path
from typing import Any

from PIL import Image

from tests.browser import ROOT, canvas, chromium, draw, press, serving
from tests.drawings import DRAWINGS


def classify(page: Any) -> dict[str, float]:
    """Sets the scene, and gives the part of the screen that makes the tile."""
    draw(canvas(page), DRAWINGS["3"])
    page.get_by_label("Colour by effect").check()
    page.wait_for_timeout(1000)
    box = page.locator("#cloud").bounding_box()
    return {"x": box["x"] - 14, "y": box["y"] - 52, "width": 820, "height": 490}


def flock(page: Any) -> dict[str, float]:
    page.get_by_label("Trails").check()
    press(page, "Play")
    page.wait_for_function("document.getElementById('scrub').valueAsNumber > 60")
    page.get_by_label("Time").fill("45")
    page.wait_for_timeout(1500)
    box = canvas(page).bounding_box()
    width = box["width"] - 16
    top = box["y"] + (box["height"] - width / 1.6) / 2
    return {"x": box["x"] + 8, "y": top, "width": width, "height": width / 1.6}


def save(png: bytes, path: Path) -> None:
    Image.open(BytesIO(png)).convert("RGB").quantize(256).save(path, optimize=True)


def main() -> None:
    with serving() as address, chromium() as browser:
        for lab in (classify, flock):
            name = lab.__name__
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.goto(f"{address}/apps?lab={name}&theme=light")
            page.wait_for_selector("body[data-connected]")
            clip = lab(page)
            page.evaluate("document.activeElement.blur()")
            save(page.screenshot(), ROOT / f"docs/images/{name}.png")
            for theme in ("light", "dark"):
                save(page.screenshot(clip=clip), ROOT / f"apps/static/tiles/{name}-{theme}.png")
                page.locator("#theme").click()
                page.wait_for_timeout(500)
            page.close()


if __name__ == "__main__":
    main()
