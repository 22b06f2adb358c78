//! The operands of expressions: literals, variables, calls, comprehensions and subqueries.

use super::cursor::Parser;
use super::lexer::{INTEGER_RANGE, Token};
use super::{Binary, Call, Clause, Comprehension, Expr, Kind, Match, Name, Quantifier, Query, Subquery};
use crate::Value;
use crate::error::{Error, Result};

const QUANTIFIERS: [(&str, Quantifier); 4] = [
    ("all", Quantifier::All),
    ("any", Quantifier::Any),
    ("none", Quantifier::None),
    ("single", Quantifier::Single),
];
const SUBQUERIES: [(&str, Subquery); 3] =
    [("EXISTS", Subquery::Exists), ("COUNT", Subquery::Count), ("COLLECT", Subquery::Collect)];
/// Where one of these stands for an operand, the operand is missing.
const RESERVED: [&str; 14] = [
    "MATCH", "WHERE", "WITH", "RETURN", "UNWIND", "UNION", "AS", "AND", "OR", "XOR", "NOT", "WHEN", "THEN",
    "ELSE",
];

fn query_of(clause: Match) -> Query {
    Query { parts: vec![vec![Clause::Match(clause)]], distinct: false }
}

impl Parser<'_> {
    pub fn term(&mut self) -> Result<Expr> {
        let first = self.span();
        let kind = match self.token(self.at).clone() {
            Token::Int(value) => match i64::try_from(value) {
                Ok(value) => self.literal(Value::Int(value)),
                Err(_) => return Err(Error::limit(INTEGER_RANGE).at(first)),
            },
            Token::Float(value) => self.literal(Value::Float(value)),
            Token::Text(value) => self.literal(Value::Text(value)),
            Token::Parameter(name) => {
                self.at += 1;
                Kind::Parameter(self.parameter(name))
            }
            Token::Symbol("(") if self.starts_pattern(self.at) => {
                let patterns = vec![self.pattern()?];
                Kind::Subquery(
                    Subquery::Pattern,
                    query_of(Match { optional: false, patterns, filter: None, span: self.since(first) }),
                )
            }
            Token::Symbol("(") => self.bracketed(false, |parser| {
                let inner = parser.expression()?;
                parser.expect(")").map(|()| inner.kind)
            })?,
            Token::Symbol("[") => self.bracketed(true, Self::list)?,
            Token::Symbol("{") => Kind::Map(self.bracketed(false, |parser| parser.until("}", Self::entry))?),
            Token::Word(_) | Token::Quoted(_) => self.worded()?,
            _ => return Err(self.expected("an expression")),
        };
        Ok(Expr { kind, span: self.since(first) })
    }

    fn literal(&mut self, value: Value) -> Kind {
        self.at += 1;
        Kind::Literal(value)
    }

    /// Steps over an opening bracket and parses what it holds.
    pub fn bracketed<T>(
        &mut self,
        bar_ends_labels: bool,
        inside: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.at += 1;
        let outer = std::mem::replace(&mut self.bar_ends_labels, bar_ends_labels);
        let parsed = inside(self);
        self.bar_ends_labels = outer;
        parsed
    }

    fn worded(&mut self) -> Result<Kind> {
        for (word, value) in
            [("null", Value::Null), ("true", Value::Bool(true)), ("false", Value::Bool(false))]
        {
            if self.sees(word) {
                return Ok(self.literal(value));
            }
        }
        if RESERVED.iter().any(|word| self.sees(word)) {
            return Err(self.expected("an expression"));
        }
        if self.eat("CASE") {
            return self.case();
        }
        if let Some((_, kind)) = SUBQUERIES.into_iter().find(|(word, _)| self.reads(self.at, &[word, "{"])) {
            self.at += 1;
            return self.bracketed(false, |parser| parser.nested(|parser| parser.subquery(kind)));
        }
        let iterates = |word| self.reads(self.at, &[word, "("]) && self.reads(self.at + 3, &["IN"]);
        if let Some((_, quantifier)) = QUANTIFIERS.into_iter().find(|(word, _)| iterates(word)) {
            self.at += 1;
            return Ok(Kind::Quantified(quantifier, self.bracketed(false, |parser| parser.each("WHERE"))?));
        }
        if self.reads(self.at, &["reduce", "("]) {
            self.at += 1;
            return self.bracketed(true, Self::reduce);
        }
        let mut last = self.at;
        while self.reads(last + 1, &["."]) && self.is_name(last + 2) {
            last += 2;
        }
        if self.reads(last + 1, &["("]) {
            return self.call().map(Kind::Call);
        }
        let variable = self.variable()?;
        if self.sees("{") {
            return self.bracketed(false, |parser| parser.map_projection(variable.to_variable()));
        }
        Ok(Kind::Variable(variable.text))
    }

    /// A name such as `vector.similarity`, in lower case.
    pub fn dotted_name(&mut self, what: &str) -> Result<Name> {
        let mut name = self.name(what)?;
        while self.eat(".") {
            let part = self.name(what)?;
            name.text.extend([".", &part.text]);
            name.span.end = part.span.end;
        }
        name.text.make_ascii_lowercase();
        Ok(name)
    }

    fn call(&mut self) -> Result<Call> {
        let name = self.dotted_name("a function")?;
        self.bracketed(false, |parser| {
            if name.text == "count" && parser.eat_all(&["*", ")"]) {
                return Ok(Call { name, distinct: false, arguments: vec![] });
            }
            let distinct = parser.eat("DISTINCT");
            let arguments = if name.text == "count" && parser.sees(")") {
                return Err(parser.expected("`*` or an expression"));
            } else {
                parser.until(")", Self::expression)?
            };
            Ok(Call { name, distinct, arguments })
        })
    }

    fn case(&mut self) -> Result<Kind> {
        let subject = (!self.sees("WHEN")).then(|| self.expression().map(Box::new)).transpose()?;
        let mut branches = vec![];
        while branches.is_empty() || self.sees("WHEN") {
            self.expect("WHEN")?;
            let when =
                if subject.is_some() { self.nested(Self::tests_of_subject)? } else { self.expression()? };
            self.expect("THEN")?;
            branches.push((when, self.expression()?));
        }
        let otherwise = self.after("ELSE")?.map(Box::new);
        self.expect("END")?;
        Ok(Kind::Case { subject, branches, otherwise })
    }

    fn subquery(&mut self, kind: Subquery) -> Result<Kind> {
        let is_pattern = kind != Subquery::Collect && (self.sees("(") || self.reads(self.at + 1, &["="]));
        let query =
            if is_pattern { query_of(self.match_body()?) } else { self.query(kind == Subquery::Collect)? };
        self.expect("}")?;
        Ok(Kind::Subquery(kind, query))
    }

    /// `x IN list <separator> body)`
    fn each(&mut self, separator: &str) -> Result<Box<Comprehension>> {
        let variable = self.variable()?;
        self.expect("IN")?;
        let list = self.expression()?;
        self.expect(separator)?;
        let body = self.expression()?;
        self.expect(")")?;
        Ok(Box::new(Comprehension { variable, list, filter: None, body }))
    }

    fn reduce(&mut self) -> Result<Kind> {
        let accumulator = self.variable()?;
        self.expect("=")?;
        let initial = Box::new(self.expression()?);
        self.expect(",")?;
        Ok(Kind::Reduce { accumulator, initial, each: self.each("|")? })
    }

    fn list(&mut self) -> Result<Kind> {
        let named_path = self.is_name(self.at) && self.reads(self.at + 1, &["="]);
        if self.starts_pattern(self.at + if named_path { 2 } else { 0 }) {
            let clause = self.match_body()?;
            self.expect("|")?;
            let body = self.expression()?;
            return self.expect("]").map(|()| Kind::PatternComprehension(clause, Box::new(body)));
        }
        if self.eat("]") {
            return Ok(Kind::List(vec![]));
        }
        let may_iterate = self.is_name(self.at) && self.reads(self.at + 1, &["IN"]);
        let mut items = self.separated(Self::expression)?;
        if let ([Expr { kind: Kind::Binary(Binary::In, item, list), .. }], true) =
            (items.as_mut_slice(), may_iterate)
            && let Kind::Variable(text) = &item.kind
        {
            let variable = Name { text: text.clone(), span: item.span };
            let list = std::mem::replace(list.as_mut(), variable.to_variable());
            let filter = self.after("WHERE")?;
            let body = self.after("|")?.unwrap_or_else(|| variable.to_variable());
            return self
                .expect("]")
                .map(|()| Kind::Comprehension(Box::new(Comprehension { variable, list, filter, body })));
        }
        self.expect("]").map(|()| Kind::List(items))
    }

    fn map_projection(&mut self, of: Expr) -> Result<Kind> {
        let entries = self.until("}", |parser| {
            if parser.eat_all(&[".", "*"]) {
                Ok(None)
            } else if parser.eat(".") {
                let key = parser.name("a property")?;
                let value = Expr { span: key.span, kind: Kind::Property(Box::new(of.clone()), key.clone()) };
                Ok(Some((key, value)))
            } else if parser.reads(parser.at + 1, &[":"]) {
                parser.entry().map(Some)
            } else {
                parser.variable().map(|name| Some((name.clone(), name.to_variable())))
            }
        })?;
        let kind = if entries.contains(&None) { Kind::MapWithAll } else { Kind::MapOf };
        Ok(kind(Box::new(of), entries.into_iter().flatten().collect()))
    }
}
