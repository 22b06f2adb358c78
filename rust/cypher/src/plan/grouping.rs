//! Groups by nodes before it reads their properties.
//!
//! ```text
//! Aggregate: groupBy=[key]                      Aggregate: groupBy=[get[name](p)]
//!   Projection: get[name](p) AS key      =>       Projection: p
//! ```
//!
//! An aggregate with computed keys first groups by the columns that they read, and so computes a key
//! once for each node and not for each row.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection};
use itertools::Itertools;
use mmkg_fusion::as_call;

use super::estimates::{distinct, estimated_rows};
use super::with_columns_of;
use crate::expressions::{Property, collects, column};

/// Fewer rows than this are not worth a second grouping.
const FEWEST_ROWS: f64 = 2000.0;

/// The projection under an aggregate, and the expression behind each key.
fn keys(aggregate: &Aggregate) -> Option<(&Projection, Vec<Expr>)> {
    let LogicalPlan::Projection(projection) = aggregate.input.as_ref() else { return None };
    let source = |key: &Expr| {
        Some(projection.expr[projection.schema.maybe_index_of_column(key.try_as_col()?)?].clone())
    };
    Some((projection, aggregate.group_expr.iter().map(source).collect::<Option<_>>()?))
}

pub(super) fn by_element(aggregate: &Aggregate) -> Result<Option<Aggregate>> {
    let Some((projection, keys)) = keys(aggregate) else { return Ok(None) };
    let is_computed = |key: &Expr| key.clone().unalias().try_as_col().is_none();
    let is_unsafe = |key: &Expr| {
        key.is_volatile() || key.clone().unalias().try_as_col().is_none() && !key.any_column_refs()
    };
    let rows = estimated_rows(&projection.input)?;
    if !keys.iter().any(is_computed)
        || keys.iter().any(is_unsafe)
        || aggregate.aggr_expr.iter().any(collects)
        || rows < FEWEST_ROWS.max(2.0 * distinct(&projection.input, &keys))
    {
        return Ok(None);
    }
    let elements = with_columns_of(Default::default(), &keys).into_iter().sorted().map(column);
    let others = projection.expr.iter().filter(|expr| !keys.contains(expr)).cloned();
    let input = Projection::try_new(elements.chain(others).collect(), projection.input.clone())?;
    let input = Arc::new(LogicalPlan::Projection(input));
    Aggregate::try_new_with_schema(input, keys, aggregate.aggr_expr.clone(), aggregate.schema.clone())
        .map(Some)
}

/// Whether most rows are expected to be groups of their own, so that merging some early gains nothing.
pub(crate) fn keys_are_distinct(aggregate: &Aggregate) -> Result<bool> {
    let Some((projection, keys)) = keys(aggregate) else { return Ok(false) };
    let names_a_node = |key: &Expr| {
        key.clone().unalias().try_as_col().is_some()
            || as_call::<Property>(key).is_some_and(|(it, _)| it.is_id())
    };
    let naming = keys.into_iter().filter(names_a_node).map(|key| distinct(&projection.input, &[key]));
    let groups: f64 = naming.filter(|count| count.is_finite()).product();
    Ok(groups > 1.0 && 2.0 * groups >= estimated_rows(&projection.input)?)
}
