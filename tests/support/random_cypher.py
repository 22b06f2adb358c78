"""Seeded random graphs and queries.

Text between « and » is for Ladybug alone. It spells out what openCypher implies, such as that a
pattern uses an edge once.
"""

import itertools
import re
from dataclasses import dataclass, field

import pyarrow as pa
from lance_mmkg import GraphConfig

LABELS, TYPES = ["A", "B"], ["R", "S"]
WORDS = ["", "a", "ab", "b", "Ba", "a%", "é"]
NODE_SCHEMA = pa.schema(
    {"id": pa.int64(), "x": pa.int64(), "f": pa.float64(), "s": pa.utf8(), "t": pa.bool_()}
)
EDGE_SCHEMA = pa.schema({"src": pa.int64(), "dst": pa.int64(), "eid": pa.int64(), "w": pa.int64()})
CONFIG = (
    GraphConfig.builder()
    .with_node_label("A", "id")
    .with_node_label("B", "id")
    .with_relationship("R", "src", "dst")
    .with_relationship("S", "src", "dst")
    .build()
)


def random_graph(rng, loops):
    """Tables by label and edge type, with nulls, parallel edges and cycles."""

    def maybe(values):
        return None if rng.random() < 0.2 else rng.choice(values)

    ids = rng.sample(range(12), rng.randint(5, 9))
    rows = {name: [] for name in LABELS + TYPES}
    for key in ids:
        values = (
            maybe(range(-2, 4)),
            maybe([-1.5, 0.0, 0.25, 2.0]),
            maybe(WORDS),
            maybe([True, False]),
        )
        rows[rng.choice(LABELS)].append(dict(zip(NODE_SCHEMA.names, (key, *values), strict=True)))
    for key in range(rng.randint(9, 15)):
        source, target = rng.choices(ids, k=2) if loops else rng.sample(ids, 2)
        edge = {"src": source, "dst": target, "eid": key, "w": maybe(range(3))}
        rows[rng.choice(TYPES)].append(edge)
    return {
        name: pa.Table.from_pylist(table, NODE_SCHEMA if name in LABELS else EDGE_SCHEMA)
        for name, table in rows.items()
    }


@dataclass
class Query:
    text: str
    ordered: bool

    @property
    def ours(self):
        return re.sub("«.*?»", "", self.text)

    @property
    def ladybug(self):
        return re.sub("[«»]", "", self.text)


