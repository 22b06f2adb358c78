"""Folders, names, duplicates, unreadable files, and all or nothing."""

import os
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.errors import MediaError, ModelError
from lance_mmkg.store import MEDIA
from PIL import Image
from support.footage import ColourEmbedder, make_beacon, nodes, quiet_ingestor


def photo(path, shade=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (8, 8), shade).save(path, "PNG")
    return path


def names(graph):
    return graph.assets()["name"].to_pylist()


def test_a_folder_is_walked_and_bad_files_do_not_stop_it(tmp_path, bikes):
    folder = tmp_path / "card"
    photo(folder / "b" / "deep.JPEG", 1)
    photo(folder / "c.png", 2)
    photo(folder / "copy of c.png", 2)
    photo(folder / "._c.png", 3)
    (folder / "a.mp4").write_bytes(bikes.read_bytes()[:250_000])
    (folder / "empty.mov").touch()
    (folder / "gone.mov").symlink_to("nowhere")
    (folder / "loop").symlink_to(folder)
    (folder / "notes.txt").write_text("take 2 is best")
    os.mkfifo(folder / "pipe.wav")
    ingestor = quiet_ingestor(folder / "graph")
    results = list(ingestor.ingest_all([folder, tmp_path / "absent.mp4"]))
    assert [(os.path.relpath(r.name, folder), r.status) for r in results] == [
        ("a.mp4", "failed"),
        ("b/deep.JPEG", "added"),
        ("c.png", "added"),
        ("copy of c.png", "duplicate"),
        ("empty.mov", "failed"),
        ("gone.mov", "failed"),
        ("notes.txt", "skipped"),
        ("pipe.wav", "failed"),
        ("../absent.mp4", "failed"),
    ]
    causes = ["index is missing", "is empty", "No such file", "not a regular file", "No such file"]
    for result, cause in zip((r for r in results if r.error), causes, strict=True):
        assert result.error.startswith(f"{result.name}: ") and cause in result.error
    assert names(ingestor.graph) == ["deep.JPEG", "c.png"]


@pytest.mark.parametrize(
    "name",
    ['it\'s "ours" $1.MP4', "会議 🎬 مرحبا.Mp4", "concat:a|b.mp4", "100%d.mp4", "-y", "no suffix"],
)
def test_any_name_will_do(ingestor, tmp_path, monkeypatch, name):
    make_beacon(tmp_path / "a.mp4", 0.2).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert ingestor.ingest(name).clips == 1
    assert names(ingestor.graph) == [name]


def test_a_name_that_is_not_utf8(ingestor, tmp_path):
    path = make_beacon(tmp_path / "a.mp4", 0.2).rename(tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    assert ingestor.ingest(path).clips == 1
    assert names(ingestor.graph) == ["caf\N{REPLACEMENT CHARACTER}.mp4"]


def test_an_upload_is_known_only_by_its_name(ingestor, tmp_path):
    ingestor.ingest(photo(tmp_path / "tmp123"), name="cat.png")
    assert names(ingestor.graph) == ["cat.png"]
    assert nodes(ingestor.graph, "IMAGE")[0].metadata["source_url"] == "cat.png"
    (tmp_path / "tmp456").write_text("hello")
    with pytest.raises(MediaError, match=r"^dog\.mp4: it is not video") as refusal:
        ingestor.ingest(tmp_path / "tmp456", name="dog.mp4")
    assert "tmp456" not in str(refusal.value)


def test_the_same_content_adds_nothing(ingestor, tmp_path):
    first = ingestor.ingest(photo(tmp_path / "a.png"))
    version = ingestor.graph.version
    again = ingestor.ingest(photo(tmp_path / "b.png"))
    assert (again.status, again.asset_id) == ("duplicate", first.asset_id)
    assert (ingestor.graph.version, ingestor.graph.embedder.seen) == (version, 1)
    ingestor.graph.remove(first.asset_id)
    assert ingestor.ingest(tmp_path / "b.png").status == "added"


def test_two_writers_with_the_same_content_store_it_once(ingestor, tmp_path):
    path, both_started = photo(tmp_path / "a.png"), threading.Barrier(2)

    def ingest(_):
        graph = MediaGraph.open(ingestor.graph.uri, embedder=ColourEmbedder())
        rival = MediaIngestor(graph, speech=False)
        return rival.ingest(path, on_progress=lambda _: both_started.wait(120)).status

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(ingest, range(2))) == ["added", "duplicate"]
    assert MediaGraph.open(ingestor.graph.uri).table(MEDIA).count_rows() == 1


@pytest.mark.parametrize("mishap", ["cancelled", "changed"])
def test_a_file_that_stops_midway_leaves_nothing(tmp_path, monkeypatch, mishap):
    monkeypatch.setattr("lance_mmkg.store.transaction.FLUSH_BYTES", 1)
    ingestor = quiet_ingestor(tmp_path / "graph", max_clip_seconds=1)
    path, version = make_beacon(tmp_path / "a.mp4", 8), ingestor.graph.version

    def interfere(progress):
        if progress.seconds == 2 and mishap == "cancelled":
            raise KeyboardInterrupt
        if progress.seconds == 2:
            os.utime(path, (0, 0))

    with pytest.raises(KeyboardInterrupt if mishap == "cancelled" else MediaError):
        ingestor.ingest(path, on_progress=interfere)
    assert MediaGraph.open(ingestor.graph.uri).version == version
    assert not list((tmp_path / "graph" / f"{MEDIA}.lance").glob("data/*"))
    assert not [t for t in threading.enumerate() if t.name.startswith("mmkg-decode")]
    assert ingestor.ingest(path).clips == 8


@pytest.mark.parametrize("suffix", ["mp4", "m3u8", "ffconcat", "sdp"])
def test_a_file_cannot_point_at_other_files_or_addresses(ingestor, tmp_path, carphone, suffix):
    shutil.copy(carphone, tmp_path / "private.mp4")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"
        for text in (
            "ffconcat version 1.0\nfile private.mp4\n",
            playlist.format(tmp_path / "private.mp4"),
            playlist.format(url),
        ):
            (tmp_path / f"list.{suffix}").write_text(text)
            with pytest.raises(MediaError, match="supported format"):
                ingestor.ingest(tmp_path / f"list.{suffix}")
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_graph_of_other_vectors_is_refused_before_any_work(tmp_path):
    ingestor = MediaIngestor(MediaGraph.create(str(tmp_path / "graph"), embedding_dim=4))
    with pytest.raises(ModelError, match="4 dimensions"):
        ingestor.ingest(photo(tmp_path / "a.png"))


def test_a_systems_thumbnails_and_deleted_files_are_skipped(ingestor, tmp_path):
    share = tmp_path / "share"
    left_out = ["#recycle", "$Recycle.Bin", "@Recycle", "RECYCLER", "__MACOSX", "trip/@eaDir"]
    left_out += ["a.photoslibrary/resources", "Catalog Previews.lrdata", "M4ROOT/THMBNL"]
    kept = ["@home", "Recycled", "a.photoslibrary/originals", "trip"]
    for shade, folder in enumerate(left_out + kept):
        photo(share / folder / "a" / "b.png", shade)
    results = {os.path.relpath(r.name, share): r.status for r in ingestor.ingest_all(share)}
    assert results == dict.fromkeys(left_out, "skipped") | {f"{k}/a/b.png": "added" for k in kept}
    assert [result.status for result in ingestor.ingest_all(share / "#recycle")] == ["added"]
