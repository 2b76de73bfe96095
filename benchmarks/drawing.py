"""From a pointer move in Chromium to the frame that shows the bars, and the cloud, for it."""

import statistics

import numpy as np

from tests.browser import READY, chromium, on_canvas, serving

# The clock starts at the event's own time stamp, and stops in the frame after the bars change.
WATCH = """() => {
  window.measure = () => new Promise((resolve) => {
    addEventListener("pointermove", ({timeStamp}) => {
      const observer = new MutationObserver(() => {
        observer.disconnect()
        requestAnimationFrame(() => resolve(performance.now() - timeStamp))
      })
      observer.observe(document.getElementById("bars"), {subtree: true, attributeFilter: ["style"]})
      setTimeout(() => resolve(null), 1000)  // the bars may be equal to six digits
    }, {once: true, capture: true})
  })
}"""

RUNS = {
    "Classify": ("lab=classify", "#input"),
    "Classify, coloured by effect": ("lab=classify&effect=1", "#input"),
    "Manifold, 600 points": ("lab=manifold", "#plane"),
    "Manifold, 5,000 points": ("lab=manifold&points=5000", "#plane"),
}


def main() -> None:
    angle = np.linspace(0, 2 * np.pi, 120)
    eight = np.stack([0.5 - 0.2 * np.sin(2 * angle), 0.5 + 0.35 * np.cos(angle)], 1)
    with serving(until=READY) as address, chromium() as browser:
        for label, (query, stage) in RUNS.items():
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.goto(f"{address}/apps?{query}")
            page.wait_for_selector("body[data-connected]")
            page.evaluate(WATCH)
            canvas = page.locator(stage)
            first, *rest = (on_canvas(canvas, point) for point in eight)
            page.mouse.move(*first)
            page.mouse.down()
            page.wait_for_timeout(300)
            times = []
            for point in rest:
                page.evaluate("() => { window.pending = measure() }")
                page.mouse.move(*point)
                times.append(page.evaluate("pending"))
            seen = [value for value in times if value is not None]
            print(
                f"{label}: median {statistics.median(seen):.0f} ms, 95th percentile "
                f"{np.percentile(seen, 95):.0f} ms, over {len(seen)} of {len(times)} moves"
            )
            page.close()


if __name__ == "__main__":
    main()
