//! Operators, from the loosest to the tightest.

use crate::value::Comparison;
use itertools::Itertools;

use super::cursor::Parser;
use super::lexer::Token;
use super::{Arithmetic, Binary, Expr, Kind, Logic, SUBJECT, Span, TextTest};
use crate::Value;
use crate::error::{Error, Result, refuse};

const LOGIC: [(&str, Logic); 3] = [("OR", Logic::Or), ("XOR", Logic::Xor), ("AND", Logic::And)];

const COMPARISONS: [(&str, Comparison); 7] = [
    ("=", Comparison::Equal),
    ("<>", Comparison::NotEqual),
    ("!=", Comparison::NotEqual),
    ("<", Comparison::Less),
    ("<=", Comparison::LessOrEqual),
    (">", Comparison::Greater),
    (">=", Comparison::GreaterOrEqual),
];

const PREDICATES: [(&[&str], Binary); 7] = [
    (&["IN"], Binary::In),
    (&["STARTS", "WITH"], Binary::Text(TextTest::StartsWith)),
    (&["ENDS", "WITH"], Binary::Text(TextTest::EndsWith)),
    (&["CONTAINS"], Binary::Text(TextTest::Contains)),
    (&["LIKE"], Binary::Text(TextTest::Like)),
    (&["ILIKE"], Binary::Text(TextTest::ILike)),
    (&["=~"], Binary::Text(TextTest::Matches)),
];

