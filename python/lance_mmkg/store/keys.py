"""The keys and addresses that name rows."""

from itertools import chain
from typing import TypeAlias

import numpy as np
import pyarrow as pa

ADDRESS = "_rowaddr"
"""Lance's row address: the fragment id in the high 32 bits, the offset in the low ones."""

Keys: TypeAlias = pa.Array | pa.ChunkedArray


def by_fragment(addresses: Keys) -> dict[int, np.ndarray]:
    """For each fragment, the positions in `addresses` of its rows."""
    fragments = np.asarray(addresses) >> np.uint64(32)
    order = np.argsort(fragments, kind="stable")
    ids, starts = np.unique(fragments[order], return_index=True)
    return dict(zip(ids.tolist(), np.split(order, starts[1:]), strict=False))


def joined(*ids: Keys) -> pa.ChunkedArray:
    """Some lists of ids as one."""
    chunks = (part.chunks if isinstance(part, pa.ChunkedArray) else [part] for part in ids)
    return pa.chunked_array(list(chain(*chunks)), pa.string())
