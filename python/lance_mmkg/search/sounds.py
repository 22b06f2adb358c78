"""The sounds that a query asks for, in everyday words.

They are listed, since a sentence model puts "smiling" nearer to laughter than the French "rires".
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from lance_mmkg.query.search_models import RunQuery
from lance_mmkg.search.names import Naming
from lance_mmkg.search.wording import Wording
from lance_mmkg.search.words import keywords


class _Words(NamedTuple):
    """Regular expressions for whole words, in lower case and without accents."""

    plain: str
    """They mean the sound even beside a few other words."""
    loose: str
    """They mean it when the query asks for nothing else: "music" does, "the music industry" not."""


_SOUNDS = {
    "laughter": _Words(
        r"laugh\w*|chuckl\w+|giggl\w+|guffaw\w*|sn[ia](?:gg|ck)er(?:ing|ed)|cackl\w+|rires?|rient"
        r"|gelachter|lachen|lacht|risas?|risadas?|risat[ae]|carcajadas?|gelach|smiech"
        r"|смех\w*|сме[её]тся|смеются|хохот\w*|ضحك|الضحك|笑声|笑聲|大笑|笑い声?|웃음\w*",
        r"funn\w+|hilari\w+|humou?r\w*|amusing|comic\w*|jok(?:e|es|ing)|(?:ha){2,}|ha|lol|crack\w*"
        r"|droles?|lustig\w*|gracios\w+|engracad\w+|divertent[ei]|смешн\w+|笑|搞笑",
    ),
    "applause": _Words(
        r"applau\w+|clap(?:s|ped|ping)?|ovations?|apla?u[sd]\w+|beifall|klatschen|oklaski"
        r"|аплоди\w+|تصفيق|التصفيق|掌声|掌聲|鼓掌|拍手|박수\w*",
        r"cheer(?:s|ed|ing)?",
    ),
    "music": _Words(
        r"soundtracks?|jingles?",
        r"music\w*|songs?|tunes?|melod\w+|sing(?:s|ing)?|instrumental|piano|guitar|musique|musik"
        r"|muziek|muzyka|chansons?|cancion\w*|lied(?:er)?|музык\w+|песн[яи]|(?:ال)?موسيقى"
        r"|音乐|音樂|音楽|歌曲?|음악",
    ),
}
_ANY = re.compile("|".join(part for words in _SOUNDS.values() for part in words))
_ASIDE = re.compile(
    r"people|every\w+|some\w*|any\w*|audience|crowd|room|all|best|most|really|loud\w*|big\w*|up"
    r"|moments?|moment[oie]s?|bits?|parts?|times?|scenes?|clips?|sounds?|noises?|audio|hear\w*"
    r"|play\w*|start\w*|background|intro|outro|theme|soft|live|supercut|моменты?"
)
_OTHER_WORDS = 3
_HEARS = re.compile(r"\b(?:hear|sound)", re.IGNORECASE)

_ALL = "MATCH (e:Sound) RETURN e.id AS id, e.name AS name"
_HEARD_IN = """
    UNWIND $ids AS id MATCH (:AudioSegment {id: id})-[:CONTAINS]->(e:Sound)
    RETURN DISTINCT e.name AS name ORDER BY name"""


def with_sounds(run: RunQuery, naming: Naming, query: str, wording: Wording) -> Naming:
    """What a query names, with the sounds that it means and without those that it only quotes."""
    if naming.is_proper or not (names := sounds_meant(wording.topic)):
        return naming
    ids = [row["id"] for row in run(_ALL, {}).to_pylist() if row["name"].lower() in names]
    others = [id_ for id_ in naming.entity_ids if id_ not in ids]
    if wording.asks_for_speech and not _HEARS.search(query):
        return replace(naming, entity_ids=tuple(others))
    return Naming((*others, *ids), is_in_topic=True) if ids else naming


def sounds_meant(topic: str) -> set[str]:
    """The names of the sounds that some words ask for."""
    folded = unicodedata.normalize("NFKD", topic.casefold())
    folded = unicodedata.normalize("NFC", re.sub("(?<=[a-z])[\u0300-\u036f]", "", folded))
    if not _ANY.search(folded):
        return set()
    found, loosely, others = set[str](), set[str](), 0
    for word in keywords(folded):
        plain = {name for name, words in _SOUNDS.items() if re.fullmatch(words.plain, word)}
        loose = {name for name, words in _SOUNDS.items() if re.fullmatch(words.loose, word)}
        found, loosely = found | plain, loosely | loose
        others += not (plain or loose or _ASIDE.fullmatch(word))
    return set() if others > _OTHER_WORDS else found if others else found | loosely


def describe_sounds(run: RunQuery, node_ids: Sequence[str]) -> str:
    """The sounds in some audio segments, as subtitles note them: "[laughter]"."""
    names = run(_HEARD_IN, {"ids": list(node_ids)})["name"].to_pylist()
    return " ".join(f"[{name}]" for name in names)
