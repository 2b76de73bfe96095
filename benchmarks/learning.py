"""The Train lab in Chromium: the time from Start until validation accuracy shows 95%."""

import re
import time

from tests.browser import READY, chromium, eventually, press, ready, serving

REACHED = re.compile(r"(9[5-9]|100)(\.\d)?%")


def main() -> None:
    with serving(until=READY) as address, chromium() as browser:
        for data in ("toy", "mnist-sample"):
            for seed in range(3):
                page = browser.new_page(viewport={"width": 1366, "height": 768})
                page.goto(f"{address}/apps?lab=train&data={data}&seed={seed}")
                ready(page).wait_for_selector(".chart canvas")
                score = page.locator(".chart .heading", has_text="Validation").locator(".muted")
                began = time.monotonic()
                press(page, "Start")
                eventually(lambda score=score: REACHED.match(score.inner_text()), 120)
                took = time.monotonic() - began
                page.wait_for_selector(".phase:has-text('Done')", timeout=120_000)
                end = score.inner_text()
                print(f"{data}, seed {seed}: {took:.1f} s, and {end} at the end", flush=True)
                page.close()


if __name__ == "__main__":
    main()
