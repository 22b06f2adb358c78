"""Ingest on Ray: workers decode, embed and write fragments; the driver only commits."""

import logging
import os
import socket
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray

from lance_mmkg.errors import InvalidInputError, MediaError, MmkgError
from lance_mmkg.ingest.asset import commit_asset, stage_asset
from lance_mmkg.ingest.files import MediaFile, failure, name_as_text
from lance_mmkg.ingest.options import Options
from lance_mmkg.ingest.results import IngestResult
from lance_mmkg.store import GraphStore, Staged

# Files are committed in order, so that the graph is the one a single process would make. Workers
# run this far ahead, so that a long file holds up nobody.
_FILES_AHEAD = 4096
_RETRIES = 3
_CONNECT_SECONDS = 10


def ingest_on_cluster(
    graph: GraphStore,
    found: Iterable[Path | IngestResult],
    options: Options,
    address: str,
    resources: dict[str, float],
) -> Iterator[IngestResult]:
    """Ingest files as Ray tasks. The file of a worker that dies is started again elsewhere."""
    if resources["num_cpus"] <= 0 or resources["num_gpus"] < 0:
        raise InvalidInputError("a worker needs more than 0 CPUs, and 0 or more GPUs")
    # With max_calls=0 a worker is kept between files, and so are the models that it has loaded.
    task = ray.remote(max_retries=_RETRIES, max_calls=0, **resources)(_stage)
    pending: deque[tuple[Path, Any]] = deque()
    with connected(address):
        if address == "local":
            _require_resources(resources)
        try:
            for each in found:
                if isinstance(each, IngestResult):
                    yield each
                    continue
                place = type(graph), graph.uri, graph.storage_options, graph.embedder
                pending.append((each, task.remote(*place, each.absolute(), each, options)))
                if len(pending) > _FILES_AHEAD:
                    yield _commit(graph, *pending.popleft())
            while pending:
                yield _commit(graph, *pending.popleft())
        finally:
            for _, unwanted in pending:
                ray.cancel(unwanted)


@contextmanager
def connected(address: str, **settings: Any) -> Iterator[None]:
    """Join the cluster at an address, or start a "local" one, unless already in one."""
    if ray.is_initialized():
        yield
        return
    with _variable("RAY_USAGE_STATS_ENABLED", "0"):
        try:
            if address == "local":
                _start_on_loopback(settings)
            else:
                _require_listener(address)
                ray.init(address, logging_level=logging.ERROR, **settings)
        except (OSError, ValueError) as error:
            raise MmkgError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray would retry a mistyped address for many minutes."""
    if address != "auto":
        place = urlsplit(address if "://" in address else f"//{address}")
        if not place.port:
            raise ValueError('expected HOST:PORT, ray://HOST:PORT, "auto" or "local"')
        socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()


def _start_on_loopback(settings: dict[str, Any]) -> None:
    """Ray has no public setting for either half of this.

    On Linux it listens on the network, where anyone could run code on it. And its API server asks
    the cloud's metadata address where it is running, even with usage reporting and dashboard off.
    """
    from ray._private import node, ray_constants

    with (
        _variable("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0"),
        _attribute(ray_constants, "ENABLE_RAY_CLUSTER", False),
        _attribute(node.Node, "start_api_server", lambda *_, **__: None),
        warnings.catch_warnings(),
    ):
        # Ray forks only to run its own programs.
        warnings.filterwarnings("ignore", "lance is not fork-safe")
        ray.init("local", include_dashboard=False, logging_level=logging.ERROR, **settings)


@contextmanager
def _variable(name: str, value: str) -> Iterator[None]:
    before, os.environ[name] = os.environ.get(name), value
    try:
        yield
    finally:
        del os.environ[name]
        if before is not None:
            os.environ[name] = before


@contextmanager
def _attribute(owner: object, name: str, value: object) -> Iterator[None]:
    """Fails if there is no such attribute, so a Ray that has renamed it never starts."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def _require_resources(resources: dict[str, float]) -> None:
    """Ray would wait for ever for a machine that fits."""
    for kind in ("CPU", "GPU"):
        wanted, there = resources[f"num_{kind.lower()}s"], ray.cluster_resources().get(kind, 0)
        if wanted > there:
            raise InvalidInputError(f"a worker asks for {wanted:g} {kind}s, of {there:g} in all")


def _stage(
    kind: type[GraphStore],
    uri: str,
    storage_options: dict[str, str] | None,
    embedder: Any,
    path: Path,
    given: Path,
    options: Options,
) -> tuple[IngestResult, Staged | None]:
    try:
        file = replace(MediaFile.read(path), label=name_as_text(given))
        with kind.open(uri, embedder=embedder, storage_options=storage_options) as graph:
            return stage_asset(graph, file, options)
    except MediaError as error:
        return failure(given, error), None


def _commit(graph: GraphStore, path: Path, task: Any) -> IngestResult:
    try:
        return commit_asset(graph, *ray.get(task))
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
        return failure(path, f"{name_as_text(path)}: its worker died {_RETRIES + 1} times")
