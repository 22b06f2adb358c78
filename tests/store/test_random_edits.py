"""Any history of edits leaves the graph that a plain Python model says it should."""

import random
from datetime import timedelta

import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.store import index_files
from support.graph_model import DECLARED, ENTITY_TYPES, Model
from support.indexed import pinned_files


@pytest.mark.parametrize("seed", range(3))
def test_random_edits_match_the_model(empty, monkeypatch, tmp_path, seed):
    monkeypatch.setattr(index_files, "LEAST_ROWS", 5)
    monkeypatch.setitem(index_files.MOST_ROWS, "tier", 40)
    graph, model, choose = empty, Model(), random.Random(seed)
    with graph.transaction() as writes:
        writes.add_types(ENTITY_TYPES, DECLARED)
        for edit in (model.add_nodes, model.add_edges) * 3:
            edit(writes, choose)
    follower, history = MediaGraph.open(graph.uri), {graph.version: model.copy()}
    held = graph.snapshot()
    for _ in range(25):
        action = choose.choices(["edit", "several", "compact", "restore"], [14, 6, 1, 1])[0]
        before = graph.version
        if action == "edit":
            model.edit(graph, choose)
        elif action == "several":
            with graph.transaction() as writes:
                for _ in range(4):
                    model.edit(writes, choose)
        elif action == "restore":
            version = choose.choice(list(history))
            graph.restore(version)
            model = history[version].copy()
        else:
            graph.compact(timedelta(0))
            history, held, before = {}, graph.snapshot(), graph.version
        assert graph.version - before in (0, 1)
        history[graph.version] = model.copy()
        follower.refresh()
        model.assert_matches(choose.choice([graph, follower, MediaGraph.open(graph.uri)]))
        # It shares what is loaded with later versions, which were read first.
        if choose.random() < 0.3:
            history[held.version].assert_matches(held)
        held = choose.choice([held, follower.snapshot()])
        assert held.engine
    assert any("SemanticEdges" in str(file) for file in pinned_files(graph, "tier*"))
    assert graph.check().problems == []
    graph.backup(tmp_path / "copy")
    model.assert_matches(MediaGraph.open(tmp_path / "copy"))
