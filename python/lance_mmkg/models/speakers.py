"""When each speaker talks in 16 kHz sound, and the vectors that tell whose a voice is."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lance_mmkg.models.hub import hub_file
from lance_mmkg.models.loading import loading, once
from lance_mmkg.models.published import Published
from lance_mmkg.models.runtime import open_session

VOICE_MODEL = "iic/speech_campplus_sv_zh_en_16k-common_advanced"

LONGEST_WINDOW = 160_000
"""The samples that `lone_speakers` takes at once."""

_CAM_PLUS_PLUS = Published(
    f"https://modelscope.cn/models/{VOICE_MODEL}/resolve/master/campplus_cn_en_common.pt",
    "92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199",
)
_SEGMENTATION = "onnx-community/pyannote-segmentation-3.0"
_STEP, _REACH = 270, 360
# Its classes are nobody, each of three speakers alone, and each pair of them.
_ALONE = (1, 2, 3)

_SHORTEST_SOUND = 32_000
_FRAME, _HOP, _FOURIER, _BANDS = 400, 160, 512, 80
# In frames.
_SHORTEST_SIDE, _CUT_STEP = 100, 10


class Voiceprint(NamedTuple):
    vector: np.ndarray
    """Of length 1."""
    cut: int
    """The sample at which the speaker is likeliest to change."""
    across_cut: float
    """The cosine between the voices before and after it."""


def lone_speakers(samples: np.ndarray) -> list[tuple[int, int, int]]:
    """The first sample, the end and the speaker of each stretch where just one talks.

    The speakers' numbers hold only within the call.
    """
    padded = np.pad(samples, (0, max(_SHORTEST_SOUND - len(samples), 0)))
    classes = _segmenter().run(None, {"input_values": padded[None, None]})[0][0].argmax(axis=1)
    changes = np.flatnonzero(np.diff(classes, prepend=-1, append=-1))
    cuts = np.minimum(changes * _STEP + _REACH, len(samples)).tolist()
    stretches = zip(cuts, cuts[1:], classes[changes[:-1]].tolist(), strict=False)
    return [(first, end, who) for first, end, who in stretches if who in _ALONE and first < end]


def hear_voice(samples: np.ndarray) -> Voiceprint:
    """A short sound is repeated, as in the model's training."""
    bands = _log_mel(np.resize(samples, max(len(samples), _SHORTEST_SOUND)))
    frames = len(bands)
    cuts = np.arange(_SHORTEST_SIDE, len(samples) // _HOP - _SHORTEST_SIDE, _CUT_STEP)
    parts = [slice(0, frames), *(p for cut in cuts for p in (slice(0, cut), slice(cut, frames)))]
    vectors = _embedder()(bands - bands.mean(axis=0), parts)
    if not len(cuts):
        return Voiceprint(vectors[0], 0, 1.0)
    cosines = (vectors[1::2] * vectors[2::2]).sum(axis=1)
    # A short side is unlike the rest by chance alone.
    best = ((1 - cosines) * (cuts * (frames - cuts)) ** 0.25).argmax()
    return Voiceprint(vectors[0], int(cuts[best]) * _HOP, float(cosines[best]))


def _log_mel(samples: np.ndarray) -> np.ndarray:
    """Kaldi's filter bank features."""
    frames = sliding_window_view(samples, _FRAME)[::_HOP]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - 0.97 * np.column_stack([frames[:, 0], frames[:, :-1]])
    power = np.abs(np.fft.rfft(frames * np.hanning(_FRAME) ** 0.85, _FOURIER)) ** 2
    # Not a matrix product, whose threads would spin beside the model's.
    energies = np.einsum("tf,bf->tb", power.astype(np.float32), _mel_filters())
    return np.log(np.maximum(energies, np.finfo(np.float32).eps))


@cache
def _mel_filters() -> np.ndarray:
    mels = np.log1p(np.fft.rfftfreq(_FOURIER, 1 / 16_000) / 700)
    peaks, width = np.linspace(np.log1p(20 / 700), mels[-1], _BANDS + 2, retstep=True)
    return np.maximum(1 - np.abs(mels - peaks[1:-1, None]) / width, 0).astype(np.float32)


@once
def _segmenter() -> Any:
    with loading(_SEGMENTATION):
        return open_session(hub_file(_SEGMENTATION, "onnx/model.onnx"), prefers_gpu=True)


@once
def _embedder() -> Callable[[np.ndarray, list[slice]], np.ndarray]:
    with loading(VOICE_MODEL):
        checkpoint = _CAM_PLUS_PLUS.path()
        from lance_mmkg.models.campplus import CamPlusPlus

        return CamPlusPlus(checkpoint)
