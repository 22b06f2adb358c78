"""Making a damaged graph whole in one commit, losing as little as can be."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lance_mmkg.store.check import CheckReport, changed_side_files, check_graph
from lance_mmkg.store.commit import Draft, commit
from lance_mmkg.store.edits import TableEdit
from lance_mmkg.store.fallback import fall_back, restore_spares
from lance_mmkg.store.history import DamagedRecordError, discard_damaged_records
from lance_mmkg.store.indexing import drop_index, refresh_index
from lance_mmkg.store.inspection import Inspector, Verifier
from lance_mmkg.store.invalidation import unpin
from lance_mmkg.store.keys import ADDRESS
from lance_mmkg.store.losses import Losses, naming_columns
from lance_mmkg.store.record import RECORDS
from lance_mmkg.store.references import has_type, is_absent, references
from lance_mmkg.store.regions import orphaned_regions
from lance_mmkg.store.rows import repeats
from lance_mmkg.store.salvage import salvage_table
from lance_mmkg.store.schema import ASSETS, MEDIA, TABLES, TEMPORAL_EDGES, UNIQUE, typed_key_columns
from lance_mmkg.store.sealing import LANCE_INDEXES
from lance_mmkg.store.side_files import INDEX_KINDS
from lance_mmkg.store.snapshot import Snapshot


def repair_graph(start: Snapshot, verify: Verifier | None) -> tuple[Snapshot, CheckReport]:
    """Check the latest version, and follow it with a whole one if it is not."""
    location = start.location
    inspector, losses = Inspector(location, verify), Losses()
    discarded = []
    try:
        start.latest()
    except DamagedRecordError:
        with location.committing():
            discarded = discard_damaged_records(location)
    # Opened afresh, since what a handle has loaded may be sounder than what is stored.
    base = Snapshot.open(location)
    found = [f"{RECORDS}: the record of version {version} is damaged" for version in discarded]
    before = check_graph(base, inspector)
    found += before.problems
    if set(found) <= inspector.undecodable:
        return base, before
    with location.committing():
        restore_spares(base)

    def edit(draft: Draft) -> None:
        nonlocal losses
        losses = Losses()
        losses.add_versions(RECORDS, discarded)
        # So that there is a new version for handles to move to, and they keep nothing they read.
        draft.void_addresses()
        fall_back(draft, losses)
        _drop_side_files(draft)
        for name in TABLES:
            draft.reseal(name)
            salvage_table(draft, name, inspector, losses)
        _drop_repeats(draft, losses)
        _drop_undeclared(draft, losses)
        _drop_dangling(draft, losses)
        _settle_assets(draft, losses)

    base = commit(Snapshot.open(location), edit)
    if base.record.index is not None:
        base = refresh_index(base)
    after = check_graph(base, inspector)
    remaining = set(after.problems)
    return base, replace(
        after,
        repaired=[problem for problem in found if problem not in remaining],
        lost=losses.listed,
        incomplete_assets=losses.incomplete_assets,
    )


def _drop_side_files(draft: Draft) -> None:
    """No row is lost with a side file. An index file that is sound may be made from damage."""
    for name, files in draft.record.side_files.items():
        changed = changed_side_files(draft.base.location, draft.record, name)
        draft.pin_side_files(name, files.keys() - changed.keys())
        if any(path.startswith(LANCE_INDEXES) for path in changed):
            drop_index(draft)
        unpin(draft, name, *INDEX_KINDS)


def _drop_repeats(draft: Draft, losses: Losses) -> None:
    """A removed row that has come back gives way to a later one with its key."""
    for name, column in UNIQUE:
        rows = _keyed_rows(draft, name)[::-1]
        _delete(draft, name, rows.filter(repeats(rows[column])), losses, f"their {column} repeats")


def _drop_undeclared(draft: Draft, losses: Losses) -> None:
    """A table that went back alone may hold types that a restore has since taken back."""
    for name in TABLES:
        if known := draft.record.types.of_table(name):
            rows = _keyed_rows(draft, name)
            undeclared = rows.filter(pc.invert(has_type(rows, known)))
            _delete(draft, name, undeclared, losses, "their type is not declared")


def _drop_dangling(draft: Draft, losses: Losses) -> None:
    keyed = {name: _keyed_rows(draft, name) for name in TABLES}
    edges, nodes_left = keyed[TEMPORAL_EDGES], keyed[MEDIA]["id"]
    lost_frames = edges["target_id"].filter(is_absent(edges["target_id"], nodes_left))
    is_orphan = pc.is_in(nodes_left, orphaned_regions(keyed[MEDIA], edges, lost_frames))
    _delete(draft, MEDIA, keyed[MEDIA].filter(is_orphan), losses, "their frame is gone")
    keyed[MEDIA] = keyed[MEDIA].filter(pc.invert(is_orphan))
    for reference in references(draft.record.types):
        name, column, nodes = reference.table, reference.column, reference.label.table
        rows = reference.among(keyed[name])
        dangling = rows.filter(is_absent(rows[column], reference.named_ids(keyed[nodes])))
        losses.identify(nodes, dangling[column])
        _delete(draft, name, dangling, losses, f"their {column} is gone from {nodes}")
        keyed[name] = keyed[name].filter(is_absent(keyed[name][ADDRESS], dangling[ADDRESS]))


def _settle_assets(draft: Draft, losses: Losses) -> None:
    """Name the assets that lost something, and let a file that lost all be ingested again."""
    nodes = draft.current.table(MEDIA).to_table(["id", "asset_id"])
    assets = _keyed_rows(draft, ASSETS)
    losses.identify(ASSETS, nodes["asset_id"].filter(is_absent(nodes["asset_id"], assets["id"])))
    touched = pa.array(losses.nodes, pa.string())
    hit = losses.assets | set(nodes["asset_id"].filter(pc.is_in(nodes["id"], touched)).to_pylist())
    bare = is_absent(assets["id"], nodes["asset_id"])
    is_hit = pc.is_in(assets["id"], pa.array(hit, pa.string()))
    if losses.has_unknown_nodes:
        is_hit = pc.or_(is_hit, bare)
    # Ingest would take such a row to mean that the file is stored.
    emptied = pc.and_(pc.and_(is_hit, bare), pc.is_valid(assets["content_hash"]))
    names = ", ".join(assets["name"].filter(emptied).to_pylist())
    _delete(draft, ASSETS, assets.filter(emptied), losses, f"no node is left of {names}")
    left = assets.filter(pc.and_not(is_hit, emptied))
    losses.incomplete_assets = dict(
        zip(left["id"].to_pylist(), left["name"].to_pylist(), strict=True)
    )


def _keyed_rows(draft: Draft, name: str) -> pa.Table:
    columns = list(dict.fromkeys([*naming_columns(name), *typed_key_columns(name)]))
    return draft.current.table(name).to_table(columns, with_row_address=True)


def _delete(draft: Draft, name: str, rows: pa.Table, losses: Losses, reason: str) -> None:
    if rows.num_rows:
        edit = TableEdit(draft.current, name)
        edit.delete(rows[ADDRESS])
        edit.apply(draft)
        losses.add_rows(name, rows.num_rows, rows, reason)
