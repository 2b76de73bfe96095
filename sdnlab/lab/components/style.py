"""The labs' colours, style sheets and icons. They travel inside the page, so it needs no server.

A sheet writes `var(--accent)` and `2rem`. Here those become variables of sdnlab's own, with a
default, so that a part looks the same in any page and takes nothing from it.
"""

import re
from functools import cache
from importlib.resources import files
from urllib.parse import quote

# Light, then dark. Blue against orange is safe for colour-blind eyes.
PALETTE = {
    "page": ("#f3f4f7", "#0e1118"),
    "card": ("#ffffff", "#181c27"),
    "stage": ("#f8f9fb", "#11141d"),
    "line": ("#dcdfe6", "#2e3546"),
    "hover": ("#eceef3", "#242a3a"),
    "text": ("#171b26", "#e9ecf3"),
    "muted": ("#5a6275", "#9ba4b8"),
    "neutral": ("#b9bfcc", "#4d566c"),
    "accent": ("#2460d8", "#6ea4ff"),
    "accent-soft": ("#e4ecfc", "#1d2d4d"),
    "on-accent": ("#ffffff", "#0b1220"),
    "warm": ("#c85a00", "#ffab4d"),
    "warm-soft": ("#fff1df", "#3a2a14"),
    "green": ("#00876c", "#3fd0a5"),
    "pink": ("#b8508f", "#f08fc6"),
}

CLASS_COLOURS = (
    *("#3f7fe0", "#e07b1f", "#1fa37f", "#d9508f", "#8d6be0"),
    *("#a08a16", "#2aa9c9", "#d94a45", "#6fa030", "#8a8f9e"),
)
"""They stay apart on light and on dark. A class always has its name beside it too."""

RAMP = ("accent", "pink", "warm")

_HERE = files("sdnlab.lab.components")


def colour(name: str) -> str:
    """Return a palette's colour for CSS, in the theme of the lab around it."""
    return f"var(--sdn-{name}, {PALETTE[name][0]})"


def themed(light: str, dark: str) -> str:
    """Return rules that set the palette on these two selectors."""
    return "".join(
        f"{selector}{{color-scheme:{scheme};"
        + "".join(f"--sdn-{name}:{both[k]};" for name, both in PALETTE.items())
        + "}"
        for k, (selector, scheme) in enumerate([(light, "light"), (dark, "dark")])
    )


def portable(css: str) -> str:
    css = re.sub(r"/\*.*?\*/", "", css, flags=re.S)
    css = re.sub(rf"var\(--({'|'.join(PALETTE)})\)", lambda found: colour(found[1]), css)
    return re.sub(r"(-?[\d.]+)rem\b", r"calc(\1*var(--sdn-rem,14px))", css)


@cache
def sheet(name: str) -> str:
    return portable((_HERE / f"styles/{name}.css").read_text("utf-8"))


def svg_url(svg: str) -> str:
    return f'url("data:image/svg+xml,{quote(svg.strip(), " /=:,")}")'


@cache
def icon_url(name: str) -> str:
    return svg_url((_HERE / f"icons/{name}.svg").read_text("utf-8"))


def icons(*names: str) -> str:
    """Return rules for the classes `icon-NAME`."""
    return "".join(f":host(.icon-{n}),.icon-{n}{{--icon:{icon_url(n)}}}" for n in names)
