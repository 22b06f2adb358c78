"""Adding speech, captions and entities to stored media, from its payloads alone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from lance_mmkg.errors import MediaError
from lance_mmkg.knowledge.captions import Captioner, keyframe
from lance_mmkg.knowledge.entities import EntityLinks
from lance_mmkg.knowledge.nodes import Span, sound_node, speech_edges
from lance_mmkg.knowledge.speech import transcribe
from lance_mmkg.knowledge.stored import Node, StoredAsset, stored_assets
from lance_mmkg.knowledge.texts import add_text_vectors, sentence_model_of
from lance_mmkg.media.sound import SAMPLE_RATE, SoundReader, read_channels
from lance_mmkg.media.source import Source
from lance_mmkg.models import DEFAULT_SPEECH_MODEL
from lance_mmkg.models.whisper import language_code
from lance_mmkg.store import SEMANTIC_EDGES, GraphStore, Transaction

_LONGEST_GAP_SECONDS = 1


@dataclass
class EnrichReport:
    """How much was added, and a message for each asset that could not be done in full."""

    speech_segments: int = 0
    captions: int = 0
    entity_links: int = 0
    text_vectors: int = 0
    errors: tuple[str, ...] = ()


def enrich(
    graph: GraphStore,
    speech: bool,
    captions: bool,
    entities: bool,
    video_ids: Sequence[str] | None,
    speech_model: str | None,
    language: str | None,
    on_asset: Callable[[str], None] | None,
) -> EnrichReport:
    """Add what is asked for and missing, in one commit for each asset."""
    model, language = speech_model or DEFAULT_SPEECH_MODEL, language_code(language)
    graph.refresh()
    base = graph.snapshot()
    described = base.assets().select(["id", "name", "source_url"]).to_pylist()
    assets = {row["id"]: row for row in described}
    chosen = None if video_ids is None else [base.resolve_asset(id_) for id_ in video_ids]
    report = EnrichReport()
    for asset in stored_assets(base, chosen):
        about = assets.get(asset.id, {"name": asset.id or "nodes without an asset"})
        if on_asset:
            on_asset(about["name"])
        captioner = Captioner()
        links_before = graph.table(SEMANTIC_EDGES).count_rows()
        try:
            with graph.transaction(text_model=sentence_model_of(graph).name) as transaction:
                said, captioned = {}, {}
                if speech:
                    url = about.get("source_url")
                    said = _add_speech(base, asset, url, model, language, transaction)
                if captions:
                    for frame in _uncaptioned(asset):
                        if text := captioner.caption(_payload(base, frame)):
                            captioned[frame.id] = text
                    transaction.set_text(captioned)
                if entities:
                    transaction.link(*_find_entities(base, asset, said).tables())
                texts = _unembedded(asset) | said | captioned
                add_text_vectors(transaction, texts, asset.id)
        except MediaError as error:
            report.errors += (f"{about['name']}: {error}",)
            continue
        report.errors += tuple(f"{about['name']}: {loss}" for loss in captioner.losses())
        report.speech_segments += len(said)
        report.captions += len(captioned)
        report.text_vectors += len(texts)
        report.entity_links += graph.table(SEMANTIC_EDGES).count_rows() - links_before
    return report


def _add_speech(
    graph: GraphStore,
    asset: StoredAsset,
    url: str | None,
    model: str,
    language: str | None,
    transaction: Transaction,
) -> dict[str, str]:
    """Transcribe an asset that has no transcript, and give the new nodes' texts by id."""
    transcribed = any(node.type == "AUDIO_SEGMENT" and node.text for node in asset.nodes)
    # Nodes without an asset share no timeline.
    if transcribed or asset.id is None:
        return {}
    clips = asset.playable("VIDEO_CLIP")
    texts, spans = {}, []
    for run in _runs(clips or asset.playable("AUDIO_SEGMENT")):
        for utterance in transcribe(_sound(graph, run), model, run[0].start, language):
            node = sound_node(asset.id, url, utterance)
            transaction.append([node])
            texts[node["id"]] = utterance.text
            spans.append(Span(node["id"], utterance.start, utterance.end))
    edges = speech_edges(spans, [Span(clip.id, clip.start, clip.end) for clip in clips])
    transaction.append(temporal_edges=edges or None)
    return texts


def _runs(nodes: Sequence[Node]) -> list[list[Node]]:
    """Nodes that follow on from each other. Appended ones may be hours or years apart."""
    runs: list[list[Node]] = []
    for node in nodes:
        if not runs or node.start - runs[-1][-1].end > _LONGEST_GAP_SECONDS:
            runs.append([])
        runs[-1].append(node)
    return runs


def _sound(graph: GraphStore, run: Sequence[Node]) -> Iterator[np.ndarray]:
    """The nodes' channels, each node placed by its own times so that no drift adds up."""
    position = 0
    for node in run:
        start, end = (round((time - run[0].start) * SAMPLE_RATE) for time in (node.start, node.end))
        sound = SoundReader(read_channels(Source(_payload(graph, node))))
        samples = sound.read_until((end - start) / SAMPLE_RATE, pad=False)
        samples = samples[:, max(position - start, 0) :]
        yield np.zeros((len(samples), max(start - position, 0)), np.float32)
        yield samples
        position = max(start, position) + samples.shape[1]


def _uncaptioned(asset: StoredAsset) -> list[Node]:
    return [keyframe(frames) for frames in asset.scenes() if not any(f.text for f in frames)]


def _find_entities(graph: GraphStore, asset: StoredAsset, said: Mapping[str, str]) -> EntityLinks:
    links = EntityLinks()
    for frames in asset.scenes():
        if not any(frame.has_entities for frame in frames):
            links.add_pictures([(f.id, _payload(graph, f)) for f in frames], frames[0].clip_id)
    for node in asset.nodes:
        if node.type == "AUDIO_SEGMENT" and node.text and not node.has_entities:
            links.add_speech(node.id, node.text)
    for node_id, text in said.items():
        links.add_speech(node_id, text)
    return links


def _unembedded(asset: StoredAsset) -> dict[str, str]:
    return {node.id: node.text for node in asset.nodes if node.text and not node.has_text_vector}


def _payload(graph: GraphStore, node: Node) -> bytes:
    return graph.payloads([node.id])[0] or b""
