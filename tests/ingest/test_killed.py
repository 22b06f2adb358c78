import multiprocessing
import signal

from support.dying import ingest_and_die
from support.footage import BIKES_CUTS, ffmpeg, nodes


def test_a_killed_ingest_leaves_no_trace_and_a_second_run_completes(ingestor, bikes, tmp_path):
    graph, film = ingestor.graph, tmp_path / "film.mp4"
    ffmpeg("-i", bikes, "-vf", "scale=160:68", film)
    ffmpeg("-i", film, "-frames:v", 1, tmp_path / "earlier.png")
    ingestor.ingest(tmp_path / "earlier.png")
    earlier = nodes(graph, "IMAGE")
    writer = multiprocessing.get_context("spawn").Process(
        target=ingest_and_die, args=(graph.uri, film, tmp_path)
    )
    writer.start()
    writer.join()
    assert writer.exitcode == -signal.SIGKILL
    assert not graph.refresh() and nodes(graph, "IMAGE") == earlier
    assert ingestor.ingest(film).status == "added"
    assert [clip.start for clip in nodes(graph, "VIDEO_CLIP")] == [0, *BIKES_CUTS]
    assert graph.check().problems == []
