"""Reducing a recording's channels to the different sounds that they hold."""

import numpy as np

from lance_mmkg.media.mixing import is_silent

_COPY_CORRELATION = 0.995
_UNEXPLAINED_ENERGY = 0.02
_LEAST_WEIGHT = -0.1
_PART_CORRELATIONS = 0.2, 0.95
_STEADY_SHARE = 0.97
_BLOCK = 8000


def distinct_sounds(channels: np.ndarray) -> dict[int, np.ndarray]:
    """The 16 kHz channels by number, less silence, copies, and what one repeats of the others.

    Recorders often write a mix of everything beside a track for each microphone.
    """
    blocks = np.split(channels, range(_BLOCK, channels.shape[1], _BLOCK), axis=1)
    by_block = np.array([block @ block.T for block in blocks], float)
    products = by_block.sum(axis=0)
    norms = np.sqrt(products.diagonal()) + 1e-12
    correlations = products / np.outer(norms, norms)
    kept: list[int] = []
    for number, channel in enumerate(channels):
        if not is_silent(channel) and all(abs(correlations[number, kept]) < _COPY_CORRELATION):
            kept.append(number)
    while len(kept) > 2 and (sums := _sums(correlations[np.ix_(kept, kept)])):
        del kept[sums[0]]
    sounds = {number: channels[number] for number in kept}
    low, high = _PART_CORRELATIONS
    holds = _parts(by_block) & (low < correlations) & (correlations < high)
    for whole in kept:
        if parts := [part for part in kept if holds[whole, part]]:
            gains = np.linalg.lstsq(products[np.ix_(parts, parts)], products[whole, parts])[0]
            sounds[whole] = channels[whole] - gains.astype(np.float32) @ channels[parts]
            holds[parts] = holds[:, whole] = False
    return sounds


def _sums(correlations: np.ndarray) -> list[int]:
    """The channels that are a sum of others. A difference of others is a sound of its own."""
    identity = np.eye(len(correlations))
    # Each row of the inverse gives the least-squares fit of one channel by the others.
    inverse = np.linalg.inv(correlations + identity / 1000)
    unexplained = 1 / inverse.diagonal()
    weights = identity - inverse * unexplained[:, np.newaxis]
    is_sum = (unexplained < _UNEXPLAINED_ENERGY) & (weights.min(axis=1) > _LEAST_WEIGHT)
    return np.flatnonzero(is_sum).tolist()


def _parts(products: np.ndarray) -> np.ndarray:
    """Whether each column's channel was mixed into each row's: its gain there is then steady."""
    explained, explained_by_block = (
        each**2 / (each.diagonal(axis1=-2, axis2=-1)[..., np.newaxis, :] + 1e-12)
        for each in (products.sum(axis=0), products)
    )
    steadiness = explained / (explained_by_block.sum(axis=0) + 1e-12)
    # A loud part also seems to hold the whole, but less steadily.
    return (steadiness > _STEADY_SHARE) & (steadiness > steadiness.T)
