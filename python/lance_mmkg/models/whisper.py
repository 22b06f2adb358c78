"""Speech to text, and the names of other sounds, by faster-whisper."""

import json
import logging
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lance_mmkg.errors import InvalidInputError, needs_extra
from lance_mmkg.models.hub import cached_first, hub_file
from lance_mmkg.models.loading import converted, loading, once

DEFAULT_SPEECH_MODEL = "openai/whisper-base"
DEFAULT_SOUND_MODEL = "openai/whisper-base"

LONGEST_SECONDS = 30
"""How much sound Whisper takes at once. Less costs the same."""

_ORIGINALS = {size: f"openai/whisper-{size}" for size in ("tiny", "base", "small")}
# Whisper's own sign of a decoder that is stuck repeating itself.
_LOOPING_COMPRESSION_RATIO = 2.4
# A stuck decoder is stopped at twenty tokens a second, which no speech reaches.
_LEAST_SAMPLES_PER_TOKEN = 800
_MOST_TOKENS = 444
_RENAMED_LANGUAGES = {"fil": "tl", "jv": "jw", "nb": "no"}
# Punctuation that belongs to the word after it, and to the word before it.
_OPENERS = "\"'“¿¡([{-«"
_CLOSERS = "\"'.。,，!！?？:：”)]}、»"  # noqa: RUF001


class Word(NamedTuple):
    """A word with its leading space, if its script has them, and its times in seconds."""

    text: str
    start: float
    end: float
    probability: float
    language: str


def language_code(language: str | None) -> str | None:
    """Whisper's code for a language such as "fr" or "pt-BR". None, to detect it, stays None."""
    if language is None:
        return None
    with needs_extra("ingest"):
        from faster_whisper.tokenizer import _LANGUAGE_CODES

    code = re.split("[-_]", language.strip().lower())[0] if isinstance(language, str) else ""
    if (code := _RENAMED_LANGUAGES.get(code, code)) not in _LANGUAGE_CODES:
        raise InvalidInputError(
            f"{language!r} is not a code of a language that Whisper knows; leave the language out "
            f"to have it detected, or give one of: {', '.join(sorted(_LANGUAGE_CODES))}"
        )
    return code


def language_odds(samples: np.ndarray, name: str) -> dict[str, float]:
    """A rough and cheap guess at the language of a few seconds of sound."""
    model = _load(name)
    frames = len(samples) // model.feature_extractor.hop_length + model.frames_per_second
    return _languages(model, _encode(model, samples, frames))


def sound_odds(windows: Sequence[np.ndarray], name: str, words: Sequence[str]) -> np.ndarray:
    """How Whisper would note each of some short sounds of one length, as in "(laughs)".

    A row begins with the odds of such a note and not of speech. Then, for each regular expression
    in `words`, it has the odds that a note would begin with a word that matches.
    """
    from ctranslate2 import DataType, Device
    from faster_whisper.tokenizer import Tokenizer

    model = _load(name)
    tokenizer = Tokenizer(model.hf_tokenizer, model.model.is_multilingual, "transcribe", "en")
    brackets = [tokenizer.encode(bracket)[0] for bracket in (" (", " [", " *")]
    prompt = [*tokenizer.sot_sequence, tokenizer.no_timestamps, brackets[0]]
    # Padded by a second, and not to the usual 30, a window costs a tenth as much.
    features = np.stack([_log_mel(model, window) for window in windows])
    features = np.pad(features, ((0, 0), (0, 0), (0, model.frames_per_second)))
    # Two steps are decoded: the bracket, and the word after it.
    results = model.model.generate(
        model.encode(features),
        [prompt] * len(windows),
        beam_size=1,
        max_length=max(len(prompt), 4),
        suppress_blank=False,
        suppress_tokens=[],
        return_logits_vocab=True,
    )
    steps = (step.to(DataType.float32) for result in results for step in result.logits[0][:2])
    logits = np.array([np.array(step.to_device(Device.cpu)).ravel() for step in steps])
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    columns = [odds[::2, brackets], *(odds[1::2, _tokens(name, word)] for word in words)]
    return np.stack([column.sum(axis=1) for column in columns], axis=1)


@cache
def _tokens(name: str, word: str) -> list[int]:
    # Byte-level vocabularies write a leading space as this letter.
    matches = re.compile(f"\u0120?(?:{word})", re.IGNORECASE).fullmatch
    return sorted(
        id_ for text, id_ in _load(name).hf_tokenizer.get_vocab().items() if matches(text)
    )


