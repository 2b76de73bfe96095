"""1,500 birds in Chromium: new frames painted a second, and how soon Pause takes hold."""

import statistics
import time

from tests.browser import chromium, serving

# A frame counts when the clock shows a new time. Pause has taken hold at the first paint after
# the click, counted from the event's own time stamp, provided that the clock then stands still.
WATCH = """() => {
  const clock = document.getElementById("clock")
  window.painted = []
  new MutationObserver(() => painted.push(performance.now())).observe(clock, {childList: true})
  addEventListener("click", ({timeStamp}) => requestAnimationFrame(() => {
    window.pause = {took: performance.now() - timeStamp, frames: painted.length}
  }))
}"""


def main() -> None:
    with serving() as address, chromium() as browser:
        time.sleep(3)  # the server loads its compiled loops
        for seed, slowdown in enumerate((1, 4)):  # a new seed, so that no frame is in the cache
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.goto(f"{address}/apps?lab=flock&preset=paper-2&birds=1500&seed={seed}")
            page.wait_for_selector("#diameter-chart canvas")
            throttle = page.context.new_cdp_session(page)
            throttle.send("Emulation.setCPUThrottlingRate", {"rate": slowdown})
            page.evaluate(WATCH)
            box = page.locator("#play").bounding_box()
            rates, pauses = [], []
            for _ in range(4):  # 180 frames in all, well short of the run's end
                page.evaluate("painted.length = 0")
                for wait in (1500, 700):
                    page.mouse.click(box["x"] + 20, box["y"] + 10)
                    page.wait_for_timeout(wait)
                painted, pause = page.evaluate("[painted, pause]")
                if len(painted) != pause["frames"]:
                    raise RuntimeError("the flock flew on after Pause")
                rates.append(1000 * (len(painted) - 1) / (painted[-1] - painted[0]))
                pauses.append(pause["took"])
            print(
                f"browser slowed {slowdown} times: {statistics.median(rates):.1f} frames a second "
                f"(least {min(rates):.1f}); Pause in {statistics.median(pauses):.0f} ms "
                f"(most {max(pauses):.0f})"
            )
            page.close()


if __name__ == "__main__":
    main()
