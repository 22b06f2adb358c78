"""Stored indexes answer as those built in memory do, whatever happens to the graph or to them."""

import random
import shutil
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from lance_mmkg import MediaGraph, payload_buffers
from lance_mmkg.models import SentenceModel
from lance_mmkg.query.lance_source import LanceSource
from lance_mmkg.store import index_files
from lance_mmkg.store.location import Location
from lance_mmkg.store.retention import retire
from lance_mmkg.store.side_files import INDEX_KINDS
from lance_mmkg.store.vectors import replace_embeddings, replace_text_vectors
from support import writers
from support.files import files_holding, flip
from support.indexed import answers, assert_true, pinned_files, true_answers
from support.rows import DIM, asset, payload

NOW = timedelta(0)
BEFORE = "MATCH (:Frame {id: $id})<-[:NEXT_FRAME*1..2]-(m:Frame) RETURN m.id, m.blob_data"
NEAREST = "MATCH (n:Frame) RETURN n.id ORDER BY visual_similarity(n, $q) DESC LIMIT 1"
WINDOW = "MATCH (n:Frame {id: $id}) UNWIND temporal_window(n, before=2) AS m WITH m WHERE m:Frame RETURN m.id, m.blob_data"  # noqa: E501


@pytest.fixture
def small_files(monkeypatch):
    """So that a few rows make many files, with some rows left over."""
    monkeypatch.setattr(index_files, "LEAST_ROWS", 5)
    monkeypatch.setattr(
        index_files, "MOST_ROWS", dict.fromkeys(index_files.MOST_ROWS, 24) | {"tier": 60}
    )


@pytest.fixture
def long(empty):
    for name in "ab":
        empty.append(**asset(name, frames=1500 if name == "a" else 300, size=10))
    return empty


@pytest.fixture
def reads(monkeypatch):
    """The (method, column, rows) of each request to Lance."""
    made = []

    def watch(method):
        read = getattr(LanceSource, method)

        def watched(source, column, *rows):
            made.append((method, column, len(rows[0]) if method == "take" else rows[1]))
            return read(source, column, *rows)

        monkeypatch.setattr(LanceSource, method, watched)

    for method in ("scan", "take", "locate"):
        watch(method)
    return made


def say(graph, node, name):
    with graph.transaction() as writes:
        writes.set_text({node: name})
        if name:
            edge = {"source_id": node, "target_id": name, "type": "MENTIONED", "origin": "words"}
            writes.link([{"id": name, "type": "PERSON", "name": name}], [edge])


def numbers(graph):
    nodes = graph.query("MATCH (n) RETURN labels(n)[-1] + n.id, id(n)")
    edges = graph.query("MATCH (a)-[r]->(b) RETURN a.id + type(r) + b.id, id(r)")
    return {
        k: n for rows in (nodes, edges) for k, n in zip(*rows.to_pydict().values(), strict=True)
    }


def is_mapped(graph, result):
    address = np.frombuffer(payload_buffers(result[1])[0], np.uint8).ctypes.data
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
        if start <= address < end:
            return graph.uri in line


@pytest.mark.parametrize("seed", range(4))
def test_any_history_answers_as_memory_does(empty, small_files, seed):
    graph, choose = empty, random.Random(seed)
    graph.append(**asset("a", 9))
    follower, held = MediaGraph.open(graph.uri), []
    for _ in range(24):
        names = graph.assets()["id"].to_pylist()
        name = choose.choice("abcdefg")
        action = choose.choices(["edit", "compact", "restore", "column"], [20, 2, 1, 1])[0]
        if action == "compact":
            graph.compact(choose.choice([NOW, timedelta(1)]))
            held.clear()
        elif action == "restore":
            graph.restore(choose.randint(graph.info()["oldest_version"], graph.version))
        elif action == "column":
            graph.add_columns("MediaNodes", pa.field(f"own{graph.version}", pa.int32()))
        elif name not in names:
            # Its person outlasts a removed asset.
            rows = asset(name, choose.choice([3, 3, 7, 30]))
            with graph.transaction() as writes:
                writes.link(rows.pop("entities"))
                writes.append(**rows)
        elif choose.random() < 0.35:
            graph.remove(name)
        else:
            for node in choose.choices(["f0", "f1", "f2", "clip"], k=3):
                say(graph, f"{name}-{node}", choose.choice(["Ada", "Bob", None]))
        due = true_answers(graph, name)
        follower.refresh()
        # Some versions are first read after later ones, with which they share what is loaded.
        assert follower.engine
        held.append((follower.snapshot(), name, due))
        for handle in choose.sample([graph, follower, MediaGraph.open(graph.uri)], 2):
            assert answers(handle.query, name) == due
        earlier, name, due = held.pop(choose.randrange(len(held))) if held[1:] else held[0]
        assert answers(earlier.query, name) == due
    assert pinned_files(graph, "tier*")
    assert graph.check().ok


