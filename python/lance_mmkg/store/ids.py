"""Ids and names as users give them. Ids are stored as text, so 7 and "7" are one id."""

import unicodedata
from collections.abc import Iterable
from typing import Any, TypeAlias
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.errors import InvalidInputError
from lance_mmkg.tabular import BadRowError, as_column, convert
from lance_mmkg.tabular.casts import cast, is_number

Id: TypeAlias = str | int | UUID


def id_text(values: pa.Array) -> pa.Array:
    """Whole numbers and UUIDs as text. Anything else is left to the cast."""
    if isinstance(values.type, pa.UuidType):
        return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
    if pa.types.is_floating(values.type):
        values = cast(values, pa.int64())
    elif pa.types.is_decimal(values.type):
        values = cast(values, pa.decimal256(76, 0))
    return values.cast(pa.string()) if is_number(values.type) else values


def as_ids(ids: Id | Iterable[Any]) -> list[str]:
    """One id or many, as they are stored."""
    given = as_column(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    try:
        found = convert(given, pa.string(), id_text)
    except BadRowError as error:
        raise InvalidInputError(f"an id {error}") from error
    if found.null_count:
        raise InvalidInputError("an id is missing")
    return found.to_pylist()


def is_named(names: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Which names are `name`, however their accents are composed. macOS splits them off."""
    return pc.equal(pc.utf8_normalize(names, "NFD"), unicodedata.normalize("NFD", name))
