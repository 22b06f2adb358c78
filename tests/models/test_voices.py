"""Every voice is transcribed once, whatever its language, loudness, track or channel."""

import re
import subprocess

import numpy as np
import pytest
from lance_mmkg import MediaIngestor
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.knowledge.channels import find_voices
from lance_mmkg.knowledge.speech import transcribe
from lance_mmkg.knowledge.voices import voices_in
from lance_mmkg.media.sound import SAMPLE_RATE, encode_wav, read_samples
from lance_mmkg.models.vad import find_voice
from lance_mmkg.models.whisper import language_code
from support.footage import colour_graph, ffmpeg, nodes, quiet_ingestor

DASHWOOD, AMIABLE = "leisure to consider how much", "still more respectable"


def speak(language, text):
    command = ["espeak-ng", "-v", language, "-s", "140", "--stdout", text]
    return read_samples(subprocess.run(command, capture_output=True, check=True).stdout)


def silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


def at(seconds, samples, length=8):
    return np.concatenate([silence(seconds), samples, silence(length)])[: length * SAMPLE_RATE]


def plain(segments):
    return " ".join(re.findall(r"\w+", " ".join(each.text or "" for each in segments).lower()))


def save(path, channels):
    """A WAV file that does not say what its channels are for."""
    path.write_bytes(encode_wav(np.array(channels)))
    return path


@pytest.fixture(scope="module")
def sounds(shared_media):
    """Two readings that are said at once, and a battle that is 12 dB louder."""
    first, second, battle = (
        read_samples((shared_media / name).read_bytes())
        for name in ("librivox_0870.wav", "librivox_0920.wav", "tears_of_steel.webm")
    )
    battle = at(0, battle[40 * SAMPLE_RATE :])
    return at(0, first) / 2, at(1, second) / 2, battle * 2 * first.std() / battle.std()


@pytest.fixture(scope="module")
def spanish():
    return speak("es", "Buenos días a todos. Mañana vamos a hablar del presupuesto de la empresa.")


@pytest.fixture(scope="module")
def french(tmp_path_factory):
    """Whisper takes this voice for another language."""
    samples = speak("fr", "Bonjour à tous. Aujourd'hui nous allons parler du budget de la société.")
    return save(tmp_path_factory.mktemp("french") / "french.wav", [samples])


@pytest.mark.parametrize("pause", [0, 1, 120])
def test_a_second_language_is_heard_as_spoken(sounds, spanish, pause):
    reading = sounds[0][: 7 * SAMPLE_RATE]
    first, *rest = transcribe([reading, silence(pause), spanish])
    assert DASHWOOD in first.text and plain([first]).endswith("to do for them")
    # How Whisper spells this synthetic voice's unclear words turns on rounding.
    assert re.fullmatch(r"buenos días .* la emp\w+", plain(rest))
    assert rest[0].start == pytest.approx(7 + pause, abs=0.5)


def test_a_voice_at_a_hundredth_of_the_last_ones_loudness_is_heard(sounds):
    loud, soft, _ = sounds
    heard = plain(list(transcribe([loud[: 7 * SAMPLE_RATE] * 4, soft[SAMPLE_RATE:] / 25])))
    assert DASHWOOD in heard and "had he married" in heard and AMIABLE in heard


def test_a_constant_offset_hides_no_faint_voice(sounds):
    loud, soft, _ = sounds
    sound = np.concatenate([loud[: 7 * SAMPLE_RATE], soft / 50]) + np.float32(0.1)
    heard = plain(list(transcribe([sound])))
    assert DASHWOOD in heard and AMIABLE in heard


def hiss(seed):
    return np.random.default_rng(seed).normal(0, 0.003, 8 * SAMPLE_RATE).astype(np.float32)


@pytest.mark.parametrize(
    ("channels", "chosen"),
    [
        pytest.param(lambda a, b, din: [a, a / 2], [None], id="one voice in both"),
        pytest.param(lambda a, b, din: [a + hiss(0), hiss(1) - a], [None], id="opposite phase"),
        pytest.param(
            lambda a, b, din: [a + hiss(0), at(0.003, a) + hiss(1)], [None], id="two microphones"
        ),
        pytest.param(lambda a, b, din: [din, a / 20], [1], id="a loud channel over a soft one"),
        pytest.param(lambda a, b, din: [a, b], [0, 1], id="two speakers"),
        pytest.param(lambda a, b, din: [a + b / 6, b + a / 6], [0, 1], id="each in the other"),
        pytest.param(lambda a, b, din: [din, din[::-1], a, 0 * a, din / 2], [2], id="centre"),
        pytest.param(
            lambda a, b, din: [din + a, din[::-1] + a, din, din[::-1], a], [4], id="and a downmix"
        ),
        pytest.param(lambda a, b, din: [a + din, a], [1], id="a microphone and its mix"),
        pytest.param(lambda a, b, din: [(a + b) / 2, a, b], [1, 2], id="two and their mix"),
        pytest.param(lambda a, b, din: [a + b, a], [0, 1], id="one and the mix of two"),
    ],
)
def test_each_voice_is_taken_from_one_channel_or_the_mix(sounds, channels, chosen):
    [voices] = find_voices(np.array(channels(*sounds)))
    assert sorted(voice.channel for voice in voices) == chosen
    assert all(last - first > 5.5 * SAMPLE_RATE for first, last in (v.span for v in voices))


