//! `temporal_gap(a, b)`: the seconds from `a`'s end to `b`'s start, if they share an asset.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::binary;
use arrow::datatypes::{DataType, DurationMicrosecondType, Float64Type};
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility};
use mmkg_fusion::as_call;

use super::Function;
use super::timed::{Pair, at_most, of_two_nodes};
use crate::bind::implied::{TIME_RESOLUTION, reach};
use crate::expressions::{Closure, Compare, Timing, whole_microseconds};
use crate::value::time::SECOND;
use crate::value::{Comparison, Type};

pub(super) const FUNCTIONS: &[Function] =
    &[Function::custom("temporal_gap", |binder, call| of_two_nodes(binder, call, Timing::Gap, Type::Float))];

/// A time, `sign * seconds` later (if `direction` is 1) or earlier (if -1), and a little more.
fn moved(time: Expr, seconds: &Expr, sign: f64, direction: f64) -> Expr {
    let (name, arguments) = (if sign == direction { "plus" } else { "minus" }, vec![time, seconds.clone()]);
    Closure::call(name, arguments, Type::Duration.arrow(), Volatility::Stable, move |arguments, rows| {
        let times = whole_microseconds(&arguments[0].to_array(rows)?)?;
        let seconds = arguments[1].cast_to(&DataType::Float64, None)?.to_array(rows)?;
        let moved = binary::<_, _, _, DurationMicrosecondType>(
            &times,
            seconds.as_primitive::<Float64Type>(),
            |time, seconds| {
                (direction * reach(direction * time as f64, sign * seconds * SECOND as f64, TIME_RESOLUTION))
                    as i64
            },
        )?;
        Ok(ColumnarValue::Array(Arc::new(moved)))
    })
}

/// What `gap_sign * gap <= sign * limit` implies. Each node stands alone in one of the two, so that
/// either can be sought in the time index.
fn bounds(pair: &Pair, limit: &Expr, gap_sign: f64, sign: f64) -> [Expr; 2] {
    let (end, start) = (pair.read(Timing::End, 0), pair.read(Timing::Start, 1));
    let (later, earlier) = if gap_sign > 0.0 { (start, end) } else { (end, start) };
    [
        at_most(later.clone(), moved(earlier.clone(), limit, sign, 1.0)),
        at_most(moved(later, limit, sign, -1.0), earlier),
    ]
}

/// What a condition implies for a join, if it compares a gap, or the size of one, with a number.
pub(crate) fn implied(condition: &Expr) -> Vec<Expr> {
    let Some((compare, [left, right])) = as_call::<Compare>(condition) else { return vec![] };
    let mut implied = vec![];
    for (side, limit, is_left) in [(left, right, true), (right, left, false)] {
        let (gap, is_size) = match side {
            Expr::ScalarFunction(call) if call.name() == "abs" => (&call.args[0], true),
            gap => (gap, false),
        };
        let Some(pair) = Pair::of(gap, Timing::Gap) else { continue };
        let (is_at_most, is_at_least) = match compare.comparison {
            Comparison::Equal => (true, true),
            Comparison::NotEqual => (false, false),
            Comparison::Less | Comparison::LessOrEqual => (is_left, !is_left),
            Comparison::Greater | Comparison::GreaterOrEqual => (!is_left, is_left),
        };
        implied.push(pair.shares_asset());
        if is_at_most {
            implied.extend(bounds(&pair, limit, 1.0, 1.0));
        }
        match is_size {
            true if is_at_most => implied.extend(bounds(&pair, limit, -1.0, 1.0)),
            false if is_at_least => implied.extend(bounds(&pair, limit, -1.0, -1.0)),
            _ => {}
        }
    }
    implied
}
