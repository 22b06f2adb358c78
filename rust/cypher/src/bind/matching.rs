//! MATCH: the order in which patterns are walked, and where each condition is applied.

use itertools::Itertools;
use mmkg_fusion::functions::Comparison;
use mmkg_fusion::operators::PathSearch;

use super::clauses::conjuncts;
use super::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::syntax::{
    Binary, Comprehension, Element, Expr, HIDDEN, Kind, Match, Name, Pattern, Quantifier, is_hidden,
};

/// A part of WHERE, or one entry of a property map.
struct Condition {
    expr: Expr,
    /// The variables of this MATCH that it uses.
    needs: Vec<String>,
}

impl Condition {
    /// The property of `variable` that this fixes to a simple value, so that an index can serve it.
    fn key_of(&self, variable: &str) -> Option<&str> {
        let (Kind::Binary(operator @ (Binary::Compare(Comparison::Equal) | Binary::In), left, right), true) =
            (&self.expr.kind, self.needs.iter().any(|it| it == variable))
        else {
            return None;
        };
        let is_own = |expr: &Expr| matches!(&expr.kind, Kind::Variable(name) if name == variable);
        fn is_simple(expr: &Expr, is_own: &impl Fn(&Expr) -> bool) -> bool {
            let plain = matches!(
                expr.kind,
                Kind::Literal(_)
                    | Kind::Parameter(_)
                    | Kind::Variable(_)
                    | Kind::Property(..)
                    | Kind::List(_)
            );
            plain && !is_own(expr) && expr.children().into_iter().all(|child| is_simple(child, is_own))
        }
        let sides = [(left, right), (right, left)];
        sides.into_iter().take(if *operator == Binary::In { 1 } else { 2 }).find_map(|(stored, value)| {
            match &stored.kind {
                Kind::Property(of, name) if is_own(of) && is_simple(value, &is_own) => {
                    Some(name.text.as_str())
                }
                _ => None,
            }
        })
    }
}

/// What is left to do in one MATCH.
pub(super) struct Pending {
    conditions: Vec<Condition>,
    /// Conditions that read payloads or draw random values, which wait for every other.
    last: Vec<Typed>,
    /// The edges, and lists of edges, matched so far. No two may share an edge.
    pub edges: Vec<Typed>,
    pub edge_count: usize,
}

