"""After compact with nothing kept, no file holds what was removed."""

from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support.files import files_holding
from support.rows import assert_holds, asset, column

NOW = timedelta(0)


def say(graph, node, text, *names, origin="a name finder"):
    with graph.transaction(text_model="made-up") as writes:
        writes.set_text({node: text})
        writes.append(text_vectors={"node_id": [node], "text": [text], "vector": np.ones((1, 384))})
        writes.link(
            [{"id": name.lower(), "type": "PERSON", "name": name} for name in names],
            [
                {"source_id": node, "target_id": n.lower(), "type": "MENTIONED", "origin": origin}
                for n in names
            ],
        )


def people(graph):
    return [name for name in column(graph, "Entities", "name") if not name.startswith("Person")]


@pytest.mark.parametrize("merged_first", [False, True])
def test_a_removed_asset_leaves_no_word_or_name(graph, merged_first):
    graph.append(**asset("private"))
    say(graph, "private-f0", "Zebulon told Ada a secret", "Zebulon", "Ada")
    say(graph, "a-f0", "Ada is here", "Ada")
    graph.index()
    if merged_first:
        graph.compact(NOW)
    graph.remove("private.mp4")
    words = [b"Zebulon", b"zebulon", b"secret", b"private.mp4", b"private-f0", b"hash-private"]
    assert all(files_holding(graph, word) for word in words)
    graph.compact(NOW)
    assert [word for word in words if files_holding(graph, word)] == []
    assert people(graph) == ["Ada"]


@pytest.mark.parametrize("new", [None, "", "Ada spoke"])
def test_text_that_was_cleared_or_replaced_is_gone(graph, new):
    graph.compact(NOW)
    say(graph, "a-f0", "first draft")
    say(graph, "a-f0", "ZEBULON told Ada a secret", "Zebulon", "Ada")
    with graph.transaction() as writes:
        writes.set_text({"a-f0": new})
    graph.compact(NOW)
    assert not any(files_holding(graph, word) for word in (b"draft", b"secret", b"Zebulon"))
    assert people(graph) == (["Ada"] if new else [])
    assert graph.check().ok


def test_a_name_that_the_same_commit_links_again_stays(graph):
    say(graph, "a-f0", "Ada and Bob", "Ada", "Bob")
    say(graph, "a-f0", "she and he", "Ada")
    assert people(graph) == ["Ada"]
    assert column(graph, "SemanticEdges", "target_id") == ["a-p", "b-p", "ada"]


def test_an_entity_that_the_user_made_known_stays(graph):
    graph.add_columns("Entities", pa.field("born", pa.int32()))
    graph.append(entities=[{"id": "ada", "type": "PERSON", "name": "Ada", "born": 1815}])
    say(graph, "a-f0", "Ada and Bob", "Ada", "Bob")
    say(graph, "a-f1", "Cy speaks", "Cy", origin="tag")
    graph.remove("a")
    assert people(graph) == ["Ada", "Cy"]
    assert_holds(graph, "b")


def test_the_index_of_an_emptied_graph_goes_and_comes_back(graph):
    graph.index()
    graph.remove("a", "b")
    graph.compact(NOW)
    assert not list(Path(graph.uri).glob("*/_indices/*/*"))
    graph.append(**asset("c"))
    graph.compact(NOW)
    assert list(Path(graph.uri).glob("*/_indices/*/*"))
