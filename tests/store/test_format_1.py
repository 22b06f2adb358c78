"""Every release must open the graph in format_1.tar.gz, which is never written again.

Version 9 holds the made-up assets a, b and x, compacted and indexed, with a caption, its sentence
vector and an added column. Version 10 removes x.
"""

import tarfile
from datetime import timedelta
from pathlib import Path

import pytest
from lance_mmkg.graph import MediaGraph
from support.rows import assert_holds, asset, column, payload


@pytest.fixture
def stored(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return MediaGraph.open(tmp_path / "graph")


def test_it_can_be_read(stored):
    assert (stored.embedding_model, stored.text_model) == ("made-up", "made-up-sentences")
    assert_holds(stored, "ab")
    assert_holds(MediaGraph.open(stored.uri, version=9), "abx")
    assert column(stored, "TextVectors", "text") == ["a caption"]
    vector = column(stored, "MediaNodes", "embedding")[1]
    assert stored.nearest(vector, 1)["id"].to_pylist() == ["a-f1"]
    rows = stored.query(
        "MATCH (f:Frame {text: 'a caption'})-->(c:Clip)-->(p:Person) "
        "RETURN f.blob_data AS frame, p.name AS name"
    )
    assert rows.to_pylist() == [{"frame": payload("a-f0"), "name": "Person a"}]


def test_it_can_be_written(stored):
    stored.append(**asset("c") | {"assets": [{"id": "c", "name": "c.mp4", "rating": 5}]})
    stored.compact(timedelta(0))
    assert_holds(stored, "abc")
    assert column(stored, "Assets", "rating") == [None, None, 5]
