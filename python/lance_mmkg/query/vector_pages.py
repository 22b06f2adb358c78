"""Where the vectors of a Lance data file lie, so that the engine can read them from its mapping."""

import re

import numpy as np
from lance.file import LanceFileReader

# How Lance describes a page of float32 vectors that lie one after another, uncompressed. Where some
# are null, each has one byte before it.
_PLAIN_PAGE = re.compile(
    r"FullZipLayout\{bits_rep:0,bits_def:(?P<level_bytes>[01]),num_items:(?P<rows>\d+),.*"
    r"items_per_value:(?P<dimension>\d+),has_validity:false,values:Some\(CompressiveEncoding\{"
    r"compression:Some\(Flat\(Flat\{bits_per_value:32,data:None,"
)


def vector_ranges(path: str, column_index: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position and the size of the vectors at some rows of a file. The size is 0 if unknown."""
    first_rows, positions, sizes = [0], [], []
    for page in LanceFileReader(path).metadata().columns[column_index].pages:
        plain = _PLAIN_PAGE.search("".join(page.encoding.split()))
        count = int(plain["rows"]) if plain else 0
        size = int(plain["level_bytes"]) + 4 * int(plain["dimension"]) if plain else 0
        # Other pages do not say how many rows they hold, which hides the places of later ones.
        if not plain or [buffer.size for buffer in page.buffers] != [count * size]:
            break
        first_rows.append(first_rows[-1] + count)
        positions.append(page.buffers[0].position)
        sizes.append(size)
    page_of = np.searchsorted(first_rows, rows, "right") - 1
    first_row, position, stride = (
        np.array(values, np.int64)[page_of] for values in (first_rows, [*positions, 0], [*sizes, 0])
    )
    return position + (rows - first_row) * stride, stride
