"""Refusing an object store on which two writers would both win."""

from lance import LanceDataset

from lance_mmkg.errors import StoreError
from lance_mmkg.store.location import Location
from lance_mmkg.store.manifests import tag
from lance_mmkg.store.snapshot import Snapshot


def require_safe_store(base: Snapshot) -> None:
    """Probe the graph's store, unless this handle has. Call it before writing or deleting."""
    if not base.location.decides_races:
        probe(base.location, base.latest().records)


def probe(location: Location, dataset: LanceDataset) -> None:
    """Lance writes a tag as it does a manifest, with If-None-Match, so a second must fail."""
    if tag(dataset) and tag(dataset):
        raise StoreError(
            f"the object store at {location.uri} ignores If-None-Match, so two writers would "
            "overwrite each other's commits; it can be read, but write to a store that honours it"
        )
    location.decides_races = True
