//! The parser's place in the tokens, and its limits.

use itertools::Itertools;

use super::lexer::{Token, tokenize};
use super::{Expr, Kind, Name, Names, Span};
use crate::error::{Error, Result};

/// Brackets and operators within one another. Every later stage recurses this deep.
const MAX_NESTING: usize = 200;

pub(super) struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token, Span)>,
    /// For each opening bracket, the place of its partner.
    partners: Vec<Option<usize>>,
    pub at: usize,
    nesting: usize,
    /// The deepest that the tree goes in the expression being parsed.
    deepest: usize,
    /// Inside a comprehension, `|` ends a label and does not join two.
    pub bar_ends_labels: bool,
    /// Chains such as `a < b < c` so far.
    pub chains: usize,
    pub names: Names,
    parameters: ahash::AHashMap<String, usize>,
    pub mentions: Vec<Name>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        let tokens = tokenize(text)?;
        let (mut partners, mut open) = (vec![None; tokens.len()], vec![]);
        for (at, (token, _)) in tokens.iter().enumerate() {
            match token {
                Token::Symbol("(" | "[" | "{") => open.push(at),
                Token::Symbol(")" | "]" | "}") => {
                    open.pop().into_iter().for_each(|first| partners[first] = Some(at))
                }
                _ => {}
            }
        }
        let (names, parameters, mentions) = Default::default();
        Ok(Self {
            text,
            tokens,
            partners,
            at: 0,
            nesting: 0,
            deepest: 0,
            bar_ends_labels: false,
            chains: 0,
            names,
            parameters,
            mentions,
        })
    }

    pub fn finish(mut self) -> (Names, Vec<Name>) {
        for names in [&mut self.names.labels, &mut self.names.relationship_types, &mut self.names.variables] {
            *names = names.drain(..).unique().collect();
        }
        (self.names, self.mentions)
    }

    pub fn token(&self, at: usize) -> &Token {
        self.tokens.get(at).map_or(&Token::End, |(token, _)| token)
    }

    pub fn partner(&self, at: usize) -> Option<usize> {
        self.partners.get(at).copied().flatten()
    }

    pub fn span(&self) -> Span {
        self.tokens[self.at].1
    }

    /// From the start of `first` to the end of the last token taken.
    pub fn since(&self, first: Span) -> Span {
        Span { start: first.start, end: self.tokens[self.at.saturating_sub(1)].1.end.max(first.start) }
    }

    /// Whether these symbols and keywords stand in a row from `at`.
    pub fn reads(&self, at: usize, expected: &[&str]) -> bool {
        expected.iter().zip(at..).all(|(expected, at)| match self.token(at) {
            Token::Symbol(symbol) => symbol == expected,
            Token::Word(word) => word.eq_ignore_ascii_case(expected),
            _ => false,
        })
    }

    pub fn sees(&self, expected: &str) -> bool {
        self.reads(self.at, &[expected])
    }

    pub fn is_name(&self, at: usize) -> bool {
        matches!(self.token(at), Token::Word(_) | Token::Quoted(_))
    }

    pub fn eat_all(&mut self, expected: &[&str]) -> bool {
        let found = self.reads(self.at, expected);
        self.at += if found { expected.len() } else { 0 };
        found
    }

    pub fn eat(&mut self, expected: &str) -> bool {
        self.eat_all(&[expected])
    }

    pub fn expect(&mut self, expected: &str) -> Result<()> {
        if self.eat(expected) { Ok(()) } else { Err(self.expected(&format!("`{expected}`"))) }
    }

    pub fn expected(&self, what: &str) -> Error {
        let span = self.span();
        let found = match self.token(self.at) {
            Token::End => "the end of the query".into(),
            _ => format!(
                "`{}`",
                self.text[span.start..span.end]
                    .chars()
                    .take_while(|it| !it.is_control())
                    .take(40)
                    .collect::<String>()
            ),
        };
        Error::new(format!("expected {what}, but found {found}")).at(span)
    }

    pub fn name(&mut self, what: &str) -> Result<Name> {
        let (Token::Word(text) | Token::Quoted(text)) = self.token(self.at) else {
            return Err(self.expected(what));
        };
        let name = Name { text: text.clone(), span: self.span() };
        self.at += 1;
        Ok(name)
    }

    pub fn variable(&mut self) -> Result<Name> {
        let name = self.name("a variable")?;
        self.mentions.push(name.clone());
        Ok(name)
    }

    pub fn parameter(&mut self, name: String) -> usize {
        *self.parameters.entry(name).or_insert_with_key(|name| {
            self.names.parameters.push(name.clone());
            self.names.parameters.len() - 1
        })
    }

    /// One or more of `item`, with commas between.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of `item`, up to a closing bracket.
    pub fn until<T>(&mut self, close: &str, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let items = if self.sees(close) { vec![] } else { self.separated(item)? };
        self.expect(close)?;
        Ok(items)
    }

    /// An expression after a keyword, if the keyword is there.
    pub fn after(&mut self, keyword: &str) -> Result<Option<Expr>> {
        self.eat(keyword).then(|| self.expression()).transpose()
    }

    /// Parses one level further in.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.nesting += 1;
        let outer = std::mem::replace(&mut self.deepest, self.nesting - 1);
        self.deepen()?;
        let parsed = parse(self);
        self.nesting -= 1;
        self.deepest = self.deepest.max(outer);
        parsed
    }

    fn deepen(&mut self) -> Result<()> {
        self.deepest += 1;
        if self.deepest > MAX_NESTING {
            let message = format!("the query nests brackets and operators more than {MAX_NESTING} deep");
            return Err(Error::limit(message).at(self.span()));
        }
        Ok(())
    }

    /// An operator around what has been parsed since `first`. A chain such as `a + b + c` grows
    /// the tree without any recursion here, so each link counts as a level.
    pub fn wrap(&mut self, first: Span, kind: Kind) -> Result<Expr> {
        self.deepen()?;
        Ok(Expr { kind, span: self.since(first) })
    }
}
