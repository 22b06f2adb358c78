//! MATCH: its patterns and conditions join the frame's query graph.

use super::Binder;
use super::clauses::conjuncts;
use crate::error::{Result, refuse};
use crate::syntax::{
    Binary, Comprehension, Element, Expr, HIDDEN, Kind, Match, Name, PathSearch, Pattern, Quantifier,
    is_hidden,
};
use crate::value::Comparison;

/// Each node and edge, and whether it stands for a list of edges.
fn elements(pattern: &Pattern) -> impl Iterator<Item = (&Element, bool)> {
    let edges = pattern.edges.iter().map(|edge| (&edge.element, edge.length.is_some()));
    pattern.nodes.iter().map(|node| (node, false)).chain(edges)
}

/// `{key: value}` as a condition. On a variable-length edge it holds of every edge.
fn entry_condition(element: &Element, is_list: bool, (key, value): &(Name, Expr)) -> Expr {
    let (span, each) = (value.span, Name { text: format!("{HIDDEN}edge"), span: key.span });
    let of = Box::new(if is_list { &each } else { &element.variable }.to_variable());
    let stored = Box::new(Expr { kind: Kind::Property(of, key.clone()), span: key.span });
    let body = Expr {
        kind: Kind::Binary(Binary::Compare(Comparison::Equal), stored, Box::new(value.clone())),
        span,
    };
    if !is_list {
        return body;
    }
    let each = Comprehension { variable: each, list: element.variable.to_variable(), filter: None, body };
    Expr { kind: Kind::Quantified(Quantifier::All, Box::new(each)), span }
}

/// The parts of a clause's WHERE, the labels that no set of nodes stands for, and the entries of its
/// property maps, each with the element that it is written in.
pub(super) fn conditions(clause: &Match) -> Vec<(Expr, Option<&Name>)> {
    let mut conditions = vec![];
    for node in clause.patterns.iter().flat_map(|pattern| &pattern.nodes).filter(|it| !it.labels.is_plain()) {
        let kind = Kind::HasLabels(Box::new(node.variable.to_variable()), node.labels.clone());
        conditions.push((Expr { kind, span: node.variable.span }, None));
    }
    for (element, is_list) in clause.patterns.iter().flat_map(elements) {
        let entries = element.properties.iter().map(|entry| entry_condition(element, is_list, entry));
        conditions.extend(entries.map(|entry| (entry, Some(&element.variable))));
        conditions.extend(element.filter.iter().flat_map(conjuncts).map(|part| (part.clone(), None)));
    }
    conditions
        .extend(clause.filter.as_deref().into_iter().flat_map(conjuncts).map(|part| (part.clone(), None)));
    conditions
}

impl Binder<'_> {
    pub(super) fn required_match(&mut self, clause: &Match) -> Result<()> {
        let conditions = conditions(clause);
        self.check_shortest_paths(clause, &conditions)?;
        let computed = self.patterns(&clause.patterns)?;
        self.filter_by(conditions.iter().map(|(condition, _)| condition))?;
        let values =
            computed.iter().filter_map(|it| Some((it.text.as_str(), self.lookup(&it.text)?.clone())));
        for (variable, value) in computed.iter().zip(self.store(values.collect(), |_| true)?) {
            self.define(&variable.text, value);
        }
        self.frame.scope.retain(|it| !is_hidden(&it.0));
        Ok(())
    }

    /// Filtering shortest paths afterwards would miss the shortest one that passes.
    fn check_shortest_paths(&self, clause: &Match, conditions: &[(Expr, Option<&Name>)]) -> Result<()> {
        let shortest = clause.patterns.iter().filter(|pattern| pattern.search != PathSearch::Every);
        for name in shortest.flat_map(|it| it.variable.iter().chain([&it.edges[0].element.variable])) {
            let is_on_path = |(condition, element): &&(Expr, Option<&Name>)| {
                self.context.statement.mentions(condition.span, &name.text)
                    || element.is_some_and(|element| element.text == name.text)
            };
            if let Some((found, _)) = conditions.iter().find(is_on_path) {
                refuse!(at found.span, "a shortest path cannot be searched under a condition on the path; filter it after WITH");
            }
        }
        Ok(())
    }
}
