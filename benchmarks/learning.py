"""The Train lab in Chromium: the time from Start until validation accuracy shows 95%."""

import time

from tests.browser import READY, chromium, press, serving

REACHED = "parseFloat(document.getElementById('score-now').textContent) >= 95"


def main() -> None:
    with serving(until=READY) as address, chromium() as browser:
        for data in ("toy", "mnist-sample"):
            for seed in range(3):
                page = browser.new_page(viewport={"width": 1366, "height": 768})
                page.goto(f"{address}/apps?lab=train&data={data}&seed={seed}")
                page.wait_for_selector("#score-chart canvas")
                began = time.monotonic()
                press(page, "Start")
                page.wait_for_function(REACHED, timeout=120_000)
                took = time.monotonic() - began
                page.wait_for_selector("#phase:has-text('Done')", timeout=120_000)
                end = page.inner_text("#score-now")
                print(f"{data}, seed {seed}: {took:.1f} s, and {end} at the end", flush=True)
                page.close()


if __name__ == "__main__":
    main()
