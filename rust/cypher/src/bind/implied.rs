//! Looser conditions that follow from one that no join can use, in a form that one can.
//!
//! `a - b <= c` implies that `a` is at most a little over `b + c`, and equal values of any type have
//! equal fingerprints. A join finds its candidates by those, and the condition itself decides.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::{binary, cast};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr as df;
use mmkg_fusion::as_call;

use super::functions::{temporal_gap, temporal_overlaps};
use super::query_graph::{Node, Predicate};
use super::{Binder, Origin, Typed};
use crate::error::Result;
use crate::expressions::{Compare, Timed, Timing, whole_microseconds};
use crate::syntax::{Arithmetic, Binary, Expr, Kind, Span};
use crate::value::{Comparison, Kinds, Type, Value};

/// In microseconds, more than any rounding of a time.
pub(super) const TIME_RESOLUTION: f64 = 4.0;

/// The two terms of a difference, and whether only its size counts.
fn difference(expr: &Expr) -> Option<([&Expr; 2], bool)> {
    match &expr.kind {
        Kind::Binary(Binary::Arithmetic(Arithmetic::Subtract), left, right) => Some(([left, right], false)),
        Kind::Call(call) => match (call.name.text.to_lowercase().as_str(), call.arguments.as_slice()) {
            ("abs", [inner]) => difference(inner).map(|(terms, _)| (terms, true)),
            ("tofloat", [inner]) => difference(inner),
            ("duration.between" | "duration.inseconds", [from, to]) => Some(([to, from], false)),
            _ => None,
        },
        _ => None,
    }
}

/// Numbers as floats, and times and durations as their microseconds.
fn floats(values: &ArrayRef) -> Result<Float64Array> {
    let floats = match values.data_type().is_temporal() {
        true => cast(&whole_microseconds(values)?, &DataType::Float64),
        false => cast(values, &DataType::Float64),
    };
    Ok(floats?.as_primitive().clone())
}

/// `from + gap`, and more than any rounding of either: to a float, a `float32` or a microsecond.
pub(super) fn reach(from: f64, gap: f64, resolution: f64) -> f64 {
    let reach = from + gap + from.abs() * 1e-14 + gap.abs() * 1e-6 + resolution;
    if reach.is_nan() { f64::INFINITY } else { reach }
}

