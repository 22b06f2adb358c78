"""Subtitles in, transcripts out, and the date of a recording."""

import shutil
from datetime import UTC, datetime

import pytest
from lance_mmkg import MediaGraph, MediaIngestor
from lance_mmkg.errors import InvalidInputError, MediaError, NotFoundError
from lance_mmkg.media.cues import Cue, parse_cues
from lance_mmkg.media.dates import photo_date, recording_date
from lance_mmkg.media.sound import SAMPLE_RATE, read_samples
from lance_mmkg.media.subtitles import find_subtitles
from PIL import ExifTags, Image
from support.footage import colour_graph, edges, ffmpeg, make_beacon, nodes, onsets, quiet_ingestor

SRT = """1
00:00:00,400 --> 00:00:01,250
Le café ferme
à 5 < 6 heures

2
00:00:01,250 --> 00:00:02,900
Größe & Maße
"""
VTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

4f1c/12-0
00:00.400 --> 00:01.250 line:80%
<c.red>Le</c><00:00.500> café<00:00.600> ferme
à 5 &lt; 6 heures

NOTE nobody says this

4f1c/13-0
00:00:01.250 --> 00:00:02.900
Größe &amp; Maße
"""
SAID = [(0.4, 1.25, "Le café ferme à 5 < 6 heures"), (1.25, 2.9, "Größe & Maße")]


@pytest.fixture(scope="module")
def beacon(tmp_path_factory):
    return make_beacon(tmp_path_factory.mktemp("beacon") / "beacon.mp4", 3, "32x32", 5)


@pytest.fixture
def talk(beacon, tmp_path):
    return shutil.copy(beacon, tmp_path / "talk.mp4")


def said(graph):
    return [(n.start, n.end, n.text) for n in nodes(graph, "AUDIO_SEGMENT") if n.text]


@pytest.mark.parametrize(
    "data",
    [
        *(SRT.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        *(SRT.replace("\n", end).encode() for end in ("\r\n", "\r", "\r\r\n", " \n", "\n\n")),
        SRT.replace(",", ".").replace("00:00:", "0:00:").encode(),
        SRT.replace("Le café", '{\\an8}<font color="red"><I>Le café</I></font>').encode(),
        "\n".join(SRT.split("\n\n")[::-1]).encode(),
        SRT.replace("Maße", "\x1b[32mMaße\x1b[0m\0").encode(),
        VTT.encode(),
        VTT.replace("\n", "\r\n").encode("utf-8-sig"),
    ],
)
def test_a_file_says_the_same_however_it_was_saved(data):
    assert parse_cues(data) == [Cue(*each, None) for each in SAID]


def test_rolling_captions_say_each_line_once():
    lines = [(0, 1, "one"), (1, 1.01, "one"), (1.01, 2, "one\ntwo"), (2, 3, "two")]
    vtt = "".join(f"\n\n00:{a:06.3f} --> 00:{b:06.3f}\n{text}" for a, b, text in lines)
    assert [cue.text for cue in parse_cues(f"WEBVTT{vtt}".encode())] == ["one", "two", "two"]


def test_a_cue_with_no_length_keeps_its_words():
    assert parse_cues(b"1\n00:00:01,000 --> 00:00:00,000\nHello\n") == [(1, 3, "Hello", None)]


def test_a_drones_position_is_not_speech():
    assert not parse_cues(b"1\n00:00:00,000 --> 00:00:00,033\n[iso : 100] [latitude: 48.85]\n")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no subtitles"),
        (bytes(range(256)), "no subtitles"),
        (SRT.replace("00:00:02,900", "00:02").encode(), "times cannot be read at '00:00:01,250"),
        (SRT.replace("Maße", "<v " * 9999).encode(), "5,000 characters"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(MediaError, match=cause):
        parse_cues(data)


def test_subtitles_become_the_transcript_and_whisper_is_not_loaded(talk, tmp_path, monkeypatch):
    monkeypatch.delattr("lance_mmkg.knowledge.speech.transcribe")
    (tmp_path / "talk.srt").write_text(SRT)
    graph = colour_graph(tmp_path / "graph")
    result = MediaIngestor(graph, sounds=False, max_clip_seconds=2).ingest(talk)
    assert (said(graph), result.speech_segments, result.warnings) == (SAID, 2, ())
    first, second = nodes(graph, "AUDIO_SEGMENT")
    assert onsets(read_samples(first.payload), SAMPLE_RATE) == pytest.approx([0.1], abs=0.03)
    assert [part for part, _ in edges(graph, "PART_OF")].count(second.id) == 2
    assert graph.search("Größe", include_visual=False)[0].content.endswith("Größe & Maße")
    assert graph.enrich(speech=True, subtitles=True).speech_segments == 0


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", ["-c:s", "mov_text"]),
        ("a.mkv", ["-c:s", "srt", "-output_ts_offset", 10]),
        ("a.mkv", ["-c:s", "ass"]),
        ("a.mkv", ["-c:s", "webvtt"]),
    ],
)
def test_a_text_track_is_read_on_the_pictures_timeline(talk, tmp_path, name, options):
    (tmp_path / "cues.srt").write_text(SRT.replace("<", "or"))
    ffmpeg("-i", talk, "-i", tmp_path / "cues.srt", "-c", "copy", "-an", *options, tmp_path / name)
    (ingestor := quiet_ingestor(tmp_path / "graph")).ingest(tmp_path / name)
    assert said(ingestor.graph) == [(0.4, 1.25, "Le café ferme à 5 or 6 heures"), SAID[1]]


def test_a_sound_file_with_subtitles_is_kept_whole(talk, tmp_path):
    ffmpeg("-i", talk, "-t", 2, tmp_path / "talk.wav")
    (tmp_path / "talk.vtt").write_text(
        f"{VTT}\n00:00.500 --> 00:01.000\nOui\n\n00:09.000 --> 00:10.000\nFin"
    )
    ingestor = quiet_ingestor(tmp_path / "graph")
    result = ingestor.ingest(tmp_path / "talk.wav")
    assert result.warnings == ("talk.vtt has 1 cue(s) after the end of the recording",)
    spans = [(node.start, node.end) for node in nodes(ingestor.graph, "AUDIO_SEGMENT")]
    assert (spans, result.duration) == ([(0, 0.4), (0.4, 1.25), (0.5, 1), (1.25, 2)], 2)


@pytest.mark.parametrize(
    ("names", "language", "chosen"),
    [
        ("TALK.SRT talk.de.srt", None, ["TALK.SRT", "talk.de.srt"]),
        ("talk.mp4.vtt talk.transcript.vtt", None, ["talk.mp4.vtt", "talk.transcript.vtt"]),
        (
            "talk.de.srt talk.fre.sdh.srt talk.fr-CA.vtt",
            "fr",
            ["talk.fr-CA.vtt", "talk.fre.sdh.srt"],
        ),
        ("talk.en.srt", "fr", []),
        ("talk.en.forced.srt talk.2.srt talk.old.srt talks.srt talk.it.srt talk.it.mp4", None, []),
    ],
)
def test_only_a_recordings_own_subtitles_are_offered(talk, tmp_path, names, language, chosen):
    for name in names.split():
        (tmp_path / name).touch()
    assert [subtitles.label for subtitles in find_subtitles(talk, language)] == chosen


def test_a_guess_and_a_broken_file_are_reported(talk, tmp_path):
    for name, text in [("talk.srt", "hello"), ("talk.de.srt", SRT), ("talk.en.srt", SRT)]:
        (tmp_path / name).write_text(text)
    ingestor = quiet_ingestor(tmp_path / "graph")
    broken, guess = ingestor.ingest(talk).warnings
    assert broken == "talk.srt was not used: it holds no subtitles in a known format"
    assert "several languages, and talk.de.srt was used" in guess
    assert said(ingestor.graph) == SAID


def test_subtitles_are_added_later_while_the_original_is_unchanged(talk, tmp_path):
    (ingestor := quiet_ingestor(tmp_path / "graph")).ingest(talk)
    (tmp_path / "talk.srt").write_text(SRT)
    original = talk.read_bytes()
    talk.write_bytes(original + b"another film")
    assert ingestor.graph.enrich(subtitles=True).speech_segments == 0
    talk.write_bytes(original)
    assert ingestor.graph.enrich(subtitles=True).speech_segments == 2
    assert said(ingestor.graph) == SAID


def test_a_transcript_names_its_speakers_in_each_format(talk, tmp_path, mmkg):
    cues = (
        "00:00.400 --> 00:01.250\n<v Zoë>A &lt;b&gt; B</v>\n\n00:01.250 --> 00:02.900\nC --&gt; D"
    )
    (tmp_path / "talk.vtt").write_text(f"WEBVTT\n\n{cues}\n")
    (ingestor := quiet_ingestor(tmp_path / "graph")).ingest(talk)
    graph = ingestor.graph
    assert graph.transcript("talk.mp4", format="txt") == "Zoë: A <b> B\nC --> D\n"
    assert graph.transcript("talk.mp4") == (
        "1\n00:00:00,400 --> 00:00:01,250\nZoë: A <\u2060b> B\n\n"
        "2\n00:00:01,250 --> 00:00:02,900\nC --\u2060> D\n\n"
    )
    assert mmkg("transcript", graph.uri, "talk.mp4").out == graph.transcript("talk.mp4")
    assert mmkg("transcript", graph.uri, "talk.mp4", "-o", tmp_path / "out.vtt").code == 0
    exported = parse_cues((tmp_path / "out.vtt").read_bytes())
    assert exported == [(0.4, 1.25, "A <b> B", "Zoë"), (1.25, 2.9, "C --> D", None)]
    with pytest.raises(InvalidInputError, match="expected srt, vtt, txt"):
        graph.transcript("talk.mp4", format="doc")
    with pytest.raises(NotFoundError):
        graph.transcript("other.mp4")


def test_a_transcript_keeps_each_text_in_one_cue(tmp_path):
    graph = MediaGraph.create(tmp_path / "graph", embedding_dim=2)
    node = {"type": "AUDIO_SEGMENT", "asset_id": "a", "start_time": 90061.5, "end_time": 90062}
    graph.append([node | {"id": "1", "text": "one\n\n2\ntwo"}, node | {"id": "2", "text": None}])
    assert graph.transcript("a") == "1\n25:01:01,500 --> 25:01:02,000\none 2 two\n\n"


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("a.mp4", "-metadata creation_time=2024-03-01T10:20:30Z", (10, 20, 30)),
        ("a.mkv", "-metadata creation_time=2024-03-01T12:20:30+02:00", (10, 20, 30)),
        (
            "a.mov",
            "-movflags use_metadata_tags -metadata creation_time=2025-01-01T00:00:00Z "
            "-metadata com.apple.quicktime.creationdate=2024-03-01T05:20:30-0500",
            (10, 20, 30),
        ),
        (
            "a.wav",
            "-write_bext 1 -metadata origination_date=2024:03:01 "
            "-metadata origination_time=10-20-30",
            (10, 20, 30),
        ),
        ("a.flac", "-metadata date=2024-03-01", (0, 0, 0)),
        ("a.mp3", "-metadata date=2024", None),
        ("a.mkv", "-metadata creation_time=1970-01-01T00:00:09Z", None),
        ("a.mp4", "", None),
    ],
)
def test_a_recordings_date_is_read_from_its_tags(tmp_path, name, options, expected):
    ffmpeg("-f", "lavfi", "-i", "sine=d=0.2", *options.split(), tmp_path / name)
    date = expected and datetime(2024, 3, 1, *expected, tzinfo=UTC)
    assert recording_date(tmp_path / name) == date


@pytest.mark.parametrize("suffix", ["jpg", "heic", "png"])
def test_a_photos_date_is_stored(tmp_path, suffix):
    def save(time, zone):
        exif = Image.Exif()
        tags = {ExifTags.Base.DateTimeOriginal: time, ExifTags.Base.OffsetTimeOriginal: zone}
        exif[ExifTags.IFD.Exif] = tags
        Image.new("RGB", (64, 64)).save(path := tmp_path / f"a.{suffix}", exif=exif.tobytes())
        return path

    date = datetime(2024, 3, 1, 10, 20, 30, tzinfo=UTC)
    assert photo_date(save("0000:00:00 00:00:00", "")) is None
    assert photo_date(save("2024:03:01 10:20:30", "   :  ")) == date
    (ingestor := quiet_ingestor(tmp_path / "graph")).ingest(save("2024:03:01 19:20:30", "+09:00"))
    assert ingestor.graph.query("MATCH (a:Asset) RETURN a.recorded_at")[0].to_pylist() == [date]
