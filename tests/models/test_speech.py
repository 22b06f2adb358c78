import csv
import re

import numpy as np
import pytest
from lance_mmkg.errors import ModelError
from lance_mmkg.knowledge.speech import transcribe
from lance_mmkg.media.sound import SAMPLE_RATE, read_channels, read_samples
from lance_mmkg.media.source import Source
from lance_mmkg.models import DEFAULT_SPEECH_MODEL, whisper
from lance_mmkg.models.names import find_names

# The third reading lies across the end of the first window of sound.
STARTS = [3, 20, 57, 70, 130]


def words(text):
    return re.findall(r"[a-z]+", text.lower().replace("mr.", "mister"))


def edit_distance(said, heard):
    row = list(range(len(heard) + 1))
    for index, word in enumerate(said, 1):
        above, row = row, [index]
        for column, other in enumerate(heard):
            row.append(min(above[column] + (word != other), above[column + 1] + 1, row[-1] + 1))
    return row[-1]


def assert_holds_its_own_sound(utterance, sound):
    heard = sound[round(utterance.start * SAMPLE_RATE) : round(utterance.end * SAMPLE_RATE)]
    np.testing.assert_allclose(read_samples(utterance.wav), heard, atol=1e-4)


@pytest.fixture(scope="module")
def readings(shared_media):
    with (shared_media / "manifest.tsv").open() as manifest:
        rows = [r for r in csv.DictReader(manifest, delimiter="\t") if "librivox" in r["file"]]
    return [(read_samples((shared_media / r["file"]).read_bytes()), r["transcript"]) for r in rows]


def test_readings_in_a_long_silence_are_heard_right_and_on_time(readings):
    sound = np.zeros(140 * SAMPLE_RATE, np.float32)
    for start, (samples, _) in zip(STARTS, readings, strict=True):
        sound[start * SAMPLE_RATE :][: len(samples)] = samples
    utterances = list(transcribe(np.array_split(sound, 997)))

    errors = placed = 0
    for start, (samples, transcript) in zip(STARTS, readings, strict=True):
        end = start + len(samples) / SAMPLE_RATE
        own = [utterance for utterance in utterances if start - 1 < utterance.start < end]
        assert (own[0].start, own[-1].end) == pytest.approx((start, end), abs=0.5)
        errors += edit_distance(words(transcript), words(" ".join(u.text for u in own)))
        placed += len(own)
    assert placed == len(utterances)
    assert errors <= 0.1 * sum(len(words(transcript)) for _, transcript in readings)
    for utterance in utterances:
        assert_holds_its_own_sound(utterance, sound)


def test_a_sentence_runs_across_short_pauses_with_a_model_in_a_folder(shared_media):
    sound = read_samples((shared_media / "jfk.flac").read_bytes())
    utterance = next(transcribe([sound], whisper._in_ctranslate2_form(DEFAULT_SPEECH_MODEL)))
    assert "ask not what your country" in " ".join(words(utterance.text))
    assert_holds_its_own_sound(utterance, sound)


def test_a_folder_with_no_model_is_named(readings, tmp_path):
    with pytest.raises(ModelError, match=f"{tmp_path.name}.*no such model folder"):
        list(transcribe([readings[1][0]], str(tmp_path)))


@pytest.mark.parametrize("seconds", [0, 0.001, 70])
def test_silence_never_reaches_whisper(seconds, tmp_path):
    silence = np.zeros(int(seconds * SAMPLE_RATE), np.float32)
    assert list(transcribe([silence], model=str(tmp_path))) == []


def test_a_yawning_rabbit_is_not_speech(bunny):
    assert list(transcribe([read_samples(bunny.read_bytes())])) == []
    assert list(transcribe(read_channels(Source(bunny)))) == []


def test_names_are_whole_and_spelled_as_said():
    names = find_names("Zoë flew to São Paulo with Jean-Luc O'Brien, for NASA.")
    assert [(name.type, name.text) for name in names] == [
        ("PERSON", "Zoë"),
        ("LOCATION", "São Paulo"),
        ("PERSON", "Jean-Luc O'Brien"),
    ]


@pytest.mark.parametrize("length", [800, 959, 960, 4 * SAMPLE_RATE])
def test_features_are_those_of_faster_whisper(length):
    model = whisper._load(DEFAULT_SPEECH_MODEL)
    sound = np.random.default_rng(0).normal(0, 0.1, length).astype(np.float32)
    expected = model.feature_extractor(sound)[:, :-1]
    np.testing.assert_allclose(whisper._log_mel(model, sound), expected, atol=1e-5, strict=True)
