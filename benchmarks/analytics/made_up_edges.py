"""Random edges between numbered nodes."""

import numpy as np
import pyarrow as pa


def skewed(random: np.random.Generator, nodes: int, count: int, skew: float = 2.0) -> np.ndarray:
    """Nodes of which a few come up far more often than the rest."""
    return random.permutation(nodes)[(nodes * random.random(count) ** skew).astype(np.int64)]


def edges(sources: np.ndarray, targets: np.ndarray) -> pa.Table:
    """Each pair once, by target."""
    pairs = np.unique(targets.astype(np.int64) << 32 | sources)
    return pa.table({"src": pairs & 0xFFFFFFFF, "dst": pairs >> 32})


def one_each(targets: np.ndarray) -> pa.Table:
    """An edge from every node to its target."""
    return edges(np.arange(len(targets)), targets)
