//! The clauses and expressions that hold a query of their own.

use std::sync::Arc;

use arrow::array::{Array, BooleanArray, Int64Array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;
use itertools::Itertools;

use super::subplan::{Batching, Nested};
use super::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::operators::{Apply, Estimate};
use crate::syntax::{Clause, Comprehension, Expr, HIDDEN, Match, Quantifier, Query, Span, Subquery};
use crate::value::{Type, Value, list_of};

impl Nested {
    /// The number of each outer row's results, whose only column is a weight, or whether any `exists`.
    pub fn counted(self, exists: bool) -> Result<Typed> {
        let (Self { subplan, arguments, .. }, ty) = (self, if exists { Type::Bool } else { Type::Int });
        let executable = subplan.executable.clone();
        Typed::computed(executable.name(), arguments, (ty.clone(), ty.arrow()), move |arguments, rows| {
            let counts = subplan.count(arguments, rows, exists)?;
            Ok(match exists {
                true => {
                    Arc::new(BooleanArray::from(BooleanBuffer::collect_bool(rows, |row| counts[row] > 0)))
                }
                false if counts.contains(&i64::MAX) => {
                    refuse!("the count does not fit in a 64-bit integer")
                }
                false => Arc::new(Int64Array::from(counts)),
            })
        })
    }

    /// The list of each outer row's results. Where `first_is_source`, a null first argument gives null.
    fn collected(self, first_is_source: bool) -> Result<Typed> {
        let Self { subplan, arguments, outputs } = self;
        let returns = (Type::list(outputs[0].ty.clone()), DataType::new_list(outputs[0].arrow.clone(), true));
        let executable = subplan.executable.clone();
        Typed::computed(executable.name(), arguments, returns, move |arguments, rows| {
            let mut matches = subplan.collect(arguments, rows)?;
            let source = first_is_source.then(|| arguments[0].to_array(1)).transpose()?;
            let is_null = |row: usize| source.as_ref().is_some_and(|it| it.is_null(row.min(it.len() - 1)));
            list_of(
                matches.columns.swap_remove(0),
                matches.counts.iter().enumerate().map(|(row, &count)| (!is_null(row)).then_some(count)),
            )
        })
    }
}

impl Binder<'_> {
    pub(super) fn optional_match(&mut self, clause: &Match) -> Result<()> {
        let (mut names, rows) = (vec![], self.estimated_rows()?);
        let mut fanout = 1.0;
        let nested = self.nested(clause.span, vec![], Batching::Rows(rows), |binder| {
            let imported: Vec<_> = binder.frame.scope.iter().map(|it| it.0.clone()).collect();
            binder.required_match(clause)?;
            fanout = (binder.estimated_rows()? / rows.max(1.0)).max(1.0);
            let values;
            (names, values) =
                binder.frame.scope.iter().filter(|it| !imported.contains(&it.0)).cloned().unzip();
            Ok(values)
        })?;
        self.apply(nested, &names, fanout, true)
    }

    /// Adds a subplan's rows to each of the frame's, and names their columns.
    pub(super) fn apply(
        &mut self,
        nested: Nested,
        names: &[String],
        fanout: f64,
        is_optional: bool,
    ) -> Result<()> {
        let Nested { subplan, arguments, outputs } = nested;
        let is_shared = subplan.passed == 0 && !arguments.iter().any(|argument| argument.is_volatile);
        let operator = Apply { subplan: Arc::new(subplan), is_optional, is_shared };
        let columns: Vec<_> =
            names.iter().zip(&outputs).map(|(name, output)| self.fresh_like(name, output)).collect();
        let estimate = Estimate { cost: 10.0 + 5.0 * fanout, ..Estimate::of_fanout(fanout) };
        self.flat_map(Arc::new(operator), arguments, &columns.iter().collect_vec(), estimate)?;
        names.iter().zip(columns).for_each(|(name, column)| self.define(name, column));
        Ok(())
    }

    pub(crate) fn subquery(&mut self, kind: Subquery, query: &Query, span: Span) -> Result<Typed> {
        let exists = matches!(kind, Subquery::Exists | Subquery::Pattern);
        // A search for any path can stop at its first only if it serves one row.
        let has_paths = query.parts.iter().flatten().any(|clause| {
            matches!(clause, Clause::Match(it) if it.patterns.iter().flat_map(|it| &it.edges).any(|edge| edge.length.is_some()))
        });
        let batching = if exists && has_paths { Batching::RowByRow } else { self.batching(query)? };
        let nested =
            self.nested(span, vec![], batching, |binder| match (kind, binder.query(query)?.as_slice()) {
                (Subquery::Collect, [only]) => Ok(vec![binder.stable(only.value.clone(), span)?]),
                (Subquery::Collect, _) => refuse!("COLLECT must return one column"),
                _ => {
                    binder.frame.graph.iter_mut().for_each(|graph| graph.wants_any = exists);
                    Ok(vec![Typed::weight()])
                }
            })?;
        if kind == Subquery::Collect { nested.collected(false) } else { nested.counted(exists) }
    }

    /// An item in its computed form, so that its list is exported like any other.
    fn stable(&self, item: Typed, span: Span) -> Result<Typed> {
        if item.ty.contains(&|ty| matches!(ty, Type::Opaque(_))) {
            Ok(item)
        } else {
            self.coerce(item.clone(), &item.ty, span)
        }
    }

    pub(super) fn pattern_comprehension(&mut self, clause: &Match, body: &Expr, span: Span) -> Result<Typed> {
        let nested = self.nested(span, vec![], Batching::Rows(self.estimated_rows()?), |binder| {
            binder.required_match(clause)?;
            let item = binder.expression(body)?;
            Ok(vec![binder.stable(item, span)?])
        });
        nested?.collected(false)
    }

    pub(super) fn comprehension(&mut self, each: &Comprehension, span: Span) -> Result<Typed> {
        let source = format!("{HIDDEN}list");
        let list = self.expression(&each.list)?;
        let list = self.as_list(list, "IN", each.list.span)?;
        let after_list = Span { start: each.filter.as_ref().unwrap_or(&each.body).span.start, end: span.end };
        let nested = self.nested(after_list, vec![(source.clone(), list)], Batching::Rows(1.0), |binder| {
            let list = binder.lookup(&source).cloned().unwrap_or_else(Typed::null);
            binder.unwind(list, &each.variable)?;
            if let Some(filter) = &each.filter {
                binder.where_clause(filter)?;
            }
            let item = binder.expression(&each.body)?;
            Ok(vec![binder.stable(item, span)?])
        });
        nested?.collected(true)
    }

    pub(super) fn quantified(
        &mut self,
        quantifier: Quantifier,
        each: &Comprehension,
        span: Span,
    ) -> Result<Typed> {
        let truths = self.comprehension(each, span)?;
        Typed { ty: truths.ty.item(), ..Typed::null() }.expect(
            crate::value::Kinds::BOOL,
            "WHERE",
            each.body.span,
        )?;
        let truths = self.coerce(truths, &Type::list(Type::Bool), each.body.span)?;
        self.strict(&format!("{quantifier:?}"), vec![truths], Type::Bool, span, move |values| {
            let truths = values[0].list()?;
            let count = |wanted: Value| truths.iter().filter(|it| **it == wanted).count();
            let (trues, falses) = (count(Value::Bool(true)), count(Value::Bool(false)));
            let known = trues + falses == truths.len();
            Ok(Value::from(match quantifier {
                Quantifier::All => (falses > 0 || known).then_some(falses == 0),
                Quantifier::Any => (trues > 0 || known).then_some(trues > 0),
                Quantifier::None => (trues > 0 || known).then_some(trues == 0),
                Quantifier::Single => (trues > 1 || known).then_some(trues == 1),
            }))
        })
    }
}
