//! From text to a syntax tree.
//!
//! The maintained Cypher parsers on crates.io have no `ILIKE`, which lance-graph's queries use, so
//! this is a small recursive-descent one. It never backtracks, so its time is linear.

mod ast;
mod calls;
mod clauses;
mod cursor;
mod expressions;
mod labels;
mod lexer;
mod patterns;
mod terms;

pub use ast::*;

use crate::error::{Error, Result, contained};

const MAX_QUERY_BYTES: usize = 1 << 20;

/// The names that a query uses, each once and in order of appearance.
#[derive(Clone, Debug, Default)]
pub struct Names {
    /// The labels of nodes.
    pub labels: Vec<String>,
    /// The types of edges.
    pub relationship_types: Vec<String>,
    /// The variables of patterns.
    pub variables: Vec<String>,
    /// The parameters, without their `$`.
    pub parameters: Vec<String>,
}

/// What a statement asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    Run,
    Explain,
    Profile,
}

/// A parsed query.
#[derive(Clone, Debug)]
pub struct Statement {
    /// The query as it was written.
    pub text: String,
    /// What it names.
    pub names: Names,
    pub(crate) mode: Mode,
    pub(crate) query: Query,
    /// Every use of a variable, in order.
    mentions: Vec<Name>,
}

impl Statement {
    /// Fails with the line and column of a syntax error.
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_QUERY_BYTES {
            return Err(Error::limit(format!(
                "the query is longer than {MAX_QUERY_BYTES} bytes; pass data as parameters"
            )));
        }
        contained(text, || {
            let mut parser = cursor::Parser::new(text)?;
            let (mode, query) = parser.statement()?;
            let (names, mentions) = parser.finish();
            Ok(Self { text: text.into(), names, mode, query, mentions })
        })
    }

    /// The syntax tree, for reading.
    pub fn tree(&self) -> String {
        format!("{:?}", self.query)
    }

    /// The byte at which the final RETURN starts, unless the query is a UNION.
    pub fn return_start(&self) -> Option<usize> {
        self.final_return().map(|clause| clause.span.start)
    }

    /// Whether that RETURN gives only variables and properties, for each row that reaches it.
    pub fn returns_each_row(&self) -> bool {
        self.final_return().is_some_and(|it| {
            let is_read = |item: &Expr| match &item.kind {
                Kind::Property(of, _) => matches!(of.kind, Kind::Variable(_)),
                other => matches!(other, Kind::Variable(_)),
            };
            let is_whole = !it.distinct && it.order.is_empty() && it.skip.is_none() && it.limit.is_none();
            is_whole && it.items.iter().all(|item| is_read(&item.0))
        })
    }

    fn final_return(&self) -> Option<&Projection> {
        let [only] = self.query.parts.as_slice() else { return None };
        only.iter().find_map(|clause| if let Clause::Return(it) = clause { Some(it.as_ref()) } else { None })
    }

    /// Points an error at a parameter's first use.
    pub(crate) fn locate_parameter(&self, name: &str, error: Error) -> Error {
        let wanted = lexer::Token::Parameter(name.into());
        let tokens = lexer::tokenize(&self.text).unwrap_or_default();
        tokens
            .into_iter()
            .find(|it| it.0 == wanted)
            .into_iter()
            .fold(error, |error, (_, span)| error.at(span))
    }

    pub(crate) fn source(&self, span: Span) -> &str {
        &self.text[span.start..span.end]
    }

    /// Whether a part of the query may use a variable. Case is ignored, as it is in expressions.
    pub(crate) fn mentions(&self, span: Span, variable: &str) -> bool {
        let first = self.mentions.partition_point(|name| name.span.start < span.start);
        let mut within = self.mentions[first..].iter().take_while(|name| name.span.start < span.end);
        within.any(|name| name.text.eq_ignore_ascii_case(variable))
    }
}
