"""Words and sentence vectors are indexed at commit, and stay true through every change."""

import random
from datetime import timedelta

import numpy as np
import pytest
from lance_mmkg import MediaGraph
from lance_mmkg.models import SentenceModel
from lance_mmkg.query import media_engine
from lance_mmkg.query.lance_source import LanceSource
from lance_mmkg.store import index_files
from support.files import flip
from support.indexed import pinned_files

MATCHES = """MATCH (n:Media) WHERE text_match(n, 'w1 w7 "w2 w3"') > 0
    RETURN n.id, round(text_match(n, 'w1 w7 "w2 w3"'), 9) ORDER BY n.id"""
NEAREST = """MATCH (own:Media {id: $id}), (n:Media)
    RETURN n.id ORDER BY text_similarity(n, own) DESC LIMIT 4"""


class Library:
    """A graph of sentences with made-up vectors, and what it should hold."""

    def __init__(self, folder):
        self.graph = MediaGraph.create(folder, embedding_dim=2)
        self.rng, self.vectors, self.count = random.Random(3), {}, 0

    def said(self, ids):
        texts = [" ".join(f"w{self.rng.randrange(9)}" for _ in range(6)) for _ in ids]
        vectors = np.random.default_rng(self.rng.randrange(99**4)).normal(size=(len(ids), 384))
        self.vectors |= dict(zip(ids, vectors, strict=True))
        return {"node_id": ids, "text": texts, "vector": vectors}

    def add(self, rows):
        ids = [f"s{self.count + n}" for n in range(rows)]
        self.count += rows
        said = self.said(ids)
        same = {"type": "AUDIO_SEGMENT", "start_time": 0, "end_time": 1}
        media = [same | {"id": i, "text": t} for i, t in zip(ids, said["text"], strict=True)]
        self.graph.append(media, text_vectors=said, text_model=SentenceModel.name)

    def edit(self):
        changed, cleared = self.rng.sample(sorted(self.vectors), 2)
        said = self.said([changed])
        del self.vectors[cleared]
        with self.graph.transaction(text_model=SentenceModel.name) as writes:
            writes.set_text({changed: said["text"][0], cleared: None})
            writes.append(text_vectors=said)

    def delete(self):
        ids = self.rng.sample(sorted(self.vectors), 2)
        self.graph.delete(ids)
        self.vectors = {id_: vector for id_, vector in self.vectors.items() if id_ not in ids}


def assert_true(graph, vectors):
    in_memory = media_engine(
        {"MediaNodes": graph.table("MediaNodes").to_table(["id", "type", "text"])}
    )
    assert graph.query(MATCHES) == in_memory.execute(MATCHES)
    units = {id_: vector / np.linalg.norm(vector) for id_, vector in vectors.items()}
    own = max(units)
    nearest = sorted(units, key=lambda id_: -units[id_] @ units[own])[:4]
    assert graph.query(NEAREST, {"id": own})[0].to_pylist() == nearest


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setattr(index_files, "LEAST_ROWS", 5)
    monkeypatch.setattr(index_files, "MOST_ROWS", dict.fromkeys(index_files.MOST_ROWS, 16))
    library = Library(tmp_path / "graph")
    library.add(40)
    return library


def test_every_version_answers_as_its_own_rows_do(library):
    graph, versions = library.graph, {}
    changes = [library.edit, library.delete, lambda: library.add(3), lambda: library.add(7)]
    for change in [*changes * 3, graph.compact, *changes]:
        change()
        versions[graph.version] = dict(library.vectors)
        assert_true(graph, library.vectors)
    for version, vectors in versions.items():
        assert_true(MediaGraph.open(graph.uri, version), vectors)


def test_a_new_process_reads_no_text_to_find_words(library, monkeypatch):
    library.edit()
    library.delete()
    monkeypatch.setattr(LanceSource, "scan", None)
    graph = MediaGraph.open(library.graph.uri)
    assert graph.query(MATCHES).num_rows > 10


def test_an_edit_writes_only_the_file_that_held_its_row(library):
    before = set(pinned_files(library.graph, "words-*"))
    with library.graph.transaction() as writes:
        writes.set_text({"s20": "zebra"})
    (replaced,) = before - set(pinned_files(library.graph, "words-*"))
    library.graph.compact(timedelta(0))
    assert not replaced.exists()


def test_compact_erases_the_words_of_removed_rows(library):
    holder = pinned_files(library.graph, "words-0-*")[0]
    library.graph.delete(["s3"])
    assert holder.exists()
    library.graph.compact(timedelta(0))
    assert not holder.exists()


@pytest.mark.parametrize("harm", ["lose", "flip"])
def test_lost_or_damaged_files_change_no_answer(library, harm):
    files = pinned_files(library.graph)
    for file in files:
        file.unlink() if harm == "lose" else flip(file, file.stat().st_size // 3)
    graph = MediaGraph.open(library.graph.uri)
    assert_true(graph, library.vectors)
    assert graph.check(repair=True).repaired
    assert pinned_files(graph, "words-*")
    assert_true(graph, library.vectors)