def recognise(samples: np.ndarray, name: str, language: str | None) -> list[Word]:
    """The words in one window of 16 kHz sound, all in one language: this, or the one detected."""
    from faster_whisper.tokenizer import Tokenizer
    from faster_whisper.transcribe import get_compression_ratio, get_suppressed_tokens

    if len(samples) < _LEAST_SAMPLES_PER_TOKEN:
        return []
    model = _load(name)
    # `model.transcribe` would encode the sound again to tell its language, and again for its end.
    encoded = _encode(model, samples, model.feature_extractor.nb_max_frames)
    odds = _languages(model, encoded)
    language = language or max(odds, key=odds.__getitem__)
    if language not in odds:
        raise InvalidInputError(f"the model {name!r} does not know the language {language!r}")
    tokenizer = Tokenizer(model.hf_tokenizer, model.model.is_multilingual, "transcribe", language)

    def decode(**options: int) -> Any:
        # A beam search with no sampling, so the same sound always gives the same words.
        return model.model.generate(
            encoded,
            [tokenizer.sot_sequence],
            max_length=min(_MOST_TOKENS, 24 + len(samples) // _LEAST_SAMPLES_PER_TOKEN),
            suppress_tokens=get_suppressed_tokens(tokenizer, [-1]),
            return_scores=True,
            return_no_speech_prob=True,
            **options,
        )[0]

    result = decode()
    if (
        get_compression_ratio(tokenizer.decode(result.sequences_ids[0]))
        > _LOOPING_COMPRESSION_RATIO
    ):
        result = decode(no_repeat_ngram_size=4)
    frames = len(samples) // model.feature_extractor.hop_length
    tokens = result.sequences_ids[0]
    segment = {"seek": 0, "start": 0, "end": frames / model.frames_per_second, "tokens": tokens}
    model.add_word_timestamps([[segment]], tokenizer, encoded, frames, _OPENERS, _CLOSERS, 0)
    words = [
        Word(word["word"], word["start"], word["end"], word["probability"], language)
        for word in segment["words"]
    ]
    return [] if _is_noise(result, words) else words


def _log_mel(model: Any, samples: np.ndarray) -> np.ndarray:
    """Whisper's features. faster-whisper's own wake BLAS's threads, which then spin beside it."""
    extractor = model.feature_extractor
    size, hop = extractor.n_fft, extractor.hop_length
    padded = np.pad(np.pad(samples, (0, hop)), size // 2, "reflect")
    windows = sliding_window_view(padded, size)[:-hop:hop] * np.hanning(size + 1)[:-1]
    power = np.abs(np.fft.rfft(windows)).astype(np.float32) ** 2
    logs = np.log10(np.einsum("mf,tf->mt", extractor.mel_filters, power).clip(1e-10))
    return (np.maximum(logs, logs.max() - 8)[:, :-1] + 4) / 4


def _encode(model: Any, samples: np.ndarray, frames: int) -> Any:
    features = _log_mel(model, samples)[:, :frames]
    return model.encode(np.pad(features, ((0, 0), (0, frames - features.shape[1]))))


def _languages(model: Any, encoded: Any) -> dict[str, float]:
    if not model.model.is_multilingual:
        return {"en": 1.0}
    return {token.strip("<|>"): odds for token, odds in model.model.detect_language(encoded)[0]}


def _is_noise(result: Any, words: list[Word]) -> bool:
    """A growl or a yawn passes for a voice, and Whisper doubtfully writes "Hmm" for it."""
    is_unsure, is_brief = result.scores[0] < -1, len({word.text for word in words}) <= 2
    is_weak = sum(word.probability for word in words) < 0.6 * len(words)
    # The likelier Whisper finds it that nobody speaks, the less else it takes.
    doubts = {0.25: is_unsure and is_brief, 0.5: is_unsure or is_brief, 0.6: is_weak}
    return any(result.no_speech_prob > least and doubt for least, doubt in doubts.items())


@once
def _load(name: str) -> Any:
    with loading(name):
        from ctranslate2 import get_cuda_device_count
        from faster_whisper import WhisperModel

        source = _in_ctranslate2_form(name)
        if get_cuda_device_count():
            try:
                model = cached_first(WhisperModel, source, device="cuda", compute_type="auto")
                # CUDA's libraries load at first use, and the machine may have another version.
                _encode(model, np.zeros(_LEAST_SAMPLES_PER_TOKEN, np.float32), 100)
                return model
            except RuntimeError as error:
                logging.getLogger(__name__).warning("Whisper runs on the CPU: %s", error)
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
        from lance_mmkg.models.whisper_export import convert_with_torch, export_whisper

        (export_whisper if source in _ORIGINALS.values() else convert_with_torch)(source, output)

    return str(converted(source, "ctranslate2", convert))
