"""What `graph.schema()` says of the built-in labels, edge types and functions."""

ABOUT_LABELS = {
    "Media": "A part of an asset, with its time in that asset and its bytes.",
    "Frame": "A picture at an instant of a video, or a photo.",
    "Clip": "A scene of a video.",
    "AudioSegment": "A stretch of speech, with its text, or of other sound, with none.",
    "Region": "A box in a frame, with that frame's asset and time. It is not Media.",
    "Face": "Someone's face.",
    "Detection": "One object or person that the detector saw. Count these to count things.",
    "ScreenText": "A line of text on screen, from start_time until end_time.",
    "Entity": "Someone or something that media show, mention or sound like.",
    "Person": "The one named 'person' stands for anyone whom the detector saw. Names such as "
    "'Face1' and 'Voice2' are of people who were recognised and have yet to be named.",
    "Object": "The detector's names are in lower case, such as 'car'.",
    "Sound": "Such as 'laughter', 'applause' or 'music'.",
    "Asset": "A file: a video, a sound recording or a photo.",
}

ABOUT_PROPERTIES = {
    "Media": {
        "start_time": "The offset in its asset. Compare it with seconds: n.start_time >= 10.",
        "end_time": "A frame's equals its start_time.",
        "text": "A segment's transcript, or a frame's caption. Often null.",
        "blob_data": "Its JPEG, MP4 or WAV. Return it only where the bytes are wanted.",
        "embedding": "Of frames and clips. Use it through the functions, and do not return it.",
        "asset_id": "The id of its Asset, which is not the file's name.",
    },
    "Region": {
        "box": "Fractions of the frame's width and height, from its top left corner.",
        "confidence": "From 0 to 1.",
        "text": "What a ScreenText reads.",
    },
    "Entity": {"name": "= matches it exactly; use toLower() or CONTAINS to be looser."},
    "Asset": {
        "name": "The file's name, such as 'meeting.mp4'.",
        "kind": "'video', 'audio' or 'image'.",
        "duration": "In seconds.",
        "recorded_at": "From the file's tags. Often null.",
        "enrichers": "Those that have run on it, each with its name and model.",
    },
}

ABOUT_EDGES = {
    "NEXT_SCENE": "To the next clip of the same asset.",
    "NEXT_FRAME": "To the next frame of the same asset.",
    "NEXT": "NEXT_SCENE or NEXT_FRAME.",
    "PART_OF": "A segment is part of every clip that it overlaps, and a region of its frame.",
    "CONTAINS": "From a frame and its clip to an Object or Location that they show, and from an "
    "AudioSegment to a Sound. For a Person, use APPEARS_IN.",
    "APPEARS_IN": "From a frame and its clip TO the Person whom they show, despite the name.",
    "MENTIONED": "From speech to an entity that it names.",
    "SPOKEN_BY": "To the speaker.",
    "DEPICTS": "From a Face or a Detection to whom or what it shows.",
    "IN_ASSET": "Follows from asset_id. Only a pattern that names this type follows it.",
}

GUIDE = {
    "functions": {
        "relevance(n, q)": "From 0 to 1, how well media n match a text or a picture, by what they "
        "show or say. Above 0.5 is a likely match. Use this to ask what is shown.",
        "text_match(n, words)": "Full-text score of n's text, and 0 if no word matches. It ignores "
        "case, accents and endings. Put a phrase in double quotes.",
        "text_similarity(n, text)": "The cosine of n's text with a text, by meaning. Null where n "
        "has no text.",
        "visual_similarity(n, q)": "The cosine of a frame or clip with a text, a picture, a vector "
        "or another node. Sort by it, since a true match with a text scores only about 0.1.",
        "temporal_gap(a, b)": "Seconds from a's end to b's start, negative if b starts before a "
        "ends. Null across assets.",
        "temporal_overlaps(a, b)": "Whether a and b share an asset and a time.",
        "temporal_window(n, before=5, after=5)": "A list of the other media of n's asset within "
        "that many seconds. Give either limit or both.",
        "temporal_spans(nodes, gap=0)": "A list of nodes, merged into runs with no pause above gap "
        "seconds: a list of {asset_id, start_time, end_time, nodes}.",
    },
    "notes": [
        "The language is read-only openCypher, with Neo4j's everyday functions and no APOC.",
        "A node has its sublabel and the label above it. An unknown label or property is an error.",
        "Edges between media and entities point from the media to the entity.",
        "A frame and its clip both have such edges, so name one label when you count.",
        "An edge's confidence is from 0 to 1, and its origin is a model's name or 'tag'.",
        "A number that meets a media time or a duration means seconds, and toFloat() of either "
        "gives seconds. Times of different assets are unrelated.",
    ],
    "example": "MATCH (n:Frame) WITH n ORDER BY visual_similarity(n, $q) DESC LIMIT 1 "
    "UNWIND temporal_window(n, before=5) AS m WITH m WHERE m:Frame RETURN m.id, m.start_time",
    "more_examples": {
        "How long is each person on screen in meeting.mp4?": "MATCH (:Asset {name: 'meeting.mp4'})"
        "<-[:IN_ASSET]-(c:Clip)-[:APPEARS_IN]->(p:Person) "
        "RETURN p.name, sum(toFloat(c.end_time - c.start_time)) AS seconds",
        "Who says 'budget', and when?": "MATCH (s:AudioSegment) WHERE text_match(s, 'budget') > 0 "
        "OPTIONAL MATCH (s)-[:SPOKEN_BY]->(p:Person) RETURN p.name, toFloat(s.start_time), s.text",
        "Which frames show three or more cars?": "MATCH (f:Frame)<-[:PART_OF]-(d:Detection)"
        "-[:DEPICTS]->(:Object {name: 'car'}) WITH f, count(d) AS cars WHERE cars >= 3 "
        "RETURN f.id, cars",
        "What is said in the ten seconds before a chart is shown?": "MATCH (s:AudioSegment), "
        "(f:Frame) WHERE relevance(f, 'a chart') > 0.5 AND 0 <= temporal_gap(s, f) <= 10 "
        "RETURN DISTINCT s.id, s.text",
    },
}
