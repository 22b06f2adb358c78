"""The web page: the library, playing, chat and tables."""

import io
import re

import av
import pytest
from PIL import Image
from playwright.sync_api import expect
from support.chat_server import calls, says, scripted_server
from support.page import PLAYER, expect_loaded, record_playing, run_cypher, search, started
from support.server import MARKUP, running


def test_a_result_plays_from_its_moment_through_the_cuts(visit, client):
    page = visit(client)
    record_playing(page)
    best = search(page, "the budget").first
    expect(best).to_contain_text("bikes.mp4")
    expect_loaded(best.locator("img"))
    best.locator(".card").click()
    expect(page.locator("#transcript li span")).to_have_text([re.compile("budget"), MARKUP])
    expect(page.locator("#clock")).to_have_text("0:10 / 0:10")
    expect(page.locator("#transcript [aria-current]")).to_contain_text(MARKUP)
    expect(page.locator(PLAYER)).to_have_js_property("ended", True)
    # The words begin at 2 s, in the clip that begins at 1.2 s.
    first, *later = started(page)
    assert first["currentTime"] > 0.79
    assert len(later) >= 3


def test_a_caption_is_listed_from_the_start_of_its_scene(fresh, visit):
    graph, client = fresh
    rows = graph.query(
        "MATCH (f:Frame)-->(c:Clip) RETURN f.id, c.start_time AS scene ORDER BY f.start_time DESC"
    ).to_pylist()
    frame = next(row["f.id"] for row in rows if row["scene"].second == 3)
    with graph.transaction() as change:
        change.set_text({frame: "A taxi."})
    page = visit(client)
    page.locator("#videos .entry").click()
    expect(page.locator("#transcript .seen")).to_have_text("0:03A taxi.")


def test_picked_moments_download_as_a_supercut(visit, client):
    page = visit(client)
    search(page, "the budget").first.get_by_label("Add to the supercut").click()
    expect(page.locator("#picks li")).to_have_text([re.compile("0:02.0:04")])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert download.value.suggested_filename == "supercut.mp4"
    with av.open(download.value.path()) as film:
        assert film.duration / av.time_base == pytest.approx(2.5, abs=0.08)
    page.get_by_label("Take out of the supercut").click()
    expect(page.get_by_role("button", name="Download")).to_be_disabled()


def test_dropped_files_are_ingested_and_their_names_stay_text(fresh, visit):
    page = visit(fresh[1])
    photo = io.BytesIO()
    Image.new("RGB", (640, 480), "red").save(photo, "PNG")
    name = "<img src=x onerror=alert(1)>.png"
    dropped = page.evaluate_handle(
        """([name, bytes]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], name));
            transfer.items.add(new File(["words"], "notes.txt"));
            return transfer;
        }""",
        [name, list(photo.getvalue())],
    )
    page.locator("#drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(page.locator("#jobs .error")).to_contain_text("notes.txt: ")
    expect(page.locator("#videos .name")).to_have_text([name, "bikes.mp4"])
    page.locator("#videos .entry").first.click()
    expect_loaded(page.locator("#screen img"))
    expect(page.locator("#playing")).to_have_text(name)

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label(f"Remove {name}").click()
    expect(page.locator("#videos .name")).to_have_text(["bikes.mp4"])
    expect(page.locator("#screen img")).to_be_hidden()


def test_a_chat_source_plays_when_clicked(visit, client, chat):
    page = visit(client)
    page.get_by_role("tab", name="Ask").click()
    page.get_by_label("Question").fill("What about the budget?")
    page.keyboard.press("Enter")
    expect(page.locator(".answer p")).to_contain_text(MARKUP)
    expect(page.locator(".sources li").first).to_contain_text("budget")
    page.locator(".citation").first.click()
    expect(page.locator("#playing")).to_have_text("bikes.mp4")
    expect(page.locator(PLAYER)).to_have_js_property("videoWidth", 640)


def test_a_film_that_was_asked_for_downloads(visit, client, monkeypatch):
    span = {"video_id": "bikes.mp4", "timestamp_start": 2, "timestamp_end": 4}
    with scripted_server(calls("supercut", {"moments": [span]}), says("Here it is.")) as model:
        monkeypatch.setenv("LLM_PROVIDER", model.url)
        monkeypatch.setenv("LLM_MODEL", "m")
        page = visit(client)
        page.get_by_role("tab", name="Ask").click()
        page.get_by_label("Question").fill("Make a supercut.")
        page.keyboard.press("Enter")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download the supercut").click()
    with av.open(download.value.path()) as film:
        assert film.duration / av.time_base == pytest.approx(2.5, abs=0.08)


def test_cypher_shows_pictures_values_and_errors(visit, client):
    page = visit(client)
    page.get_by_role("tab", name="Cypher").click()
    page.get_by_role("button", name="Run").click()
    expect_loaded(page.locator("#table img").first)
    run_cypher(
        page,
        "MATCH (s:AudioSegment {id: 'markup'}) RETURN s.text, s.start_time, 9007199254740993, 0",
    )
    expect(page.locator("#table td")).to_have_text([MARKUP, "0:06", "9007199254740993", "0"])
    run_cypher(page, "MATCH (n:Frmae) RETURN n")
    expect(page.locator("#table .error")).to_contain_text("Frame")


def test_the_token_is_asked_for_once_and_media_loads(visit, library):
    with running(library, token="open-sesame") as client:
        page = visit(client)
        page.get_by_label("Token").fill("a-wrong-one")
        page.keyboard.press("Enter")
        expect(page.locator("dialog[open] output")).to_contain_text("not the server's token")
        page.get_by_label("Token").fill("open-sesame")
        page.keyboard.press("Enter")
        expect_loaded(page.locator("#videos img"))
        page.reload()
        page.locator("#videos .entry").click()
        expect(page.locator(PLAYER)).to_have_js_property("videoWidth", 640)
        page.goto("about:blank")


def test_the_api_docs_work_offline(visit, client):
    page = visit(client, "/docs")
    page.locator("#operations-videos-list_videos").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("bikes.mp4")