impl Binder<'_> {
    /// What follows from `condition`, of which `bound` is the bound form.
    pub(super) fn implied(&mut self, condition: &Expr, bound: &Typed) -> Result<Vec<df::Expr>> {
        if bound.is_costly || bound.expr.column_refs().len() < 2 {
            return Ok(vec![]);
        }
        let of_values = self.implied_by_comparison(condition, bound)?.into_iter().map(|it| it.expr);
        Ok(of_values
            .chain(temporal_gap::implied(&bound.expr))
            .chain(temporal_overlaps::implied(&bound.expr))
            .collect())
    }

    /// Gives the planner a condition that follows from one that it has.
    pub(super) fn imply(&mut self, expr: df::Expr) -> Result<()> {
        let Some(graph) =
            self.frame.graph.as_mut().filter(|it| it.predicates.iter().all(|it| it.expr != expr))
        else {
            return Ok(());
        };
        // The planner samples only the nodes of the graph, so one from outside joins it.
        let sides = as_call::<Compare>(&expr).into_iter().flat_map(|(_, sides)| sides);
        for (_, nodes) in sides.filter_map(|side| Timed::of(side, Timing::Asset)) {
            if let Some(name) = nodes[0].try_as_col().map(|column| &column.name)
                && graph.nodes.iter().all(|node| node.column != *name)
            {
                let set =
                    self.node_sets.get(name).cloned().map_or_else(|| self.context.catalog.nodes(&[]), Ok)?;
                graph.nodes.push(Node { column: name.clone(), set, is_given: true });
            }
        }
        graph.predicates.push(Predicate { expr, is_costly: false, is_implied: true });
        Ok(())
    }

    fn implied_by_comparison(&mut self, condition: &Expr, bound: &Typed) -> Result<Vec<Typed>> {
        let Kind::Binary(Binary::Compare(comparison), left, right) = &condition.kind else {
            return Ok(vec![]);
        };
        let is_keyed = as_call::<Compare>(&bound.expr).is_some_and(|(compare, _)| compare.keyed);
        let (mut implied, span) = (vec![], condition.span);
        let orders: &[[&Expr; 2]] = match comparison {
            Comparison::Less | Comparison::LessOrEqual => &[[left, right]],
            Comparison::Greater | Comparison::GreaterOrEqual => &[[right, left]],
            Comparison::Equal => &[[left, right], [right, left]],
            Comparison::NotEqual => &[],
        };
        for &[low, high] in orders {
            if let Some(([a, b], is_size)) = difference(low) {
                implied.extend(self.within_reach([a, b, high], 1.0, span)?);
                if is_size {
                    implied.extend(self.within_reach([b, a, high], 1.0, span)?);
                }
            }
            if let Some(([a, b], false)) = difference(high) {
                implied.extend(self.within_reach([b, a, low], -1.0, span)?);
            }
        }
        if *comparison == Comparison::Equal && !is_keyed {
            implied.push(self.same_fingerprint([left, right], span)?);
        }
        Ok(implied)
    }

    /// What `a - b <= sign * gap` implies, if all three are numbers or times.
    fn within_reach(&mut self, terms: [&Expr; 3], sign: f64, span: Span) -> Result<Option<Typed>> {
        let [a, b, gap] = terms.map(|term| self.expression(term));
        let (a, b, mut gap) = (a?, b?, gap?);
        if self.counts_seconds(&a) && Kinds::NUMBER.covers(gap.ty.kinds()) {
            gap = gap.recast(&Type::Duration)?;
        }
        let are_all = |test: fn(&DataType) -> bool| [&a, &b, &gap].iter().all(|it| test(&it.arrow));
        let resolution = match () {
            () if gap.arrow == DataType::Float16 => return Ok(None),
            () if are_all(DataType::is_temporal) && gap.ty == Type::Duration => TIME_RESOLUTION,
            () if are_all(DataType::is_numeric) => 1e-30,
            () => return Ok(None),
        };
        // A join needs its two sides apart. If `gap` comes from `a`'s, that is `-b <= -a + gap`.
        let has_gap_with_a = !gap.expr.column_refs().is_disjoint(&a.expr.column_refs());
        let (lone, other, direction) = if has_gap_with_a { (b, a, -1.0) } else { (a, b, 1.0) };
        let position = Typed::of_arrays("position", vec![lone], Type::Float, move |it| {
            Ok(Arc::new(floats(&it[0])?.unary::<_, Float64Type>(|lone| direction * lone)))
        })?;
        let limit = Typed::of_arrays("reach", vec![other, gap], Type::Float, move |it| {
            let limit = |other: f64, gap: f64| reach(direction * other, sign * gap, resolution);
            Ok(Arc::new(binary::<_, _, _, Float64Type>(&floats(&it[0])?, &floats(&it[1])?, limit)?))
        })?;
        let [position, limit] = [position, limit].map(|side| Typed { origin: Origin::Float64, ..side });
        Ok(Some(self.compare(Comparison::LessOrEqual, position, limit, span)?))
    }

    fn same_fingerprint(&mut self, sides: [&Expr; 2], span: Span) -> Result<Typed> {
        let [left, right] = sides.map(|side| self.expression(side));
        let (left, right) = self.to_match_each_other(left?, right?, span)?;
        let is_narrow = left.origin == Origin::Float32 || right.origin == Origin::Float32;
        let [left, right] = [left, right].map(|side| {
            self.strict("fingerprint", vec![side], Type::Int, span, move |values| {
                Ok(Value::Int(values[0].fingerprint(is_narrow) as i64))
            })
        });
        self.compare(Comparison::Equal, left?, right?, span)
    }
}
