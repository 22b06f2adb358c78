"""Adding channels together in such a way that none cancels another."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

_OPPOSED_CORRELATION = -0.5
_COPY_CORRELATION = 0.9
_UNRELATED_CORRELATION = 0.8
# Three steps of a 16-bit sample.
_SILENT_PEAK = 1e-4
_FADES_PER_BLOCK = 20

Block = tuple[np.ndarray, np.ndarray]
"""Samples by channel, and a matrix of each channel's gain in each channel of the mix."""


def mixed(blocks: Iterable[Block]) -> Iterator[np.ndarray]:
    """The mix of each block, of about a second. It is never louder than its loudest channel."""
    previous = np.empty(0)
    for samples, wanted in blocks:
        gains = _in_phase(samples, wanted)
        mix = gains @ samples
        if (peak := _peak(mix)) > (ceiling := _peak(samples)):
            gains, mix = gains * (ceiling / peak), mix * (ceiling / peak)
        if previous.shape == gains.shape and (previous != gains).any():  # A jump would click.
            length = mix.shape[1] // _FADES_PER_BLOCK
            mix[:, :length] += (previous - gains) @ samples[:, :length] * np.linspace(1, 0, length)
        previous = gains
        yield mix


def gains_for(channels: int, into: int) -> np.ndarray:
    """Two channels are left and right. Any other number have no side, and go to both."""
    if channels == into:
        return np.eye(into, dtype=np.float32)
    return np.full((into, channels), 0.5 if channels == 2 else 1, np.float32)


def mono(samples: np.ndarray, rate: int) -> np.ndarray:
    """The one channel that channels make together."""
    if len(samples) == 1:
        return samples[0]
    seconds = np.split(samples, range(rate, samples.shape[1], rate), axis=1)
    mix = mixed((second, gains_for(len(samples), 1)) for second in seconds)
    return np.concatenate(list(mix), axis=1)[0]


def joined(chunks: Sequence[np.ndarray]) -> np.ndarray:
    """Consecutive chunks as one. A channel that some of them lack is silent there."""
    count = max(len(chunk) for chunk in chunks)
    return np.concatenate([widened(chunk, count) for chunk in chunks], axis=1, dtype=np.float32)


def widened(samples: np.ndarray, channels: int) -> np.ndarray:
    """The samples with silent channels added, until there are this many."""
    missing = channels - len(samples)
    return np.pad(samples, ((0, missing), (0, 0))) if missing > 0 else samples


def is_silent(samples: np.ndarray) -> bool:
    """Whether nothing could be heard at any volume."""
    return _peak(samples) < _SILENT_PEAK


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """From 0 for unrelated sounds to 1 for one sound, at whatever volume and polarity."""
    return abs(float(first @ second)) / _norms(first, second)


def is_copy(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two tracks' blocks are one sound, which their codecs may delay by different times."""
    size = 1 << (2 * len(first) - 1).bit_length()
    by_delay = np.fft.irfft(np.fft.rfft(first, size) * np.fft.rfft(second, size).conj())
    return _peak(by_delay) > _COPY_CORRELATION * _norms(first, second)


def mono_if_alike(samples: np.ndarray, rate: int) -> np.ndarray:
    """The mix as one channel if it stands for them all, or else those that are not silent."""
    mix, heard = mono(samples, rate), [channel for channel in samples if not is_silent(channel)]
    if all(correlation(channel, mix) > _UNRELATED_CORRELATION for channel in heard):
        return mix[np.newaxis]
    return np.array(heard)


def _in_phase(samples: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The gains, negated for each channel that would cancel those before it."""
    gains = wanted.copy()
    if np.count_nonzero(gains, axis=1).max() > 1:
        products = (samples @ samples.T).astype(float)
        for row in gains:
            for index in np.flatnonzero(row)[1:]:
                before = row[:index]
                energies = before @ products[:index, :index] @ before * products[index, index]
                if before @ products[:index, index] < _OPPOSED_CORRELATION * abs(energies) ** 0.5:
                    row[index] *= -1
    return gains


def _norms(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.linalg.norm(first) * np.linalg.norm(second)) or 1.0


def _peak(samples: np.ndarray) -> float:
    return float(np.abs(samples).max(initial=0))
