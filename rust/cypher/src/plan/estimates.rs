//! How many rows a plan is expected to give.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan};

use super::problem::Problem;
use super::{Rules, search};
use crate::bind::MatchGraph;
use crate::operators::FlatMap;

pub(crate) fn estimated_rows(plan: &LogicalPlan) -> Result<f64> {
    if let Some(node) = MatchGraph::of(plan) {
        return Ok(search::best(&mut Problem::new(node, &node.input, None, Rules::default())?)?.rows);
    }
    let input: f64 = plan.inputs().into_iter().map(estimated_rows).sum::<Result<_>>()?;
    Ok(match plan {
        LogicalPlan::EmptyRelation(_) => 1.0,
        LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => 1.0,
        LogicalPlan::Aggregate(aggregate) => input.min(distinct(&aggregate.input, &aggregate.group_expr)),
        _ => match (FlatMap::of(plan), most_rows(plan)) {
            (Some(node), _) => input * node.estimate.fanout,
            (_, most) => most.map_or(input, |most| input.min(most as f64)),
        },
    })
}

/// The limit that a plan's root sets.
fn most_rows(plan: &LogicalPlan) -> Option<usize> {
    match plan {
        LogicalPlan::Sort(sort) => sort.fetch,
        LogicalPlan::Limit(limit) => {
            if let Ok(FetchType::Literal(fetch)) = limit.get_fetch_type() {
                fetch
            } else {
                None
            }
        }
        _ => None,
    }
}

/// Whether a plan cannot give two rows.
pub(super) fn is_single_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::EmptyRelation(_) => true,
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::Projection(projection) => is_single_row(&projection.input),
        _ => most_rows(plan).is_some_and(|most| most <= 1),
    }
}

/// The most combinations of values that some expressions are expected to take over a plan's rows.
/// It is infinite unless they depend on nodes alone.
pub(super) fn distinct(plan: &LogicalPlan, exprs: &[Expr]) -> f64 {
    let columns = super::with_columns_of(Default::default(), exprs);
    if let LogicalPlan::Projection(projection) = plan {
        let outputs = projection.expr.iter().zip(projection.schema.fields());
        let sources: Vec<_> =
            outputs.filter(|it| columns.contains(it.1.name())).map(|it| it.0.clone()).collect();
        return distinct(&projection.input, &sources);
    }
    let (mut product, mut left, mut below) = (1.0, columns.len(), plan);
    while let Some(node) = FlatMap::of(below).filter(|_| left > 0) {
        for (at, _) in node.added.iter().enumerate().filter(|(_, field)| columns.contains(field.name())) {
            product *= if at == 0 { node.estimate.distinct.max(1.0) } else { f64::INFINITY };
            left -= 1;
        }
        below = &node.input;
    }
    if left == 0 { product } else { f64::INFINITY }
}

/// The work of computing some expressions for one row.
pub(crate) fn projection_cost(exprs: &[Expr]) -> f64 {
    let mut calls = 0;
    for expr in exprs {
        let _ = expr.apply(|part| {
            calls += usize::from(matches!(part, Expr::ScalarFunction(_)));
            Ok(TreeNodeRecursion::Continue)
        });
    }
    2.0 * calls as f64
}