const ARITHMETIC: [&[Arithmetic]; 3] = [
    &[Arithmetic::Add, Arithmetic::Subtract],
    &[Arithmetic::Multiply, Arithmetic::Divide, Arithmetic::Remainder],
    &[Arithmetic::Power],
];

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<Expr> {
        self.nested(|parser| parser.logic(0))
    }

    /// Operands stand side by side, so thousands of ORs are not nesting.
    fn logic(&mut self, level: usize) -> Result<Expr> {
        let Some(&(keyword, operator)) = LOGIC.get(level) else { return self.negation() };
        let first = self.span();
        let operand = self.logic(level + 1)?;
        if !self.sees(keyword) {
            return Ok(operand);
        }
        let mut operands = vec![operand];
        while self.eat(keyword) {
            operands.push(self.nested(|parser| parser.logic(level + 1))?);
        }
        self.wrap(first, Kind::Logic(operator, operands))
    }

    fn negation(&mut self) -> Result<Expr> {
        let first = self.span();
        if !self.eat("NOT") {
            return self.comparison();
        }
        let operand = self.nested(Self::negation)?;
        Ok(Expr { kind: Kind::Not(Box::new(operand)), span: self.since(first) })
    }

    fn comparison(&mut self) -> Result<Expr> {
        let (first, mut start) = (self.span(), self.span());
        let mut left = self.predicate()?;
        let mut links = vec![];
        while let Some((_, comparison)) = COMPARISONS.into_iter().find(|(symbol, _)| self.eat(symbol)) {
            let (next, chains) = (self.span(), self.chains);
            let right = self.predicate()?;
            let chained = COMPARISONS.iter().any(|(symbol, _)| self.sees(symbol));
            // A chain copies its middle terms, which would double a nested one at each level.
            if chained && self.chains > chains {
                return Err(Error::limit(
                    "a chain of comparisons cannot be the middle of another; name it with WITH",
                )
                .at(next));
            }
            self.chains += usize::from(chained);
            let middle =
                if chained { right.clone() } else { Expr { kind: Kind::Literal(Value::Null), span: next } };
            let link =
                self.binary(start, Binary::Compare(comparison), std::mem::replace(&mut left, middle), right)?;
            links.push(link);
            start = next;
        }
        match links.len() {
            0 => Ok(left),
            1 => Ok(links.swap_remove(0)),
            _ => self.wrap(first, Kind::Logic(Logic::And, links)),
        }
    }

    fn binary(&mut self, first: Span, operator: Binary, left: Expr, right: Expr) -> Result<Expr> {
        self.wrap(first, Kind::Binary(operator, Box::new(left), Box::new(right)))
    }

    /// What follows a WHEN in `CASE x`: values, or tests such as `> 5` and `IS NULL`, of which any may hold.
    pub fn tests_of_subject(&mut self) -> Result<Expr> {
        let first = self.span();
        let tests = self.separated(|parser| parser.nested(Self::test_of_subject))?;
        tests
            .into_iter()
            .exactly_one()
            .or_else(|several| self.wrap(first, Kind::Logic(Logic::Or, several.collect())))
    }

    fn test_of_subject(&mut self) -> Result<Expr> {
        let span = self.span();
        let subject = Expr { kind: Kind::Variable(SUBJECT.into()), span };
        if self.sees("IS") || self.sees("=~") || self.reads(self.at + 1, &["WITH"]) {
            return self.predicates_on(subject);
        }
        let written = COMPARISONS.into_iter().find(|(symbol, _)| self.eat(symbol));
        let value = self.logic(0)?;
        self.binary(span, Binary::Compare(written.map_or(Comparison::Equal, |it| it.1)), subject, value)
    }

    fn predicate(&mut self) -> Result<Expr> {
        let left = self.arithmetic(0)?;
        self.predicates_on(left)
    }

    fn predicates_on(&mut self, mut left: Expr) -> Result<Expr> {
        let first = left.span;
        loop {
            left = if let Some((_, operator)) = PREDICATES.into_iter().find(|(words, _)| self.eat_all(words))
            {
                let right = self.arithmetic(0)?;
                self.binary(first, operator, left, right)?
            } else if self.eat("IS") {
                let negated = self.eat("NOT");
                if self.sees(":") || self.sees("TYPED") {
                    refuse!(at self.span(), "a test of type is not supported; write IS NOT NULL, or compare valueType(x)");
                }
                self.expect("NULL")?;
                let test = self.wrap(first, Kind::IsNull(Box::new(left)))?;
                if negated { self.wrap(first, Kind::Not(Box::new(test)))? } else { test }
            } else {
                return Ok(left);
            };
        }
    }

    fn arithmetic(&mut self, level: usize) -> Result<Expr> {
        let Some(operators) = ARITHMETIC.get(level) else { return self.signed() };
        let first = self.span();
        let mut left = self.arithmetic(level + 1)?;
        let takes = |parser: &mut Self, operator: Arithmetic| {
            parser.eat(operator.symbol()) || operator == Arithmetic::Add && parser.eat("||")
        };
        while let Some(&operator) = operators.iter().find(|&&operator| takes(self, operator)) {
            let right = self.arithmetic(level + 1)?;
            left = self.binary(first, Binary::Arithmetic(operator), left, right)?;
        }
        Ok(left)
    }

    fn signed(&mut self) -> Result<Expr> {
        let first = self.span();
        if self.eat("+") {
            return self.nested(Self::signed);
        }
        if !self.eat("-") {
            return self.postfix();
        }
        let literal = match *self.token(self.at) {
            Token::Int(magnitude) => 0i64.checked_sub_unsigned(magnitude).map(Value::Int),
            Token::Float(magnitude) => Some(Value::Float(-magnitude)),
            _ => None,
        };
        self.at += usize::from(literal.is_some());
        let kind = match literal {
            Some(value) => Kind::Literal(value),
            None => Kind::Negate(Box::new(self.nested(Self::signed)?)),
        };
        Ok(Expr { kind, span: self.since(first) })
    }

    fn postfix(&mut self) -> Result<Expr> {
        let first = self.span();
        let mut left = self.term()?;
        loop {
            let kind = if self.eat(".") {
                Kind::Property(Box::new(left), self.name("a property")?)
            } else if self.eat("[") {
                self.subscript(Box::new(left))?
            } else if self.sees(":") {
                Kind::HasLabels(Box::new(left), self.labels()?)
            } else {
                return Ok(left);
            };
            left = self.wrap(first, kind)?;
        }
    }

    fn subscript(&mut self, list: Box<Expr>) -> Result<Kind> {
        let unless = |parser: &mut Self, next| {
            (!parser.sees(next)).then(|| parser.expression().map(Box::new)).transpose()
        };
        let kind = match (unless(self, "..")?, self.eat("..")) {
            (Some(index), false) => Kind::Index(list, index),
            (from, _) => Kind::Slice(list, from, unless(self, "]")?),
        };
        self.expect("]")?;
        Ok(kind)
    }
}
