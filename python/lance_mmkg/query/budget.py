"""The memory that the process keeps between queries."""

import os
import sys

from lance_mmkg import _native
from lance_mmkg.errors import InvalidInputError


def set_resident_budget(size: int) -> int:
    """Cap the bytes of columns and indexes kept between queries, and return the previous cap."""
    if size < 0:
        raise InvalidInputError(f"the resident budget cannot be negative, but is {size}")
    return _native.set_resident_budget(min(size, sys.maxsize))


def resident_budget() -> int:
    """The cap now in force, in bytes."""
    return _native.resident_budget()


def resident_bytes() -> int:
    """The bytes of columns and indexes that are kept now."""
    return _native.resident_bytes()


if _mebibytes := os.environ.get("MMKG_RESIDENT_MIB", "").strip():
    if not _mebibytes.isdecimal():
        raise InvalidInputError(f"MMKG_RESIDENT_MIB must be a whole number, not {_mebibytes!r}")
    set_resident_budget(int(_mebibytes) << 20)
