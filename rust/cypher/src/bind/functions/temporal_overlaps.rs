//! `temporal_overlaps(a, b)`: whether two nodes share an asset and a time.

use datafusion::logical_expr::Expr;

use super::Function;
use super::timed::{Pair, at_most, of_two_nodes};
use crate::expressions::Timing;
use crate::value::Type;

pub(super) const FUNCTIONS: &[Function] = &[Function::custom("temporal_overlaps", |binder, call| {
    of_two_nodes(binder, call, Timing::Overlaps, Type::Bool)
})];

/// What a condition implies for a join, if it is a call of this.
pub(crate) fn implied(condition: &Expr) -> Vec<Expr> {
    let Some(pair) = Pair::of(condition, Timing::Overlaps) else { return vec![] };
    let starts_in_time =
        |node: usize| at_most(pair.read(Timing::Start, node), pair.read(Timing::Last, 1 - node));
    vec![pair.shares_asset(), starts_in_time(0), starts_in_time(1)]
}
