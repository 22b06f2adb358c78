"""Looking at, and damaging, the files of a local graph."""

from pathlib import Path

from lance_mmkg.store.checksums import fragment_files, fragments_of
from lance_mmkg.store.manifests import manifest_path
from lance_mmkg.store.schema import TABLES


def all_files(graph):
    return sorted(path for path in Path(graph.uri).rglob("*") if path.is_file())


def files_holding(graph, content):
    return [path for path in all_files(graph) if content in path.read_bytes()]


def data_files(graph, name):
    """The data and deletion files of a table at the handle's version."""
    paths = fragment_files(fragments_of(graph.table(name)))
    return [Path(graph.uri, f"{name}.lance", path) for path in paths]


def manifest(graph, name, version=None):
    version = version or (graph.version if name == "_graph" else graph.table(name).version)
    return Path(graph.uri, f"{name}.lance", manifest_path(version))


def flip(file, at):
    """Change one bit, at an offset or at the start of some bytes."""
    content = bytearray(file.read_bytes())
    content[content.index(at) if isinstance(at, bytes) else at] ^= 0x10
    file.write_bytes(content)


def contents(graph):
    """Every row of every table, in order, with its payload."""
    return {
        name: graph.table(name).to_table(blob_handling="all_binary").to_pylist() for name in TABLES
    }
