"""The enrichers that ingest, `enrich`, the commands and the server offer."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import entry_points
from typing import TypeVar, get_args

from lance_mmkg.enrichers.captions import Captions
from lance_mmkg.enrichers.faces import Faces
from lance_mmkg.enrichers.names import Names
from lance_mmkg.enrichers.objects import Objects
from lance_mmkg.enrichers.protocol import Enricher, Input, Settings
from lance_mmkg.enrichers.screen_text import ScreenText
from lance_mmkg.enrichers.sounds import Sounds
from lance_mmkg.enrichers.speech import Speech
from lance_mmkg.enrichers.subtitles import Subtitles
from lance_mmkg.enrichers.voices import Voices
from lance_mmkg.errors import InvalidInputError
from lance_mmkg.models import DEFAULT_SOUND_MODEL, DEFAULT_SPEECH_MODEL
from lance_mmkg.models.whisper import language_code

E = TypeVar("E", bound=type[Enricher])

# They run in this order, and each sees the nodes that those before it have added.
_BUILT_IN: tuple[type[Enricher], ...] = (
    Subtitles,
    Speech,
    Faces,
    Voices,
    Sounds,
    Captions,
    ScreenText,
    Objects,
    Names,
)
_ARGUMENTS = ("graph", "paths", "model", "language", "video", "watch", "ray", "fps", "help", "json")
_ENTRY_POINTS = "lance_mmkg.enrichers"

_registered = {enricher.name: enricher for enricher in _BUILT_IN}


def register(enricher: E) -> E:
    """Offer an `Enricher` subclass, after the others or in place of your own of the same name."""
    if not (isinstance(enricher, type) and issubclass(enricher, Enricher)):
        raise InvalidInputError(f"{enricher!r} is not a subclass of Enricher")
    name = getattr(enricher, "name", "")
    if not (name.isidentifier() and _option(enricher).isidentifier()):
        raise InvalidInputError(f"{enricher.__name__} needs a name that could be an argument's")
    if _option(enricher) in _ARGUMENTS:
        raise InvalidInputError(f"{_option(enricher)!r} is already an argument of ingest or enrich")
    if _registered.get(name) in _BUILT_IN:
        raise InvalidInputError(f"{name!r} is the name of a built-in enricher")
    if enricher.reads not in get_args(Input):
        known = ", ".join(get_args(Input))
        raise InvalidInputError(f"{name} reads {enricher.reads!r}; expected one of {known}")
    _registered[name] = enricher
    return enricher


def options() -> dict[str, type[Enricher]]:
    """Each option, with the first enricher that it turns on."""
    _register_installed()
    first: dict[str, type[Enricher]] = {}
    for enricher in _registered.values():
        first.setdefault(_option(enricher), enricher)
    return first


def choose(
    given: Mapping[str, bool],
    speech_model: str | None,
    sound_model: str | None,
    language: str | None,
    *,
    with_defaults: bool,
) -> tuple[Enricher, ...]:
    """The enrichers that are turned on, in their order."""
    known = options()
    if unknown := given.keys() - known.keys():
        raise InvalidInputError(
            f"{min(unknown)!r} is neither an argument nor an enricher; "
            f"the enrichers are {', '.join(known)}"
        )
    settings = Settings(
        speech_model or DEFAULT_SPEECH_MODEL,
        sound_model or DEFAULT_SOUND_MODEL,
        language_code(language),
    )
    is_on = {name: given.get(name, with_defaults and e.default) for name, e in known.items()}
    return tuple(each(settings) for each in _registered.values() if is_on[_option(each)])


def _option(enricher: type[Enricher]) -> str:
    return enricher.option or enricher.name


@cache
def _register_installed() -> None:
    for entry in entry_points(group=_ENTRY_POINTS):
        try:
            enricher = entry.load()
        except (ImportError, AttributeError) as error:
            raise InvalidInputError(f"cannot load the enricher {entry.value}: {error}") from error
        register(enricher)
