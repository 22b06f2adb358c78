"""The web page: lanes, drawn results, searches that have a URL, and the player's settings."""

import re

import pytest
from playwright.sync_api import expect
from support.page import expect_loaded, record_playing, run_cypher, search, started
from support.server import MARKUP

PATH = (
    "MATCH p = (:Person {name: 'Ada'})<-[:APPEARS_IN]-(:Frame)-[:PART_OF]->(:Clip)"
    "-[:IN_ASSET]->(:Asset) RETURN p LIMIT 1"
)
_DRAWN = """async () => {
    const { network } = await import("./web/drawing.js");
    const { nodes, edges } = network.body.data;
    const name = (id) => nodes.get(id).title.split(" ")[0];
    const place = (id) => network.canvasToDOM(network.getPosition(id));
    return {
        nodes: Object.fromEntries(nodes.map((n) => [name(n.id), { ...n, position: place(n.id) }])),
        edges: edges.map(({ from, label, to }) => `${name(from)} ${label} ${name(to)}`).sort(),
    };
}"""


def drawn(page, cypher, caption):
    """Run a query, and give the drawing's nodes by their label, and its edges."""
    run_cypher(page, cypher)
    expect(page.locator("#drawing[aria-busy=false]:visible figcaption")).to_have_text(caption)
    return page.evaluate(_DRAWN)


def test_lanes_are_drawn_to_scale_and_played_by_keyboard(visit, known_client):
    page = visit(known_client)
    page.locator("#videos .entry").click()
    expect(page.locator("#lanes .name")).to_have_text(
        ["Scenes", "Ada", "Speech", "Ada", MARKUP, "laughter", "On screen"]
    )
    expect(page.locator("#lanes .screen_text button")).to_have_text(f"TAXI {MARKUP}")
    lane = page.get_by_role("toolbar", name="laughter")
    track, bar = lane.bounding_box(), lane.get_by_role("button").bounding_box()
    assert (bar["x"] - track["x"]) / track["width"] == pytest.approx(0.4, abs=0.01)
    assert bar["width"] / track["width"] == pytest.approx(0.15, abs=0.01)

    page.locator("#lanes .scenes button").first.focus()
    page.keyboard.press("Tab")
    expect(page.get_by_label("Ada speaks · 0:02")).to_be_focused()
    for key in ("Shift+Tab", "End", "ArrowLeft"):
        page.keyboard.press(key)
    # The clock is read in the same step as the click, since the film plays on.
    clock = page.evaluate("() => (document.activeElement.click(), window.clock.textContent)")
    assert clock == "0:07 / 0:10"


def test_nodes_and_paths_are_drawn_with_pictures_and_without_numbers(visit, known_client):
    page = visit(known_client)
    graph = drawn(page, PATH, "4 nodes, 3 edges")
    edges = ["Clip IN_ASSET Asset", "Frame APPEARS_IN Person", "Frame PART_OF Clip"]
    assert graph["edges"] == edges
    pictured = {label for label, node in graph["nodes"].items() if "image" in node}
    assert pictured == {"Frame", "Clip", "Asset"}
    expect(page.locator(".path > details summary")).to_have_text(
        ["← APPEARS_IN", "PART_OF →", "IN_ASSET →"]
    )
    expect_loaded(page.locator(".path button img").first)
    expect(page.locator("#table dt:text-is('embedding') + dd").first).to_have_text("dimensions768")
    page.locator("#drawing canvas").click(position=graph["nodes"]["Clip"]["position"])
    expect(page.locator("#playing")).to_have_text("bikes.mp4")

    apart = (
        "MATCH (t:ScreenText {id: 'line-1-0'})-[r:PART_OF]->(f), (t)-[i:IN_ASSET]->(a) "
        "RETURN {line: [t]}, r, f, i, a"
    )
    graph = drawn(page, apart, "3 nodes, 3 edges")
    assert graph["edges"] == [
        "Frame IN_ASSET Asset",
        "ScreenText IN_ASSET Asset",
        "ScreenText PART_OF Frame",
    ]
    page.locator("#drawing canvas").hover(position=graph["nodes"]["ScreenText"]["position"])
    expect(page.locator(".vis-tooltip")).to_contain_text(MARKUP)

    run_cypher(page, "RETURN 1 AS one")
    expect(page.locator("#table td")).to_have_text(["1"])
    expect(page.locator("#drawing")).to_be_hidden()


def test_a_search_has_a_url_best_frames_and_a_divider(visit, client):
    page = visit(client)
    text = "a bicycle leaning against a wall & 100% #1"
    hits = client.post("/search", json={"query": text, "top_k": 12}).json()["results"]
    cards = search(page, text)
    expect(cards.first.locator("img")).to_have_attribute("src", re.compile(hits[0]["frame_id"]))
    weak = sum(hit["score"] < 0.5 for hit in hits)
    assert weak
    expect(page.locator(".divider ~ li")).to_have_count(weak)

    page.get_by_label("Seen").uncheck()
    search(page, "the budget")
    assert page.url.endswith("/?q=the+budget&seen=0")
    page.reload()
    expect(cards.first).to_contain_text("We have to cut the budget")
    expect(page.get_by_label("Seen")).not_to_be_checked()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value(text)
    expect(page.get_by_label("Seen")).to_be_checked()
    expect(cards.first.locator("img")).to_have_attribute("src", re.compile(hits[0]["frame_id"]))
    page.go_back()
    expect(cards).to_have_count(0)


def test_picks_survive_a_reload_but_not_their_video(fresh, visit, video_id):
    graph, client = fresh
    page = visit(client, "/?q=the+budget")
    page.get_by_label("Add to the supercut").first.click()
    page.reload()
    expect(page.locator("#picks li")).to_have_text([re.compile("bikes.mp40:02.0:04")])
    expect_loaded(page.locator("#picks img"))
    graph.remove(video_id)
    page.reload()
    expect(page.locator("#search output")).to_contain_text("0 moments")
    expect(page.locator("#picks li")).to_have_count(0)


def test_volume_and_speed_hold_across_cuts_and_the_player_fills_the_screen(visit, client):
    page = visit(client)
    page.locator("#videos .entry").click()
    page.get_by_label("Volume").fill("0.4")
    page.get_by_label("Speed").select_option("2")
    page.get_by_label("Mute").click()
    record_playing(page)
    page.locator("#transcript button").last.click()
    expect(page.locator("#clock")).to_have_text("0:10 / 0:10")
    settings = [(clip["volume"], clip["playbackRate"], clip["muted"]) for clip in started(page)]
    assert set(settings) == {(0.4, 2, True)}

    page.get_by_label("Full screen").click()
    expect(page.locator(":fullscreen #controls")).to_be_visible()
    page.get_by_label("Full screen").click()
    expect(page.locator(":fullscreen")).to_have_count(0)


def test_nothing_runs_off_a_phone(visit, known_client):
    page = visit(known_client, "/?q=the+budget")
    page.set_viewport_size({"width": 360, "height": 740})
    page.locator(".card").first.click()
    expect(page.locator("#lanes .screen_text")).to_be_visible()
    expect(page.get_by_label("Full screen")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    drawn(page, PATH, "4 nodes, 3 edges")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