@pytest.mark.parametrize("query", [BEFORE, WINDOW])
def test_a_lookup_opens_no_table_and_copies_no_payload(long, tmp_path, monkeypatch, query):
    moved = MediaGraph.open(shutil.move(long.uri, tmp_path / "moved"))
    monkeypatch.setattr(Location, "open", None)
    found = moved.query(query, {"id": "b-f7"})
    assert dict(zip(*found.to_pydict().values(), strict=True)) == {
        id_: payload(id_, 10) for id_ in ("b-f5", "b-f6")
    }
    assert is_mapped(moved, found)


def vector_reads(folder, reads):
    """The requests for vectors that a new graph's first eight queries make."""
    rows = asset("a", frames=9000, size=1, dim=64)
    graph = MediaGraph.create(folder, 64)
    graph.append(**rows)
    reads.clear()
    for row in range(77, 85):
        found = graph.query(NEAREST, {"q": rows["media"]["embedding"][row]})
        assert found[0].to_pylist() == [f"a-f{row}"]
    return [(method, count) for method, column, count in reads if column == "embedding"]


def test_a_first_similarity_finds_its_vectors_in_the_mapped_file(tmp_path, reads):
    assert vector_reads(tmp_path, reads) == []


def test_with_no_file_of_places_it_reads_those_that_may_win_and_then_maps_them(
    tmp_path, reads, monkeypatch
):
    monkeypatch.setattr(index_files, "index_kinds", lambda _: ["tier", "codes"])
    assert vector_reads(tmp_path, reads) == [("take", 1)] * 3 + [("locate", 9001)]


@pytest.mark.parametrize("seed", range(2))
def test_stored_places_give_each_versions_own_vectors(tmp_path, small_files, seed):
    graph, draw = MediaGraph.create(tmp_path, 384), np.random.default_rng(seed)
    query, history = draw.normal(size=384).astype(np.float32), []

    def vectors(keys):
        return list(draw.normal(size=(len(keys), 384)).astype(np.float32))

    def add(name):
        rows = asset(name, frames=int(draw.choice([4, 30])), size=1, dim=384)
        ids = list(rows["media"]["id"])
        rows["media"]["text"] = ids
        texts = {"node_id": ids, "text": ids, "vector": vectors(ids)}
        graph.append(**rows, text_vectors=texts, text_model=SentenceModel.name)

    def renew_texts(draft):
        replace_text_vectors(draft, SentenceModel.name, vectors, pa.table({}))

    def assert_own(handle):
        for table, key, column, function, given in (
            ("MediaNodes", "id", "embedding", "visual_similarity", query),
            ("TextVectors", "node_id", "vector", "text_similarity", "rain"),
        ):
            stored = handle.table(table).to_table([key, column], filter=f"{column} IS NOT NULL")
            matrix = np.stack(stored[column].to_numpy())
            unit = SentenceModel().embed(["rain"])[0] if given is not query else query
            cosines = matrix @ unit / np.linalg.norm(matrix, axis=1) / np.linalg.norm(unit)
            cypher = f"UNWIND $ids AS id MATCH (n:Media {{id: id}}) RETURN {function}(n, $q)"
            found = handle.query(cypher, {"ids": stored[key], "q": given})[0]
            np.testing.assert_allclose(found, cosines, atol=1e-5)

    add("first")
    changes = [
        lambda: add(f"a{graph.version}"),
        lambda: graph._commit(lambda draft: replace_embeddings(draft, "another", 384, vectors)),
        lambda: graph._commit(renew_texts),
        lambda: graph.delete(graph.query("MATCH (n:Frame) RETURN n.id LIMIT 1")[0].to_pylist()),
        graph.compact,
    ]
    for change in draw.permutation([0] * 8 + [1, 2, 3, 4] * 2):
        changes[change]()
        history.append(graph.version)
        assert_own(graph)
        assert_own(MediaGraph.open(graph.uri))
        assert_own(MediaGraph.open(graph.uri, int(draw.choice(history))))
    assert any("TextVectors" in str(file) for file in pinned_files(graph, "payloads*"))