def test_voices_that_overlap_for_longer_than_a_window_are_passed_on_whole(sounds):
    first, second = sounds[0][: 7 * SAMPLE_RATE], sounds[1][SAMPLE_RATE : 7 * SAMPLE_RATE]
    channels = np.array([np.resize(each, 70 * SAMPLE_RATE) for each in (first, second)])
    times_passed_on = np.zeros_like(channels)
    for voice in voices_in(np.array_split(channels, 99, axis=1), 0):
        np.testing.assert_array_equal(
            voice.samples, channels[voice.channel, voice.offset : voice.end]
        )
        times_passed_on[voice.channel, voice.offset : voice.end] += 1
    assert times_passed_on.max() == 1
    assert (channels**2 * times_passed_on).sum() > 0.99 * (channels**2).sum()


def test_a_delayed_copy_is_transcribed_once(sounds):
    heard = plain(list(transcribe([np.array([sounds[0], at(0.4, sounds[0])])])))
    assert heard.count("leisure") == heard.count("power") == 1


@pytest.mark.parametrize("later", [False, True])
def test_a_films_centre_and_second_track_are_heard(sounds, tmp_path, later):
    first, second, din = sounds
    surround = save(tmp_path / "surround.wav", [din, din[::-1], first, 0 * din, din / 2, -din / 2])
    inputs = ["-f", "lavfi", "-i", "color=gray:s=32x32:r=2:d=8", "-i", surround]
    inputs += ["-i", save(tmp_path / "microphone.wav", [second])]
    ffmpeg(*inputs, "-map", 0, "-map", 1, "-map", 2, "-c:a", "ac3", film := tmp_path / "film.mkv")
    graph = colour_graph(tmp_path / "graph")
    ingestor = MediaIngestor(graph, speech=not later, sounds=False, max_clip_seconds=5)
    assert not ingestor.ingest(film).warnings
    if later:
        graph.enrich(speech=True)
    heard = plain(nodes(graph, "AUDIO_SEGMENT"))
    assert heard.count(DASHWOOD) == heard.count(AMIABLE) == 1


def test_a_sound_files_channels_are_kept_for_transcribing_later(sounds, tmp_path):
    first, second, din = sounds
    ingestor = quiet_ingestor(tmp_path / "graph")
    ingestor.ingest(save(tmp_path / "recorder.wav", [din, 0 * din, 0 * din, first, second]))
    ingestor.graph.enrich(speech=True)
    heard = plain(nodes(ingestor.graph, "AUDIO_SEGMENT"))
    assert heard.count(DASHWOOD) == heard.count(AMIABLE) == 1


def test_a_sound_files_segments_join_into_its_whole_sound(spanish, tmp_path):
    path = save(tmp_path / "talk.wav", [np.concatenate([hiss(0)[:9999], spanish, hiss(1)] * 2)])
    graph = colour_graph(tmp_path / "graph")
    result = MediaIngestor(graph).ingest(path)
    segments = nodes(graph, "AUDIO_SEGMENT")
    assert plain(segments).count("presupuesto") == 2
    assert [0, *(s.end for s in segments)] == [
        *(s.start for s in segments),
        pytest.approx(result.duration, abs=1e-6),
    ]
    whole = np.concatenate([read_samples(segment.payload) for segment in segments])
    np.testing.assert_array_equal(whole, read_samples(path.read_bytes()))


def test_a_sample_that_is_not_a_number_hides_nothing(sounds):
    samples = sounds[0].copy()
    samples[[9, 99]] = np.nan, np.inf
    raw = ["-f", "f32le", "-ar", SAMPLE_RATE, "-i", "-"]
    file = ffmpeg(*raw, "-c:a", "copy", "-f", "wav", "-", data=samples.tobytes())
    assert find_voice(read_samples(file)) == find_voice(sounds[0]) != []


def test_a_named_language_is_used_at_ingest(french, tmp_path):
    graph = colour_graph(tmp_path / "graph")
    MediaIngestor(graph, language="fr-CA").ingest(french)
    assert "de la société" in plain(nodes(graph, "AUDIO_SEGMENT"))


def test_a_named_language_is_used_later(french, tmp_path, mmkg):
    ingestor = quiet_ingestor(tmp_path / "graph")
    ingestor.ingest(french)
    assert mmkg("enrich", ingestor.graph.uri, "--speech", "--language", "FR").code == 0
    ingestor.graph.refresh()
    assert "de la société" in plain(nodes(ingestor.graph, "AUDIO_SEGMENT"))


def test_languages_are_named_as_people_write_them():
    written = ["fr", " DE ", "pt_BR", "zh-Hant-TW", "nb", None]
    assert list(map(language_code, written)) == ["fr", "de", "pt", "zh", "no", None]


@pytest.mark.parametrize("language", ["French", "xx", "", ["fr"]])
def test_an_unknown_language_is_refused_before_any_work(tmp_path, language):
    graph = colour_graph(tmp_path / "graph")
    with pytest.raises(InvalidInputError, match=r"not a code of a language.* fr, "):
        MediaIngestor(graph, language=language)
    with pytest.raises(InvalidInputError, match="not a code of a language"):
        graph.enrich(speech=True, language=language)


@pytest.mark.parametrize("command", [("ingest", "talk.wav"), ("serve", "--create")])
def test_an_unknown_language_creates_no_graph(tmp_path, mmkg, command):
    result = mmkg(command[0], tmp_path / "graph", command[1], "--language", "xx")
    assert result.code == 1 and "'xx' is not a code" in result.err
    assert not (tmp_path / "graph").exists()


def test_a_language_that_the_model_lacks_is_refused(spanish):
    with pytest.raises(InvalidInputError, match="does not know the language 'yue'"):
        list(transcribe([spanish], language="yue"))
