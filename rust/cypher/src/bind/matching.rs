//! MATCH: the order in which patterns are walked, and where each condition is applied.

use itertools::Itertools;
use mmkg_fusion::functions::Comparison;
use mmkg_fusion::operators::PathSearch;

use super::clauses::conjuncts;
use super::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::syntax::{
    Binary, Comprehension, Element, Expr, HIDDEN, Kind, Match, Name, Pattern, Quantifier, Statement,
    is_hidden,
};

/// A part of WHERE, or one entry of a property map.
struct Condition {
    expr: Expr,
    /// The variables of this MATCH that it uses.
    needs: Vec<String>,
}

impl Condition {
    /// The property of `variable` that this fixes, so that an index can serve it.
    fn key_of(&self, variable: &str, statement: &Statement) -> Option<&str> {
        let sides = match &self.expr.kind {
            _ if !self.needs.iter().any(|it| it == variable) => return None,
            Kind::Binary(Binary::Compare(Comparison::Equal), left, right) => {
                vec![(left, right), (right, left)]
            }
            Kind::Binary(Binary::In, left, right) => vec![(left, right)],
            _ => return None,
        };
        sides.into_iter().find_map(|(stored, value)| match &stored.kind {
            Kind::Property(of, name) if matches!(&of.kind, Kind::Variable(it) if it == variable) => {
                (!statement.mentions(value.span, variable)).then_some(name.text.as_str())
            }
            _ => None,
        })
    }
}

/// How a node can be had, from the best way to the worst.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Access {
    #[default]
    InHand,
    OneId,
    ByKey,
    FilteredScan,
    Scan,
    /// A scan now, but a lookup once another node is in hand.
    ByKeyLater,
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

    /// How a node can be had, and the rows that a scan would read.
    pub(super) fn cost_of_starting(&self, node: &Element, pending: &Pending) -> Result<(Access, usize)> {
        let variable = &node.variable.text;
        if self.lookup(variable).is_some() {
            return Ok((Access::InHand, 0));
        }
        let set = self.context.catalog.nodes(node.labels.first().map_or(&[], Vec::as_slice))?;
        let is_id =
            |key: &str| set.parts.iter().all(|rows| rows.table.data.column(key) == rows.table.id_column);
        let access = |condition: &Condition| {
            let ready = condition.needs.iter().all(|name| name == variable || self.lookup(name).is_some());
            let is_list = matches!(condition.expr.kind, Kind::Binary(Binary::In, ..));
            match condition.key_of(variable, self.context.statement) {
                Some(key) if ready && is_id(key) && !is_list => Some(Access::OneId),
                Some(_) => Some(if ready { Access::ByKey } else { Access::ByKeyLater }),
                None => ready.then_some(Access::FilteredScan),
            }
        };
        let best = pending.conditions.iter().filter_map(access).min().unwrap_or(Access::Scan);
        Ok((best, set.parts.iter().map(|rows| rows.table.data.num_rows()).sum()))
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
        let best =
            keyed.filter_map(|(at, it)| Some((!is_id(it.key_of(node, self.context.statement)?), at))).min();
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
