//! Graph patterns.

use super::cursor::Parser;
use super::lexer::Token;
use super::{Direction, EdgePattern, Element, Expr, HIDDEN, Labels, Match, Name, PathSearch, Pattern, Span};
use crate::error::{Result, refuse};

type Length = Option<(usize, Option<usize>)>;

impl Parser<'_> {
    pub fn pattern(&mut self) -> Result<Pattern> {
        let variable = self.reads(self.at + 1, &["="]).then(|| self.variable()).transpose()?;
        self.at += usize::from(variable.is_some());
        let first = self.span();
        let (search, is_bracketed) = match () {
            () if self.eat_all(&["shortestPath", "("]) => (PathSearch::OneShortest, true),
            () if self.eat_all(&["allShortestPaths", "("]) => (PathSearch::AllShortest, true),
            () => (self.selector()?, self.eat_plain_bracket()),
        };
        let (nodes, edges) = self.chain()?;
        if is_bracketed {
            self.expect(")")?;
        }
        let is_one_path =
            matches!(edges.as_slice(), [EdgePattern { length: Some((0 | 1, _)), repeated: None, .. }]);
        if search != PathSearch::Every && !is_one_path {
            refuse!(at first, "a shortest path needs one variable-length edge that starts from 0 or 1, as in (a)-[*..5]->(b)");
        }
        Ok(Pattern { variable, search, nodes, edges })
    }

    /// `ANY SHORTEST`, `SHORTEST 1` or `ALL SHORTEST`, if one is there.
    fn selector(&mut self) -> Result<PathSearch> {
        let search = match () {
            () if self.eat_all(&["ALL", "SHORTEST"]) => PathSearch::AllShortest,
            () if self.eat_all(&["ANY", "SHORTEST"]) => PathSearch::OneShortest,
            () if !self.eat("SHORTEST") => return Ok(PathSearch::Every),
            () if self.bound() == Some(1) => PathSearch::OneShortest,
            () => {
                refuse!(at self.span(), "only SHORTEST 1 is supported; for more, use ORDER BY length(p) LIMIT k")
            }
        };
        let _ = self.eat("PATH") || self.eat("PATHS");
        Ok(search)
    }

    fn starts_quantifier(&self, at: usize) -> bool {
        ["{", "+", "*"].into_iter().any(|symbol| self.reads(at, &[symbol]))
    }

    /// Steps into brackets that only enclose a pattern.
    fn eat_plain_bracket(&mut self) -> bool {
        self.reads(self.at, &["(", "("])
            && self.partner(self.at).is_some_and(|close| !self.starts_quantifier(close + 1))
            && self.eat("(")
    }

    /// Nodes and what joins them. A node may be left out beside a quantified path pattern.
    fn chain(&mut self) -> Result<(Vec<Element>, Vec<EdgePattern>)> {
        let repeats = |parser: &Self| parser.reads(parser.at, &["(", "("]);
        let (mut nodes, mut edges) = (vec![], Vec::<EdgePattern>::new());
        let mut follows_repeat = false;
        loop {
            let is_left_out = repeats(self) || follows_repeat && !self.sees("(");
            nodes.push(if is_left_out { self.bare_element("node") } else { self.node()? });
            follows_repeat = repeats(self);
            edges.push(match () {
                () if follows_repeat => self.nested(Self::quantified_path)?,
                () if self.sees("-") || self.reads(self.at, &["<", "-"]) => self.edge()?,
                () => return Ok((nodes, edges)),
            });
        }
    }

    /// `((a)-->(b) WHERE ...){1,3}`
    fn quantified_path(&mut self) -> Result<EdgePattern> {
        let first = self.span();
        self.expect("(")?;
        let (chain, filter) = (self.chain()?, self.after("WHERE")?);
        self.expect(")")?;
        if chain.1.is_empty() || chain.1.iter().any(|edge| edge.length.is_some()) {
            refuse!(at first, "a quantified path pattern needs at least one edge, and none of variable length");
        }
        match self.quantifier()? {
            None => Err(self.expected("a quantifier such as {1,3} or +")),
            length => Ok(self.repeating(first, chain, filter, length)),
        }
    }

    fn repeating(
        &self,
        first: Span,
        (nodes, edges): (Vec<Element>, Vec<EdgePattern>),
        filter: Option<Expr>,
        length: Length,
    ) -> EdgePattern {
        let (pattern, span) =
            (Pattern { variable: None, search: PathSearch::Every, nodes, edges }, self.since(first));
        let body = Match { optional: false, patterns: vec![pattern], filter: filter.map(Box::new), span };
        let mut element = self.bare_element("path");
        element.variable.span = span;
        EdgePattern { element, direction: Direction::Right, length, repeated: Some(Box::new(body)) }
    }

    fn quantifier(&mut self) -> Result<Length> {
        let first = self.span();
        let (min, max) = match () {
            () if self.eat("+") => (1, None),
            () if self.eat("*") => (0, None),
            () if self.eat("{") => {
                let min = self.bound();
                let max = match self.eat(",") {
                    true => self.bound(),
                    false => Some(min.ok_or_else(|| self.expected("a whole number"))?),
                };
                self.expect("}").map(|()| (min.unwrap_or(0), max))?
            }
            () => return Ok(None),
        };
        if max.is_some_and(|max| max < min) {
            refuse!(at first, "a quantifier's first number cannot be above its second");
        }
        Ok(Some((min, max)))
    }

    /// Whether the bracket at `at` opens a pattern with an edge, and not an expression.
    pub fn starts_pattern(&self, at: usize) -> bool {
        let inside = at + 1 + usize::from(self.is_name(at + 1));
        self.reads(at, &["("])
            && [")", ":", "{", "WHERE"].into_iter().any(|next| self.reads(inside, &[next]))
            && self.partner(at).is_some_and(|close| self.starts_edge(close + 1))
    }

    fn starts_edge(&self, at: usize) -> bool {
        let at = at + usize::from(self.reads(at, &["<"]));
        let second = if self.reads(at + 1, &["["]) {
            self.partner(at + 1).map_or(at, |close| close + 1)
        } else {
            at + 1
        };
        self.reads(at, &["-"]) && (self.reads(second, &["-", "("]) || self.reads(second, &["-", ">"]))
    }

    fn node(&mut self) -> Result<Element> {
        self.expect("(")?;
        let (element, length) = self.element(")")?;
        if length.is_some() {
            refuse!(at element.variable.span, "only an edge can have a length");
        }
        self.names.labels.extend(element.labels.names().into_iter().map(|label| label.text.clone()));
        Ok(element)
    }

    fn edge(&mut self) -> Result<EdgePattern> {
        let (first, left) = (self.span(), self.eat("<"));
        self.expect("-")?;
        let (element, length) =
            if self.eat("[") { self.element("]")? } else { (self.bare_element("edge"), None) };
        self.expect("-")?;
        let direction = match (left, self.eat(">")) {
            (false, true) => Direction::Right,
            (true, false) => Direction::Left,
            _ => Direction::Either,
        };
        if let (Some(filter), Some(_)) = (&element.filter, length) {
            refuse!(at filter.span, "an edge with a `*` cannot have a WHERE inside; write -[e:T WHERE ...]->{{1,5}}");
        }
        if length.is_some() && self.starts_quantifier(self.at) {
            refuse!(at self.span(), "an edge takes a `*` or a quantifier, but not both");
        }
        self.names
            .relationship_types
            .extend(element.labels.names().into_iter().map(|name| name.text.clone()));
        let has_conditions = element.filter.is_some() || !element.properties.is_empty();
        let edge = EdgePattern { element, direction, length, repeated: None };
        Ok(match self.quantifier()? {
            None => edge,
            length if has_conditions => {
                let ends = vec![self.bare_element("from"), self.bare_element("to")];
                self.repeating(first, (ends, vec![edge]), None, length)
            }
            length => EdgePattern { length, ..edge },
        })
    }

    /// `role` tells apart the elements that are made at one place.
    fn bare_element(&self, role: &str) -> Element {
        let variable = Name { text: format!("{HIDDEN}{role}{}", self.at), span: self.span() };
        Element { variable, labels: Labels::EVERY, properties: vec![], filter: None }
    }

    fn element(&mut self, close: &str) -> Result<(Element, Length)> {
        let outer = std::mem::replace(&mut self.bar_ends_labels, false);
        let mut element = self.bare_element("");
        if self.is_name(self.at) {
            element.variable = self.variable()?;
            self.names.variables.push(element.variable.text.clone());
        }
        element.labels = self.labels()?;
        let length = self.eat("*").then(|| self.length());
        if self.eat("{") {
            element.properties = self.until("}", Self::entry)?;
        }
        element.filter = self.after("WHERE")?;
        self.expect(close)?;
        self.bar_ends_labels = outer;
        Ok((element, length))
    }

    fn bound(&mut self) -> Option<usize> {
        let &Token::Int(bound) = self.token(self.at) else { return None };
        self.at += 1;
        Some(bound as usize)
    }

    fn length(&mut self) -> (usize, Option<usize>) {
        let min = self.bound();
        (min.unwrap_or(1), if self.eat("..") { self.bound() } else { min })
    }

    pub fn entry(&mut self) -> Result<(Name, Expr)> {
        let key = self.name("a key")?;
        self.expect(":")?;
        Ok((key, self.expression()?))
    }
}
