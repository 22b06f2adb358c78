//! Graph patterns.

use crate::syntax::PathSearch;

use super::cursor::Parser;
use super::lexer::Token;
use super::{Direction, EdgePattern, Element, Expr, HIDDEN, Labels, Name, Pattern};
use crate::error::{Result, refuse};

type Length = Option<(usize, Option<usize>)>;

impl Parser<'_> {
    pub fn pattern(&mut self) -> Result<Pattern> {
        let variable = self.reads(self.at + 1, &["="]).then(|| self.variable()).transpose()?;
        self.at += usize::from(variable.is_some());
        let first = self.span();
        let search = match () {
            () if self.eat_all(&["shortestPath", "("]) => PathSearch::OneShortest,
            () if self.eat_all(&["allShortestPaths", "("]) => PathSearch::AllShortest,
            () => PathSearch::Every,
        };
        let (mut nodes, mut edges) = (vec![self.node()?], vec![]);
        while self.sees("-") || self.reads(self.at, &["<", "-"]) {
            edges.push(self.edge()?);
            nodes.push(self.node()?);
        }
        if search != PathSearch::Every {
            self.expect(")")?;
            if !matches!(edges.as_slice(), [EdgePattern { length: Some((0 | 1, _)), .. }]) {
                refuse!(at first, "a shortest path needs one variable-length edge that starts from 0 or 1, as in (a)-[*..5]->(b)");
            }
        }
        Ok(Pattern { variable, search, nodes, edges })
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
        self.names.labels.extend(element.labels.iter().flatten().map(|label| label.text.clone()));
        Ok(element)
    }

    fn edge(&mut self) -> Result<EdgePattern> {
        let left = self.eat("<");
        self.expect("-")?;
        let (element, length) = if self.eat("[") { self.element("]")? } else { (self.bare_element(), None) };
        self.expect("-")?;
        let direction = match (left, self.eat(">")) {
            (false, true) => Direction::Right,
            (true, false) => Direction::Left,
            _ => Direction::Either,
        };
        if ["{", "+", "*"].into_iter().any(|quantifier| self.sees(quantifier)) {
            refuse!(at self.span(), "a quantifier after an edge is not supported; put the length inside it, as in -[:NEXT*1..5]->");
        }
        if let Some(second) = element.labels.get(1) {
            refuse!(at second[0].span, "an edge has one type; write :A|B for either");
        }
        if let (Some(filter), Some(_)) = (&element.filter, length) {
            refuse!(at filter.span, "a variable-length edge cannot have a WHERE inside; use all(e IN edges WHERE ...)");
        }
        self.names.relationship_types.extend(element.labels.iter().flatten().map(|name| name.text.clone()));
        Ok(EdgePattern { element, direction, length })
    }

    fn bare_element(&self) -> Element {
        let variable = Name { text: format!("{HIDDEN}{}", self.at), span: self.span() };
        Element { variable, labels: vec![], properties: vec![], filter: None }
    }

    fn element(&mut self, close: &str) -> Result<(Element, Length)> {
        let outer = std::mem::replace(&mut self.bar_ends_labels, false);
        let mut element = self.bare_element();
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

    fn length(&mut self) -> (usize, Option<usize>) {
        let bound = |parser: &mut Self| {
            let &Token::Int(bound) = parser.token(parser.at) else { return None };
            parser.at += 1;
            Some(bound as usize)
        };
        let min = bound(self);
        (min.unwrap_or(1), if self.eat("..") { bound(self) } else { min })
    }

    pub fn labels(&mut self) -> Result<Labels> {
        let mut groups: Labels = vec![];
        while self.eat(":") || !groups.is_empty() && self.eat("&") {
            let mut group = vec![self.name("a label or type")?];
            while !self.bar_ends_labels && self.eat("|") {
                self.eat(":");
                group.push(self.name("a label or type")?);
            }
            groups.push(group);
        }
        if groups.len() > 1 && groups.iter().any(|group| group.len() > 1) {
            refuse!(at groups[0][0].span, "labels cannot mix `|` with `:` or `&`; test them in WHERE");
        }
        Ok(groups)
    }

    pub fn entry(&mut self) -> Result<(Name, Expr)> {
        let key = self.name("a key")?;
        self.expect(":")?;
        Ok((key, self.expression()?))
    }
}