@dataclass
class Generator:
    """Writes one query, keeping track of the variables in scope."""

    rng: object
    nodes: list = field(default_factory=list)
    edges: list = field(default_factory=list)
    numbers: list = field(default_factory=list)
    counter: itertools.count = field(default_factory=itertools.count)

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *options):
        choice = self.rng.choice(options)
        return choice() if callable(choice) else choice

    def fresh(self, prefix, scope=None):
        name = f"{prefix}{next(self.counter)}"
        if scope is not None:
            scope.append(name)
        return name

    def property(self, *names):
        return f"{self.pick(*self.nodes)}.{self.pick(*names)}"

    def integer(self, depth=2):
        leaves = [self.property("x", "id") for _ in range(3)] + self.numbers
        leaves += [f"{edge}.w" for edge in self.edges]
        if depth == 0 or self.chance(0.6):
            return self.pick(*leaves)
        left, right = self.integer(depth - 1), self.pick(self.integer(depth - 1), "1", "2")
        return self.pick(
            f"({left} {self.pick('+', '-', '*')} {right})",
            f"({left} {self.pick('/', '%')} {self.pick(2, 3)})",
            f"abs({left})",
            f"coalesce({left}, {right})",
            lambda: f"size({self.string()})",
            lambda: f"CASE WHEN {self.condition(0)} THEN {left} ELSE {right} END",
        )

    def string(self):
        text = self.property("s")
        return self.pick(text, text, f"toUpper({text})", f"coalesce({text}, 'z')")

    def condition(self, depth=2):
        if depth and self.chance(0.4):
            left, right = self.condition(depth - 1), self.condition(depth - 1)
            return self.pick(
                f"({left} {self.pick('AND', 'OR', 'OR', 'XOR')} {right})", f"(NOT {left})"
            )
        comparison = self.pick("=", "<>", "<", "<=", ">", ">=")
        match = self.pick("STARTS WITH", "ENDS WITH", "CONTAINS", comparison)
        test = self.pick(
            lambda: f"{self.integer(depth)} {comparison} {self.rng.randint(-1, 6)}",
            lambda: f"{self.integer(depth)} {comparison} {self.integer(0)}",
            lambda: f"{self.property('f')} {comparison} {self.pick('0.25', self.integer(0))}",
            lambda: f"{self.string()} {match} '{self.pick(*WORDS[1:])}'",
            lambda: f"{self.property('x', 's', 'f')} IS {self.pick('', 'NOT ')}NULL",
            lambda: f"{self.property('x', 'id')} IN {self.rng.sample(range(6), 3)}",
            lambda: self.property("t"),
        )
        return f"({test})"

    def label(self):
        return self.pick("", ":A", ":B", "")

    def new_node(self):
        only = f" {{id: {self.rng.randrange(12)}}}" if self.chance(0.04) else ""
        return f"({self.fresh('n', self.nodes)}{self.label()}{only})"

    def arrow(self, inside):
        return self.pick(f"-[{inside}]->", f"<-[{inside}]-", f"-[{inside}]->", f"-[{inside}]-")

    def types(self):
        return self.pick("", ":R", ":S", ":R|S")

    def match(self, optional=False):
        known = list(self.nodes)
        text = f"({self.pick(*known)})" if known and self.chance(0.85) else self.new_node()
        conditions = []
        if self.chance(0.25):
            low = self.pick(1, 1, 2)
            text += self.arrow(f"{self.types()}*« TRAIL »{low}..{low + self.pick(0, 1, 2)}")
            text += self.new_node()
        else:
            hops = [self.fresh("r") for _ in range(self.pick(1, 1, 1, 2, 2, 3, int(optional)))]
            for edge in hops:
                closes = known and self.chance(0.15) and f"({known[0]})" not in text
                text += self.arrow(edge + self.types())
                text += f"({known[0]})" if closes else self.new_node()
            self.edges += hops
            conditions = [f"{a}.eid <> {b}.eid" for a, b in itertools.combinations(hops, 2)]
        unique = " AND ".join(conditions)
        if self.chance(0.35):
            text += f" WHERE {self.condition()}" + (f"« AND {unique}»" if unique else "")
        elif unique:
            text += f"« WHERE {unique}»"
        return ("OPTIONAL MATCH " if optional else "MATCH ") + text

    def exists(self):
        pattern = f"({self.pick(*self.nodes)}){self.arrow(self.types())}(other{self.label()})"
        where = self.pick("", " WHERE other.x > 0", f" WHERE other.id < {self.property('id')}")
        return f"WITH * WHERE {self.pick('', 'NOT ')}EXISTS {{ MATCH {pattern}{where} }}"

    def aggregate(self):
        value = self.integer(1)
        return self.pick(
            "count(*)",
            f"count({value})",
            f"count(DISTINCT {value})",
            f"«coalesce(»sum({value})«, 0)»",
            f"{self.pick('min', 'max')}({value})",
        )

    def with_(self):
        kept = self.rng.sample(self.nodes, min(len(self.nodes), self.pick(1, 2)))
        form = self.pick("plain", "distinct", "aggregate", "top")
        value = self.aggregate() if form == "aggregate" else self.integer()
        self.nodes, self.edges, self.numbers = kept, [], []
        name = self.fresh("v", self.numbers)
        text = f"WITH {'DISTINCT ' * (form == 'distinct')}{', '.join(kept)}, {value} AS {name}"
        if form == "top":
            keys = [name + self.pick("", " DESC"), *(f"{node}.id" for node in kept)]
            return f"{text} ORDER BY {', '.join(keys)} LIMIT {self.rng.randint(1, 4)}"
        return text + (f" WHERE {self.condition()}" if self.chance(0.3) else "")

    def unwind(self):
        return f"UNWIND {self.rng.choices(range(4), k=2)} AS {self.fresh('v', self.numbers)}"

    def query(self):
        clauses = [self.match()]
        for _ in range(self.pick(0, 0, 1, 1, 2)):
            steps = self.match, lambda: self.match(True), self.with_, self.unwind, self.exists
            clauses.append(self.pick(*steps))
        kinds = self.integer, self.integer, self.string, self.condition, lambda: self.property("f")
        items = [self.pick(*kinds) for _ in range(self.rng.randint(0, 3))]
        if not items or self.chance(0.3):
            items.append(self.pick(self.aggregate, lambda: f"avg({self.integer(0)})"))
        names = [f"c{n}" for n in range(len(items))]
        returned = ", ".join(f"{item} AS {name}" for item, name in zip(items, names, strict=True))
        clauses.append(f"RETURN {self.pick('', '', 'DISTINCT ')}{returned}")
        ordered = self.chance(0.4)
        if ordered:
            clauses.append("ORDER BY " + ", ".join(name + self.pick("", " DESC") for name in names))
            clauses.append(self.pick("", "LIMIT 3", "SKIP 1 LIMIT 4"))
        return Query(" ".join(clauses), ordered)


def random_query(rng):
    return Generator(rng).query()
