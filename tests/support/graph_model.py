"""A graph as plain Python values, and random edits that are made to both it and a real one."""

from collections import Counter
from copy import deepcopy

from support.rows import payload

ENTITY_TYPES = ["TOPIC", "COMPANY"]
DECLARED = {
    "WORKS_FOR": ("Person", "Company"),
    "KNOWS": ("Entity", "Entity"),
    "ABOUT": ("Asset", "Topic"),
    "ECHOES": ("Media", "Frame"),
    "MADE": ("Person", "Asset"),
}
ENDS = DECLARED | {
    "NEXT_FRAME": ("Frame", "Frame"),
    "CONTAINS": ("Media", "Entity"),
    "APPEARS_IN": ("Media", "Entity"),
    "SPOKEN_BY": ("AudioSegment", "Person"),
}
LABELS = {
    "Media": ("MediaNodes", None),
    "Frame": ("MediaNodes", "IMAGE"),
    "AudioSegment": ("MediaNodes", "AUDIO_SEGMENT"),
    "Entity": ("Entities", None),
    "Person": ("Entities", "PERSON"),
    "Company": ("Entities", "COMPANY"),
    "Topic": ("Entities", "TOPIC"),
    "Asset": ("Assets", None),
}
# Every table draws on the same ids, so that an id alone never says which node is meant.
IDS = [str(number) for number in range(40)]


def edge_row(key, **values):
    return dict(zip(("source_id", "target_id", "type"), key, strict=True)) | values


