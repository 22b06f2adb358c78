"""The entities that a query names, and the media that are linked to them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from lance_mmkg.errors import NotFoundError
from lance_mmkg.query.search_models import RunQuery
from lance_mmkg.search.words import UNSPACED, stems
from lance_mmkg.store.ids import Id, as_ids
from lance_mmkg.store.schema import TAG_ORIGIN

_WORD = re.compile(rf"[{UNSPACED}]|((?:(?![{UNSPACED}])[\w\u0300-\u036f])+)(?:'s\b)?")
_ARTICLES = frozenset({"a", "an", "the"})
_JOINERS = frozenset({"and", "or", "with", "of", "by", "is", "are", "was", "does", "did"})

_CANDIDATES = """
    MATCH (e:Entity) WHERE text_match(e, $words) > 0
    RETURN e.id AS id, e.name AS name, e:Person AS is_person
    ORDER BY text_match(e, $words) DESC, id LIMIT 256"""
_LINKS = """
    MATCH (e:Entity)-[r]-(n:Media) WHERE e.id IN $entities
    RETURN n.id AS id, id(n) AS node, n:AudioSegment AS is_sound,
           type(r) = 'MENTIONED' AND coalesce(r.origin, '') <> $tagged AS is_mention
    UNION ALL
    MATCH (e:Entity)--(a) WHERE e.id IN $entities AND a:Asset MATCH (n:Media {asset_id: a.id})
    RETURN n.id AS id, id(n) AS node, n:AudioSegment AS is_sound, false AS is_mention"""


@dataclass(frozen=True)
class Naming:
    """What a query says of entities."""

    entity_ids: tuple[str, ...] = ()
    rest: str = ""
    """What it asks of them. It is empty if it asks for the entities themselves."""
    is_proper: bool = False
    """Whether they have names of their own, which no picture model can know, unlike "car"."""
    is_in_topic: bool = False
    """False where the name only says who speaks, as in "What did Ada say about taxes?"."""


class _Word(NamedTuple):
    folded: str
    start: int
    end: int
    is_lower: bool


class _Entity(NamedTuple):
    id: str
    name: str
    is_person: bool

    @property
    def is_proper(self) -> bool:
        return not self.name.islower() or (self.is_person and self.name != "person")


def read_names(run: RunQuery, query: str, topic: str) -> Naming:
    """Find the entities that are a query's whole topic, or else the proper names in the query."""
    if not (entities := _candidates(run, query)):
        return Naming()
    bare = _bare(topic)
    if same := [entity for entity in entities if bare and _is_called(entity, bare)]:
        return Naming(tuple(e.id for e in same), "", any(e.is_proper for e in same), True)
    proper = [entity for entity in entities if entity.is_proper]
    for text in (topic, query) if proper else ():
        if found := _mentions(proper, text):
            ids = tuple(id_ for ids in found.values() for id_ in ids)
            is_in_topic = text == topic
            return Naming(ids, _without(text, found) if is_in_topic else topic, True, is_in_topic)
    return Naming()


def linked_media(run: RunQuery, entity_ids: Sequence[str]) -> pa.Table:
    """The media that have an edge to any of some entities, or whose asset has one.

    A row has `id`, `node` as Cypher's `id` gives it, `is_sound`, and `is_mention` if the name is
    only said there.
    """
    return run(_LINKS, {"entities": list(entity_ids), "tagged": TAG_ORIGIN})


def resolve_entities(run: RunQuery, wanted: Id | Sequence[Id]) -> list[str]:
    """The ids of the entities that a filter gives by id, or by name in any case."""
    found: list[str] = []
    for given in as_ids(wanted):
        ids = run("MATCH (e:Entity {id: $id}) RETURN e.id AS id", {"id": given})["id"].to_pylist()
        alike = [] if ids else _candidates(run, given)
        ids += [entity.id for entity in alike if _folded(entity.name) == _folded(given)]
        if not ids:
            hint = f"; did you mean {alike[0].name!r}?" if alike else ""
            raise NotFoundError(f"no entity has the id or name {given!r}{hint}")
        found += ids
    return found