def test_a_delete_or_a_text_edit_keeps_every_number_and_every_index_but_of_words(long, reads):
    long.append(**asset("c", frames=300))
    say(long, "c-f1", "Ada")
    before, files = numbers(long), pinned_files(long)
    long.remove("b")
    say(long, "c-f1", "Bob")
    changed = {file.name.split("-")[0] for file in {*pinned_files(long)} ^ {*files}}
    assert changed == {"deleted", "words"}
    reads.clear()
    assert MediaGraph.open(long.uri).query(BEFORE, {"id": "c-f1"})[0].to_pylist() == ["c-f0"]
    assert reads == []
    long.compact(NOW)
    long.append(asset("b")["media"])
    after = numbers(MediaGraph.open(long.uri))
    new = {key for key in after if "b-" in key or "Bob" in key} - {"Entityb-p"}
    assert {key: after[key] for key in after.keys() - new}.items() <= before.items()
    assert not {after[key] for key in new} & {*before.values()}
    assert_true(long, "c")


def test_a_refreshed_handle_reads_again_only_the_edited_column(long, reads):
    query = "MATCH (n:Frame) WHERE n.end_time > n.start_time OR n.text = 'Ada' RETURN count(n)"
    assert long.query(query)[0].to_pylist() == [0]
    with long.transaction() as writes:
        writes.set_text({"a-f1": "Ada"})
    reads.clear()
    assert long.query(query)[0].to_pylist() == [1]
    assert {column for _, column, _ in reads} == {"text"}


def test_small_commits_write_no_file_and_files_stay_few(empty):
    empty.append(**asset("a", frames=300, size=1))
    files = pinned_files(empty)
    empty.append(**asset("small"))
    assert pinned_files(empty) == files
    for name in range(24):
        empty.append(**asset(str(name), frames=300, size=1))
    assert len(pinned_files(empty, "tier*")) <= 6
    assert len(pinned_files(empty, "codes*")) <= 8
    written = sum(file.stat().st_size for file in Path(empty.uri).glob("*/_side/*"))
    assert written < 8 * sum(file.stat().st_size for file in pinned_files(empty))
    # Commits have merged the first data files, which only retired versions still had.
    retire(empty._view.snapshot, NOW)
    assert sorted(Path(empty.uri).glob("*/_side/*")) == pinned_files(empty)
    graph = MediaGraph.open(empty.uri)
    assert is_mapped(graph, graph.query(BEFORE, {"id": "a-f1"}))
    graph.compact()
    kinds = [file.name.split("-")[0] for file in pinned_files(graph)]
    assert kinds == ["codes", "payloads", "tier", "words", "tier"]
    assert_true(graph)


def streamed(graph, query, parameters):
    return graph.stream(query, parameters).read_all()


