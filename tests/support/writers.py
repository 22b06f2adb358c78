"""Writers in other processes, which can be killed at a chosen step."""

import multiprocessing
import os
import resource
import shutil
import signal
from datetime import timedelta
from itertools import count

import lance
from lance.dataset import Tags
from lance_mmkg.store import DuplicateAssetError, GraphStore
from lance_mmkg.store.location import Location
from support.rows import DIM, asset

# Children are forked from a server that has imported Lance and never used it: quick and safe.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["lance_mmkg.store", "pandas"])

STEPS = [
    (lance.LanceDataset, "commit"),
    (lance.LanceDataset, "restore"),
    (lance.LanceDataset, "cleanup_old_versions"),
    (Tags, "create"),
    (Location, "flush"),
    (Location, "write"),
]


def killed_at(step, work, *arguments):
    """Run `work` and SIGKILL it after that many writes. False if it finished first."""
    process = processes.Process(target=_die_at, args=(step, work, arguments))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def crashed_copies(graph, work, *arguments, least_steps=10):
    """For each step of `work`, a copy of the graph whose writer was killed there."""
    for step in count(1):
        uri = shutil.copytree(graph.uri, f"{graph.uri}-{step}")
        if not killed_at(step, work, uri, *arguments):
            assert step > least_steps
            return
        yield type(graph).open(uri)


def _die_at(step, work, arguments):
    steps = count(1)

    def fatal(write):
        def wrapper(*args, **kwargs):
            result = write(*args, **kwargs)
            is_idle = isinstance(args[-1], list | set) and not args[-1]
            if not is_idle and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return wrapper

    for owner, name in STEPS:
        setattr(owner, name, fatal(getattr(owner, name)))
    work(*arguments)


def create(uri):
    GraphStore.create(uri, DIM)


def append(uri, name, options=None):
    GraphStore.open(uri, storage_options=options).append(**asset(name))


def append_long(uri, name):
    GraphStore.open(uri).append(**asset(name, frames=300, size=10))


def remove(uri, name):
    GraphStore.open(uri).remove(name)


def compact(uri):
    GraphStore.open(uri).compact(timedelta(0))


def name_person(uri):
    GraphStore.open(uri).append(entities=[{"id": "new", "type": "PERSON", "name": "New"}])


def correct(uri, options=None):
    """Every kind of edit, on a graph from `support.company`."""
    with GraphStore.open(uri, storage_options=options).transaction() as writes:
        writes.add_types(["PRODUCT"])
        writes.update("MediaNodes", [{"id": "a-f0", "text": "new", "end_time": 1}])
        writes.unlink([{"source_id": "a", "target_id": "budget", "type": "ABOUT"}])
        writes.merge("ada", "ada-2")
        writes.delete(["a-f1"])
        writes.drop_columns("SemanticEdges", "since")


def repair(uri):
    GraphStore.open(uri).check(repair=True)


def append_all(uri, names, options=None):
    """Give the names that this writer was first to store."""
    graph = GraphStore.create(uri, DIM, exist_ok=True, storage_options=options)
    stored = []
    for name in names:
        try:
            graph.append(**asset(name))
            stored.append(name)
        except DuplicateAssetError:
            pass
    return stored


def append_with_small_files(uri, name, limit):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    GraphStore.open(uri).append(**asset(name, size=limit))


def stage(uri, name):
    transaction = GraphStore.open(uri).transaction()
    transaction.append(**asset(name, size=20_000))
    return transaction.stage()
