"""Speech to text, by faster-whisper."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lance_mmkg.models.hub import cached_first, hub_file, model_source
from lance_mmkg.models.loading import converted, loading, once, quiet_transformers

DEFAULT_SPEECH_MODEL = "openai/whisper-base"

LONGEST_SECONDS = 30
"""How much sound Whisper takes at once. Less costs the same."""

_ORIGINALS = {size: f"openai/whisper-{size}" for size in ("tiny", "base", "small")}
# Whisper's own sign of a decoder that is stuck repeating itself.
_LOOPING_COMPRESSION_RATIO = 2.4
# A stuck decoder is stopped at twenty tokens a second, which no speech reaches.
_LEAST_SAMPLES_PER_TOKEN = 800
_MOST_TOKENS = 440


class Word(NamedTuple):
    """A word with its leading space, if its script has them, and its times in seconds."""

    text: str
    start: float
    end: float


def find_voice(samples: np.ndarray) -> list[tuple[int, int]]:
    """The sample ranges of 16 kHz sound that hold a voice, each short enough for Whisper."""
    options = {
        "min_speech_duration_ms": 150,
        "min_silence_duration_ms": 700,
        "speech_pad_ms": 200,
        "max_speech_duration_s": LONGEST_SECONDS - 1,
    }
    return [(part["start"], part["end"]) for part in _vad()(samples, **options)]


def hear_words(samples: np.ndarray, name: str) -> list[Word]:
    """The words in 16 kHz sound, in whatever language they are spoken."""
    model = _load(name)

    def decode(**options: int) -> list[Any]:
        segments, _ = model.transcribe(
            samples,
            # With `multilingual` the language is detected while decoding; naming one here only
            # saves a separate pass of the encoder.
            language="en",
            multilingual=model.model.is_multilingual,
            # No sampling, so the same sound always gives the same words.
            temperature=0,
            condition_on_previous_text=False,
            word_timestamps=True,
            max_new_tokens=min(_MOST_TOKENS, 20 + len(samples) // _LEAST_SAMPLES_PER_TOKEN),
            **options,
        )
        return [segment for segment in segments if not _is_noise(segment)]

    segments = decode()
    if any(segment.compression_ratio > _LOOPING_COMPRESSION_RATIO for segment in segments):
        segments = decode(no_repeat_ngram_size=4)
    return [Word(w.word, float(w.start), float(w.end)) for part in segments for w in part.words]


def _is_noise(segment: Any) -> bool:
    """A growl or a yawn passes for a voice, and Whisper doubtfully writes "Hmm" for it."""
    unsure = segment.avg_logprob < -1 or len({word.word for word in segment.words}) <= 2
    return segment.no_speech_prob > 0.5 and unsure


@once
def _vad() -> Any:
    with loading("Silero VAD"):
        from faster_whisper.vad import get_speech_timestamps, get_vad_model

        get_vad_model()
        return get_speech_timestamps


@once
def _load(name: str) -> Any:
    with loading(name):
        from faster_whisper import WhisperModel

        source = _in_ctranslate2_form(name)
        return cached_first(WhisperModel, source, device="cpu", compute_type="int8")


def _in_ctranslate2_form(name: str) -> str:
    """The name or folder to give faster-whisper. A transformers checkpoint is converted once."""
    folder = Path(name).expanduser()
    if (folder / "config.json").is_file():
        source, config = str(folder.resolve()), folder / "config.json"
    elif folder.is_absolute() or name.startswith("."):
        raise FileNotFoundError("no such model folder: it would hold a config.json")
    elif "/" in (source := _ORIGINALS.get(name, name)):
        config = hub_file(source, "config.json")
    else:
        return name
    if json.loads(config.read_bytes()).get("model_type") != "whisper":
        return source

    def convert(output: Path) -> None:
        from ctranslate2.converters import TransformersConverter

        with quiet_transformers():
            files = ["tokenizer.json", "preprocessor_config.json"]
            converter = TransformersConverter(model_source(source), copy_files=files)
            converter.convert(str(output), quantization="int8", force=True)

    return str(converted(source, "ctranslate2", convert))
