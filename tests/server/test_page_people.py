"""The web page's panel of people."""

import shutil

import pytest
from lance_mmkg import MediaGraph
from playwright.sync_api import expect
from support.page import expect_loaded
from support.server import MARKUP, running


@pytest.fixture
def panel(known, tmp_path, visit):
    """A copy of the graph, and a page that plays its video beside the people."""
    graph = MediaGraph.open(shutil.copytree(known.uri, tmp_path / "copy"))
    with running(graph) as client:
        page = visit(client)
        page.locator("#videos .entry").click()
        page.get_by_role("tab", name="Search").focus()
        for key in ("ArrowRight", "ArrowRight", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#people-list > li")).to_have_count(2)
        yield graph, page
        page.goto("about:blank")


def people(graph):
    graph.refresh()
    return graph.query("MATCH (p:Person) RETURN p.name ORDER BY p.name")[0].to_pylist()


def test_people_are_named_merged_and_forgotten(panel):
    graph, page = panel
    expect_loaded(page.locator(".face img"))
    page.get_by_label(f"Name of {MARKUP}").fill("Bo")
    page.keyboard.press("Enter")
    expect(page.locator("#people output")).to_have_text(f"{MARKUP} is now Bo.")
    expect(page.locator("#lanes .person .name")).to_have_text(["Ada", "Bo"])
    assert people(graph) == ["Ada", "Bo"]

    expect(page.locator("#merge")).to_be_disabled()
    page.get_by_label("Choose Bo").check()
    page.get_by_label("Choose Ada").check()
    page.get_by_role("button", name="Merge into Bo").click()
    expect(page.locator("#people output")).to_have_text("Ada merged into Bo.")
    expect(page.locator("#lanes .person button")).to_have_count(2)
    assert people(graph) == ["Bo"]

    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_label("Forget Bo").click()
    expect(page.locator("#people output")).to_have_text("Bo is forgotten.")
    assert people(graph) == []


def test_a_person_is_untagged_in_a_stretch_or_in_a_file(panel):
    graph, page = panel
    graph.tag("Ada", video_id="bikes.mp4", start=9.68)
    ada = page.locator("#people-list > li", has=page.get_by_label("Choose Ada"))
    ada.locator("summary").click()
    expect(ada.locator(".entry small")).to_have_text(
        ["We have to cut the budget for next year.", "Seen", "Seen"]
    )
    ada.get_by_label("Untag Ada in bikes.mp4 at 0:09").click()
    expect(page.locator("#people output")).to_contain_text("at 0:09")
    expect(ada.locator(".entry")).to_have_count(2)
    ada.get_by_label("Untag Ada in bikes.mp4", exact=True).click()
    expect(page.locator("#people output")).to_have_text("Ada is untagged in bikes.mp4.")
    expect(page.locator("#lanes .name", has_text="Ada")).to_have_count(0)
    graph.refresh()
    assert not graph.query("MATCH (n)-->(:Person {name: 'Ada'}) RETURN n.id")
