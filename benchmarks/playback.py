"""Flocks and flows in Chromium, none of them cached: frames a second, Play's delay and Pause's."""

import statistics
from itertools import pairwise
from typing import Any

from tests.browser import READY, chromium, ready, serving, slider

# A frame counts when the playhead shows a new one. Pause has taken hold at the first paint after
# the click, counted from the event's own time stamp, provided that the playhead then stands still.
WATCH = """(scrub) => {
  let shown = scrub.value
  Object.assign(window, {painted: [], clicks: []})
  new MutationObserver(() => {
    if (shown !== (shown = scrub.value)) painted.push(performance.now())
  }).observe(scrub, {attributes: true})
  addEventListener("click", ({timeStamp}) => requestAnimationFrame(() => {
    clicks.push({at: timeStamp, took: performance.now() - timeStamp, frames: painted.length})
  }))
}"""

RUNS = {  # a link, how many times the browser is slowed, and the milliseconds of play
    "1,500 birds": ("lab=flock&preset=paper-2&birds=1500", 1, 5000),
    "the same, with the browser slowed 4 times": ("lab=flock&preset=paper-2&birds=1500", 4, 5000),
    "an interaction flow of 1,000 points": ("lab=flow&preset=ring", 1, 3000),
    "a Sinkhorn flow of 500 points": ("lab=flow&preset=morph", 1, 4000),
}


def play(page: Any, slowdown: int, duration: int) -> tuple[float, float, float, float]:
    """Frames a second; and in milliseconds the first frame's delay, the longest gap and Pause's."""
    ready(page).wait_for_selector(".chart canvas")
    page.wait_for_timeout(1000)
    page.context.new_cdp_session(page).send("Emulation.setCPUThrottlingRate", {"rate": slowdown})
    slider(page, "Time").evaluate(WATCH)
    box = page.get_by_role("button", name="Play").bounding_box()
    for wait in (duration, 700):
        page.mouse.click(box["x"] + 20, box["y"] + 10)
        page.wait_for_timeout(wait)
    painted, (start, pause) = page.evaluate("[painted, clicks]")
    if len(painted) != pause["frames"]:
        raise RuntimeError("the run went on after Pause")
    rate = 1000 * (len(painted) - 1) / (painted[-1] - painted[0])
    return rate, painted[0] - start["at"], max(b - a for a, b in pairwise(painted)), pause["took"]


def main() -> None:
    with serving(until=READY) as address, chromium() as browser:
        for number, (name, (link, slowdown, duration)) in enumerate(RUNS.items(), 1):
            results = []
            for seed in range(10 * number, 10 * number + 3):
                page = browser.new_page(viewport={"width": 1366, "height": 768})
                page.goto(f"{address}/apps?{link}&seed={seed}")
                results.append(play(page, slowdown, duration))
                page.close()
            rates, *delays = zip(*results, strict=True)
            first, gap, pause = (
                f"{statistics.median(d):.0f} ms (most {max(d):.0f})" for d in delays
            )
            print(
                f"{name}: {statistics.median(rates):.1f} frames a second (least {min(rates):.1f}); "
                f"moving after {first}; longest gap {gap}; Pause in {pause}",
                flush=True,
            )


if __name__ == "__main__":
    main()
