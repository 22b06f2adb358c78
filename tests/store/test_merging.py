import random
from datetime import timedelta

import pytest
from lance_mmkg.graph import MediaGraph
from lance_mmkg.query.lance_source import LanceSource
from lance_mmkg.store import compaction
from lance_mmkg.store.retention import retire
from support.files import all_files, data_files, manifest
from support.rows import asset, column, payload

NOW = timedelta(0)


def photo(graph, id_, size=10):
    row = {"id": id_, "type": "IMAGE", "start_time": 0.0, "end_time": 0.0, "asset_id": id_}
    return graph.append([row | {"blob_data": payload(id_, size)}])


def test_small_commits_merge_in_order_and_every_version_stays(empty):
    ids = [f"p{n}" for n in range(60)]
    sizes = []
    for id_ in ids:
        photo(empty, id_)
        sizes.append(manifest(empty, "_graph").stat().st_size)
        assert len(data_files(empty, "MediaNodes")) <= 16
    assert empty.version == 61
    assert max(sizes) < min(sizes) + 50
    assert column(empty, "MediaNodes", "id") == ids
    assert empty.payloads(ids) == [payload(id_, 10) for id_ in ids]
    assert column(MediaGraph.open(empty.uri, 21), "MediaNodes", "id") == ids[:20]
    assert empty.check().ok


def test_a_large_file_is_not_rewritten_for_the_small_ones_after_it(empty):
    photo(empty, "large", 1 << 20)
    (large,) = data_files(empty, "MediaNodes")
    for n in range(12):
        photo(empty, f"p{n}")
    assert data_files(empty, "MediaNodes")[0] == large
    assert len(data_files(empty, "MediaNodes")) < 8


def test_info_gives_the_size_on_disk(graph):
    graph.remove("a")
    facts = graph.info()
    assert facts["size_bytes"] == sum(file.stat().st_size for file in all_files(graph))
    assert facts["version_bytes"] < facts["size_bytes"] / 2


def test_compact_keeps_the_order_of_rows_and_the_index_true(empty, monkeypatch):
    monkeypatch.setattr(compaction, "MERGED_BYTES", 50_000)
    empty.append(**asset("a"))
    empty.append(**asset("b"))
    empty.append(**asset("large", frames=300))
    empty.append(**asset("c"))
    empty.index()
    reader = MediaGraph.open(empty.uri)
    vector = asset("b")["media"]["embedding"][1]
    assert reader.nearest(vector, 1)["id"].to_pylist() == ["b-f1"]
    assert reader.payloads(["b-f1"]) == [payload("b-f1")]
    swapped = empty.remove("a") + 1
    order = column(empty, "MediaNodes", "id")
    empty.compact()
    reader.refresh()
    for graph in (reader, MediaGraph.open(empty.uri, swapped)):
        assert column(graph, "MediaNodes", "id") == order
        assert graph.payloads(["b-f1"]) == [payload("b-f1")]
        for n, vector in enumerate(asset("b")["media"]["embedding"][:3]):
            assert graph.nearest(vector, 1)["id"].to_pylist() == [f"b-f{n}"]
        gone = graph.nearest(asset("a")["media"]["embedding"][0], 1)
        assert gone["similarity"][0].as_py() < 0.99


@pytest.mark.parametrize("seed", [0, 1])
def test_a_refreshed_reader_follows_any_mix_of_writes(empty, seed):
    choose, texts, history = random.Random(seed), {}, {}
    reader = MediaGraph.open(empty.uri)
    for step in range(45):
        action = choose.random() if texts else 1
        if action < 0.05:
            empty.remove(gone := choose.choice(list(texts)))
            del texts[gone]
        elif action < 0.1:
            texts[id_ := choose.choice(list(texts))] = f"text {step}"
            with empty.transaction() as writes:
                writes.set_text({id_: texts[id_]})
        elif action < 0.13:
            empty.compact()
        elif action < 0.16:
            empty.restore(version := choose.choice(list(history)))
            texts = dict(history[version])
        else:
            photo(empty, f"p{step}")
            texts[f"p{step}"] = None
        history[empty.version] = dict(texts)
        reader.refresh()
        rows = reader.query("MATCH (n:Frame) RETURN n.id, n.text, n.blob_data").to_pydict()
        expected = [(id_, text, payload(id_, 10)) for id_, text in texts.items()]
        assert list(zip(*rows.values(), strict=True)) == expected
    assert empty.check().ok


def test_a_reader_keeps_what_it_loaded_when_a_commit_merges(empty, monkeypatch):
    empty.append(**asset("large", frames=2000, size=1))
    photo(empty, "p0")
    reader = MediaGraph.open(empty.uri)
    query = "MATCH (n:Frame) WHERE n.id = 'p0' OR n.id = 'p15' RETURN n.blob_data"
    reader.query(query.replace("n.blob_data", "size(n.blob_data)"))
    first = data_files(empty, "MediaNodes")[1]
    for n in range(1, 16):
        photo(empty, f"p{n}")
    assert first not in data_files(empty, "MediaNodes")
    scanned, scan = [], LanceSource.scan
    monkeypatch.setattr(LanceSource, "scan", lambda *call: scanned.append(call[3]) or scan(*call))
    reader.refresh()
    # The payload's first file goes, though the reader's version stays.
    retire(empty._view.snapshot, NOW)
    assert reader.query(query)[0].to_pylist() == [payload("p0", 10), payload("p15", 10)]
    assert 0 < max(scanned) < 20


def test_commits_leave_alone_what_compact_is_merging(graph, monkeypatch):
    rewrite, rounds = compaction._rewrite, []

    def rewrite_beside_a_writer(base, groups):
        rounds.append(rewrite(base, groups))
        for n in range(10):
            photo(graph, f"p{len(rounds)}-{n}")

    monkeypatch.setattr(compaction, "_rewrite", rewrite_beside_a_writer)
    graph.compact()
    assert (len(rounds), len(data_files(graph, "MediaNodes"))) == (1, 11)
