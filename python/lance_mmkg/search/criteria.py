"""Reading a query for the engine, which then scores every node by it."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np
import pyarrow.compute as pc

from lance_mmkg.errors import InvalidInputError, ModelError
from lance_mmkg.models import SentenceModel
from lance_mmkg.models.framing import unframed
from lance_mmkg.models.siglip_checkpoints import SIGLIP, SIGLIP_2
from lance_mmkg.query.engine import Embedder
from lance_mmkg.query.search_models import Criteria, Prior, RunQuery
from lance_mmkg.search import relevance
from lance_mmkg.search.names import Naming, linked_media, read_names
from lance_mmkg.search.sounds import with_sounds
from lance_mmkg.search.wording import Wording, read_query
from lance_mmkg.search.words import keywords, turns_up_by_chance

MAX_QUERY_CHARS = 2_000

NO_PICTURE_MODEL = (
    "this graph has no picture model to search it with; open it with embedder= set to the model "
    "that made its vectors"
)

_NO_EVIDENCE = Prior(-inf)
_ANY_PICTURE = "MATCH (n:Frame|Clip) RETURN 1 LIMIT 1"
_BASELINE = "MATCH (n:Frame) WITH n LIMIT 1000 RETURN avg(visual_similarity(n, $text)) AS cosine"


def check_text(text: str) -> None:
    """Refuse a query or question that is blank, too long or not valid text."""
    if not text.strip():
        raise InvalidInputError("the query is empty")
    if len(text) > MAX_QUERY_CHARS:
        raise InvalidInputError(
            f"the query has {len(text):,} characters; the limit is {MAX_QUERY_CHARS:,}"
        )
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InvalidInputError(f"the query is not valid Unicode: {error.reason}") from None


@dataclass(frozen=True)
class _Request:
    """A query's wording, and what the graph knows of the names in it."""

    wording: Wording
    naming: Naming
    linked: np.ndarray | None = None
    is_seen: bool = False
    """Whether a proper name in it is linked to pictures, and so tells which pictures it means."""
    is_heard: bool = False
    """The same of sound, where the name is more than just said."""

    @classmethod
    def read(cls, run: RunQuery, text: str) -> "_Request":
        check_text(text)
        wording = read_query(text)
        naming = with_sounds(run, read_names(run, text, wording.topic), text, wording)
        if not naming.entity_ids:
            return cls(wording, naming)
        links = linked_media(run, naming.entity_ids)
        known = links["is_sound"].filter(pc.invert(links["is_mention"])).unique().to_pylist()
        seen, heard = (naming.is_proper and is_sound in known for is_sound in (False, True))
        return cls(wording, naming, links["node"].to_numpy().astype(np.uint64), seen, heard)

    def priors(self, shift: float, unlinked: float, *, counts_links: bool) -> tuple[Prior, Prior]:
        """For the nodes that are not linked to what it names, and for those that are."""
        if counts_links and not self.naming.rest:
            linked = Prior(shift + relevance.LINKED, shift + relevance.LINKED)
            return Prior(shift + unlinked), linked
        return Prior(shift + unlinked), Prior(shift)


def visual_criteria(
    run: RunQuery, model: Embedder | None, name: str | None, query: str | bytes
) -> Criteria:
    """How embeddings by the model of this `name` bear on a text or a picture."""
    if isinstance(query, bytes):
        if model is None:
            raise ModelError(NO_PICTURE_MODEL)
        is_default = name == SIGLIP_2.name
        scale = (relevance.PICTURE_TO_PICTURE_BY_OTHER_MODELS, relevance.PICTURE_TO_PICTURE)
        priors = (Prior(), Prior()), (_NO_EVIDENCE, _NO_EVIDENCE)
        return _comparing(Criteria(priors), model.embed_images([query])[0], scale[is_default])
    request = _Request.read(run, query)
    wording, rest = request.wording, request.naming.rest
    unlinked = 0.0
    if request.is_seen:
        unlinked = -inf if rest else relevance.UNLINKED
        wording = replace(wording, topic=rest or wording.topic)
    shift = wording.asks_for_speech * relevance.WRONG_MODALITY
    pictures = request.priors(shift, unlinked, counts_links=True)
    criteria = Criteria((pictures, (_NO_EVIDENCE, _NO_EVIDENCE)), request.linked)
    if model is None or not run(_ANY_PICTURE, {}).num_rows:
        return criteria
    return _comparing(criteria, *_picture_query(run, model, name, wording))


def text_criteria(run: RunQuery, model: SentenceModel | None, query: str) -> Criteria:
    """How texts and sounds bear on a query. There is no `model` where no node has text."""
    request = _Request.read(run, query)
    wording, naming = request.wording, request.naming
    # "What was said about Ada's talk?" does not ask what Ada says.
    is_spoken_of = naming.is_in_topic and wording.asks_for_speech
    by_speaker = request.is_heard and bool(naming.rest) and not is_spoken_of
    topic = naming.rest if by_speaker else wording.topic
    captions = request.priors(
        wording.asks_for_speech * relevance.WRONG_MODALITY,
        relevance.UNLINKED if naming.rest and (request.is_seen or by_speaker) else 0,
        counts_links=False,
    )
    sounds = request.priors(
        wording.asks_for_pictures * relevance.WRONG_MODALITY,
        -inf if by_speaker else 0,
        counts_links=True,
    )
    criteria = Criteria((captions, sounds), request.linked)
    if model is None:
        return criteria
    words = keywords(topic)
    criteria = criteria._replace(
        keywords=" ".join(words),
        keyword_weight=relevance.CHANCE_WORDS if all(map(turns_up_by_chance, words)) else 1,
        phrase=topic if len(words) > 1 else "",
    )
    vector = model.embed_query(topic)
    if not (length := np.linalg.norm(vector).item()):
        return criteria
    return _comparing(criteria, vector, relevance.TEXT_TO_TEXT[model.name].for_length(length))


def _comparing(criteria: Criteria, vector: np.ndarray, scale: relevance.Scale) -> Criteria:
    return criteria._replace(vector=np.array(vector, np.float32), **scale._asdict())


def _picture_query(
    run: RunQuery, model: Embedder, name: str | None, wording: Wording
) -> tuple[np.ndarray, relevance.Scale]:
    """The vector to compare pictures with, and what its cosines mean."""

    def embed(text: str) -> np.ndarray:
        # Picture models learn from captions, which say "a red car" and seldom "the red car".
        return model.embed_texts([text.removeprefix("the ")])[0]

    if name == SIGLIP_2.name:
        text = f"{wording.document} about {wording.topic}" if wording.document else wording.topic
        vector = unframed(SIGLIP_2.name, embed(text), keep_medium=wording.asks_for_medium)
        return vector, relevance.UNFRAMED_TEXT_TO_PICTURE.for_length(np.linalg.norm(vector).item())
    vector, scale = embed(wording.topic), relevance.TEXT_TO_PICTURE
    if name == SIGLIP.name:
        return vector, scale
    baseline = run(_BASELINE, {"text": relevance.NEUTRAL_TEXT})["cosine"][0].as_py()
    return vector, scale._replace(even=scale.even + (baseline or 0))
