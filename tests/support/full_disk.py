"""Writes to a graph on a small disk."""

import shutil
import sys
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest
from lance_mmkg.errors import StoreError
from lance_mmkg.store import GraphStore
from support.rows import DIM, assert_holds, asset

PAGE = 4096


def squeeze(disk, write, before, after):
    uri, filler = disk / "graph", disk / "filler"
    for pages in count():
        shutil.rmtree(uri, ignore_errors=True)
        shutil.copytree(disk / "start", uri)
        filler.write_bytes(bytes(shutil.disk_usage(disk).free - pages * PAGE))
        try:
            write(GraphStore.open(uri))
            break
        except StoreError as error:
            assert "No space left on device" in str(error), error
            assert_holds(GraphStore.open(uri), before)
        finally:
            filler.unlink()
        write(GraphStore.open(uri))
        assert_holds(GraphStore.open(uri), after)
    assert_holds(GraphStore.open(uri), after)
    return pages


def each_step(disk):
    """With one more free page each time, until the write fits."""
    start = GraphStore.create(disk / "start", DIM)
    start.append(**asset("a"))
    start.append(**asset("b"))
    assert squeeze(disk, lambda graph: graph.append(**asset("c")), "ab", "abc") > 10
    assert squeeze(disk, lambda graph: graph.compact(timedelta(0)), "ab", "ab") == 0


def nearly_full(disk):
    """More is to be rewritten than there is room for, so it takes several rounds."""
    graph, size = GraphStore.create(disk / "graph", DIM), 50_000
    for name in "abcdefghijkl":
        graph.append(**asset(name, size=size))
        if name in "dh":
            graph.compact(timedelta(0))
    graph.remove("a", "b", "c", "e")
    filler = disk / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(disk).free - 50 * PAGE))
    with pytest.raises(StoreError, match=r"left removed rows .* needs 1 MB of free space"):
        graph.compact()
    filler.unlink()
    filler.write_bytes(bytes(shutil.disk_usage(disk).free - 130 * PAGE))
    graph.query("MATCH (n:Media) RETURN n.blob_data")  # Mapped files keep their space.
    free = shutil.disk_usage(disk).free
    graph.compact(timedelta(0))
    assert shutil.disk_usage(disk).free - free > 4 * 4 * size
    assert_holds(graph, "dfghijkl", size=size)


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
