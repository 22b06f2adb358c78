import tempfile
import threading

import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.server import Limits
from support.server import MARKUP, finished, refusal, running, wait_for


def upload(client, name, content):
    return client.post("/videos/ingest", files={"file": (name, content)})


def names(client):
    return [video["name"] for video in client.get("/videos").json()["videos"]]


class PausingIngestor(MediaIngestor):
    """Stops in the middle of a real ingest until `resume` is set."""

    def __init__(self, graph):
        super().__init__(graph)
        self.resume = threading.Event()

    def ingest(self, path, *, name, on_progress):
        def pause(progress):
            on_progress(progress)
            while progress.fraction and not self.resume.wait(0.02):
                on_progress(progress)

        return super().ingest(path, name=name, on_progress=pause)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The folder in which the server keeps uploads."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_a_video_lists_its_clips_and_transcript(client, video_id):
    (video,) = client.get("/videos").json()["videos"]
    assert (video["video_id"], video["name"], video["kind"]) == (video_id, "bikes.mp4", "video")
    assert video["duration"] == pytest.approx(10)
    chunks = client.get(f"/videos/{video_id}/timeline").json()["chunks"]
    cuts = [chunk["timestamp_start"] for chunk in chunks if chunk["type"] == "VIDEO_CLIP"]
    assert cuts[:5] == pytest.approx([0, 1.2, 3.04, 5.48, 7.48])
    assert [chunk["content"] for chunk in chunks if chunk["content"]][-1] == MARKUP


def test_the_server_answers_during_an_ingest_and_then_serves_the_video(copy, carphone, scratch):
    ingestor = PausingIngestor(copy)
    with running(copy, ingestor=ingestor, limits=Limits(waiting_jobs=1)) as client:
        accepted = upload(client, "../in the 車.MP4", carphone.read_bytes())
        wait_for(lambda: client.get(accepted.headers["location"]).json()["progress"])
        assert client.get(accepted.headers["location"]).json()["status"] == "running"
        assert names(client) == ["bikes.mp4"]
        assert client.post("/search", json={"query": "a taxi"}).json()["results"]
        crowded = upload(client, "next.mp4", b"x")
        assert (crowded.status_code, crowded.headers["retry-after"]) == (429, "10")

        ingestor.resume.set()
        job = finished(client, accepted)
        assert (job["status"], job["progress"], job["duplicate"]) == ("completed", 1, False)
        assert names(client) == ["bikes.mp4", "in the 車.MP4"]
        found = client.post("/search", json={"query": "a man with a bow tie in a car"}).json()
        assert found["results"][0]["video_id"] == job["video_id"]
    assert not list(scratch.glob("mmkg-*"))


def test_stopping_the_server_abandons_its_jobs(copy, carphone, scratch):
    with running(copy, ingestor=PausingIngestor(copy)) as client:
        accepted = upload(client, "first.mp4", carphone.read_bytes())
        assert upload(client, "second.mp4", carphone.read_bytes()).json()["status"] == "queued"
        wait_for(lambda: client.get(accepted.headers["location"]).json()["progress"])
    assert MediaGraph.open(copy.uri).assets().num_rows == 1
    assert not list(scratch.glob("mmkg-*"))


def test_the_same_content_adds_nothing(client, bikes, video_id):
    job = finished(client, upload(client, "again.mp4", bikes.read_bytes()))
    assert (job["status"], job["duplicate"], job["video_id"]) == ("completed", True, video_id)


def test_a_jobs_record_goes_with_its_video(fresh, bikes, video_id):
    graph, client = fresh
    accepted = upload(client, "again.mp4", bikes.read_bytes())
    assert finished(client, accepted)["video_id"] == video_id
    MediaGraph.open(graph.uri).remove(video_id)
    assert client.get(accepted.headers["location"]).status_code == 404


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.mp4", "not a video"),
        ("list.mp4", "ffconcat version 1.0\nfile '{path}'\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{path}\n#EXT-X-ENDLIST\n"),
    ],
)
def test_an_upload_cannot_name_another_file(client, carphone, scratch, name, text):
    job = finished(client, upload(client, name, text.format(path=carphone)))
    assert job["status"] == "failed"
    assert job["error"].startswith(f"{name}: ")
    assert str(scratch) not in job["error"]
    assert names(client) == ["bikes.mp4"]


def test_only_a_file_is_accepted(client, carphone):
    assert refusal(upload(client, "a.mp4", b"")) == (400, "a.mp4: the file is empty")
    assert client.post("/videos/ingest", data={"file": str(carphone)}).status_code == 422
    by_path = client.post("/videos/ingest", json={"path": str(carphone)})
    assert refusal(by_path) == (422, "file: Field required")


def test_an_unknown_job_is_not_found(client):
    assert refusal(client.get("/videos/jobs/7")) == (404, "no job has the id '7'")


def test_another_writers_commit_appears_at_once(fresh):
    graph, client = fresh
    assert names(client) == ["bikes.mp4"]
    MediaGraph.open(graph.uri).append(assets=[{"id": "a/1", "name": "later"}])
    assert names(client) == ["bikes.mp4", "later"]
    assert client.get("/videos/a%2F1/timeline").json()["chunks"] == []


def test_deleting_removes_a_video_and_its_media(fresh, video_id):
    _, client = fresh
    chunk_id = client.get(f"/videos/{video_id}/timeline").json()["chunks"][0]["chunk_id"]
    assert client.delete("/videos/bikes.mp4").status_code == 404
    assert client.delete(f"/videos/{video_id}").status_code == 204
    assert names(client) == []
    assert client.get(f"/media/{chunk_id}").status_code == 404
    assert client.post("/search", json={"query": "the budget"}).json()["results"] == []
    assert client.delete(f"/videos/{video_id}").status_code == 404
