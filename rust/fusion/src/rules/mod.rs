//! Optimizer rules. None changes a query's rows, and each can be left out.

use std::fmt;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

mod fetch_at_root;
mod index_lookup;
mod late_fetch;
mod similarity;

/// A named rewrite of a whole plan that keeps its schema.
#[derive(Clone, Copy)]
pub struct Rule {
    pub name: &'static str,
    pub rewrite: fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
}

pub(crate) const LATE_FETCH: Rule = Rule { name: "late_fetch", rewrite: late_fetch::rewrite };

/// The rules for graph plans, in the order that they run. `score_in_place` hides the calls that
/// `similarity_scan` looks for, and `fetch_at_root` finds only what `late_fetch` has raised.
pub const GRAPH_RULES: [Rule; 5] = [
    Rule { name: "index_lookup", rewrite: index_lookup::rewrite },
    Rule { name: "similarity_scan", rewrite: similarity::scan },
    Rule { name: "score_in_place", rewrite: similarity::score_in_place },
    LATE_FETCH,
    Rule { name: "fetch_at_root", rewrite: fetch_at_root::rewrite },
];

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl OptimizerRule for Rule {
    fn name(&self) -> &str {
        self.name
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        (self.rewrite)(plan)
    }
}
