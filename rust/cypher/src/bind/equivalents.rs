//! What to write in place of Neo4j's libraries, and of functions from elsewhere.

use crate::error::Error;

/// The start of a name in lower case, and what does its job here. The first that fits is given.
const EQUIVALENTS: &[(&str, &str)] = &[
    (
        "db.index.vector",
        "MATCH (n:Frame) RETURN n ORDER BY visual_similarity(n, $q) DESC LIMIT 10, or text_similarity(n, $q) for the meaning of its text",
    ),
    ("db.index.fulltext", "MATCH (n) WHERE text_match(n, 'words') > 0, and ORDER BY that score"),
    ("db.index", "WHERE, visual_similarity or text_match, which need no index to be made"),
    ("db.schema", SCHEMA),
    ("apoc.meta", SCHEMA),
    ("apoc.text.join", "reduce(text = head(list), item IN tail(list) | text + ', ' + item)"),
    ("apoc.text.regex", "=~, replace or split"),
    ("apoc.text.fuzzy", "text_match(n, 'words') or text_similarity(n, 'words')"),
    ("apoc.text.levenshtein", "text_match(n, 'words') or text_similarity(n, 'words')"),
    ("apoc.text", "+, split, replace, substring, toLower, =~, text_match or text_similarity"),
    ("apoc.coll.toset", "COLLECT { UNWIND list AS x RETURN DISTINCT x }, or collect(DISTINCT x)"),
    ("apoc.coll.union", "COLLECT { UNWIND a + b AS x RETURN DISTINCT x }"),
    ("apoc.coll.sort", "COLLECT { UNWIND list AS x RETURN x ORDER BY x }"),
    ("apoc.coll.sum", "reduce(total = 0, x IN list | total + x)"),
    ("apoc.coll.flatten", "reduce(flat = [], part IN list | flat + part)"),
    ("apoc.coll.contains", "x IN list"),
    ("apoc.coll.intersection", "[x IN a WHERE x IN b]"),
    ("apoc.coll.subtract", "[x IN a WHERE NOT x IN b]"),
    ("apoc.coll", "a list comprehension, reduce, or UNWIND and an aggregate such as min, max or avg"),
    ("apoc.agg", "collect, percentileCont or another aggregate, after ORDER BY if order matters"),
    ("apoc.map", "a map projection, such as n {.id, key: value}"),
    ("apoc.path", PATHS),
    ("apoc.neighbors", PATHS),
    ("apoc.algo", PATHS),
    ("apoc.node.degree", "COUNT { (n)--() }"),
    ("apoc.node", "labels(n), or a pattern in EXISTS { } or COUNT { }"),
    ("apoc.date", TIMES),
    ("apoc.temporal", TIMES),
    ("apoc.convert", "toString, toInteger, toFloat or properties"),
    ("apoc.math", "round, abs, CASE or another of the functions of numbers"),
    ("apoc.number", "round, toInteger or toString"),
    ("apoc.when", "CASE, or CALL { } with a UNION"),
    ("apoc.case", "CASE, or CALL { } with a UNION"),
    ("apoc.cypher", "CALL { }"),
    ("apoc.create", WRITES),
    ("apoc.merge", WRITES),
    ("apoc.refactor", WRITES),
    ("apoc.periodic", WRITES),
    ("apoc.", "plain Cypher: CALL { }, list comprehensions, reduce and CASE do most of what APOC does"),
    ("gds.similarity", "vector.similarity(a, b), or visual_similarity(n, q)"),
    ("genai.", "visual_similarity(n, 'words') or text_similarity(n, 'words'), which embed the words"),
    ("greatest", "CASE WHEN a > b THEN a ELSE b END"),
    ("least", "CASE WHEN a < b THEN a ELSE b END"),
];
const SCHEMA: &str = "graph.schema(), or CALL db.labels(), db.relationshipTypes() or db.propertyKeys()";
const PATHS: &str = "a pattern such as (a)-[:NEXT*1..3]->(b), or shortestPath";
const TIMES: &str = "datetime, date.truncate, duration, toString, or a field such as .year";
const WRITES: &str = "graph.append or another of the graph's methods, since queries are read-only";

/// The refusal of a function or a procedure that has an equivalent.
pub(super) fn refusal(name: &str) -> Option<Error> {
    let lower = name.to_lowercase();
    let (_, equivalent) = EQUIVALENTS.iter().find(|(start, _)| lower.starts_with(start))?;
    Some(Error::new(format!("`{name}` is not available; use {equivalent}")))
}
