//! Queries and their clauses.

use super::cursor::Parser;
use super::lexer::Token;
use super::{Clause, Match, Mode, Projection, Query};
use crate::error::{Result, refuse};

const WRITES: [&str; 9] =
    ["CREATE", "MERGE", "SET", "DELETE", "DETACH", "REMOVE", "FOREACH", "INSERT", "DROP"];
/// Words that cannot stand where a clause is due, and why.
const REFUSED: [(&[&str], &str); 8] = [
    (&["GROUP", "BY"], "Cypher has no GROUP BY; it groups by the returned items that are not aggregates"),
    (&["HAVING"], "Cypher has no HAVING; name the aggregate in WITH, and test it in that clause's WHERE"),
    (&["NOT", "IN"], "Cypher has no NOT IN; write NOT x IN list"),
    (&["BETWEEN"], "Cypher has no BETWEEN; write low <= x <= high"),
    (&["NULLS"], "Cypher has no NULLS FIRST or LAST; sort by `x IS NULL` first"),
    (&["SHOW"], "SHOW is not supported; use CALL db.labels(), db.relationshipTypes() or db.propertyKeys()"),
    (&["LOAD"], "LOAD is not supported; pass the rows as a parameter, and UNWIND it"),
    (&["USE"], "USE is not supported; a query runs on the graph that it is given to"),
];

impl Parser<'_> {
    pub fn statement(&mut self) -> Result<(Mode, Query)> {
        let prefixes = [("EXPLAIN", Mode::Explain), ("PROFILE", Mode::Profile)];
        let mode = prefixes.into_iter().find(|(word, _)| self.eat(word)).map_or(Mode::Run, |it| it.1);
        let query = self.query(true)?;
        self.eat(";");
        match self.token(self.at) {
            Token::End => Ok((mode, query)),
            _ => Err(self.expected("the end of the query")),
        }
    }

    pub fn query(&mut self, must_return: bool) -> Result<Query> {
        let mut query = Query { parts: vec![self.clauses(must_return)?], distinct: false };
        while self.sees("UNION") {
            let span = self.span();
            self.at += 1;
            let distinct = !self.eat("ALL");
            if query.parts.len() > 1 && distinct != query.distinct {
                refuse!(at span, "a query cannot mix UNION and UNION ALL");
            }
            if !matches!(query.parts[0].last(), Some(Clause::Return(_))) {
                refuse!(at span, "each side of a UNION must end with RETURN");
            }
            query.distinct = distinct;
            query.parts.push(self.clauses(true)?);
        }
        Ok(query)
    }

    fn clauses(&mut self, must_return: bool) -> Result<Vec<Clause>> {
        let mut clauses = vec![];
        loop {
            self.refuse_other_clauses()?;
            let ends = self.sees(";") || *self.token(self.at) == Token::End;
            if let ([Clause::Procedure(only)], true) = (clauses.as_slice(), ends) {
                clauses.push(Clause::Return(Box::new(Projection::of_all(only.call.name.span))));
                return Ok(clauses);
            }
            clauses.push(if self.sees("CALL") || self.reads(self.at, &["OPTIONAL", "CALL"]) {
                self.call_clause()?
            } else if self.sees("MATCH") || self.sees("OPTIONAL") {
                let (first, optional) = (self.span(), self.eat("OPTIONAL"));
                self.expect("MATCH")?;
                let clause = self.match_body()?;
                Clause::Match(Match { optional, span: self.since(first), ..clause })
            } else if self.eat("UNWIND") {
                let list = self.expression()?;
                self.expect("AS")?;
                Clause::Unwind(Box::new(list), self.variable()?)
            } else if self.sees("WITH") {
                let projection = self.projection()?;
                Clause::With(Box::new(Projection { filter: self.after("WHERE")?, ..projection }))
            } else if !clauses.is_empty()
                && ["ORDER", "SKIP", "OFFSET", "LIMIT"].iter().any(|word| self.sees(word))
            {
                Clause::With(Box::new(self.ordered(Projection::of_all(self.span()))?))
            } else if self.sees("RETURN") {
                clauses.push(Clause::Return(Box::new(self.projection()?)));
                self.refuse_other_clauses()?;
                return Ok(clauses);
            } else if must_return || clauses.is_empty() {
                return Err(self.expected("MATCH, OPTIONAL MATCH, UNWIND, CALL, WITH or RETURN"));
            } else {
                return Ok(clauses);
            });
        }
    }

    fn refuse_other_clauses(&self) -> Result<()> {
        if let Some(write) = WRITES.into_iter().find(|word| self.sees(word)) {
            refuse!(at self.span(), "{write} writes, and queries are read-only; add rows with `graph.append`");
        }
        match REFUSED.into_iter().find(|(words, _)| self.reads(self.at, words)) {
            Some((_, reason)) => refuse!(at self.span(), "{reason}"),
            None => Ok(()),
        }
    }

    /// Patterns and their WHERE.
    pub fn match_body(&mut self) -> Result<Match> {
        let first = self.span();
        let patterns = self.separated(Self::pattern)?;
        let filter = self.after("WHERE")?.map(Box::new);
        Ok(Match { optional: false, patterns, filter, span: self.since(first) })
    }

    fn projection(&mut self) -> Result<Projection> {
        let first = self.span();
        self.at += 1;
        let (distinct, star) = (self.eat("DISTINCT"), self.eat("*"));
        let item = |parser: &mut Self| {
            let expr = parser.expression()?;
            Ok((expr, parser.eat("AS").then(|| parser.name("an alias")).transpose()?))
        };
        let items = if !star || self.eat(",") { self.separated(item)? } else { vec![] };
        self.ordered(Projection { distinct, star, items, ..Projection::of_all(first) })
    }

    /// Adds ORDER BY, SKIP and LIMIT.
    fn ordered(&mut self, projection: Projection) -> Result<Projection> {
        let key = |parser: &mut Self| {
            let expr = parser.expression()?;
            let ascends = parser.eat("ASC") || parser.eat("ASCENDING");
            Ok((expr, !ascends && (parser.eat("DESC") || parser.eat("DESCENDING"))))
        };
        let order =
            if self.eat("ORDER") { self.expect("BY").and_then(|()| self.separated(key))? } else { vec![] };
        let skip = self.after(if self.sees("OFFSET") { "OFFSET" } else { "SKIP" })?;
        let limit = self.after("LIMIT")?;
        // lance-graph takes them in either order, and skips first.
        let skip = if skip.is_some() { skip } else { self.after("SKIP")? };
        Ok(Projection { order, skip, limit, span: self.since(projection.span), ..projection })
    }
}