def test_a_damaged_index_file_changes_no_answer(long):
    long.remove("b")
    due, choose = true_answers(long, "a"), random.Random(0)
    for file in pinned_files(long):
        sound = file.read_bytes()
        holes = [
            sound[:at] + bytes(9000) + sound[at + 9000 :] for at in range(0, len(sound), 70_000)
        ]
        for content in [
            b"",
            sound[: len(sound) // 16 * 8],
            pinned_files(long)[-1].read_bytes(),
            *holes,
        ]:
            file.write_bytes(content[: len(sound)])
            graph = MediaGraph.open(long.uri)
            assert answers(choose.choice([graph.query, partial(streamed, graph)]), "a") == due
        file.write_bytes(sound)


def test_damage_that_a_stream_would_meet_late_changes_no_answer(empty):
    empty.append(**asset("a", frames=30_000, size=1))
    flip(pinned_files(empty, "tier*")[0], b"a-f29000")
    query = "MATCH (n:Frame) RETURN [m IN temporal_window(n, after=1) | m.id][-1]"
    assert "a-f29000" in streamed(MediaGraph.open(empty.uri), query, {})[0].to_pylist()


@pytest.mark.parametrize("kind", ["tier", "codes", "payloads", "deleted"])
def test_lost_files_stop_no_read_or_write_and_repair_makes_them_again(long, kind):
    long.append(**asset("c", frames=300))
    long.remove("b")
    before = numbers(long)
    for file in pinned_files(long, f"{kind}*"):
        file.unlink()
    graph = MediaGraph.open(long.uri)
    assert_true(graph, "c")
    assert not graph.check().ok
    graph.append(**asset("d", frames=300))
    graph.remove("a")
    assert_true(graph, "c")
    report = graph.check(repair=True)
    assert (report.ok, report.lost) == (True, [])
    assert all(pinned_files(graph, f"{each}*") for each in INDEX_KINDS)
    assert_true(MediaGraph.open(long.uri), "d")
    assert (numbers(graph)["Mediac-f0"] == before["Mediac-f0"]) == (kind != "deleted")


def test_a_commit_that_meets_a_damaged_index_writes_a_true_one(long):
    file = pinned_files(long, "tier*")[0]
    flip(file, b"a-f1000")
    sources = [f"a-f{n}" for n in range(900, 1300)]
    edges = {"source_id": sources, "target_id": ["a-p"] * 400, "type": ["APPEARS_IN"] * 400}
    MediaGraph.open(long.uri).append(semantic_edges=edges)
    graph = MediaGraph.open(long.uri)
    assert any("SemanticEdges" in str(file) for file in pinned_files(graph))
    assert_true(graph)


def test_a_change_that_says_nothing_of_itself_leaves_no_stale_index(long):
    assert_true(long)

    def edit(draft):
        draft.change("TemporalEdges", lambda head: head.delete("source_id = 'a-f0'") and None)
        draft.change("MediaNodes", lambda head: head.delete("id = 'a-f0'") and None)

    long._commit(edit)
    assert_true(long)
    assert_true(MediaGraph.open(long.uri))


def test_new_vectors_get_new_codes(long):
    assert_true(long)
    tiers, draw = pinned_files(long, "tier*"), np.random.default_rng(1).normal

    def vectors(ids):
        return list(draw(size=(len(ids), DIM)).astype(np.float32))

    long._commit(lambda draft: replace_embeddings(draft, "another", DIM, vectors))
    assert pinned_files(long, "tier*") == tiers
    assert_true(long)
    assert_true(MediaGraph.open(long.uri))


def test_compact_erases_a_removed_asset_from_the_index_files(long):
    long.append(**asset("private", frames=2000, size=1))
    long.remove("private")

    def coded_bytes():
        return sum(np.count_nonzero(np.fromfile(it, "i1")) for it in pinned_files(long, "codes*"))

    before = coded_bytes()
    assert any("_side" in file.parts for file in files_holding(long, b"private-f7"))
    # A writer at work keeps compact from deleting the files that it cannot account for.
    with long.transaction():
        long.compact(NOW)
    assert [file for file in files_holding(long, b"private") if "_side" in file.parts] == []
    assert coded_bytes() < before - 1900 * DIM
    assert_true(long)


def test_a_handle_that_hides_paths_uses_the_files_too(empty, reads):
    rows = asset("a", frames=300)
    rows["media"]["metadata"] = [{"source_url": "/home/ada/a.mp4"}] * 301
    empty.append(**rows)
    reads.clear()
    query = "MATCH (n:Frame {id: 'a-f1'}) RETURN n.metadata.source_url"
    assert empty.without_local_paths().query(query)[0].to_pylist() == [None]
    assert {column for _, column, _ in reads} == {"metadata"}


def test_a_backup_has_the_files_and_the_numbers(long, tmp_path):
    long.remove("a")
    long.backup(tmp_path / "copy")
    copy = MediaGraph.open(tmp_path / "copy")
    assert [file.name for file in pinned_files(copy)] == [file.name for file in pinned_files(long)]
    assert numbers(copy) == numbers(long)
    assert is_mapped(copy, copy.query(BEFORE, {"id": "b-f1"}))


def test_a_full_disk_costs_a_commit_only_its_index_files(empty, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Location, "free_bytes", lambda location: 1 << 20)
        empty.append(**asset("a", frames=300))
    assert pinned_files(empty) == []
    empty.append(**asset("b"))
    assert len(pinned_files(empty)) == 5
    assert_true(empty)


@pytest.mark.parametrize(
    "work",
    [(writers.append_long, "c"), (writers.remove, "b"), (writers.compact,)],
    ids=["append", "remove", "compact"],
)
def test_a_writer_killed_at_any_step_leaves_true_indexes(empty, work):
    for name in ("gone", "a", "b"):
        writers.append_long(empty.uri, name)
    empty.remove("gone")
    for crashed in writers.crashed_copies(empty, *work):
        assert crashed.check().ok
        assert crashed.query(BEFORE, {"id": "a-f1"})[1].to_pylist() == [payload("a-f0", 10)]
        edges = crashed.query("MATCH (:Media)-[r]->(:Media) RETURN count(r)")[0].to_pylist()
        assert edges == [crashed.table("TemporalEdges").count_rows()]
        crashed.compact(NOW)
        assert sorted(Path(crashed.uri).glob("*/_side/*")) == pinned_files(crashed)
        assert files_holding(crashed, b"gone-f") == []
