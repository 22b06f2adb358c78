//! Runs a plan.
//!
//! A plan is cut into pipelines at its sorts, groups, limits and unions. A small one runs on the
//! calling thread, with no hand-offs. Where a pipeline meets many rows, it splits them into morsels
//! for every core, and puts the results back in order, so no row depends on the number of threads.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlan};
use parking_lot::Mutex;

use crate::guard::Guard;
use crate::operators::{Compiler, Executable, RecordBatches};
use crate::plan::{Rule, Rules, estimated_rows, optimize, optimize_expression};

mod aggregate;
mod bridge;
mod lower;
mod morsels;
mod pieces;
mod pipeline;
mod report;
mod sort;
mod step;

use bridge::Contexts;
use pipeline::Pipeline;

/// What every run of a query's plans shares.
struct Settings {
    guard: Arc<Guard>,
    contexts: Contexts,
    is_parallel: bool,
    is_profiled: bool,
}

/// One run of one plan.
#[derive(Clone)]
struct Execution {
    settings: Arc<Settings>,
    outer: Arc<[ColumnarValue]>,
}

struct Compiled {
    name: String,
    pipeline: Arc<Pipeline>,
    settings: Arc<Settings>,
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Executable for Compiled {
    fn name(&self) -> &str {
        &self.name
    }

    fn run(&self, outer: Arc<[ColumnarValue]>) -> RecordBatches {
        self.pipeline.run(&Execution { settings: self.settings.clone(), outer })
    }
}

/// Plans and compiles the plans of one query: its subplans, and last its own.
pub(crate) struct Program {
    rules: Rules,
    settings: Arc<Settings>,
    plans: Mutex<Vec<Arc<Compiled>>>,
}

impl Program {
    /// If `is_profiled`, each step counts its rows and its time.
    pub fn new(guard: Arc<Guard>, rules: Rules, is_profiled: bool) -> Self {
        let (contexts, is_parallel) = (Contexts::new(guard.clone()), rules.allow(Rule::Parallel));
        Self {
            rules,
            settings: Arc::new(Settings { guard, contexts, is_parallel, is_profiled }),
            plans: Mutex::default(),
        }
    }

    /// The query's plan and then its subplans, a line for each step.
    pub fn explain(&self) -> String {
        let mut text = String::new();
        if let Some((own, subplans)) = self.plans.lock().split_last() {
            own.pipeline.describe(0, self.settings.is_profiled, &mut text);
            for subplan in subplans {
                text += &format!("\n{}:\n", subplan.name);
                subplan.pipeline.describe(0, self.settings.is_profiled, &mut text);
            }
        }
        text.trim_end().into()
    }
}

impl Compiler for Program {
    fn compile(&self, plan: LogicalPlan) -> Result<Arc<dyn Executable>> {
        let pipeline = Arc::new(lower::whole(&optimize(&plan, self.rules, self)?)?);
        let mut plans = self.plans.lock();
        let compiled = Arc::new(Compiled {
            name: format!("subplan_{}", plans.len() + 1),
            pipeline,
            settings: self.settings.clone(),
        });
        plans.push(compiled.clone());
        Ok(compiled)
    }

    fn optimize(&self, expr: Expr, input: &SchemaRef) -> Result<Expr> {
        optimize_expression(expr, &input.clone().try_into()?, self.rules)
    }

    fn estimate(&self, plan: &LogicalPlan) -> Result<f64> {
        estimated_rows(plan)
    }
}
