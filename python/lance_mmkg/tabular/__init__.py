"""Users' rows as Arrow. Each value arrives as it was given, or its row is refused.

pyarrow's own conversions are not enough. Among other things they cut text at a NUL, drop masks
and nanoseconds, turn a path among bytes into bytes, and overflow to infinity.
"""

from lance_mmkg.tabular.arrays import UNCONVERTIBLE, BadRowError, convert
from lance_mmkg.tabular.columns import Column, as_column, named_columns
from lance_mmkg.tabular.copies import copied, detached

__all__ = [
    "UNCONVERTIBLE",
    "BadRowError",
    "Column",
    "as_column",
    "convert",
    "copied",
    "detached",
    "named_columns",
]