class Model:
    """Each edit changes the model, and makes the same call on a graph or a transaction."""

    def __init__(self):
        self.nodes = {"MediaNodes": {}, "Entities": {}, "Assets": {}}
        self.edges = {}
        """By ends and type, the confidence."""

    def copy(self):
        return deepcopy(self)

    def ids(self, label):
        table, kind = LABELS[label]
        return [i for i, row in self.nodes[table].items() if kind in (None, row.get("type"))]

    def edit(self, writes, choose):
        edits = [self.add_nodes, self.add_edges, self.update, self.unlink, self.delete, self.merge]
        choose.choices(edits, [2, 4, 4, 2, 2, 2])[0](writes, choose)

    def add_nodes(self, writes, choose):
        def media(id_):
            start, kind = choose.randrange(9), choose.choice(["IMAGE", "AUDIO_SEGMENT"])
            asset = choose.choice([*self.nodes["Assets"], None])
            return {"type": kind, "start_time": start, "asset_id": asset, "text": None}

        def entity(id_):
            return {"type": choose.choice(["PERSON", *ENTITY_TYPES]), "name": f"entity {id_}"}

        makers = {"Assets": lambda id_: {"name": id_}, "MediaNodes": media, "Entities": entity}
        added = {}
        for table, make in makers.items():
            free = [id_ for id_ in IDS if id_ not in self.nodes[table]]
            new = {
                id_: make(id_) for id_ in free[: choose.randint(1, 3 if table == "Assets" else 9)]
            }
            self.nodes[table] |= new
            added[table] = [{"id": id_, **row} for id_, row in new.items()]
        rows = [r | {"end_time": 9, "blob_data": payload(r["id"], 9)} for r in added["MediaNodes"]]
        writes.append(rows, entities=added["Entities"], assets=added["Assets"])

    def add_edges(self, writes, choose):
        new = {}
        for kind in choose.choices(list(ENDS), k=choose.choice([2, 30])):
            if all(ends := [self.ids(label) for label in ENDS[kind]]):
                key = (*map(choose.choice, ends), kind)
                new[key] = None if kind == "NEXT_FRAME" else choose.randrange(5) / 4
        new = {key: value for key, value in new.items() if key not in self.edges}
        self.edges |= new
        writes.append(
            temporal_edges=[edge_row(key) for key in new if key[2] == "NEXT_FRAME"],
            semantic_edges=[edge_row(k, confidence=c) for k, c in new.items() if c is not None],
        )

    def update(self, writes, choose):
        table = choose.choice([*self.nodes, "SemanticEdges"])
        if table == "SemanticEdges":
            keys = _some([key for key in self.edges if key[2] != "NEXT_FRAME"], choose)
            self.edges |= {key: choose.randrange(5) / 4 for key in keys}
            writes.update(table, [edge_row(key, confidence=self.edges[key]) for key in keys])
            return
        rows = []
        for id_ in _some(list(self.nodes[table]), choose):
            values = {"name": f"name {choose.random()}"}
            if table == "MediaNodes":
                values = {
                    "text": choose.choice(["words", None]),
                    "start_time": choose.randrange(9),
                    "asset_id": choose.choice([*self.nodes["Assets"], None]),
                    "type": choose.choice(["IMAGE", "AUDIO_SEGMENT"]),
                }
            elif table == "Entities":
                values["type"] = choose.choice(["PERSON", *ENTITY_TYPES])
            if any(LABELS[ENDS[key[2]][side]][1] for key, side in self._edges_at(table, id_)):
                values.pop("type", None)
            values = {column: values[column] for column in _some(list(values), choose)}
            self.nodes[table][id_] |= values
            rows.append({"id": id_, **values})
        writes.update(table, rows)

    def unlink(self, writes, choose):
        keys = _some(list(self.edges), choose)
        for key in keys:
            del self.edges[key]
        writes.unlink([edge_row(key) for key in keys])

    def delete(self, writes, choose):
        table = choose.choice(list(self.nodes))
        ids = _some(list(self.nodes[table]), choose)[: 1 if table == "Assets" else None]
        for id_ in ids:
            self._delete(table, id_)
        writes.delete(ids, table=table)

    def merge(self, writes, choose):
        ids = _some(self.ids(choose.choice(["Person", "Topic"])), choose)
        if len(ids) < 2:
            return
        for id_ in ids[1:]:
            while found := self._edges_at("Entities", id_):
                key, side = found[0]
                moved = (*key[:side], ids[0], *key[side + 1 :])
                self.edges[moved] = max(self.edges.pop(key), self.edges.get(moved, 0))
            self._delete("Entities", id_)
        writes.merge(*ids)

    def _edges_at(self, table, id_):
        ends = ((key, side) for key in self.edges for side in (0, 1) if key[side] == id_)
        return [(key, side) for key, side in ends if LABELS[ENDS[key[2]][side]][0] == table]

    def _delete(self, table, id_):
        del self.nodes[table][id_]
        for key, _ in self._edges_at(table, id_):
            self.edges.pop(key, None)
        for node, row in list(self.nodes["MediaNodes"].items()) if table == "Assets" else ():
            if row["asset_id"] == id_:
                self._delete("MediaNodes", node)

    def assert_matches(self, graph):
        def check(cypher, due):
            rows = graph.query(cypher).to_pylist()
            assert Counter(tuple(row.values()) for row in rows) == Counter(due), cypher

        media = self.nodes["MediaNodes"]
        check(
            "MATCH (n:Media) "
            "RETURN n.id, n.blob_data, n.type, n.start_time.epochSeconds, n.asset_id, n.text",
            [(id_, payload(id_, 9), *row.values()) for id_, row in media.items()],
        )
        for label in ("Person", "Topic", "Asset"):
            rows = self.nodes[LABELS[label][0]]
            check(
                f"MATCH (n:{label}) RETURN n.id, n.name",
                [(i, rows[i]["name"]) for i in self.ids(label)],
            )
        check("MATCH (n:Frame) RETURN n.id", zip(self.ids("Frame")))
        in_asset = [(id_, row["asset_id"]) for id_, row in media.items() if row["asset_id"]]
        check("MATCH (n:Media)-[:IN_ASSET]->(a) RETURN n.id, a.id", in_asset)
        check(
            "MATCH (a:Asset) RETURN a.id, COUNT { (a)<-[:IN_ASSET]-() }",
            [(a, sum(asset == a for _, asset in in_asset)) for a in self.ids("Asset")],
        )
        check(
            "MATCH (n:Media {asset_id: '1'}) RETURN n.id", [(n,) for n, a in in_asset if a == "1"]
        )
        check(
            "MATCH (a)-[r]->(b) RETURN a.id, endNode(r).id, type(r), r.confidence",
            [(*key, confidence) for key, confidence in self.edges.items()],
        )
        for kind, (source, target) in ENDS.items():
            pairs = [key[:2] for key in self.edges if key[2] == kind]
            check(f"MATCH (a:{source}) WITH a MATCH (a)-[:{kind}]->(b) RETURN a.id, b.id", pairs)
            degrees = [(b, sum(pair[1] == b for pair in pairs)) for b in self.ids(target)]
            check(f"MATCH (b:{target}) RETURN b.id, COUNT {{ (b)<-[:{kind}]-() }}", degrees)


def _some(items, choose):
    return choose.sample(items, min(len(items), choose.randint(1, 3)))
