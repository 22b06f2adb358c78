"""Which evidence a question calls for, by its wording."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from lance_mmkg.agent import questions, retrieval
from lance_mmkg.agent.evidence import Evidence, spread
from lance_mmkg.agent.library import File, Library, listed
from lance_mmkg.agent.times import named_times
from lance_mmkg.store import GraphStore

# With this much context, the whole of the best match's file goes in as background.
_ROOMY_TOKENS = 16_000
_TOKENS_PER_MOMENT = 1600
_TOKENS_PER_SECTION = 600
_TOKENS_PER_FILE = 300
_MOST_FILES = 48
_MOST_ENTITIES = 3
_MOST_TIMES = 4


@dataclass(frozen=True)
class Findings:
    """What the model is given to answer from."""

    evidence: list[Evidence] = field(default_factory=list)
    facts: str = ""
    """About the files themselves."""
    anchored: bool = False
    """Whether the first evidence is an event, so that "before" and "after" can count from it."""
    is_overview: bool = False
    """Whether every part matters alike, so that a long text is summarised and not cut short."""


def gather(
    graph: GraphStore, video_ids: Sequence[str] | None, question: str, query: str, tokens: int
) -> Findings:
    """Evidence for a question, in proportion to a context of `tokens`. `query` is its topic."""
    if questions.is_about_its_answers(question):
        return Findings()
    library = Library(graph, video_ids)
    named, question = library.named_files(question)
    if named:
        library, query = Library(graph, named), library.named_files(query)[1]
    count, times = min(max(tokens // _TOKENS_PER_MOMENT, 3), 20), named_times(question)
    is_about_files = not times and questions.is_about_the_files(question)
    is_one_file = len(library.files) == 1
    if is_about_files and not is_one_file:
        return Findings(facts=library.catalogue())

    has_topic = not is_about_files and not questions.is_general(question)
    found = _about(library, question, query, count) if has_topic else []
    likely = [item for item in found if not item.is_background]
    by_id = {file.id: file for file in library.files}
    best = [by_id[item.moment.video_id] for item in likely[:1]]
    direction = questions.direction(question)
    timed: list[Evidence] = []
    for time in times[:_MOST_TIMES]:
        long_enough = [f for f in library.files if f.duration and f.duration >= time.start]
        for file in [file for file in best if file in long_enough] or long_enough[:count]:
            timed += filter(None, [retrieval.at_time(graph, file, time, direction)])

    is_overview = not timed and (not likely or questions.asks_for_summary(question))
    whole: list[File] = []
    if is_one_file or (not has_topic and not times):
        whole = spread(library.files)[: min(tokens // _TOKENS_PER_FILE + 1, _MOST_FILES)]
    elif is_overview or tokens >= _ROOMY_TOKENS:
        whole = best
    sections = min(tokens // _TOKENS_PER_SECTION, retrieval.MOST_SECTIONS)
    rest = retrieval.overview(graph, sorted(whole, key=lambda file: file.name), sections)
    if is_overview:
        evidence = [*rest, *(replace(item, is_background=True) for item in found)]
    else:
        found = [item.demoted() for item in found] if timed else found
        evidence = [*timed, *found, *(replace(item, is_background=True) for item in rest)]

    used = dict.fromkeys(by_id[item.moment.video_id] for item in evidence)
    if is_about_files or (times and not timed):
        facts = library.catalogue()
    else:
        facts = f"{library.totals()} {listed(used)}" if used else ""
    return Findings(evidence, facts, bool(likely) and not (timed or is_overview), is_overview)


def _about(library: Library, question: str, query: str, count: int) -> list[Evidence]:
    """What a search finds, and where the entities that are named turn up."""
    entities = library.named_entities(question, query)[:_MOST_ENTITIES]
    linked = [item for each in entities for item in retrieval.appearances(library, each, count)]
    if linked and not questions.names_more_than(query, [entity.name for entity in entities]):
        return linked
    if not questions.names_more_than(query):
        return []
    found = retrieval.matches(library, query, count, weak=len(library.files) == 1 and not linked)
    best = found[0] if found and not found[0].is_background else None
    if best and best.moment.chunk_type == "visual" and questions.asks_for_first(question):
        first = retrieval.first_sight(library.graph, query, best.moment)
        others = [item for item in found if item.moment.chunk_id != first.moment.chunk_id]
        found = [first, *map(Evidence.demoted, others)]
    return [*found, *map(Evidence.demoted, linked)] if found else linked
