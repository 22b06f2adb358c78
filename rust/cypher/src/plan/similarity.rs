//! Makes similarity to stored vectors cheap.
//!
//! ```text
//! Sort: s DESC, fetch=1                      Sort: s DESC, fetch=1
//!   Projection: similarity(n, $q) AS s   =>    Projection: similarity_in_place(n, $q) AS s
//!     Scan: Frame AS n                           SimilarityScan: top 1 of n, $q
//!                                                  Scan: Frame AS n
//! ```
//!
//! The scan only drops rows that cannot win, and the sort or filter above it is left as it was, so
//! the answer stays exact.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Sort};

use super::estimated_rows;
use crate::expressions::{Compare, StoredSimilarity};
use crate::operators::{Estimate, Filter, FlatMap, Goal, Prune, Scan, one_row};
use crate::value::Comparison;
use mmkg_fusion::as_call;
use mmkg_kernels::Measure;

pub(super) fn scan(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up(|plan| {
        let input = match &plan {
            LogicalPlan::Sort(sort) => under_top_k(sort),
            other => FlatMap::running::<Filter>(other).and_then(|(filter, _)| under_threshold(filter)),
        };
        match input.transpose()? {
            Some(input) => plan.map_children(|_| Ok(Transformed::yes(input.clone()))),
            None => Ok(Transformed::no(plan)),
        }
    })
}

pub(super) fn score_in_place(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up(|plan| {
        let newest = plan.inputs().first().map(|input| Arc::clone(input.schema()));
        plan.map_expressions(|expr| {
            expr.transform_up(|expr| {
                let is_call = matches!(expr, Expr::ScalarFunction(_));
                let call = newest.as_ref().filter(|_| is_call).and_then(|schema| stored(&expr, schema));
                Ok(call.map(|call| call.in_place()).map_or(Transformed::no(expr), Transformed::yes))
            })
        })
    })
}

/// Of two stored sides, the one bound later varies faster, so the other serves as the query.
fn stored<'a>(expr: &'a Expr, input: &datafusion::common::DFSchema) -> Option<StoredSimilarity<'a>> {
    let place =
        |expr: &Expr| expr.column_refs().into_iter().filter_map(|it| input.maybe_index_of_column(it)).max();
    StoredSimilarity::of(expr, |element| place(element) == place(expr))
}

fn under_top_k(sort: &Sort) -> Option<Result<LogicalPlan>> {
    // Rows with no score are dropped, so they must be the ones that sort last.
    let key = sort.expr.first().filter(|key| !key.nulls_first)?;
    pruned(&sort.input, &key.expr, !key.asc, Goal::Top(sort.fetch?), None)
}

fn under_threshold(filter: &FlatMap) -> Option<Result<LogicalPlan>> {
    let (compare, [left, right]) = as_call::<Compare>(&filter.arguments[0])? else { return None };
    let left_is_higher = match compare.comparison {
        Comparison::Greater | Comparison::GreaterOrEqual => true,
        Comparison::Less | Comparison::LessOrEqual => false,
        Comparison::Equal | Comparison::NotEqual => return None,
    };
    let sides = [(left, right, left_is_higher), (right, left, !left_is_higher)];
    sides.into_iter().filter(|(_, limit, _)| !limit.any_column_refs() && !limit.is_volatile()).find_map(
        |(score, limit, wants_high)| pruned(&filter.input, score, wants_high, Goal::Threshold, Some(limit)),
    )
}

/// `input` with a similarity scan beneath the place where `score` is computed.
fn pruned(
    input: &LogicalPlan,
    score: &Expr,
    wants_high: bool,
    goal: Goal,
    limit: Option<&Expr>,
) -> Option<Result<LogicalPlan>> {
    if let (Some(column), LogicalPlan::Projection(projection)) = (score.try_as_col(), input) {
        let score = projection.expr[projection.schema.maybe_index_of_column(column)?].clone().unalias();
        let rebuild = |input| {
            Projection::try_new_with_schema(
                projection.expr.clone(),
                Arc::new(input),
                projection.schema.clone(),
            )
        };
        return Some(
            pruned(&projection.input, &score, wants_high, goal, limit)?
                .and_then(rebuild)
                .map(LogicalPlan::Projection),
        );
    }
    let call = stored(score, input.schema())?;
    let rises = (call.formula.finish)(1.0) > (call.formula.finish)(0.0);
    if call.formula.measure != Measure::Cosine || rises != wants_high {
        return None;
    }
    let arguments = [call.element, call.query].into_iter().chain(limit).cloned().collect();
    let prune = Prune::new(call.property.clone(), call.formula, goal);
    let kept = match (goal, estimated_rows(input)) {
        (Goal::Top(k), Ok(rows)) => (k as f64 / rows).min(1.0),
        _ => 1.0,
    };
    let estimate = Estimate { cost: 10.0, ..Estimate::of_fanout(kept) };
    let input = match goal {
        Goal::Top(_) => scanned_whole(input),
        // A threshold gains nothing from seeing every row at once, and a LIMIT can stop it early.
        Goal::Threshold => Ok(input.clone()),
    };
    Some(input.and_then(|input| FlatMap::plan(input, Arc::new(prune), arguments, vec![], estimate)))
}

fn scanned_whole(plan: &LogicalPlan) -> Result<LogicalPlan> {
    match FlatMap::running::<Scan>(plan) {
        Some((node, scan)) if matches!(*node.input, LogicalPlan::EmptyRelation(_)) => {
            FlatMap::plan(one_row(), Arc::new(scan.whole()), vec![], node.added.clone(), node.estimate)
        }
        _ => Ok(plan.clone()),
    }
}
