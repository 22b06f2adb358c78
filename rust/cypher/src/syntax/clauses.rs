//! Queries and their clauses.

use super::cursor::Parser;
use super::lexer::Token;
use super::{Clause, Match, Projection, Query};
use crate::error::{Result, refuse};

const WRITES: [&str; 9] =
    ["CREATE", "MERGE", "SET", "DELETE", "DETACH", "REMOVE", "FOREACH", "INSERT", "DROP"];
const UNSUPPORTED: [&str; 5] = ["CALL", "LOAD", "USE", "SHOW", "EXPLAIN"];

impl Parser<'_> {
    pub fn statement(&mut self) -> Result<Query> {
        let query = self.query(true)?;
        self.eat(";");
        match self.token(self.at) {
            Token::End => Ok(query),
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
            clauses.push(if self.sees("MATCH") || self.sees("OPTIONAL") {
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
            } else if self.sees("RETURN") {
                clauses.push(Clause::Return(Box::new(self.projection()?)));
                self.refuse_other_clauses()?;
                return Ok(clauses);
            } else if must_return || clauses.is_empty() {
                return Err(self.expected("MATCH, OPTIONAL MATCH, UNWIND, WITH or RETURN"));
            } else {
                return Ok(clauses);
            });
        }
    }

    fn refuse_other_clauses(&self) -> Result<()> {
        if let Some(write) = WRITES.into_iter().find(|word| self.sees(word)) {
            refuse!(at self.span(), "{write} writes, and queries are read-only; add rows with `graph.append`");
        }
        if self.reads(self.at, &["GROUP", "BY"]) {
            refuse!(at self.span(), "Cypher has no GROUP BY; it groups by the returned items that are not aggregates");
        }
        if self.reads(self.at, &["NOT", "IN"]) {
            refuse!(at self.span(), "Cypher has no NOT IN; write NOT x IN list");
        }
        match UNSUPPORTED.into_iter().find(|word| self.sees(word)) {
            Some(clause) => refuse!(at self.span(), "{clause} is not supported"),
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
        let key = |parser: &mut Self| {
            let expr = parser.expression()?;
            let ascends = parser.eat("ASC") || parser.eat("ASCENDING");
            Ok((expr, !ascends && (parser.eat("DESC") || parser.eat("DESCENDING"))))
        };
        let order = if self.eat_all(&["ORDER", "BY"]) { self.separated(key)? } else { vec![] };
        let skip = self.after(if self.sees("OFFSET") { "OFFSET" } else { "SKIP" })?;
        let limit = self.after("LIMIT")?;
        // lance-graph takes them in either order, and skips first.
        let skip = if skip.is_some() { skip } else { self.after("SKIP")? };
        Ok(Projection { distinct, star, items, order, skip, limit, filter: None, span: self.since(first) })
    }
}
