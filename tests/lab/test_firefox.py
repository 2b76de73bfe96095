"""Classify and Flock in Firefox, which Selenium drives through geckodriver."""

import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains

from sdnlab.lab.components.player import RATE
from tests.browser import eventually
from tests.drawings import DRAWINGS
from tests.lab.videos import differing, pixels, played

FIND = """
const [selector, text] = arguments
const within = (root) => [...root.querySelectorAll("*")].flatMap(
  (part) => [part, ...(part.shadowRoot ? within(part.shadowRoot) : [])])
return within(document).find((part) => part.matches(selector) && part.checkVisibility()
  && (part.ariaLabel ?? part.textContent).trim().startsWith(text))
"""


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("firefox")


@pytest.fixture(scope="module")
def firefox(downloads):
    binary = shutil.which("firefox-esr") or shutil.which("firefox")
    if not (binary and (driver := shutil.which("geckodriver"))):
        pytest.skip(f"{'geckodriver' if binary else 'Firefox'} is not on the PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    options.add_argument("-headless")
    options.set_preference("network.proxy.type", 0)
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    with pytest.MonkeyPatch.context() as patch:
        # Given both paths, Selenium has no cause to fetch or to report anything. These forbid it.
        for name in ("SE_OFFLINE", "SE_AVOID_STATS"):
            patch.setenv(name, "true")
        patch.setenv("no_proxy", "localhost,127.0.0.1")
        with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as firefox:
            firefox.set_window_size(1366, 850)
            yield firefox


def find(firefox, selector, text=""):
    return eventually(lambda: firefox.execute_script(FIND, selector, text), 60)


def open_lab(firefox, link):
    firefox.get(link)
    find(firefox, "html[data-connected]")


def test_classify_reads_a_drawing_and_a_file_and_undoes(firefox, server, tmp_path):
    open_lab(firefox, f"{server}/apps?lab=classify")
    find(firefox, "[role=status]", "7")
    canvas, hand = find(firefox, "canvas", "Drawing canvas"), ActionChains(firefox, duration=0)
    for k, (x, y) in enumerate(DRAWINGS["3"][0]):
        hand.move_to_element_with_offset(canvas, int(300 * (x - 0.5)), int(300 * (0.5 - y)))
        if not k:
            hand.click_and_hold()
    hand.release().perform()
    find(firefox, "[role=status]", "3")
    eventually(lambda: "drawing=" in firefox.current_url)
    (tmp_path / "line.csv").write_text("x,y\n" + "".join(f"0,{k}\n" for k in range(40)))
    find(firefox, "input[type=file]").send_keys(str(tmp_path / "line.csv"))
    find(firefox, "[role=status]", "1")
    find(firefox, "button", "Undo").click()
    find(firefox, "[role=status]", "3")


def test_a_flock_flies_to_its_end_and_is_filmed(firefox, server, downloads, browser):
    open_lab(firefox, f"{server}/apps?lab=flock&birds=60&speed=4")
    find(firefox, "button", "Video").click()
    find(firefox, "[role=status]", "The birds have flocked")
    video = downloads / "flock.webm"
    eventually(lambda: video.exists() and video.stat().st_size)
    frames = int(find(firefox, "input", "Time").get_property("value"))
    sky = firefox.execute_script("return arguments[0].toDataURL()", find(firefox, "canvas", "Draw"))
    seconds, first, last = played(browser, video)
    assert seconds > 0.9 * frames / (4 * RATE) > 1
    assert differing(last, pixels(sky)) < 0.1 < 0.5 < differing(first, pixels(sky))
