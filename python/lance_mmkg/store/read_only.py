"""A graph's tables as Lance datasets that refuse to be written.

A write to one table is in no version of the graph, and the next commit would undo it.
"""

from collections.abc import Callable
from typing import Any, NoReturn, Self

import lance
from lance.dataset import Branches, Tags

from lance_mmkg.errors import StoreError


def _refuse(*arguments: Any, **options: Any) -> NoReturn:
    raise StoreError(
        "a table of a graph is read-only; write through the graph, with append, update, delete, "
        "transaction or its other methods"
    )


def _refusing(*names: str) -> Callable[[type], Any]:
    def decorate(cls: type) -> type:
        for name in names:
            setattr(cls, name, _refuse)
        return cls

    return decorate


@_refusing("create", "delete", "update", "replace_metadata")
class _Tags(Tags):
    pass


@_refusing("delete", "replace_metadata")
class _Branches(Branches):
    pass


@_refusing(
    *("insert", "merge_insert", "update", "delete", "truncate_table", "restore", "drop"),
    *("add_columns", "alter_columns", "drop_columns", "merge", "commit", "commit_batch"),
    *("replace_schema_metadata", "replace_field_metadata", "update_metadata", "update_config"),
    *("update_schema_metadata", "update_field_metadata", "delete_config_keys"),
    *("create_index", "create_scalar_index", "create_index_uncommitted", "drop_index"),
    *("merge_index_metadata", "merge_existing_index_segments", "commit_existing_index_segments"),
    *("cleanup_old_versions", "expire_versions", "migrate_manifest_paths_v2", "create_branch"),
    *("add_bases", "initialize_mem_wal", "mem_wal_writer", "new_file_session"),
)
class ReadOnlyTable(lance.LanceDataset):
    """Reads as any `LanceDataset`. Each method that writes raises `StoreError`."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        # Functions that take a dataset, such as `lance.write_dataset`, commit under its lock.
        options["commit_lock"] = _refuse
        super().__init__(*arguments, **options)

    @classmethod
    def of(cls, table: lance.LanceDataset, storage_options: dict[str, str] | None) -> Self:
        """The same version of `table`, opened from memory."""
        return cls(
            table.uri,
            table.version,
            storage_options=storage_options,
            serialized_manifest=table._ds.serialized_manifest(),
            session=table.session(),
        )

    def __copy__(self) -> Self:
        other = super().__copy__()
        other.__class__ = type(self)
        return other

    @property
    def tags(self) -> Tags:
        return _Tags(self._ds)

    @property
    def branches(self) -> Branches:
        return _Branches(self._ds)

    optimize = property(_refuse)
