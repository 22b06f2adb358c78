import sys
from threading import Event

import pytest
from lance_mmkg.errors import InvalidInputError
from PIL import Image
from support.footage import make_beacon


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return tmp_path / "inbox"


@pytest.fixture
def film(tmp_path):
    return make_beacon(tmp_path / "film.mkv", 4).read_bytes()


def photo(path, shade):
    Image.new("L", (8, 8), shade).save(path, "PNG")


def test_what_is_there_and_what_arrives_is_added_once(ingestor, inbox):
    stop = Event()
    results = ingestor.watch(inbox, settle_seconds=0.05, stop=stop)
    photo(inbox / "a.png", 1)
    assert next(results).name == str(inbox / "a.png")
    (inbox / "b.mp4").write_text("not a film")
    assert next(results).status == "failed"
    (inbox / "c.mp4").touch()
    photo(inbox / "d.png.part", 2)
    (inbox / "new").mkdir()
    photo(inbox / "new" / "e.png", 3)
    assert next(results).name == str(inbox / "new" / "e.png")
    stop.set()
    assert list(results) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who is writing a file")
def test_a_copy_that_has_stalled_is_waited_for(ingestor, inbox, film):
    results = ingestor.watch(inbox, settle_seconds=0.05)
    with (inbox / "a.mkv").open("wb", buffering=0) as copy:
        copy.write(film[: len(film) // 2])
        photo(inbox / "b.png", 1)
        assert next(results).name == str(inbox / "b.png")
        copy.write(film[len(film) // 2 :])
    assert next(results).duration == 4


def test_a_copy_that_resumes_replaces_its_first_part(ingestor, inbox, film):
    results = ingestor.watch(inbox, settle_seconds=0.05)
    (inbox / "a.mkv").write_bytes(film[: len(film) // 2])
    assert "truncated" in next(results).warnings[0]
    (inbox / "a.mkv").write_bytes(film)
    next(results)
    assert ingestor.graph.assets()["duration"].to_pylist() == [4]


def test_another_file_under_the_same_name_replaces_nothing(ingestor, inbox, film):
    results = ingestor.watch(inbox, settle_seconds=0.05)
    photo(inbox / "a.mkv", 1)
    next(results)
    (inbox / "a.mkv").write_bytes(film)
    next(results)
    assert ingestor.graph.assets()["kind"].to_pylist() == ["image", "video"]


def test_only_a_folder_can_be_watched(ingestor, inbox):
    with pytest.raises(InvalidInputError, match="not a folder"):
        next(ingestor.watch(inbox / "absent"))


def test_thumbnails_that_a_nas_makes_are_not_added(ingestor, inbox):
    stop = Event()
    (inbox / "@eaDir").mkdir()
    photo(inbox / "@eaDir" / "SYNOPHOTO_THUMB_M.jpg", 1)
    photo(inbox / "a.png", 2)
    results = ingestor.watch(inbox, settle_seconds=0.05, stop=stop)
    assert next(results).name == str(inbox / "a.png")
    stop.set()
    assert list(results) == []
