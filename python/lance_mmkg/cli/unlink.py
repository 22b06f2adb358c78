"""`mmkg unlink`."""

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.editing import SourceArgument, TargetArgument, TypeArgument
from lance_mmkg.cli.output import print_commit


def unlink(
    graph: GraphArgument,
    source: SourceArgument,
    edge_type: TypeArgument,
    target: TargetArgument,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Delete an edge."""
    edge = {"source_id": source, "target_id": target, "type": edge_type}
    version = open_graph(graph, storage_option).unlink([edge])
    print_commit(version, f"unlinked {source} from {target}", as_json)
