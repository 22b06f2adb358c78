"""`MediaGraph`: the store, with the operations that are built on it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from lance_mmkg.errors import InvalidInputError, StoreError, needs_extra
from lance_mmkg.knowledge.search_models import GraphModels
from lance_mmkg.models import DEFAULT_PICTURE_MODEL, picture_model
from lance_mmkg.notebook import Moments, Shown, show
from lance_mmkg.store import CompactReport, GraphStore, Transaction
from lance_mmkg.store.graph_store import DEFAULT_KEEP
from lance_mmkg.store.ids import Id
from lance_mmkg.store.inspection import Verifier
from lance_mmkg.store.location import Location, Uri
from lance_mmkg.store.reader import NamedEmbedder

if TYPE_CHECKING:
    from os import PathLike

    import pyarrow as pa

    from lance_mmkg.agent import Answer, Step
    from lance_mmkg.enrichers.later import EnrichReport
    from lance_mmkg.ingest.reembed import ReembedReport
    from lance_mmkg.knowledge.choosing import Choice
    from lance_mmkg.knowledge.tag import TagReport, Untagging
    from lance_mmkg.models import ChatModel
    from lance_mmkg.people.listing import Person
    from lance_mmkg.query import QueryOptions
    from lance_mmkg.search import Moment, Query
    from lance_mmkg.supercut import Part, Supercut


class MediaTransaction(Transaction):
    """A transaction that can also choose media as `tag` does."""

    _graph: "MediaGraph"

    def untag(
        self,
        name: str,
        type: str | None = None,
        *,
        node_ids: Sequence[Id] | None = None,
        video_id: Id | None = None,
        start: float | None = None,
        end: float | None = None,
        like: bytes | Path | None = None,
        threshold: float | None = None,
    ) -> None:
        """As `MediaGraph.untag`. It chooses among the nodes that are stored already."""
        from lance_mmkg.knowledge.choosing import Choice

        self._untag(name, type, Choice(node_ids, video_id, start, end, like, threshold))

    def _untag(self, name: str, type: str | None, choice: "Choice") -> "Untagging":
        from lance_mmkg.knowledge.tag import Untagging

        graph = self._graph.snapshot()
        graph.refresh()
        with graph._explaining():
            self._add(step := Untagging(graph, name, type, choice))
        return step


class MediaGraph(GraphStore):
    """A media library: graph, vectors and media bytes in one Lance folder.

    Start with `MediaGraph.create` or `MediaGraph.open`.
    """

    _search_models = GraphModels  # type: ignore[assignment]

    @staticmethod
    def _picture_model(name: str | None) -> NamedEmbedder:
        return picture_model(name or DEFAULT_PICTURE_MODEL)

    @staticmethod
    def _payload_verifier() -> Verifier:
        with needs_extra("ingest"):
            from lance_mmkg.media.payloads import verify_payload
        return verify_payload

    def transaction(
        self, *, model: str | None = None, text_model: str | None = None
    ) -> MediaTransaction:
        """Start a write of any size, in bounded memory, that ends in one commit."""
        transaction = self._begin(MediaTransaction, model, text_model)
        transaction._graph = self
        return transaction

    def delete(self, node_ids: Id | Iterable[Id], *, table: str | None = None) -> int:
        """Delete media nodes, entities or assets, with their edges. An asset takes its media along.

        Name the `table` where nodes of different tables share an id. Raises `NotFoundError` for an
        unknown id. Conversations that drew on the nodes are erased, and `compact` frees the bytes.
        """
        from lance_mmkg.agent.conversations import forget_removed

        version = super().delete(node_ids, table=table)
        forget_removed(self, unsourced=False)
        return version

    def __copy__(self) -> Self:
        """A copy shares what is loaded. Without this, it would be made as a pickle is."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __reduce__(self) -> tuple[Callable[..., Self], tuple]:
        """A pickle holds no rows, only what it takes to open this version again."""
        reopen = partial(
            self._reopen,
            uri=self.uri,
            version=self.version,
            graph_id=self.id,
            storage_options=self.storage_options,
            embedder=self._embedder,
            hides_paths=self._hides_paths,
        )
        return reopen, ()

    @classmethod
    def _reopen(
        cls,
        uri: str,
        version: int,
        graph_id: str,
        storage_options: Mapping[str, str] | None,
        embedder: NamedEmbedder | None,
        hides_paths: bool,
    ) -> Self:
        graph = cls.open(uri, version, storage_options=storage_options)
        if graph.id != graph_id:
            raise StoreError(f"{uri} now holds another graph than the one that was pickled")
        graph._embedder, graph._hides_paths = embedder, hides_paths
        return graph

    def remove(self, *assets: Id) -> int:
        """Remove assets, by id or name, and the conversations that drew on them.

        `compact` frees the bytes.
        """
        from lance_mmkg.agent.conversations import forget_removed

        version = super().remove(*assets)
        forget_removed(self, unsourced=True)
        return version

    def compact(self, keep: timedelta = DEFAULT_KEEP) -> CompactReport:
        """Merge small files, refresh the index, and retire versions replaced over `keep` ago.

        A reader of a retired version gets `VersionRetiredError`. What conversations quote of
        removed text is erased too.
        """
        from lance_mmkg.agent.conversations import forget_removed

        report = super().compact(keep)
        forget_removed(self, unsourced=not keep)
        return report

    def backup(self, uri: Uri, *, storage_options: Mapping[str, str] | None = None) -> int:
        """Copy this version to a new folder or address, as a graph of its own. Give its number.

        Others may write and compact meanwhile. If the version has been retired, the latest is
        copied. `storage_options` are those of the copy, by default the graph's own. A local copy
        also gets the conversations in the graph's folder.
        """
        from lance_mmkg.agent.conversations import copy_conversations

        version = super().backup(uri, storage_options=storage_options)
        if folder := Location(uri, None).folder:
            copy_conversations(self, folder)
        return version

    def search(
        self,
        query: "Query",
        top_k: int = 5,
        include_visual: bool = True,
        include_audio: bool = True,
        video_ids: Sequence[str] | None = None,
        entities: Sequence[Id] | None = None,
    ) -> "list[Moment]":
        """The moments that best match a text, or a picture's bytes or `Path`, best first.

        Visual moments come from pictures and captions, and audio ones from speech. `video_ids`
        takes asset ids or file names. `entities` takes ids or names, and keeps what is linked to
        any of them, as a name in the text does. Filters apply before the best `top_k` are chosen.
        """
        from lance_mmkg.search import search

        with self._explaining():
            return Moments.of(
                search(self, query, top_k, include_visual, include_audio, video_ids, entities), self
            )

    def show(
        self,
        query: "str | pa.Table",
        params: Mapping[str, Any] | None = None,
        *,
        limit: int = 20,
        **options: "Unpack[QueryOptions]",
    ) -> Shown:
        """For a notebook: the first rows of a Cypher query or its result, with their media."""
        if limit < 1:
            raise InvalidInputError(f"limit is {limit}; the least is 1")
        graph = self.snapshot()
        if not isinstance(query, str):
            return show(graph, query, limit)
        with graph.stream(query, params, **options) as batches:
            return show(graph, batches, limit)

    def supercut(self, parts: "Part | Iterable[Part]", path: "str | PathLike[str]") -> "Supercut":
        """Join moments and nodes, in the order given, into an MP4 file or an `.otio` timeline.

        A `Moment` or a `Span` plays its own times. A node's id plays it whole, and a frame or a
        speech segment stands for its clips. A film is made from stored bytes alone, and a timeline
        points at the original files.
        """
        from lance_mmkg.supercut import supercut

        with self._explaining():
            return supercut(self, parts, path)

    def ask(
        self,
        question: str,
        session_id: str | None = None,
        video_ids: Sequence[str] | None = None,
        *,
        model: "ChatModel | None" = None,
        out: "str | PathLike[str] | None" = ".",
    ) -> "Answer":
        """Answer a question from the library, with its sources.

        An earlier answer's `session_id` continues that conversation. `model` replaces the chat
        model that LLM_PROVIDER names. A supercut that is asked for goes into the folder `out`,
        and with None it is only planned. Raises `ModelError` if the model cannot be reached.
        """
        *_, answer = self.ask_stream(question, session_id, video_ids, model=model, out=out)
        return cast("Answer", answer)

    def ask_stream(
        self,
        question: str,
        session_id: str | None = None,
        video_ids: Sequence[str] | None = None,
        *,
        model: "ChatModel | None" = None,
        out: "str | PathLike[str] | None" = ".",
    ) -> "Iterator[Step | Answer]":
        """As `ask`, giving each `Step` as it is done and the `Answer` last."""
        from lance_mmkg.agent import Answer, ask_stream

        with self._explaining():
            steps = ask_stream(self, question, session_id, video_ids, model, out)
        explaining = self._explaining()

        def explained() -> "Iterator[Step | Answer]":
            with explaining:
                for step in steps:
                    if isinstance(step, Answer):
                        step = replace(step, sources=Moments.of(step.sources, self))
                    yield step

        return explained()

    def enrich(
        self,
        *,
        video_ids: Sequence[str] | None = None,
        speech_model: str | None = None,
        sound_model: str | None = None,
        language: str | None = None,
        on_asset: Callable[[str], None] | None = None,
        **enrichers: bool,
    ) -> "EnrichReport":
        """Run the enrichers that are named, as in `speech=True`, on stored assets that lack them.

        They are `subtitles`, `speech`, `sounds`, `people`, `ocr`, `captions`, `entities` and those
        that you register. Each asset is one commit. Stored text that lacks its sentence vector
        always gets one. `on_asset` is called with each asset's name as work on it starts.
        `language`, such as "fr", is detected if left out.
        """
        with needs_extra("ingest"):
            from lance_mmkg.enrichers.later import enrich
            from lance_mmkg.enrichers.registry import choose

        chosen = choose(enrichers, speech_model, sound_model, language, with_defaults=False)
        with self._explaining():
            return enrich(self, chosen, video_ids, on_asset)

    def transcript(self, video_id: Id, format: str = "srt") -> str:
        """What is said in an asset, by id or name, as "srt", "vtt" or "txt", with speakers."""
        from lance_mmkg.transcript import transcript

        return transcript(self, video_id, format)

    def reembed(
        self,
        model: str | None = None,
        *,
        embedder: NamedEmbedder | None = None,
        text_only: bool = False,
        discard: bool = False,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> "ReembedReport":
        """Make every vector again from the stored payloads and text, and commit them at once.

        The models are the defaults, or for pictures a `model` or `embedder` as in `create`.
        `text_only` leaves the embeddings of pictures alone. An embedding with no readable picture
        behind it raises `InvalidInputError`, unless `discard` lets it go. `on_progress` is called
        with the number of pictures done and their total. An interrupted run keeps its work.
        """
        with needs_extra("ingest"):
            from lance_mmkg.ingest.reembed import reembed

        if sum(map(bool, (model, embedder, text_only))) > 1:
            raise InvalidInputError("give only one of a model, an embedder and text only")
        pictures = None if text_only else embedder or picture_model(model or DEFAULT_PICTURE_MODEL)
        with self._reading() as base:
            self._writable(base)
        with self._explaining():
            report = reembed(self, self._commit, pictures, discard, on_progress)
        self._embedder = embedder or self._embedder
        if pictures and report.embeddings and self._view.snapshot.record.index:
            report.version = self.index()
        return report

    def people(self) -> "list[Person]":
        """The people who are seen or heard, with for how long, the most present first."""
        from lance_mmkg.people.listing import people

        return people(self.snapshot())

    def portrait(self, person: Id) -> bytes:
        """A square JPEG of the clearest face of a person, given by id or name."""
        from lance_mmkg.people.listing import portrait

        graph = self.snapshot()
        with self._explaining():
            return portrait(graph, graph.resolve_entity(person))

    def name_person(self, person: Id, name: str) -> str:
        """Name a person, given by id or name, everywhere. Gives the person's id from then on.

        If another person has that name, the two are merged.
        """
        from lance_mmkg.knowledge.tag import name_person

        self.refresh()
        return name_person(self, person, name)

    def tag(
        self,
        name: str,
        type: str = "PERSON",
        *,
        node_ids: Sequence[Id] | None = None,
        video_id: Id | None = None,
        start: float | None = None,
        end: float | None = None,
        like: bytes | Path | None = None,
        threshold: float | None = None,
    ) -> "TagReport":
        """Name a `PERSON`, or an entity of any other type, on media. A frame's clip is tagged too.

        Choose `node_ids`; or a `video_id`, from `start` to `end` seconds if given; or the frames
        whose cosine to the picture `like` reaches `threshold` (0.8), within such a range if given.
        A person is matched by face (0.42), which outside a range names the unnamed people with it.
        Raises `NotFoundError` if that chooses nothing.
        """
        from lance_mmkg.knowledge.choosing import Choice
        from lance_mmkg.knowledge.tag import tag

        self.refresh()
        choice = Choice(node_ids, video_id, start, end, like, threshold)
        with self._explaining():
            return tag(self, self._view.snapshot.record.types, name, type, choice)

    def untag(
        self,
        name: str,
        type: str | None = None,
        *,
        node_ids: Sequence[Id] | None = None,
        video_id: Id | None = None,
        start: float | None = None,
        end: float | None = None,
        like: bytes | Path | None = None,
        threshold: float | None = None,
    ) -> "TagReport":
        """Take a name off the media that `tag` would choose, whoever put it there.

        A clip keeps it while one of its other frames has it. The entity itself stays. Raises
        `NotFoundError` if no entity has the name, of that `type` if one is given.
        """
        from lance_mmkg.knowledge.choosing import Choice

        with self.transaction() as transaction:
            step = transaction._untag(
                name, type, Choice(node_ids, video_id, start, end, like, threshold)
            )
        return step.report
