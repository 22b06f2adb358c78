//! Queries, UNION, UNWIND and WHERE.

use std::sync::Arc;

use crate::operators::{Estimate, Unwind};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{LogicalPlan, Union};
use itertools::Itertools;

use super::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::syntax::{Clause, Expr, Kind, Logic, Name, Query, Span};
use crate::value::{Type, Value};

/// A named value of WITH or RETURN.
#[derive(Clone)]
pub(super) struct Item {
    pub name: String,
    pub value: Typed,
    pub span: Span,
}

/// The parts of a condition that must all hold.
pub(super) fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match &condition.kind {
        // Past this many, one step for each would cost more than it saves.
        Kind::Logic(Logic::And, operands) if operands.len() <= 32 => {
            operands.iter().flat_map(conjuncts).collect()
        }
        _ => vec![condition],
    }
}

impl Binder<'_> {
    /// Binds a query, and gives what it returns.
    pub(super) fn query(&mut self, query: &Query) -> Result<Vec<Item>> {
        if let [only] = query.parts.as_slice() {
            return self.clauses(only);
        }
        let start = self.frame.clone();
        let mut branches = vec![];
        for part in &query.parts {
            let items = self.clauses(part)?;
            branches.push((std::mem::replace(&mut self.frame, start.clone()), items));
        }
        let items = self.union(branches)?;
        if query.distinct { self.distinct(items) } else { Ok(items) }
    }

    fn clauses(&mut self, clauses: &[Clause]) -> Result<Vec<Item>> {
        if !self.keeps_imports() && !matches!(clauses[0], Clause::With(_)) {
            self.frame.scope.clear();
        }
        for clause in clauses {
            match clause {
                Clause::Match(clause) if clause.optional => self.optional_match(clause)?,
                Clause::Match(clause) => self.required_match(clause)?,
                Clause::Unwind(list, variable) => {
                    self.check_new(variable)?;
                    let list = self.expression(list)?;
                    self.unwind(list, variable)?;
                }
                Clause::Subquery(call) => self.call_subquery(call)?,
                Clause::Procedure(procedure) => self.call_procedure(procedure)?,
                Clause::With(projection) => self.with(projection)?,
                Clause::Return(projection) => return self.projection(projection, false),
            }
        }
        Ok(vec![])
    }

    fn union(&mut self, branches: Vec<(super::Frame, Vec<Item>)>) -> Result<Vec<Item>> {
        let mut items = branches[0].1.clone();
        let names = |items: &[Item]| items.iter().map(|item| item.name.clone()).sorted().collect_vec();
        if let Some((_, other)) = branches.iter().find(|it| names(&it.1) != names(&items)) {
            refuse!(at other[0].span, "each side of a UNION must return the same columns, but the first has {}", names(&items).join(", "));
        }
        let mut assigned = vec![vec![]; branches.len()];
        for item in &mut items {
            let values = branches.iter().flat_map(|it| it.1.iter().find(|other| other.name == item.name));
            let values = self.unify(values.map(|it| it.value.clone()).collect(), item.span)?;
            item.value = self.fresh_like(&item.name, &values[0]);
            self.node_sets.remove(item.value.field().name());
            item.value.origin = values.iter().map(|value| value.origin).fold(item.value.origin, Ord::max);
            item.value.is_similarity = values.iter().all(|value| value.is_similarity);
            assigned
                .iter_mut()
                .zip(values)
                .for_each(|(branch, value)| branch.push((item.value.clone(), value)));
        }
        let mut inputs = vec![];
        for ((frame, _), assigned) in branches.into_iter().zip(assigned) {
            self.frame = frame;
            self.project(vec![], assigned)?;
            inputs.push(Arc::new(self.plan()?.clone()));
        }
        self.grow(|_| Union::try_new_with_loose_types(inputs).map(LogicalPlan::Union))?;
        Ok(items)
    }

    /// Anything but a list counts as a list of itself, and null as an empty one.
    pub(super) fn unwind(&mut self, list: Typed, variable: &Name) -> Result<()> {
        let list = match list.ty.clone() {
            Type::List(item) if *item == Type::Null => self.coerce(list, &Type::List(item), variable.span)?,
            Type::List(_) => list,
            other => self.strict("as_list", vec![list], Type::list(other), variable.span, |values| {
                Ok(if let Value::List(_) = values[0] {
                    values[0].clone()
                } else {
                    Value::List(vec![values[0].clone()])
                })
            })?,
        };
        let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) =
            &list.arrow
        else {
            refuse!(at variable.span, "cannot unwind values of Arrow type {}", list.arrow);
        };
        let item = self.declare(self.fresh_name(&variable.text), list.ty.item(), item.data_type().clone());
        let item = Typed { origin: list.origin, ..item };
        self.flat_map(Arc::new(Unwind), vec![list], &[&item], Estimate::of_fanout(10.0))?;
        self.define(&variable.text, item);
        Ok(())
    }

    pub(super) fn where_clause(&mut self, condition: &Expr) -> Result<()> {
        self.filter_by(conjuncts(condition))
    }

    /// Conditions that read payloads come last, so that they see the fewest rows.
    pub(super) fn filter_by<'e>(&mut self, conditions: impl IntoIterator<Item = &'e Expr>) -> Result<()> {
        let mut waiting = vec![];
        for condition in conditions {
            let bound = self.predicate(condition, "WHERE")?;
            if bound.waits_for_matches() {
                waiting.push(bound);
                continue;
            }
            let implied = if self.frame.graph.is_some() { self.implied(condition, &bound)? } else { vec![] };
            self.filter(bound)?;
            implied.into_iter().try_for_each(|expr| self.imply(expr))?;
        }
        waiting.sort_by_key(|condition| condition.reads_payload);
        waiting.into_iter().try_for_each(|condition| self.filter(condition))
    }
}