def _candidates(run: RunQuery, text: str) -> list[_Entity]:
    """The entities that share a word with a text, the closest first."""
    # In quotes, even "Will" counts as a word.
    words = " ".join(f'"{word}"' for word in _folded(text))
    return [_Entity(**row) for row in run(_CANDIDATES, {"words": words}).to_pylist()]


def _words(text: str) -> list[_Word]:
    def word(match: re.Match[str]) -> _Word:
        spelled = match[1] or match[0]
        return _Word(_fold(spelled), *match.span(), spelled.islower())

    return [word(match) for match in _WORD.finditer(text.replace("\u2019", "'"))]


def _fold(word: str) -> str:
    if word.isascii():
        return word.lower()
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", word.casefold()))
    return unicodedata.normalize("NFC", bare)


def _folded(text: str) -> list[str]:
    return [word.folded for word in _words(text)]


def _bare(text: str) -> list[str]:
    words = _folded(text)
    return words[1:] if len(words) > 1 and words[0] in _ARTICLES else words


def _is_called(entity: _Entity, topic: list[str]) -> bool:
    """The object "car" is also called "cars", but Williams is not William."""
    name = _bare(entity.name)
    if entity.is_proper or name == topic:
        return name == topic
    own, asked = (stems(" ".join(words), keep_stop_words=True) for words in (name, topic))
    return own == asked


def _mentions(entities: Sequence[_Entity], text: str) -> dict[tuple[int, int], list[str]]:
    """The entities that each stretch of a text names. A longer name wins, and then a whole one."""
    words, found = _words(text), []
    for entity in entities:
        for name, is_part in _forms(entity):
            folded = [word.folded for word in name]
            found += [
                (-len(name), is_part, words[at].start, words[at + len(name) - 1].end, entity.id)
                for at in range(len(words))
                if [word.folded for word in words[at : at + len(name)]] == folded
                and (len(name) > 1 or _stands_as_name(entity, words, at, is_part))
            ]
    best: dict[tuple[int, int], tuple[bool, list[str]]] = {}
    for _, is_part, start, end, id_ in sorted(found):
        if not any(start < other[1] and other[0] < end for other in best):
            best[start, end] = is_part, []
        if (start, end) in best and best[start, end][0] == is_part:
            best[start, end][1].append(id_)
    return {span: ids for span, (_, ids) in best.items()}


def _forms(entity: _Entity) -> Iterator[tuple[list[_Word], bool]]:
    """A name, and for a person the first and last of two or three, each marked as a part."""
    if name := _words(entity.name):
        yield name, False
    is_spelled_out = all(map(str.istitle, entity.name.split())) and name[0].folded not in _ARTICLES
    if entity.is_person and len(name) in (2, 3) and is_spelled_out:
        yield from (([word], True) for word in (name[0], name[-1]) if len(word.folded) > 1)


def _stands_as_name(entity: _Entity, words: list[_Word], at: int, is_part: bool) -> bool:
    """Whether one word is meant as a name. "A red rose" is not about Rose."""
    if len(words) == 1 or entity.name.isupper():
        return True
    if not words[at].is_lower:
        # One character of a script without spaces is mostly part of another word.
        return len(words[at].folded) > 1
    return not is_part and (at == 0 or words[at - 1].folded in _JOINERS)


def _without(text: str, spans: dict[tuple[int, int], list[str]]) -> str:
    """A text less some names, and the small words that held them in place."""
    for start, end in sorted(spans, reverse=True):
        before = text[:start].split()
        while before and before[-1].lower() in _ARTICLES | _JOINERS:
            before.pop()
        text = f"{' '.join(before)} {text[end:]}"
    rest = text.strip(" ,:").split()
    while rest and rest[0].lower() in _JOINERS:
        del rest[0]
    return " ".join(rest) if stems(" ".join(rest)) else ""
