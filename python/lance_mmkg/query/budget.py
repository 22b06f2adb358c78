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


def mebibytes_from(variable: str) -> int | None:
    """The bytes that an environment variable gives in MiB. None if it is not set."""
    given = os.environ.get(variable, "").strip()
    if given and not given.isdecimal():
        raise InvalidInputError(f"{variable} must be a whole number, not {given!r}")
    return int(given) << 20 if given else None


if (_size := mebibytes_from("MMKG_RESIDENT_MIB")) is not None:
    set_resident_budget(_size)
