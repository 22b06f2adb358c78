"""A hundred questions about a media library, in the Cypher of a model trained on Neo4j.

The queries are model-written from `graph.schema()`. Each answer is worked out in plain Python.
"""
# ruff: noqa: E501

import math
import re
from collections import Counter
from datetime import date, datetime, timedelta
from itertools import combinations, pairwise
from statistics import mean, median, stdev
from typing import NamedTuple

from support.library import (
    ASSETS,
    CLIPS,
    FRAMES,
    MEDIA,
    NOISES,
    OBJECTS,
    PEOPLE,
    SEGMENTS,
    SOUNDS,
    SPEECH,
)

MEETING, KEYNOTE, DRIVE, PODCAST, PHOTO = ASSETS
VIDEOS, DATED = ASSETS[:3], [asset for asset in ASSETS if asset.recorded_at]
ADA, BOB, CEO, DANA = PEOPLE
BY_ID = {node.id: node for node in MEDIA}


def within(asset, nodes):
    return sorted((node for node in nodes if node.asset is asset), key=lambda node: node.start)


def showing(name, nodes=FRAMES):
    return [node for node in nodes if name in node.shows]


def said_by(name):
    return [node for node in SPEECH if node.speaker == name]


def saying(word):
    return [node for node in SPEECH if word in node.text.lower()]


def ids(nodes):
    return [node.id for node in nodes]


def total(nodes):
    return sum(node.length for node in nodes)


def ranked(counts, top=None):
    return sorted(dict(counts).items(), key=lambda item: (-item[1], item[0]))[:top]


def cosine(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True)) / math.hypot(*a) / math.hypot(*b)


def nearest(vector, nodes):
    return sorted(nodes, key=lambda node: -cosine(node.vector, vector))


def chain(node):
    """The nodes after one."""
    while node := node.next:
        yield node


def runs(nodes, pause):
    found = []
    for node in nodes:
        if found and found[-1][-1].gap(node) <= pause:
            found[-1].append(node)
        else:
            found.append([node])
    return found


def frames_of(clip):
    return [frame for frame in FRAMES if clip in frame.clips]


class Refused(NamedTuple):
    """A query that is refused with `hint`, and the query that the hint leads to."""

    first: str
    hint: str
    second: str


