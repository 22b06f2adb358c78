//! From a bound plan to the one that runs. No rule changes a query's rows, and each can be left out.
//!
//! Each query graph is ordered by estimated cost (`search`) and becomes operators (`emit`). The rules
//! for similarity and payloads then rewrite the result.

use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use mmkg_fusion::{LateFetch, as_call};

use crate::expressions::Property;
use crate::operators::{Compiler, FlatMap};

mod branches;
mod conditions;
mod demand;
mod demanded_rows;
mod emit;
mod estimates;
mod fetch_at_root;
mod grouping;
mod leading_items;
mod nearness;
mod problem;
mod rules;
mod search;
mod similarity;
mod statistics;
mod uniqueness;

pub(crate) use demand::{Names, with_columns_of};
pub(crate) use estimates::{estimated_rows, projection_cost};
pub(crate) use grouping::keys_are_distinct;
pub use rules::RULES;
pub(crate) use rules::{Rule, Rules};
pub(crate) use similarity::optimize_expression;

const LATE_FETCH: LateFetch = LateFetch {
    is_fetch: |call| as_call::<Property>(call).is_some_and(|(property, _)| property.is_payload()),
    passes_columns_on: |plan| FlatMap::of(plan).is_some(),
};

/// Gives a plan of the same columns that can run. `compiler` takes the build sides of its joins.
pub(crate) fn optimize(plan: &LogicalPlan, rules: Rules, compiler: &dyn Compiler) -> Result<LogicalPlan> {
    let mut plan = demand::Planner::new(rules, compiler).whole(plan)?;
    // `score_in_place` hides the calls that `similarity_scan` looks for, and `fetch_at_root` finds
    // only what `late_fetch` has raised.
    let rewrites: [(_, fn(_) -> _); 4] = [
        (Rule::SimilarityScan, similarity::scan),
        (Rule::ScoreInPlace, similarity::score_in_place),
        (Rule::LateFetch, |plan| LATE_FETCH.rewrite(plan)),
        (Rule::FetchAtRoot, fetch_at_root::rewrite),
    ];
    for (_, rewrite) in rewrites.into_iter().filter(|(rule, _)| rules.allow(*rule)) {
        plan = rewrite(plan)?.data;
    }
    Ok(plan)
}