fn elements(pattern: &Pattern) -> impl Iterator<Item = (&Element, bool)> {
    pattern
        .nodes
        .iter()
        .map(|node| (node, false))
        .chain(pattern.edges.iter().map(|edge| (&edge.element, edge.length.is_some())))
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

impl Binder<'_> {
    pub(super) fn required_match(&mut self, clause: &Match) -> Result<()> {
        let mut pending = self.pending(clause)?;
        self.apply_ready(&mut pending)?;
        let mut patterns: Vec<_> = clause.patterns.iter().collect();
        while !patterns.is_empty() {
            let mut starts = vec![];
            for (at, pattern) in patterns.iter().enumerate() {
                for (node, element) in pattern.nodes.iter().enumerate() {
                    // A shortest path waits for the other patterns, which may fix both its ends.
                    starts.push((
                        pattern.search != PathSearch::Every,
                        self.cost_of_starting(element, &pending)?,
                        at,
                        node,
                    ));
                }
            }
            let (.., at, node) = starts.into_iter().min().unwrap_or_default();
            self.pattern(patterns.remove(at), node, &mut pending)?;
        }
        pending.last.into_iter().try_for_each(|condition| self.filter(condition))?;
        self.frame.scope.retain(|it| !is_hidden(&it.0));
        Ok(())
    }

    fn pending(&self, clause: &Match) -> Result<Pending> {
        let all = || clause.patterns.iter().flat_map(elements);
        let paths = clause.patterns.iter().filter_map(|pattern| pattern.variable.as_ref());
        let new = all()
            .map(|it| &it.0.variable)
            .chain(paths)
            .map(|name| &name.text)
            .filter(|name| self.lookup(name).is_none());
        let new: Vec<_> = new.unique().collect();
        let condition = |expr: Expr, own: Option<&Name>| {
            let used = new.iter().filter(|name| {
                self.context.statement.mentions(expr.span, name) || own.is_some_and(|own| own.text == ***name)
            });
            Condition { needs: used.map(|name| name.to_string()).collect(), expr }
        };
        self.check_size(new.len())?;
        let mut conditions = vec![];
        for (element, is_list) in all() {
            conditions.extend(
                element.properties.iter().map(|entry| {
                    condition(entry_condition(element, is_list, entry), Some(&element.variable))
                }),
            );
            conditions
                .extend(element.filter.iter().flat_map(conjuncts).map(|part| condition(part.clone(), None)));
        }
        conditions.extend(
            clause
                .filter
                .as_deref()
                .into_iter()
                .flat_map(conjuncts)
                .map(|part| condition(part.clone(), None)),
        );

        // Filtering shortest paths afterwards would miss the shortest one that passes.
        for pattern in clause.patterns.iter().filter(|pattern| pattern.search != PathSearch::Every) {
            let names = || pattern.variable.iter().chain([&pattern.edges[0].element.variable]);
            if let Some(found) =
                conditions.iter().find(|it| names().any(|name| it.needs.contains(&name.text)))
            {
                refuse!(at found.expr.span, "a shortest path cannot be searched under a condition on the path; filter it after WITH");
            }
        }
        let edge_count = clause.patterns.iter().map(|pattern| pattern.edges.len()).sum();
        Ok(Pending { conditions, last: vec![], edges: vec![], edge_count })
    }

    /// A node in hand is best, then one found by id, by another key, or by the smallest scan.
    fn cost_of_starting(&self, node: &Element, pending: &Pending) -> Result<(u8, usize)> {
        let variable = &node.variable.text;
        if self.lookup(variable).is_some() {
            return Ok((0, 0));
        }
        let set = self.context.catalog.nodes(node.labels.first().map_or(&[], Vec::as_slice))?;
        let is_id =
            |key: &str| set.parts.iter().all(|rows| rows.table.data.column(key) == rows.table.id_column);
        let ready = pending
            .conditions
            .iter()
            .filter(|it| it.needs.iter().all(|name| name == variable || self.lookup(name).is_some()));
        let rank = ready
            .map(|condition| condition.key_of(variable).map_or(3, |key| if is_id(key) { 1 } else { 2 }))
            .min();
        Ok((rank.unwrap_or(4), set.parts.iter().map(|rows| rows.table.data.num_rows()).sum()))
    }

    /// Applies the best condition that an index can serve, straight after a node's scan.
    pub(super) fn apply_key(&mut self, pending: &mut Pending, node: &str) -> Result<()> {
        let tables = self.lookup(node).map(Typed::tables).unwrap_or_default();
        let is_id = |key: &str| {
            tables
                .iter()
                .map(|&it| &self.context.catalog.tables[it])
                .all(|it| it.data.column(key) == it.id_column)
        };
        let keyed = pending.conditions.iter().enumerate().filter(|it| self.is_ready(it.1));
        let best = keyed.filter_map(|(at, it)| Some((!is_id(it.key_of(node)?), at))).min();
        best.map_or(Ok(()), |(_, at)| self.apply(pending, at))
    }

    pub(super) fn apply_ready(&mut self, pending: &mut Pending) -> Result<()> {
        while let Some(at) = pending.conditions.iter().position(|it| self.is_ready(it)) {
            self.apply(pending, at)?;
        }
        Ok(())
    }

    fn is_ready(&self, condition: &Condition) -> bool {
        condition.needs.iter().all(|name| self.lookup(name).is_some())
    }

    fn apply(&mut self, pending: &mut Pending, at: usize) -> Result<()> {
        match self.predicate(&pending.conditions.remove(at).expr, "WHERE")? {
            costly if costly.reads_payload || costly.is_volatile => pending.last.push(costly),
            cheap => self.filter(cheap)?,
        }
        Ok(())
    }
}
