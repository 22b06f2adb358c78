"""Objects with boxes."""

import pytest
from lance_mmkg.knowledge import objects
from lance_mmkg.models.detector import detect_objects, fitted
from lance_mmkg.models.picture import as_picture
from PIL import Image
from support.company import rows
from support.footage import quiet_ingestor


@pytest.fixture(scope="module")
def man(carphone):
    return as_picture(carphone.read_bytes())


def test_objects_can_be_counted_in_a_frame(man, tmp_path):
    pair = Image.new("RGB", (2 * man.width, man.height))
    for left in (0, man.width):
        pair.paste(man, (left, 0))
    pair.save(tmp_path / "pair.png")
    ingestor = quiet_ingestor(tmp_path / "graph", entities=True)
    ingestor.ingest(tmp_path / "pair.png")
    middles = "MATCH (p:Person)<-[:APPEARS_IN]-(:Frame)<-[:PART_OF]-(d:Detection)-[:DEPICTS]->(p) "
    middles += "RETURN d.box.x + d.box.width / 2 AS x ORDER BY x"
    assert [x for (x,) in rows(ingestor.graph, middles)] == pytest.approx([0.25, 0.75], abs=0.12)


def test_int8_finds_what_float32_does(man, monkeypatch):
    quick = {each.name: each.box for each in detect_objects(fitted(man))}
    monkeypatch.setenv("MMKG_PRECISION", "float32")
    sure = [each for each in detect_objects(fitted(man)) if each.confidence > 0.98]
    assert "person" in [each.name for each in sure]
    for name, _, box in sure:
        assert quick[name] == pytest.approx(box, abs=0.05)


def test_a_still_picture_is_looked_at_once(man, monkeypatch):
    looks = []
    monkeypatch.setattr(
        objects, "detect_objects", lambda it: looks.append(it) or detect_objects(it)
    )
    marked = man.copy()
    marked.paste("red", (2, 2, 6, 6))
    first, second, _ = objects.objects_in([man, man.copy(), marked])
    assert len(looks) == 2 and first == second != []
