"""`mmkg serve`."""

from typing import Annotated

import typer

from lance_mmkg.cli.common import (
    GraphArgument,
    LanguageOption,
    StorageOptions,
    open_graph,
    parse_pairs,
)
from lance_mmkg.cli.enricher_flags import SoundModelOption, SpeechModelOption, with_enricher_flags
from lance_mmkg.errors import StoreError


@with_enricher_flags(with_defaults=True)
def serve(
    graph: GraphArgument,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
    token: Annotated[
        str | None, typer.Option(envvar="MMKG_TOKEN", help="The secret that callers must send.")
    ] = None,
    create: Annotated[
        bool, typer.Option("--create", help="Start an empty graph if GRAPH does not exist.")
    ] = False,
    speech_model: SpeechModelOption = None,
    sound_model: SoundModelOption = None,
    language: LanguageOption = None,
    max_upload_mib: Annotated[int, typer.Option(min=1, help="The largest upload.")] = 8192,
    query_timeout: Annotated[
        float, typer.Option(min=0.001, help="The seconds that a Cypher query may run.")
    ] = 30,
    storage_option: StorageOptions = None,
    **enrichers: bool,
) -> None:
    """Serve the HTTP API and the web page. Enrichers run on uploads."""
    from lance_mmkg import server
    from lance_mmkg.graph import MediaGraph
    from lance_mmkg.ingest import MediaIngestor
    from lance_mmkg.server.limits import MIB

    if create:
        MediaGraph.create(graph, exist_ok=True, storage_options=parse_pairs(storage_option))
    try:
        library = open_graph(graph, storage_option)
    except StoreError as error:
        raise StoreError(f"{error} (to start a new graph, pass --create)") from error
    server.serve(
        library,
        host,
        port,
        token=token,
        limits=server.Limits(upload_bytes=max_upload_mib * MIB, query_seconds=query_timeout),
        ingestor=MediaIngestor(
            library,
            speech_model=speech_model,
            sound_model=sound_model,
            language=language,
            **enrichers,
        ),
    )