# A query, which starts with its question, and its rows. They are in order if it ends in ORDER BY.
QUESTIONS = [
    # The library
    ("""// What files are there?
    MATCH (a:Asset) RETURN a.name AS name, a.kind AS kind, a.duration AS seconds ORDER BY name""",
     sorted((a.name, a.kind, a.duration) for a in ASSETS)),
    ("""// How many minutes of video do I have?
    MATCH (a:Asset) WHERE a.kind = 'video' RETURN round(sum(a.duration) / 60.0, 1) AS minutes;""",
     [round(sum(a.duration for a in VIDEOS) / 60, 1)]),
    ("""// How many nodes are there of each kind?
    MATCH (n:Media) RETURN labels(n)[0] AS label, count(*) AS count ORDER BY count DESC""",
     ranked({"Frame": len(FRAMES), "Clip": len(CLIPS), "AudioSegment": len(SEGMENTS)})),
    ("""// Which relationship types involve speech or work?
    CALL db.relationshipTypes() YIELD relationshipType
    WHERE relationshipType =~ '(?i).*(spoken|works).*' RETURN collect(relationshipType) AS types""",
     [[["SPOKEN_BY", "WORKS_FOR"]]]),
    ("""// Which files were recorded in 2026?
    MATCH (a:Asset) WHERE a.recorded_at.year = 2026 RETURN a.name""",
     [a.name for a in DATED if a.recorded_at.year == 2026]),
    ("""// What was recorded in the two months up to 31 March 2026?
    MATCH (a:Asset) WHERE a.recorded_at >= datetime('2026-03-31T00:00:00Z') - duration('P2M')
    RETURN a.name""",
     [MEETING.name, KEYNOTE.name, PHOTO.name]),
    ("""// How many recordings are there in each month?
    MATCH (a:Asset) WHERE a.recorded_at IS NOT NULL
    RETURN date.truncate('month', a.recorded_at) AS month, count(a) AS files ORDER BY month""",
     sorted(Counter(a.recorded_at.date().replace(day=1) for a in DATED).items())),
    ("""// What was recorded on 7 March?
    MATCH (a:Asset) WHERE date(a.recorded_at) = date({year: 2026, month: 3, day: 7}) RETURN a.name""",
     [a.name for a in DATED if a.recorded_at.date() == date(2026, 3, 7)]),
    ("""// What was recorded at a weekend?
    MATCH (a:Asset) WHERE a.recorded_at.dayOfWeek IN [6, 7] RETURN a.name""",
     [a.name for a in DATED if a.recorded_at.weekday() >= 5]),
    ("""// What was recorded before noon?
    MATCH (a:Asset) WHERE time(a.recorded_at) < time('12:00') RETURN a.name""",
     [a.name for a in DATED if a.recorded_at.hour < 12]),
    ("""// How many days lie between the first and the last recording?
    MATCH (a:Asset) WITH min(a.recorded_at) AS first, max(a.recorded_at) AS last
    RETURN duration.inDays(first, last).days AS days""",
     [(PHOTO.recorded_at - DRIVE.recorded_at).days]),
    ("""// Which file formats do I have?
    MATCH (a:Asset) WITH last(split(a.name, '.')) AS extension
    RETURN toUpper(extension) AS format, count(*) AS files ORDER BY files DESC, format""",
     ranked(Counter(a.name[-3:].upper() for a in ASSETS))),
    ("""// Which files have no speech?
    MATCH (a:Asset) WHERE NOT (a)<-[:IN_ASSET]-(:AudioSegment) RETURN a.name""",
     [a.name for a in ASSETS if not within(a, SEGMENTS)]),
    ("""// Summarise each video.
    MATCH (a:Asset {kind: 'video'})
    RETURN a {.name, clips: COUNT { (a)<-[:IN_ASSET]-(:Clip) },
              frames: COUNT { (a)<-[:IN_ASSET]-(:Frame) }} AS summary""",
     [{"name": a.name, "clips": len(within(a, CLIPS)), "frames": len(within(a, FRAMES))} for a in VIDEOS]),
    ("""// Show each video's length as m:ss.
    MATCH (a:Asset {kind: 'video'}) WITH a, toInteger(a.duration) AS s
    RETURN a.name, toString(s / 60) + ':' + right('0' + toString(s % 60), 2) AS length""",
     [(a.name, f"{a.duration // 60:.0f}:{a.duration % 60:02.0f}") for a in VIDEOS]),
    ("""// Sort the files into short and long.
    MATCH (a:Asset)
    RETURN a.name, CASE a.duration WHEN = 0 THEN 'still' WHEN < 60 THEN 'short' ELSE 'long' END""",
     [(a.name, "still" if not a.duration else "short" if a.duration < 60 else "long") for a in ASSETS]),
    ("""// Which files have sound or motion?
    MATCH (a:Asset) RETURN a.name, CASE a.kind WHEN 'video', 'audio' THEN true ELSE false END""",
     [(a.name, a.kind != "image") for a in ASSETS]),
    ("""// List the files, the newest first and the undated last.
    MATCH (a:Asset) RETURN a.name ORDER BY coalesce(a.recorded_at, datetime('1900-01-01')) DESC""",
     [PHOTO.name, KEYNOTE.name, MEETING.name, DRIVE.name, PODCAST.name]),
    # Scenes
    ("""// What are the three longest scenes?
    MATCH (c:Clip) RETURN c.id, toFloat(c.end_time - c.start_time) AS length
    ORDER BY length DESC, c.id LIMIT 3""",
     ranked({c.id: c.length for c in CLIPS}, 3)),
    ("""// Which scenes last more than ten seconds?
    MATCH (c:Clip) WHERE c.end_time - c.start_time > 10 RETURN c.id""",
     ids(c for c in CLIPS if c.length > 10)),
    ("""// How long is the average scene of each video?
    MATCH (c:Clip)-[:IN_ASSET]->(a:Asset)
    RETURN a.name, avg(duration.between(c.start_time, c.end_time).seconds) AS average""",
     [(a.name, mean(c.length for c in within(a, CLIPS))) for a in VIDEOS]),
    ("""// What are the median scene length and its spread?
    MATCH (c:Clip) WITH toFloat(c.end_time) - toFloat(c.start_time) AS length
    RETURN percentileCont(length, 0.5) AS median, stDev(length) AS spread""",
     [(median(c.length for c in CLIPS), stdev(c.length for c in CLIPS))]),
    ("""// Which scene is on at 0:42 of the meeting?
    MATCH (c:Clip)-[:IN_ASSET]->(:Asset {name: 'meeting.mp4'})
    WHERE c.start_time <= 42 < c.end_time RETURN c.id, c.start_time, c.end_time - c.start_time""",
     [(c.id, datetime(1970, 1, 1, second=c.start), timedelta(seconds=c.length))
      for c in within(MEETING, CLIPS) if c.start <= 42 < c.end]),
    ("""// Give me the frame at 12 seconds of the keynote.
    MATCH (f:Frame {start_time: 12})-[:IN_ASSET]->(a:Asset) WHERE a.name STARTS WITH 'keynote'
    RETURN f.blob_data""",
     [b"k-f12"]),
    ("""// Which frame of the drive is nearest to 17.4 s?
    MATCH (f:Frame)-[:IN_ASSET]->(:Asset {name: 'drive.mov'})
    RETURN f.id ORDER BY abs(toFloat(f.start_time) - 17.4) LIMIT 1""",
     ["d-f17"]),
    ("""// What opens each video?
    MATCH (c:Clip) WHERE NOT ()-[:NEXT_SCENE]->(c) RETURN c.id""",
     ids(c for c in CLIPS if c.start == 0)),
    ("""// What are the three scenes after the meeting's first?
    MATCH (c:Clip {id: 'm-c00'})-[:NEXT_SCENE]->{1,3}(n:Clip) RETURN n.id ORDER BY n.start_time""",
     ids(chain(BY_ID["m-c00"]))[:3]),
    ("""// How many cuts lie between the first scene and the last of each video?
    MATCH p = (first:Clip)-[:NEXT_SCENE*]->(last:Clip)
    WHERE first.start_time = 0 AND NOT EXISTS { (last)-[:NEXT_SCENE]->() }
    RETURN first.id, length(p)""",
     [(c.id, len(list(chain(c)))) for c in CLIPS if c.start == 0]),
    ("""// What is the first frame of each scene?
    MATCH (c:Clip) CALL { WITH c MATCH (f:Frame)-[:PART_OF]->(c) RETURN f ORDER BY f.start_time LIMIT 1 }
    RETURN c.id, f.id""",
     [(c.id, frames_of(c)[0].id) for c in CLIPS]),
    ("""// What is the middle frame of each scene?
    MATCH (f:Frame)-[:PART_OF]->(c:Clip) WITH c, f ORDER BY f.start_time
    WITH c, collect(f) AS frames RETURN c.id, frames[size(frames) / 2].id AS middle""",
     [(c.id, frames_of(c)[len(frames_of(c)) // 2].id) for c in CLIPS]),
    ("""// What is in the last ten seconds of each video?
    MATCH (a:Asset {kind: 'video'})<-[:IN_ASSET]-(c:Clip) WHERE c.end_time > a.duration - 10
    RETURN a.name, count(c)""",
     Counter(c.asset.name for c in CLIPS if c.end > c.asset.duration - 10).items()),
    ("""// Number the scenes of the drive.
    MATCH (c:Clip)-[:IN_ASSET]->(:Asset {name: 'drive.mov'}) WITH c ORDER BY c.start_time
    WITH collect(c) AS clips UNWIND range(0, size(clips) - 1) AS i RETURN i + 1 AS n, clips[i].id""",
     list(enumerate(ids(within(DRIVE, CLIPS)), 1))),
    ("""// What share of its video does the longest scene take?
    MATCH (c:Clip)-[:IN_ASSET]->(a:Asset) WITH a, max(c.end_time - c.start_time) AS longest
    RETURN a.name, round(100 * longest / a.duration) AS percent""",
     [(a.name, round(100 * max(c.length for c in within(a, CLIPS)) / a.duration)) for a in VIDEOS]),
    ("""// Show the second page of five scenes.
    MATCH (c:Clip) RETURN c.id ORDER BY c.id SKIP 5 LIMIT 5""",
     sorted(ids(CLIPS))[5:10]),
    # People
    (Refused("""// In which scenes does the CEO appear?
    MATCH (p:Person {name: 'CEO'})-[:APPEARS_IN]->(c:Clip) RETURN c.id""",
             "write (:Person)<-[:APPEARS_IN]-(:Clip)",
             "MATCH (p:Person {name: 'CEO'})<-[:APPEARS_IN]-(c:Clip) RETURN c.id"),
     ids(showing(CEO, CLIPS))),
    ("""// Who is on screen the longest?
    MATCH (c:Clip)-[:APPEARS_IN]->(p:Person)
    RETURN p.name, sum(toFloat(c.end_time - c.start_time)) AS seconds ORDER BY seconds DESC, p.name""",
     ranked({p: total(showing(p, CLIPS)) for p in (ADA, BOB, CEO)})),
    ("""// In which files is Ada?
    MATCH (p:Person)<-[:APPEARS_IN]-(:Frame)-[:IN_ASSET]->(a:Asset) WHERE toLower(p.name) CONTAINS 'ada'
    RETURN DISTINCT a.name""",
     {f.asset.name for f in showing(ADA)}),
    ("""// Who is seen together most?
    MATCH (a:Person)<-[:APPEARS_IN]-(f:Frame)-[:APPEARS_IN]->(b:Person) WHERE a.name < b.name
    RETURN a.name, b.name, count(f) AS together""",
     [(*pair, n) for pair, n in Counter(p for f in FRAMES for p in combinations(f.people, 2)).items()]),
    ("""// How many pairs of people share a scene?
    MATCH (a:Person)<-[:APPEARS_IN]-(:Clip)-[:APPEARS_IN]->(b:Person) WHERE elementId(a) < elementId(b)
    RETURN count(DISTINCT [a, b])""",
     [len({pair for c in CLIPS for pair in combinations(c.people, 2)})]),
    ("""// Who is never seen?
    MATCH (p:Person) WHERE NOT EXISTS { MATCH (:Media)-[:APPEARS_IN]->(p) } RETURN p.name""",
     [p for p in PEOPLE if not showing(p, MEDIA)]),
    ("""// When does each person first appear in the meeting?
    MATCH (:Asset {name: 'meeting.mp4'})<-[:IN_ASSET]-(f:Frame)-[:APPEARS_IN]->(p:Person)
    RETURN p.name, toFloat(min(f.start_time)) AS first""",
     [(p, seen[0].start) for p in PEOPLE if (seen := within(MEETING, showing(p)))]),
    ("""// In which scenes is the CEO alone?
    MATCH (c:Clip)-[:APPEARS_IN]->(p:Person) WITH c, collect(p.name) AS names WHERE names = ['CEO']
    RETURN c.id""",
     ids(c for c in CLIPS if c.people == [CEO])),
    ("""// Which frames show both Ada and Bob?
    MATCH (f:Frame) WHERE ALL(name IN ['Ada Lovelace', 'Bob Stone']
                              WHERE (f)-[:APPEARS_IN]->(:Person {name: name})) RETURN f.id""",
     ids(showing(ADA, showing(BOB)))),
    ("""// Which frames have two people or more?
    MATCH (f:Frame) WHERE size([(f)-[:APPEARS_IN]->(p:Person) | p]) >= 2 RETURN count(f)""",
     [sum(len(f.people) >= 2 for f in FRAMES)]),
    ("""// When is Bob on screen in the keynote, as stretches?
    MATCH (:Asset {name: 'keynote.mp4'})<-[:IN_ASSET]-(f:Frame)-[:APPEARS_IN]->(:Person {name: 'Bob Stone'})
    WITH temporal_spans(collect(f), gap=2) AS spans UNWIND spans AS s
    RETURN toFloat(s.start_time) AS from, toFloat(s.end_time) AS to ORDER BY from""",
     [(run[0].start, run[-1].end) for run in runs(within(KEYNOTE, showing(BOB)), 2)]),
    ("""// What is the CEO's longest unbroken time on screen?
    MATCH (f:Frame)-[:APPEARS_IN]->(:Person {name: 'CEO'}) WITH collect(f) AS frames
    UNWIND temporal_spans(frames, gap=1) AS span RETURN max(toFloat(span.end_time - span.start_time))""",
     [max(run[-1].end - run[0].start for run in runs(showing(CEO), 1))]),
    ("""// When does Ada leave the picture?
    MATCH (p:Person {name: 'Ada Lovelace'})<-[:APPEARS_IN]-(a:Frame)-[:NEXT_FRAME]->(b:Frame)
    WHERE NOT (b)-[:APPEARS_IN]->(p) RETURN b.id""",
     ids(f.next for f in showing(ADA) if f.next and ADA not in f.next.shows)),
    ("""// From which frames does the CEO stay for five more?
    MATCH (ceo:Person {name: 'CEO'})
    MATCH (s:Frame) ((a)-[:NEXT_FRAME]->(b) WHERE EXISTS { (b)-[:APPEARS_IN]->(ceo) }){5} (e) RETURN s.id""",
     ids(f for f in FRAMES if len(showing(CEO, list(chain(f))[:5])) == 5)),
    ("""// What is the surest frame of each person?
    MATCH (p:Person) CALL (p) {
      MATCH (f:Frame)-[r:APPEARS_IN]->(p) RETURN f.id AS frame, r.confidence AS score
      ORDER BY score DESC, frame LIMIT 1 }
    RETURN p.name, frame, score""",
     [(p, *ranked({f.id: f.shows[p] for f in showing(p)})[0]) for p in (ADA, BOB, CEO)]),
    ("""// Who works where?
    MATCH (p:Person) OPTIONAL MATCH (p)-[:WORKS_FOR]->(c:Company)
    RETURN p.name, coalesce(c.name, 'unknown') AS company""",
     [(p, firm or "unknown") for p, firm in PEOPLE.items()]),
    ("""// Which scenes show someone from Acme?
    MATCH (c:Clip)-[:APPEARS_IN]->(:Person)-[:WORKS_FOR]->(:Company {name: 'Acme'})
    RETURN count(DISTINCT c)""",
     [sum(ADA in c.shows or BOB in c.shows for c in CLIPS)]),
    ("""// How are Ada and Acme connected?
    MATCH (a:Person {name: 'Ada Lovelace'}), (b:Company {name: 'Acme'}), p = shortestPath((a)-[*..4]-(b))
    RETURN [n IN nodes(p) | n.name] AS names, [r IN relationships(p) | type(r)] AS types""",
     [([ADA, "Acme"], ["WORKS_FOR"])]),
    ("""// Give me a profile of each person.
    MATCH (p:Person) RETURN p.name,
      [COUNT { (p)<-[:APPEARS_IN]-(:Clip) }, head([(p)-[:WORKS_FOR]->(c) | c.name]),
       EXISTS { (p)<-[:SPOKEN_BY]-() }] AS profile""",
     [(p, [len(showing(p, CLIPS)), firm, bool(said_by(p))]) for p, firm in PEOPLE.items()]),
    ("""// How is the CEO linked to the media?
    MATCH (:Person {name: 'CEO'})<-[r]-(m) RETURN type(r) AS link, count(*) AS n""",
     [("APPEARS_IN", len(showing(CEO, MEDIA))), ("SPOKEN_BY", len(said_by(CEO)))]),
    ("""// Who is in the photo?
    MATCH (a:Asset {kind: 'image'})<-[:IN_ASSET]-(:Image)-[:APPEARS_IN]->(p)
    WITH p ORDER BY p.name WITH collect(p.name) AS names
    RETURN reduce(s = '', n IN names | s + CASE WHEN s = '' THEN '' ELSE ', ' END + n)""",
     [", ".join(FRAMES[-1].people)]),
    # Objects and places
    ("""// What are the commonest objects?
    MATCH (:Frame)-[:CONTAINS]->(o:Object) RETURN o.name, count(*) AS n ORDER BY n DESC, o.name LIMIT 3""",
     ranked(Counter(o for f in FRAMES for o in f.objects), 3)),
    ("""// Where is a dog seen with confidence?
    MATCH (f:Frame)-[r:CONTAINS WHERE r.confidence >= 0.9]->(:Object {name: 'dog'}) RETURN f.id""",
     ids(f for f in showing("dog") if f.shows["dog"] >= 0.9)),
    ("""// How sure is the detector of each object?
    MATCH (:Frame)-[r:CONTAINS]->(o:Object) RETURN o.name, avg(r.confidence), min(r.confidence)""",
     [(o, mean(scores := [f.shows[o] for f in showing(o)]), min(scores)) for o in OBJECTS]),
    ("""// Which scenes have a car and no dog?
    MATCH (c:Clip)-[:CONTAINS]->(:Object {name: 'car'})
    WHERE NOT exists((c)-[:CONTAINS]->(:Object {name: 'dog'})) RETURN c.id""",
     ids(c for c in showing("car", CLIPS) if "dog" not in c.shows)),
    ("""// What besides people is in the meeting's first scene?
    MATCH (:Clip {id: 'm-c00'})-->(e:Entity&!Person) RETURN e.name""",
     [name for name in BY_ID["m-c00"].shows if name not in PEOPLE]),
    ("""// Which objects and places does each video show?
    MATCH (a:Asset)<-[:IN_ASSET]-(:Clip)-[:CONTAINS]->(e:Object|Location)
    RETURN a.name, count(DISTINCT e)""",
     [(a.name, len({e for c in within(a, CLIPS) for e in c.shows if e not in PEOPLE})) for a in VIDEOS]),
    ("""// Which objects are in every video?
    MATCH (v:Asset {kind: 'video'}) WITH count(v) AS videos
    MATCH (o:Object)<-[:CONTAINS]-(c:Clip) WITH o, videos, count(DISTINCT c.asset_id) AS n
    WHERE n = videos RETURN o.name""",
     [o for o in OBJECTS if all(within(a, showing(o, CLIPS)) for a in VIDEOS)]),
    ("""// Where does the setting change?
    MATCH (x:Location)<-[:CONTAINS]-(a:Clip)-[:NEXT]->(b:Clip)-[:CONTAINS]->(y:Location) WHERE x <> y
    RETURN b.id, x.name + ' -> ' + y.name""",
     [(c.next.id, f"{x} -> {y}") for c in CLIPS for x, y in [("office", "street"), ("street", "office")]
      if c.next and x in c.shows and y in c.next.shows]),
    ("""// What is new in each scene?
    MATCH (a:Clip)-[:NEXT_SCENE]->(b:Clip)
    WITH b, [(a)-[:CONTAINS]->(o:Object) | o.name] AS before, [(b)-[:CONTAINS]->(o:Object) | o.name] AS now
    RETURN b.id, size([x IN now WHERE NOT x IN before])""",
     [(c.next.id, len({*c.next.objects} - {*c.objects})) for c in CLIPS if c.next]),
    ("""// Is there a cat anywhere?
    RETURN EXISTS { MATCH (:Media)-[:CONTAINS]->(:Object {name: 'cat'}) } AS found""",
     [False]),
    ("""// Where is the chart shown or spoken of?
    CALL {
      MATCH (m:Clip)-[:CONTAINS]->(:Object {name: 'chart'}) RETURN m, 'shown' AS how
      UNION ALL
      MATCH (m:AudioSegment)-[:MENTIONED]->(:Object {name: 'chart'}) RETURN m, 'said' AS how
    } RETURN how, count(m)""",
     [("shown", len(showing("chart", CLIPS))), ("said", len(saying("chart")))]),
    (Refused("""// List each scene's objects in order.
    MATCH (c:Clip)-[:CONTAINS]->(o:Object) RETURN c.id, apoc.coll.sort(collect(o.name))""",
             "COLLECT { UNWIND list AS x RETURN x ORDER BY x }",
             """MATCH (c:Clip)-[:CONTAINS]->(o:Object) WITH c, collect(o.name) AS list
             RETURN c.id, COLLECT { UNWIND list AS x RETURN x ORDER BY x }"""),
     [(c.id, c.objects) for c in CLIPS if c.objects]),
    ("""// Does a dog show within three seconds after a car, in another frame?
    MATCH (a:Frame)-[:CONTAINS]->(:Object {name: 'car'}), (b:Frame)-[:CONTAINS]->(:Object {name: 'dog'})
    WHERE a.asset_id = b.asset_id AND b.start_time > a.start_time AND b.start_time <= a.start_time + 3
    RETURN count(*)""",
     [sum(0 < a.gap(b) <= 3 for a in showing("car") for b in showing("dog"))]),
    ("""// How often is a laptop seen in each half minute of the meeting?
    MATCH (:Asset {name: 'meeting.mp4'})<-[:IN_ASSET]-(f:Frame)-[:CONTAINS]->(:Object {name: 'laptop'})
    RETURN toInteger(floor(f.start_time / 30)) * 30 AS from, count(*) ORDER BY from""",
     sorted(Counter(f.start // 30 * 30 for f in within(MEETING, showing("laptop"))).items())),
    # Speech and sound
    ("""// Give me the podcast's transcript.
    MATCH (s:AudioSegment)-[:IN_ASSET]->(:Asset {name: 'podcast.wav'}) WHERE s.text IS NOT NULL
    OPTIONAL MATCH (s)-[:SPOKEN_BY]->(p:Person)
    RETURN coalesce(p.name, '?') + ': ' + s.text AS line ORDER BY s.start_time""",
     [f"{s.speaker or '?'}: {s.text}" for s in within(PODCAST, SPEECH)]),
    ("""// Who says "budget", and when?
    MATCH (s:AudioSegment)-[:SPOKEN_BY]->(p:Person) WHERE text_match(s, 'budget') > 0
    RETURN p.name, toFloat(s.start_time)""",
     [(s.speaker, s.start) for s in saying("budget") if s.speaker]),
    (Refused("""// Search the transcripts for "questions".
    CALL db.index.fulltext.queryNodes('transcripts', 'questions') YIELD node, score RETURN node.id""",
             "MATCH (n) WHERE text_match(n, 'words') > 0",
             "MATCH (n) WHERE text_match(n, 'questions') > 0 RETURN n.id"),
     ids(saying("questions"))),
    ("""// Who talks the most?
    MATCH (s:AudioSegment)-[:SPOKEN_BY]->(p:Person)
    RETURN p.name, sum(s.end_time - s.start_time) AS talk ORDER BY talk DESC, p.name LIMIT 1""",
     [(p, timedelta(seconds=s)) for p, s in ranked({p: total(said_by(p)) for p in PEOPLE}, 1)]),
    ("""// How many words a minute does each person say?
    MATCH (s:AudioSegment)-[:SPOKEN_BY]->(p:Person)
    WITH p, sum(size(split(s.text, ' '))) AS words, sum(s.end_time - s.start_time) AS time
    RETURN p.name, round(words / (time / 60), 1) AS wpm""",
     [(p, round(sum(len(s.text.split()) for s in said_by(p)) / total(said_by(p)) * 60, 1)) for p in PEOPLE]),
    ("""// What share of the meeting is speech?
    MATCH (a:Asset {name: 'meeting.mp4'})<-[:IN_ASSET]-(s:AudioSegment) WHERE s.text IS NOT NULL
    WITH a, sum(toFloat(s.end_time - s.start_time)) AS talk RETURN talk / a.duration""",
     [total(within(MEETING, SPEECH)) / MEETING.duration]),
    (Refused("""// What share of the keynote is speech?
    MATCH (a:Asset {name: 'keynote.mp4'})<-[:IN_ASSET]-(s:AudioSegment) WHERE s.text IS NOT NULL
    RETURN a.name, sum(toFloat(s.end_time - s.start_time)) / a.duration AS share""",
             "aggregate in a WITH that keeps `a`",
             """MATCH (a:Asset {name: 'keynote.mp4'})<-[:IN_ASSET]-(s:AudioSegment)
             WHERE s.text IS NOT NULL WITH a, sum(toFloat(s.end_time - s.start_time)) AS talk
             RETURN a.name, talk / a.duration AS share"""),
     [(KEYNOTE.name, total(within(KEYNOTE, SPEECH)) / KEYNOTE.duration)]),
    ("""// Who asks questions?
    MATCH (s:AudioSegment)-[:SPOKEN_BY]->(p) WHERE s.text ENDS WITH '?' RETURN p.name, count(*)""",
     Counter(s.speaker for s in saying("?") if s.speaker).items()),
    ("""// What are the commonest long words?
    MATCH (s:AudioSegment) UNWIND split(toLower(s.text), ' ') AS raw
    WITH replace(replace(replace(raw, '.', ''), ',', ''), '?', '') AS word WHERE size(word) > 5
    RETURN word, count(*) AS n ORDER BY n DESC, word LIMIT 3""",
     ranked(Counter(w for s in SPEECH for w in re.findall(r"\w{6,}", s.text.lower())), 3)),
    ("""// Who mentions whom?
    MATCH (a:Person)<-[:SPOKEN_BY]-(:AudioSegment)-[:MENTIONED]->(b:Person) WHERE a <> b
    RETURN DISTINCT a.name, b.name""",
     {(s.speaker, p) for s in SPEECH for p in s.mentions if p in PEOPLE and s.speaker not in (p, None)}),
    ("""// Who speaks while they are on screen?
    MATCH (s:AudioSegment)-[:SPOKEN_BY]->(p:Person)<-[:APPEARS_IN]-(f:Frame) WHERE temporal_overlaps(s, f)
    RETURN p.name, count(DISTINCT s)""",
     Counter(s.speaker for s in SPEECH if any(map(s.overlaps, showing(s.speaker)))).items()),
    ("""// When does the CEO speak off screen?
    MATCH (s:AudioSegment)-[:SPOKEN_BY]->(p:Person {name: 'CEO'})
    WHERE NOT EXISTS { MATCH (f:Frame)-[:APPEARS_IN]->(p) WHERE temporal_overlaps(f, s) } RETURN s.id""",
     ids(s for s in said_by(CEO) if not any(map(s.overlaps, showing(CEO))))),
    ("""// What is said just before a laugh?
    MATCH (l:AudioSegment)-[:CONTAINS]->(:Sound {name: 'laughter'}), (s:AudioSegment)
    WITH l, s, temporal_gap(s, l) AS gap WHERE gap >= 0 AND gap <= 2 AND s.text IS NOT NULL
    RETURN s.text, gap""",
     [(s.text, s.gap(n)) for n in showing("laughter", NOISES) for s in SPEECH if 0 <= s.gap(n) <= 2]),
    ("""// Who is on screen during applause?
    MATCH (:Sound {name: 'applause'})<-[:CONTAINS]-(a:AudioSegment), (f:Frame)-[:APPEARS_IN]->(p:Person)
    WHERE temporal_overlaps(a, f) RETURN DISTINCT p.name""",
     {p for n in showing("applause", NOISES) for f in FRAMES if n.overlaps(f) for p in f.people}),
    ("""// How much of each sound is there?
    MATCH (x:Sound) OPTIONAL MATCH (s:AudioSegment)-[:CONTAINS]->(x)
    RETURN x.name, coalesce(sum(toFloat(s.end_time - s.start_time)), 0) AS seconds""",
     [(x, total(showing(x, NOISES))) for x in SOUNDS]),
    ("""// Which scenes are silent?
    MATCH (c:Clip) OPTIONAL MATCH (s:AudioSegment)-[:PART_OF]->(c) WITH c, count(s) AS n WHERE n = 0
    RETURN c.id""",
     ids(c for c in CLIPS if not any(map(c.overlaps, SEGMENTS)))),
    ("""// Which lines run across a cut?
    MATCH (s:AudioSegment) WHERE s.text IS NOT NULL AND size((s)-[:PART_OF]->()) > 1 RETURN s.id""",
     ids(s for s in SPEECH if len(s.clips) > 1)),
    ("""// Where are the pauses of over three seconds in the podcast?
    MATCH (s:AudioSegment)-[:IN_ASSET]->(:Asset {name: 'podcast.wav'}) WITH s ORDER BY s.start_time
    WITH collect(s) AS all UNWIND range(1, size(all) - 1) AS i WITH all[i - 1] AS a, all[i] AS b
    WHERE temporal_gap(a, b) > 3 RETURN toFloat(a.end_time), temporal_gap(a, b)""",
     [(a.end, a.gap(b)) for a, b in pairwise(within(PODCAST, SEGMENTS)) if a.gap(b) > 3]),
    ("""// Who answers each question?
    MATCH (q:AudioSegment) WHERE q.text CONTAINS '?'
    CALL (q) {
      MATCH (r:AudioSegment)-[:SPOKEN_BY]->(p:Person) WHERE temporal_gap(q, r) >= 0
      RETURN p.name AS answerer ORDER BY r.start_time LIMIT 1 }
    RETURN q.id, answerer""",
     [(q.id, later[0].speaker) for q in saying("?")
      if (later := [r for r in SPEECH if r.speaker and q.gap(r) >= 0])]),
    ("""// What is the last thing said in each file?
    MATCH (s:AudioSegment)-[:IN_ASSET]->(a) WHERE s.text IS NOT NULL AND NOT EXISTS {
      MATCH (t:AudioSegment) WHERE t.text IS NOT NULL AND temporal_gap(s, t) >= 0 }
    RETURN a.name, s.text""",
     [(a.name, within(a, SPEECH)[-1].text) for a in (MEETING, KEYNOTE, PODCAST)]),
    ("""// What is heard in the five seconds before 0:30 of the meeting?
    MATCH (f:Frame {id: 'm-f30'})
    RETURN [m IN temporal_window(f, before=5) WHERE m:AudioSegment | m.id] AS heard""",
     [[ids(s for s in within(MEETING, SEGMENTS) if s.start < 30 and s.end >= 25)]]),
    ("""// Is a chart shown within ten seconds of the CEO saying "budget", with nobody laughing?
    MATCH (s:AudioSegment)-[:SPOKEN_BY]->(:Person {name: "CEO"}), (f:Frame)-[:CONTAINS]->({name: "chart"})
    WHERE text_match(s, "budget") > 0 AND 0 <= temporal_gap(s, f) <= 10
      AND NOT EXISTS { MATCH (l:AudioSegment)-[:CONTAINS]->(:Sound {name: "laughter"}) WHERE temporal_overlaps(l, f) }
    RETURN s.id, f.id""",
     [(s.id, f.id) for s in saying("budget") for f in showing("chart")
      if s.speaker == CEO and 0 <= s.gap(f) <= 10 and not any(map(f.overlaps, showing("laughter", NOISES)))]),
    (Refused("""// Who has more than three lines?
    MATCH (s:AudioSegment)-[:SPOKEN_BY]->(p:Person) WHERE count(s) > 3 RETURN p.name""",
             "name it with WITH first",
             """MATCH (s:AudioSegment)-[:SPOKEN_BY]->(p:Person) WITH p, count(s) AS lines
             WHERE lines > 3 RETURN p.name"""),
     [p for p in PEOPLE if len(said_by(p)) > 3]),
    ("""// What are each speaker's first two lines in the meeting?
    MATCH (p:Person) RETURN p.name, COLLECT {
      MATCH (p)<-[:SPOKEN_BY]-(s)-[:IN_ASSET]->(:Asset {name: 'meeting.mp4'})
      RETURN s.text ORDER BY s.start_time LIMIT 2 } AS lines""",
     [(p, [s.text for s in within(MEETING, said_by(p))[:2]]) for p in PEOPLE]),
    (Refused("""// Which segments have a transcript?
    MATCH (s:AudioSegment) WHERE s.text IS :: STRING NOT NULL RETURN count(s)""",
             "write IS NOT NULL",
             "MATCH (s:AudioSegment) WHERE s.text IS NOT NULL RETURN count(s)"),
     [len(SPEECH)]),
    # Pictures
    ("""// Which frames of other files look most like this one?
    MATCH (q:Frame {id: 'd-f05'}), (f:Frame) WHERE f.asset_id <> q.asset_id
    RETURN f.id ORDER BY visual_similarity(f, q) DESC LIMIT 3""",
     ids(nearest(BY_ID["d-f05"].vector, [f for f in FRAMES if f.asset is not DRIVE]))[:3]),
    (Refused("""// Find the five frames nearest to this vector.
    CALL db.index.vector.queryNodes('frame_embeddings', 5, [1.0, 0.2, 0.2, 0.6]) YIELD node, score
    RETURN node.id ORDER BY score DESC""",
             "ORDER BY visual_similarity(n, $q) DESC LIMIT",
             "MATCH (n:Frame) RETURN n.id ORDER BY visual_similarity(n, [1.0, 0.2, 0.2, 0.6]) DESC LIMIT 5"),
     ids(nearest([1.0, 0.2, 0.2, 0.6], FRAMES))[:5]),
    ("""// Which scenes are near duplicates?
    MATCH (a:Clip), (b:Clip) WHERE a.id < b.id
    WITH a, b, vector.similarity.cosine(a.embedding, b.embedding) AS score WHERE score > 0.985
    RETURN a.id, b.id""",
     [(a.id, b.id) for a in CLIPS for b in CLIPS if a.id < b.id and (1 + cosine(a.vector, b.vector)) / 2 > 0.985]),
    ("""// Where does the picture change most?
    MATCH (a:Frame)-[:NEXT_FRAME]->(b:Frame) RETURN b.id, 1 - visual_similarity(a, b) AS change
    ORDER BY change DESC LIMIT 2""",
     ranked({f.next.id: 1 - cosine(f.vector, f.next.vector) for f in FRAMES if f.next}, 2)),
    (Refused("""// Who looks most like this vector?
    MATCH (p:Person) RETURN p.name ORDER BY visual_similarity(p, [1, 0, 0, 0]) DESC LIMIT 1""",
             "use it on a Frame or a Clip that is linked to it",
             """MATCH (p:Person)<-[:APPEARS_IN]-(f:Frame)
             RETURN p.name ORDER BY visual_similarity(f, [1, 0, 0, 0]) DESC, p.name LIMIT 1"""),
     nearest([1, 0, 0, 0], [f for f in FRAMES if f.people])[0].people[:1]),
    ("""// Which two scenes of the meeting are the shortest?
    MATCH (c:Clip)-[:IN_ASSET]->(:Asset {name: 'meeting.mp4'})
    ORDER BY c.end_time - c.start_time, c.id LIMIT 2
    RETURN collect(c.id)""",
     [[ids(sorted(within(MEETING, CLIPS), key=lambda c: (c.length, c.id))[:2])]]),
]  # fmt: skip
