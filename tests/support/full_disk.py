"""Writes to a graph on a small disk, with one more free page each time until they fit."""

import shutil
import sys
from datetime import timedelta
from itertools import count
from pathlib import Path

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


def main(disk):
    start = GraphStore.create(disk / "start", DIM)
    start.append(**asset("a"))
    start.append(**asset("b"))
    assert squeeze(disk, lambda graph: graph.append(**asset("c")), "ab", "abc") > 10
    assert squeeze(disk, lambda graph: graph.compact(timedelta(0)), "ab", "ab") == 0


if __name__ == "__main__":
    main(Path(sys.argv[1]))
