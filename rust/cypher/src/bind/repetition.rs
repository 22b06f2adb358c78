//! Quantified path patterns, such as `((a)-[:NEXT]->(b) WHERE a.x < b.x){1,5}`.
//!
//! The pattern inside becomes a subplan that makes one repeat from a given node, so its conditions cut
//! the search short. The whole is then one variable-length edge, and the variables inside are lists.

use std::sync::Arc;

use itertools::Itertools;

use super::matching::conditions;
use super::subplan::Batching;
use super::{Binder, Typed};
use crate::error::Result;
use crate::operators::Subplan;
use crate::storage::Adjacency;
use crate::syntax::{Expr, HIDDEN, Logic, Match, Name, Span, is_hidden};
use crate::value::{Type, Value};

/// The nodes that a repeat is expected to be made from at a time.
const FRONTIER_NODES: f64 = 16.0;

pub(super) struct Repetition<'p> {
    /// Every hop that it may make.
    pub adjacency: Adjacency,
    pub strides: [Arc<Subplan>; 2],
    /// Its nodes and edges in turn.
    variables: Vec<(&'p Name, Type)>,
    /// The conditions that read variables from outside, and so are tested on whole paths.
    later: Vec<Expr>,
    span: Span,
}

impl Repetition<'_> {
    pub fn hops(&self) -> usize {
        self.variables.len() / 2
    }
}

impl Binder<'_> {
    pub(super) fn repetition<'p>(&mut self, body: &'p Match) -> Result<Repetition<'p>> {
        let (pattern, catalog, statement) = (&body.patterns[0], self.context.catalog, self.context.statement);
        let elements =
            pattern.nodes.iter().interleave(pattern.edges.iter().map(|edge| &edge.element)).collect_vec();
        elements.iter().try_for_each(|element| self.check_new(&element.variable))?;
        let (constants, varying): (Vec<_>, Vec<_>) =
            self.frame.scope.iter().cloned().partition(|it| it.1.is_constant());
        let (later, own): (Vec<_>, Vec<_>) = (conditions(body).into_iter().map(|it| it.0))
            .partition(|condition| varying.iter().any(|it| statement.mentions(condition.span, &it.0)));

        let outer = std::mem::replace(&mut self.frame.scope, constants);
        let (mut steps, mut variables) = (vec![], vec![]);
        let mut stride = |order: Vec<usize>| -> Result<Arc<Subplan>> {
            let first = elements[order[0]];
            let start =
                self.fresh("start", Type::Node(catalog.labelled(&first.labels.groups())?.tables().collect()));
            let given = vec![(first.variable.text.clone(), start)];
            let nested = self.nested(body.span, given, Batching::Rows(FRONTIER_NODES), |binder| {
                binder.patterns(&body.patterns)?;
                let edges = binder.frame.graph.iter().flat_map(|graph| &graph.edges);
                steps = edges.flat_map(|edge| edge.adjacency.steps.clone()).collect();
                binder.filter_by(&own)?;
                let values: Vec<_> =
                    elements.iter().map(|it| binder.variable(&it.variable.text)).try_collect()?;
                variables = elements
                    .iter()
                    .zip(&values)
                    .map(|(it, value)| (&it.variable, value.ty.clone()))
                    .collect();
                Ok(order[1..].iter().map(|&at| values[at].clone()).collect())
            })?;
            Ok(Arc::new(nested.subplan))
        };
        let strides = [stride((0..elements.len()).collect())?, stride((0..elements.len()).rev().collect())?];
        self.frame.scope = outer;
        let adjacency = Adjacency { name: String::new(), steps };
        Ok(Repetition { adjacency, strides, variables, later, span: body.span })
    }

    /// Defines the variables of a repetition, and gives those that are written. `path` is its first node,
    /// the list of its edges and the list of the nodes after them.
    pub(super) fn name_repeats<'p>(
        &mut self,
        repetition: &Repetition<'p>,
        path: [&Typed; 3],
        tests: &mut Vec<Typed>,
    ) -> Result<Vec<&'p Name>> {
        let (hops, span, mut lists) = (repetition.hops(), repetition.span, vec![]);
        for (at, (name, ty)) in repetition.variables.iter().enumerate().unique_by(|(_, it)| &it.0.text) {
            let list = self.strict(
                &name.text.replace(HIDDEN, ""),
                path.map(Typed::clone).into(),
                Type::list(ty.clone()),
                span,
                move |path| {
                    let edges = path[1].list()?;
                    let elements = [path[0]].into_iter().chain(edges.iter().interleave(path[2].list()?));
                    Ok(Value::List(
                        elements.skip(at).step_by(2 * hops).take(edges.len() / hops).cloned().collect(),
                    ))
                },
            )?;
            lists.push((*name, list));
        }
        if !repetition.later.is_empty() {
            tests.push(self.holds_of_each_repeat(repetition, &lists)?);
        }
        lists.retain(|(name, _)| !is_hidden(&name.text));
        lists.iter().for_each(|(name, list)| self.define(&name.text, list.clone()));
        Ok(lists.into_iter().map(|(name, _)| name).collect())
    }

    fn holds_of_each_repeat(&mut self, repetition: &Repetition, lists: &[(&Name, Typed)]) -> Result<Typed> {
        let (span, given) =
            (repetition.span, lists.iter().map(|(name, list)| (name.text.clone(), list.clone())));
        let failures = self.nested(span, given.collect(), Batching::Rows(1.0), |binder| {
            let (place, first) =
                (Name { text: format!("{HIDDEN}repeat"), span }, binder.variable(&lists[0].0.text)?);
            let places = binder.strict("places", vec![first], Type::list(Type::Int), span, |list| {
                Ok(Value::List((0..list[0].list()?.len() as i64).map(Value::Int).collect()))
            })?;
            binder.unwind(places, &place)?;
            for (name, list) in lists {
                let arguments = vec![binder.variable(&name.text)?, binder.variable(&place.text)?];
                let item = binder.strict("index", arguments, list.ty.item(), span, |it| {
                    Ok(it[0].list()?[it[1].int()? as usize].clone())
                })?;
                let item = binder.store_one(&name.text, item)?;
                binder.define(&name.text, item);
            }
            let tests: Vec<_> =
                repetition.later.iter().map(|it| binder.predicate(it, "WHERE")).try_collect()?;
            let all = binder.combine(Logic::And, &tests, &binder.quote(span))?;
            binder
                .filter(binder.coalesce(vec![all, Typed::literal(&Value::Bool(false))?], span)?.negated()?)?;
            Ok(vec![Typed::weight()])
        })?;
        failures.counted(true)?.negated()
    }
}
