//! Grouping: aggregates and DISTINCT.

use std::sync::Arc;

use crate::expressions::Closure;
use arrow::array::BooleanArray;
use arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{self as df, Aggregate, ColumnarValue, LogicalPlan, Volatility};
use itertools::Itertools;

use super::clauses::Item;
use super::functions::folds::{Fold, Operands};
use super::{Binder, Typed};
use crate::bind::functions::aggregates::{self, Aggregator};
use crate::error::{Result, refuse};
use crate::expressions::Accumulator;
use crate::syntax::{Call, Expr, Kind, Projection, Span};
use crate::value::{Type, Value};

/// The outermost aggregate calls in an expression.
pub(super) fn aggregates_in(expr: &Expr) -> Vec<(&Expr, &Call, &'static Aggregator)> {
    if let Kind::Call(call) = &expr.kind
        && let Some(aggregator) = aggregates::find(&call.name.text)
    {
        return vec![(expr, call, aggregator)];
    }
    expr.children().into_iter().flat_map(aggregates_in).collect()
}

/// An aggregate with its arguments bound.
#[derive(Clone)]
struct Aggregation {
    aggregator: &'static Aggregator,
    distinct: bool,
    arguments: Vec<Typed>,
    span: Span,
}

impl Binder<'_> {
    /// Binds a projection's items, and leaves in scope what its ORDER BY and WHERE may use.
    pub(super) fn items(
        &mut self,
        projection: &Projection,
        written: &[(String, &Expr)],
    ) -> Result<Vec<Item>> {
        let (plain, folded): (Vec<_>, Vec<_>) =
            written.iter().cloned().partition(|it| aggregates_in(it.1).is_empty());
        if folded.is_empty() && !projection.distinct {
            return self.plain_items(written);
        }
        let ordered = projection.order.iter().map(|it| &it.0).filter(|_| !folded.is_empty());
        let mut calls: Vec<(&Expr, Aggregation)> = vec![];
        for (expr, call, aggregator) in folded.iter().map(|it| it.1).chain(ordered).flat_map(aggregates_in) {
            if !calls.iter().any(|it| it.0 == expr) {
                let arguments = aggregator.arguments(self, call).map_err(|error| error.at(expr.span))?;
                calls.push((
                    expr,
                    Aggregation { aggregator, distinct: call.distinct, arguments, span: expr.span },
                ));
            }
        }
        let keys = self.plain_items(&plain)?;
        let (exprs, folds): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
        let mut distinct = exprs.iter().zip(&folds).filter(|it| it.1.distinct).map(|it| it.0.children());
        let can_regroup = |it: &Aggregation| {
            if it.distinct { !it.aggregator.is_ordered() } else { it.aggregator.of_parts().is_some() }
        };
        let shares_one_set =
            distinct.all_equal_value().is_ok_and(|shared| shared.len() == 1) && folds.iter().all(can_regroup);
        let (keys, results) =
            if shares_one_set { self.group_distinct(keys, folds)? } else { self.group(keys, folds)? };

        let (constants, gone): (Vec<_>, Vec<_>) =
            std::mem::take(&mut self.frame.scope).into_iter().partition(|it| it.1.is_constant());
        (self.frame.scope, self.frame.ungrouped) =
            (constants, gone.into_iter().map(|it| (it.0, it.1.ty.kinds())).collect());
        for ((_, expr), key) in plain.iter().zip(&keys) {
            match &expr.kind {
                Kind::Variable(name) => self.define(name, key.value.clone()),
                _ => self.frame.grouped.push(((*expr).clone(), key.value.clone())),
            }
        }
        self.frame.grouped.extend(exprs.into_iter().cloned().zip(results));
        // Each group has its own keys, so its row is already distinct.
        let items: Vec<_> = keys.into_iter().chain(self.plain_items(&folded)?).collect();
        Ok(written
            .iter()
            .flat_map(|(name, _)| items.iter().find(|item| item.name == *name))
            .cloned()
            .collect())
    }

    pub(super) fn distinct(&mut self, items: Vec<Item>) -> Result<Vec<Item>> {
        Ok(self.group(items, vec![])?.0)
    }

    /// A list from an aggregate's only row, as a constant of the run. As a column it would be
    /// copied for every row that a later sort or group holds.
    fn held(&mut self, result: Typed) -> Result<Typed> {
        // A subquery runs for many rows, on many threads, and so has no one such list.
        if !matches!(result.ty, Type::List(_)) || self.frame.imports.is_some() {
            return Ok(result);
        }
        let (slot, writer, reader) = (self.operators, self.context.run.clone(), self.context.run.clone());
        let (name, absent) = (result.field().name().clone(), ScalarValue::try_from(&result.arrow)?);
        self.filter(Typed::of_arrays("hold", vec![result.clone()], Type::Bool, move |lists| {
            writer.hold(slot, ScalarValue::try_from_array(&lists[0], 0)?);
            Ok(Arc::new(BooleanArray::from(vec![true])))
        })?)?;
        let read = move |_: &[ColumnarValue], _| {
            Ok(ColumnarValue::Scalar(reader.held(slot).unwrap_or_else(|| absent.clone())))
        };
        Ok(Typed {
            expr: Closure::call(name, vec![], result.arrow.clone(), Volatility::Stable, read),
            ..result
        })
    }

    /// For aggregates that take the distinct values of one argument: groups by that too, first. The
    /// others are then put together from their results for each such value.
    fn group_distinct(
        &mut self,
        mut keys: Vec<Item>,
        mut calls: Vec<Aggregation>,
    ) -> Result<(Vec<Item>, Vec<Typed>)> {
        let (distinct, others): (Vec<_>, Vec<_>) = calls.iter().cloned().partition(|call| call.distinct);
        keys.push(Item {
            name: "value".into(),
            value: distinct[0].arguments[0].clone(),
            span: distinct[0].span,
        });
        let (mut keys, parts) = self.group(keys, others)?;
        let (values, mut parts) = (keys.split_off(keys.len() - 1), parts.into_iter());
        for call in &mut calls {
            match call.aggregator.of_parts().filter(|_| !call.distinct) {
                Some(merger) => {
                    (call.aggregator, call.arguments) = (merger, parts.next().into_iter().collect())
                }
                None => (call.distinct, call.arguments) = (false, vec![values[0].value.clone()]),
            }
        }
        self.group(keys, calls)
    }

    fn folds(&self, calls: &[Aggregation], weight: &Typed) -> Result<Vec<Fold>> {
        let fold = |call: &Aggregation| {
            let operands =
                Operands { values: call.arguments.clone(), weight: weight.clone(), span: call.span };
            call.aggregator.fold(self, &operands, call.distinct)
        };
        calls.iter().map(fold).collect()
    }

    /// Groups by `keys`. Gives them back as they stand afterwards, and each call's result.
    fn group(&mut self, mut keys: Vec<Item>, mut calls: Vec<Aggregation>) -> Result<(Vec<Item>, Vec<Typed>)> {
        if keys.is_empty() && calls.is_empty() {
            refuse!("DISTINCT has nothing to compare");
        }
        // An aggregate may read its argument twice, as a mean does.
        for call in &mut calls {
            let values =
                std::mem::take(&mut call.arguments).into_iter().map(|value| ("value", value)).collect();
            call.arguments = self.store(values, |value| value.is_costly && !value.reads_payload)?;
        }
        let asked = calls.len();
        let mut inputs = vec![];
        for key in &keys {
            inputs.push((key.name.as_str(), self.as_key(key.value.clone(), key.span)?));
            if Self::has_byte_key(&key.value.ty) {
                let arguments = vec![key.value.clone()];
                calls.push(Aggregation {
                    aggregator: &aggregates::FIRST,
                    distinct: false,
                    arguments,
                    span: key.span,
                });
            }
        }
        let mut weight = Typed::weight();
        let mut folds = self.folds(&calls, &weight)?;
        if !folds.iter().all(|fold| fold.takes_weights) {
            weight = Typed::literal(&Value::Int(1))?;
            folds = self.folds(&calls, &weight)?;
        }
        inputs.extend(folds.iter().flat_map(|fold| &fold.inputs).map(|(_, value)| ("value", value.clone())));
        // Even if nothing reads it, it tells the planner that rows may be merged.
        inputs.push(("weight", weight));
        if inputs.iter().any(|input| input.1.is_bare_payload()) {
            self.rebatch()?;
        }
        let mut columns = self.select(inputs)?.into_iter();
        let groups: Vec<_> = columns.by_ref().take(keys.len()).collect();

        let (mut results, mut accumulations, mut fields) =
            (vec![], vec![], groups.iter().map(Typed::field).collect_vec());
        for (call, fold) in calls.iter().zip(folds) {
            let mut accumulated = vec![];
            for ((accumulator, _), input) in fold.inputs.iter().zip(columns.by_ref()) {
                let output = match accumulator {
                    Accumulator::Collect(_) | Accumulator::First => {
                        self.fresh(call.aggregator.name, Type::list(input.ty.clone()))
                    }
                    _ => self.declare(self.fresh_name(call.aggregator.name), input.ty.clone(), input.arrow),
                };
                accumulations
                    .push(accumulator.call(input.expr, &input.ty, call.span).alias(output.field().name()));
                fields.push(output.field());
                accumulated.push(output);
            }
            let (result, value) = ((fold.finish)(self, accumulated)?, &call.arguments[0]);
            let (is_similarity, origin) =
                (value.is_similarity && result.ty == Type::Float, value.origin.giving(&result.ty));
            results.push((call.aggregator.name, Typed { is_similarity, origin, ..result }));
        }
        let schema = Arc::new(Schema::new(fields).try_into()?);
        let group_exprs: Vec<df::Expr> = groups.iter().map(|group| group.expr.clone()).collect();
        self.grow(|plan| {
            Aggregate::try_new_with_schema(Arc::new(plan), group_exprs, accumulations, schema)
                .map(LogicalPlan::Aggregate)
        })?;

        let mut results = self.store(results, |_| true)?;
        if keys.is_empty() {
            results = results.into_iter().map(|result| self.held(result)).try_collect()?;
        }
        let mut firsts = results.split_off(asked).into_iter();
        for (key, group) in keys.iter_mut().zip(groups) {
            let first = if Self::has_byte_key(&key.value.ty) { firsts.next() } else { None };
            key.value = Typed { reads_payload: false, ..first.unwrap_or(group) };
        }
        Ok((keys, results))
    }
}
