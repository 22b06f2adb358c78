//! Grouping: aggregates and DISTINCT.

use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{self as df, Aggregate, ColumnarValue, LogicalPlan, Volatility};
use itertools::Itertools;
use mmkg_fusion::functions::Closure;

use super::clauses::Item;
use super::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::functions::aggregates::{self, Aggregator};
use crate::syntax::{Call, Expr, Kind, Projection, Span};
use crate::value::Type;

/// The outermost aggregate calls in an expression.
fn aggregates_in(expr: &Expr) -> Vec<(&Expr, &Call, &'static Aggregator)> {
    if let Kind::Call(call) = &expr.kind
        && let Some(aggregator) = aggregates::find(&call.name.text)
    {
        return vec![(expr, call, aggregator)];
    }
    expr.children().into_iter().flat_map(aggregates_in).collect()
}

/// An aggregate with its arguments bound.
struct Fold {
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
        let mut calls: Vec<(&Expr, Fold)> = vec![];
        for (expr, call, aggregator) in folded.iter().map(|it| it.1).chain(ordered).flat_map(aggregates_in) {
            if !calls.iter().any(|it| it.0 == expr) {
                let arguments = aggregator.arguments(self, call).map_err(|error| error.at(expr.span))?;
                calls.push((expr, Fold { aggregator, distinct: call.distinct, arguments, span: expr.span }));
            }
        }
        let keys = self.plain_items(&plain)?;
        let (exprs, folds): (Vec<_>, Vec<_>) = calls.into_iter().unzip();
        let (keys, results) = self.group(keys, folds)?;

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
    /// copied for every later row, as in `WITH collect(n) AS all UNWIND range(..) AS i RETURN all[i]`.
    fn held(&mut self, result: Typed) -> Result<Typed> {
        if !matches!(result.ty, Type::List(_)) {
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

    /// Groups by `keys`. Gives them back as they stand afterwards, and each fold's result.
    fn group(&mut self, mut keys: Vec<Item>, mut folds: Vec<Fold>) -> Result<(Vec<Item>, Vec<Typed>)> {
        if keys.is_empty() && folds.is_empty() {
            refuse!("DISTINCT has nothing to compare");
        }
        let asked = folds.len();
        let mut inputs = vec![];
        for key in &keys {
            inputs.push((key.name.as_str(), self.as_key(key.value.clone(), key.span)?));
            if Self::has_byte_key(&key.value.ty) {
                folds.push(Fold {
                    aggregator: &aggregates::FIRST,
                    distinct: false,
                    arguments: vec![key.value.clone()],
                    span: key.span,
                });
            }
        }
        inputs.extend(
            folds.iter().flat_map(|fold| &fold.arguments).map(|argument| ("value", argument.clone())),
        );
        if inputs.iter().any(|input| input.1.is_bare_payload()) {
            self.rebatch()?;
        }
        let mut columns = self.select(inputs)?.into_iter();
        let groups: Vec<_> = columns.by_ref().take(keys.len()).collect();

        let (mut results, mut calls) = (vec![], vec![]);
        for fold in folds {
            let arguments: Vec<_> = columns.by_ref().take(fold.arguments.len()).collect();
            let (of_similarity, origin) = (arguments[0].is_similarity, arguments[0].origin);
            let (call, ty) = fold.aggregator.call(arguments, fold.distinct, fold.span);
            let result = Typed {
                is_similarity: of_similarity && ty == Type::Float,
                origin: origin.giving(&ty),
                ..self.fresh(fold.aggregator.name, ty)
            };
            calls.push(call.alias(result.field().name()));
            results.push(result);
        }
        let schema =
            Arc::new(Schema::new(groups.iter().chain(&results).map(Typed::field).collect_vec()).try_into()?);
        let group_exprs: Vec<df::Expr> = groups.iter().map(|group| group.expr.clone()).collect();
        self.grow(|plan| {
            Aggregate::try_new_with_schema(Arc::new(plan), group_exprs, calls, schema)
                .map(LogicalPlan::Aggregate)
        })?;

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
