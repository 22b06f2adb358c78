//! AND, OR, XOR, CASE, coalesce and reduce. A later operand is evaluated only on the rows that the
//! earlier ones left open, so `x <> 0 AND 1 / x > 2` is safe.

use std::sync::Arc;

use crate::guard::array_bytes;
use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_null_array};
use arrow::compute::{interleave, is_not_null, take};
use datafusion::logical_expr::ColumnarValue;
use itertools::Itertools;

use super::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::expressions::repeat;
use crate::syntax::{Comprehension, Expr, Logic, Name, SUBJECT, Span};
use crate::value::{Kinds, Type};

fn truths(array: &ArrayRef, wanted: bool) -> BooleanArray {
    array.as_boolean().iter().map(|it| Some((it == Some(true)) == wanted)).collect()
}

fn merge(arrays: &[ArrayRef], places: &[(usize, usize)]) -> Result<ArrayRef> {
    Ok(interleave(&arrays.iter().map(AsRef::as_ref).collect_vec(), places)?)
}

impl Binder<'_> {
    /// The query's own words, which name a call whose operands a plan cannot show.
    pub(super) fn quote(&self, span: Span) -> String {
        let words = self.context.statement.source(span).split_whitespace().take(16).join(" ");
        format!("`{}`", words.chars().take(80).collect::<String>())
    }

    pub(super) fn logic(&mut self, operator: Logic, operands: &[Expr], span: Span) -> Result<Typed> {
        let user = format!("{operator:?}").to_uppercase();
        let operands: Vec<_> = operands.iter().map(|operand| self.predicate(operand, &user)).try_collect()?;
        self.combine(operator, &operands, &self.quote(span))
    }

    pub(super) fn combine(&self, operator: Logic, operands: &[Typed], name: &str) -> Result<Typed> {
        let (lazy, arguments) = self.lazy(operands, &[])?;
        let (count, guard) = (operands.len(), self.context.run.guard.clone());
        let deciding = match operator {
            Logic::And => Some(false),
            Logic::Or => Some(true),
            Logic::Xor => None,
        };
        Typed::computed(name, arguments, (Type::Bool, Type::Bool.arrow()), move |arguments, rows| {
            let mut results = vec![Some(operator == Logic::And); rows];
            let mut open = lazy.rows(arguments, rows)?;
            for operand in 0..count {
                if open.rows.is_empty() {
                    break;
                }
                guard.check()?;
                let values = lazy.evaluate(operand, &open)?;
                let mut decided = false;
                for (&row, value) in open.rows.iter().zip(values.as_boolean()) {
                    decided |= value == deciding;
                    results[row] = match (operator, results[row], value) {
                        _ if value == deciding || value.is_none() => value,
                        (Logic::Xor, Some(so_far), Some(value)) => Some(so_far != value),
                        (_, so_far, _) => so_far,
                    };
                }
                if decided && operand + 1 < count {
                    open = open
                        .only(&values.as_boolean().iter().map(|value| Some(value != deciding)).collect())?;
                }
            }
            Ok(Arc::new(BooleanArray::from(results)))
        })
    }

    pub(super) fn case(
        &mut self,
        subject: Option<&Expr>,
        branches: &[(Expr, Expr)],
        otherwise: Option<&Expr>,
        span: Span,
    ) -> Result<Typed> {
        let subject = subject.map(|subject| self.expression(subject)).transpose()?;
        if subject.as_ref().is_some_and(|subject| subject.is_volatile) {
            refuse!(at span, "CASE would draw a new random value for each WHEN; name the value with WITH");
        }
        let (mut conditions, mut results) = (vec![], vec![]);
        for (when, then) in branches {
            let outer = self.frame.scope.clone();
            subject.iter().for_each(|subject| self.define(SUBJECT, subject.clone()));
            conditions.push(self.predicate(when, "WHEN")?);
            self.frame.scope = outer;
            results.push(self.expression(then)?);
        }
        results.extend(otherwise.map(|otherwise| self.expression(otherwise)).transpose()?);
        self.first_where(conditions, results, span)
    }

    /// The result of the first condition that holds. A result with no condition is the default.
    pub(crate) fn first_where(
        &self,
        conditions: Vec<Typed>,
        results: Vec<Typed>,
        span: Span,
    ) -> Result<Typed> {
        let results = self.unify(self.meet_all(results)?, span)?;
        let (returns, tests, count) =
            ((results[0].ty.clone(), results[0].arrow.clone()), conditions.len(), results.len());
        let (lazy, arguments) = self.lazy(&[conditions, results].concat(), &[])?;
        let arrow = returns.1.clone();
        Typed::computed(&self.quote(span), arguments, returns, move |arguments, rows| {
            let (mut arrays, mut places) = (vec![new_null_array(&arrow, 1)], vec![(0, 0); rows]);
            let mut open = lazy.rows(arguments, rows)?;
            for branch in 0..count {
                if open.rows.is_empty() {
                    break;
                }
                let holds: ArrayRef = if branch < tests {
                    lazy.evaluate(branch, &open)?
                } else {
                    Arc::new(BooleanArray::from(vec![true; open.rows.len()]))
                };
                let chosen = open.only(&truths(&holds, true))?;
                if !chosen.rows.is_empty() {
                    chosen.rows.iter().enumerate().for_each(|(at, &row)| places[row] = (arrays.len(), at));
                    arrays.push(lazy.evaluate(tests + branch, &chosen)?);
                    open = open.only(&truths(&holds, false))?;
                }
            }
            merge(&arrays, &places)
        })
    }

    pub(crate) fn coalesce(&self, values: Vec<Typed>, span: Span) -> Result<Typed> {
        let values = self.unify(self.meet_all(values)?, span)?;
        let (lazy, arguments) = self.lazy(&values, &[])?;
        let count = values.len();
        Typed::computed(
            &self.quote(span),
            arguments,
            (values[0].ty.clone(), values[0].arrow.clone()),
            move |arguments, rows| {
                let (mut arrays, mut places) = (vec![], vec![(0, 0); rows]);
                let mut open = lazy.rows(arguments, rows)?;
                while !open.rows.is_empty() && arrays.len() < count {
                    let values = lazy.evaluate(arrays.len(), &open)?;
                    open.rows.iter().enumerate().for_each(|(at, &row)| places[row] = (arrays.len(), at));
                    open = open.only(&arrow::compute::not(&is_not_null(&values)?)?)?;
                    arrays.push(values);
                }
                merge(&arrays, &places)
            },
        )
    }

    /// Takes the first item of every row's list, then the second, and so on.
    pub(super) fn reduce(
        &mut self,
        accumulator: &Name,
        initial: &Expr,
        each: &Comprehension,
        span: Span,
    ) -> Result<Typed> {
        let (mut initial, list) = (self.expression(initial)?, self.expression(&each.list)?);
        let item_type = list.ty.item();
        let list =
            self.coerce(self.as_list(list, "reduce", each.list.span)?, &Type::list(item_type.clone()), span)?;
        let mut ty = initial.ty.clone();
        let (so_far, item, body) = loop {
            let (so_far, item) = (
                self.fresh(&accumulator.text, ty.clone()),
                self.fresh(&each.variable.text, item_type.clone()),
            );
            let outer = (self.frame.scope.clone(), std::mem::take(&mut self.frame.grouped));
            self.define(&accumulator.text, so_far.clone());
            self.define(&each.variable.text, item.clone());
            let body = self.expression(&each.body)?;
            (self.frame.scope, self.frame.grouped) = outer;
            // The accumulator's type must also hold what the body makes of it.
            match ty.clone().unify(&body.ty) {
                _ if self.counts_seconds(&body) && Kinds::NUMBER.covers(ty.kinds()) => {
                    (initial, ty) = (initial.recast(&body.ty)?, body.ty);
                }
                same if same == ty => break (so_far, item, self.coerce(body, &ty, span)?),
                wider if ty == initial.ty => ty = wider,
                _ => ty = Type::Any,
            }
        };
        let (lazy, mut arguments) = self.lazy(&[body], &[&so_far, &item])?;
        let captured = arguments.len() - 1;
        arguments.extend([self.coerce(initial, &ty, span)?, list]);
        let guard = self.context.run.guard.clone();
        Typed::computed(&self.quote(span), arguments, (ty.clone(), ty.arrow()), move |arguments, rows| {
            let mut columns: Vec<_> = arguments[..captured]
                .iter()
                .chain([&arguments[captured + 1]])
                .map(|it| repeat(it, rows, &guard))
                .try_collect()?;
            let lists = repeat(&arguments[captured + 2], rows, &guard)?;
            let lists = lists.as_list::<i32>();
            let (mut arrays, mut places) = (vec![new_null_array(&ty.arrow(), 1)], vec![(0, 0); rows]);
            let mut open: Vec<_> = (0..rows).collect();
            for step in 0.. {
                let goes_on = |row: usize| lists.is_valid(row) && lists.value_length(row) > step;
                let pick = |array: &ArrayRef, at: &[usize]| {
                    take(array, &at.iter().map(|&it| it as u32).collect::<UInt32Array>(), None)
                };
                let (staying, leaving): (Vec<_>, Vec<_>) = (0..open.len()).partition(|&at| goes_on(open[at]));
                if !leaving.is_empty() {
                    let finished = leaving
                        .iter()
                        .map(|&at| open[at])
                        .enumerate()
                        .filter(|&(_, row)| lists.is_valid(row));
                    finished.for_each(|(at, row)| places[row] = (arrays.len(), at));
                    arrays.push(pick(&columns[captured], &leaving)?);
                    columns = columns.iter().map(|column| pick(column, &staying)).try_collect()?;
                    open = staying.iter().map(|&at| open[at]).collect();
                }
                if open.is_empty() {
                    break;
                }
                guard.check()?;
                guard.admit(array_bytes(&columns[captured]))?;
                let items = pick(
                    lists.values(),
                    &open.iter().map(|&row| (lists.offsets()[row] + step) as usize).collect_vec(),
                )?;
                let inputs: Vec<_> =
                    columns.iter().cloned().chain([items]).map(ColumnarValue::Array).collect();
                columns[captured] = lazy.evaluate(0, &lazy.rows(&inputs, open.len())?)?;
            }
            merge(&arrays, &places)
        })
    }
}
