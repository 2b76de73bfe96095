"""In Chromium: from a pointer move to the frame with its answer, and from opening to the first one.

With --against, an earlier checkout's pages take turns with this one's.
"""

import argparse
import statistics
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from tests.browser import READY, ROOT, chromium, on_canvas, serving

# A move's clock starts at the event's own time stamp, and stops in the first frame with other bars.
WATCH = """
function* within(root) {
  yield root
  for (const {shadowRoot} of root.querySelectorAll("div")) if (shadowRoot) yield* within(shadowRoot)
}
const INSIDE = ".surface:has([aria-label^='The cloud inside']) .caption"
const BARS = location.search.includes("inside=") ? INSIDE : "#bars, .verdict"
let holder
const read = () => {
  holder ??= within(document).find((root) => root.querySelector(BARS))
  return holder?.querySelector(BARS)?.innerHTML ?? ""
}
const waiting = setInterval(() => {
  if (!/\\d%</.test(read())) return (holder = null)
  clearInterval(waiting)
  requestAnimationFrame(() => (window.shown = performance.now()))
}, 20)
window.measure = () => new Promise((resolve) => {
  const before = read()
  addEventListener("pointermove", ({timeStamp}) => {
    const look = () => {
      const now = performance.now()
      if (read() !== before) resolve({took: now - timeStamp, at: now})
      else if (now - timeStamp > 2000) resolve(null)  // the bars may be equal to five digits
      else requestAnimationFrame(look)
    }
    requestAnimationFrame(look)
  }, {once: true, capture: true})
})
"""

RUNS = {
    "Classify": ("lab=classify", "Drawing canvas"),
    "Classify, coloured by effect": ("lab=classify&effect=1", "Drawing canvas"),
    "Train, inside the shipped digits": ("lab=train&inside=digits", "The cloud inside"),
    "Manifold, 600 points": ("lab=manifold", "The plane of codes"),
    "Manifold, 5,000 points": ("lab=manifold&points=5000", "The plane of codes"),
}
_ANGLE = np.linspace(0, 2 * np.pi, 60)
EIGHT = np.stack([0.5 - 0.2 * np.sin(2 * _ANGLE), 0.5 + 0.35 * np.cos(_ANGLE)], 1)


def stroke(browser: Any, link: str, stage: str, points: np.ndarray) -> tuple[float, list[Any]]:
    """With an empty cache: when the page first showed an answer, and each move's times."""
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.add_init_script(WATCH)
    page.goto(link, wait_until="commit")
    page.wait_for_function("document.querySelector('[data-connected]')")
    canvas = page.locator(f"canvas[aria-label^='{stage}']").first
    canvas.scroll_into_view_if_needed()
    first, *rest = [on_canvas(canvas, point) for point in points]
    page.mouse.move(*first)
    page.mouse.down()
    moves = []
    for point in rest:
        if len(rest) > 1:
            page.wait_for_timeout(150)  # or a late answer to the last move would count for this one
        page.evaluate("() => { window.pending = measure() }")
        page.mouse.move(*point)
        moves.append(page.evaluate("pending"))
    shown = page.evaluate("window.shown")
    page.close()
    return shown, [move for move in moves if move]


def report(label: str, times: dict[Path, list[float]]) -> None:
    medians = [statistics.median(seen) for seen in times.values()]
    figures = [
        f"median {median:.0f} ms, 95th percentile {np.percentile(seen, 95):.0f}, of {len(seen)}"
        for median, seen in zip(medians, times.values(), strict=True)
    ]
    ratio = f"; ratio {medians[0] / medians[1]:.2f}" if len(medians) > 1 else ""
    print(f"{label}: {'; against '.join(figures)}{ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    checkouts = [ROOT, *filter(None, [parser.parse_args().against])]
    times: dict[str, dict[Path, list[float]]] = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        servers = {
            path: stack.enter_context(serving(cwd=path, until=READY, PYTHONPATH=str(path)))
            for path in checkouts
        }
        browser = stack.enter_context(chromium())
        for label, (query, stage) in [*RUNS.items()] * 2:
            for path, address in servers.items():
                if "inside=" in query and not (path / "sdnlab/lab/train/builder.py").exists():
                    continue  # an earlier checkout may lack stacks, and the view inside them
                _, moves = stroke(browser, f"{address}/apps?{query}", stage, EIGHT)
                times[label][path] += [move["took"] for move in moves]
        query, stage = RUNS["Classify"]
        for path, address in [*servers.items()] * 7:
            shown, moves = stroke(browser, f"{address}/apps?{query}", stage, EIGHT[:20:10])
            times["From opening to the example's answer"][path].append(shown)
            times["From opening to a stroke's answer"][path].append(moves[0]["at"])
    for label, seen in times.items():
        report(label, seen)


if __name__ == "__main__":
    main()
