"""A name is found however its accents are composed."""

from unicodedata import normalize

import pytest
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.ingest.files import MediaFile
from lance_mmkg.search.finder import resolve_videos
from support.rows import asset, column

NAME = "Café 한글 が"
FORMS = [normalize("NFC", NAME), normalize("NFD", NAME), NAME.replace("é", "e\u0301")]


@pytest.mark.parametrize("stored", FORMS, ids=["composed", "decomposed", "partly"])
def test_assets_and_entities(empty, stored):
    rows = asset("a")
    rows["assets"][0]["name"] = rows["entities"][0]["name"] = stored
    empty.append(**rows)
    node = {"id": "n", "type": "IMAGE", "start_time": 0, "end_time": 0, "asset_id": f"{stored}!"}
    empty.append([node], assets=[{"id": f"{stored}?", "name": "other"}])
    for typed in FORMS:
        wanted = [typed, f"{typed}!", f"{typed}?"]
        assert resolve_videos(empty, wanted) == ["a", f"{stored}!", f"{stored}?"]
        assert empty.tag(typed, video_id=typed).entity_id == "a-p"
    empty.remove(FORMS[0])
    assert column(empty, "MediaNodes", "id") == ["n"]


def test_names_that_look_the_same_are_shared(empty):
    empty.append(assets={"id": ["x", "y"], "name": FORMS[:2]})
    with pytest.raises(InvalidInputError, match="give one of the ids x, y"):
        empty.remove(FORMS[0])


def test_a_file_is_named_as_it_would_be_typed(tmp_path):
    path = tmp_path / FORMS[1]
    path.write_bytes(b"content")
    assert MediaFile.read(path).name == FORMS[0]
