"""A real local cluster with two workers."""

import ipaddress
import shutil
from pathlib import Path

import psutil
import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.errors import InvalidInputError, ModelError
from lance_mmkg.ingest.cluster import connected
from PIL import Image
from support.dying import DyingEmbedder
from support.footage import edges, ffmpeg, nodes, quiet_ingestor


@pytest.fixture(scope="module")
def cluster():
    """The cluster's processes."""
    before = set(psutil.Process().children(recursive=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=":")
        with connected("local", num_cpus=2, object_store_memory=100 << 20):
            yield lambda: set(psutil.Process().children(recursive=True)) - before


def contents(graph):
    return [
        graph.assets().drop_columns("ingested_at").to_pylist(),
        *(nodes(graph, kind) for kind in ("IMAGE", "VIDEO_CLIP", "AUDIO_SEGMENT")),
        *(edges(graph, kind) for kind in ("NEXT_SCENE", "NEXT_FRAME", "PART_OF")),
    ]


def test_a_killed_worker_loses_and_doubles_nothing(cluster, tmp_path, bikes):
    folder = tmp_path / "footage"
    folder.mkdir()
    for name, size in [("a", "160:68"), ("b", "128:54")]:
        ffmpeg("-i", bikes, "-vf", f"scale={size}", folder / f"{name}.mp4")
    shutil.copy(folder / "a.mp4", folder / "c.mp4")
    (folder / "d.mp4").write_text("not a film")
    Image.new("L", (8, 8)).save(folder / "e.png")
    graph = MediaGraph.create(str(tmp_path / "graph"), embedder=DyingEmbedder(tmp_path, company=2))

    results = list(MediaIngestor(graph, speech=False, sounds=False).ingest_on_ray(folder))

    assert (tmp_path / "died").exists() and len(list(tmp_path.glob("*.pid"))) >= 2
    assert [r.status for r in results] == ["added", "added", "duplicate", "failed", "added"]
    alone = quiet_ingestor(tmp_path / "alone")
    assert results == list(alone.ingest_all(folder))
    assert contents(graph) == contents(alone.graph)
    assert graph.check().problems == []


def test_the_cluster_keeps_to_this_machine(cluster):
    addresses = []
    for process in cluster():
        try:
            assert not any(word.endswith("dashboard.py") for word in process.cmdline())
            addresses += [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"]
        except psutil.NoSuchProcess:
            continue
    assert addresses
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses)


def test_a_workers_refusal_reaches_the_caller_as_it_is(cluster, tmp_path, carphone):
    ingestor = MediaIngestor(MediaGraph.create(str(tmp_path / "graph"), embedding_dim=4))
    with pytest.raises(ModelError, match=r"^this graph holds vectors of 4"):
        list(ingestor.ingest_on_ray(carphone))


def test_a_worker_that_cannot_fit_is_refused(cluster, ingestor, carphone):
    with pytest.raises(InvalidInputError, match="64 CPUs"):
        list(ingestor.ingest_on_ray(carphone, cpus_per_worker=64))
