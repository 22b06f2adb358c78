"""`mmkg link`."""

from lance_mmkg.cli.common import GraphArgument, JsonOption, StorageOptions, open_graph
from lance_mmkg.cli.editing import (
    SetOptions,
    SourceArgument,
    TargetArgument,
    TypeArgument,
    parse_values,
)
from lance_mmkg.cli.output import print_commit


def link(
    graph: GraphArgument,
    source: SourceArgument,
    edge_type: TypeArgument,
    target: TargetArgument,
    values: SetOptions = None,
    as_json: JsonOption = False,
    storage_option: StorageOptions = None,
) -> None:
    """Add a semantic edge, unless the graph has it."""
    library = open_graph(graph, storage_option)
    edge = parse_values(library, "SemanticEdges", values)
    edge |= {"source_id": source, "target_id": target, "type": edge_type}
    with library.transaction() as transaction:
        transaction.link(semantic_edges=[edge])
    print_commit(transaction.version, f"linked {source} to {target}", as_json)
