"""The web page, in Debian's Chromium: Playwright's own build cannot play H.264."""

import shutil

from playwright.sync_api import expect
from support.server import PATIENCE_SECONDS

CHROMIUM = shutil.which("chromium")
PLAYER = "#screen video:visible"

expect.set_options(timeout=PATIENCE_SECONDS * 1000)


def search(page, text):
    """Search, and give the cards."""
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")
    expect(page.locator("#search output")).to_contain_text("moment")
    return page.locator("#results li:has(.card)")


def run_cypher(page, cypher):
    page.get_by_role("tab", name="Cypher").click()
    page.get_by_role("textbox", name="Cypher").fill(cypher)
    page.get_by_role("button", name="Run").click()


def expect_loaded(picture):
    expect(picture).not_to_have_js_property("naturalWidth", 0)


def record_playing(page):
    """Note how each clip starts to play, so that no check has to race the playback."""
    page.evaluate("""() => {
        window.started = {};
        const note = ({ target: { src, currentTime, volume, playbackRate, muted } }) =>
            started[src] ??= { currentTime, volume, playbackRate, muted };
        addEventListener("playing", note, true);
    }""")


def started(page):
    """What `record_playing` has noted."""
    return page.evaluate("() => Object.values(started)")
