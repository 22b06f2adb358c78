//! From a syntax tree to a DataFusion plan.
//!
//! The binder walks the clauses in order, growing one plan. Every column gets a generated name,
//! and a node or edge is one `u64` column, so a variable costs nothing to carry.

use std::sync::Arc;

use ahash::AHashMap;
use arrow::datatypes::DataType;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use mmkg_fusion::Executable;
use mmkg_fusion::operators::one_row;
use mmkg_fusion::rules::Rule;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::run::{Embedder, Run};
use crate::syntax::{self, Span, Statement};
use crate::value::{Kinds, Type};

mod aggregation;
mod calls;
mod clauses;
mod collections;
mod conditionals;
mod expressions;
mod hop;
mod lazy;
mod matching;
mod naming;
mod operators;
mod patterns;
mod plan;
mod projection;
mod properties;
mod subplan;
mod subqueries;
mod typed;

pub(crate) use typed::{Origin, Typed};

/// What a plan is bound against.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub catalog: &'a Arc<Catalog>,
    pub statement: &'a Statement,
    pub embedder: Option<&'a Arc<dyn Embedder>>,
    pub parameters: &'a [Type],
    pub run: &'a Arc<Run>,
    pub rules: &'a [Rule],
}

/// A column of the result.
pub(crate) struct Output {
    pub name: String,
    pub ty: Type,
    pub arrow: DataType,
    pub span: Span,
}

pub(crate) struct Bound {
    pub executable: Arc<Executable>,
    pub outputs: Vec<Output>,
    /// The parameters whose values shaped the plan.
    pub pinned: Vec<usize>,
    subplans: Vec<Arc<Executable>>,
}

impl Bound {
    pub fn explain(&self) -> String {
        let show = |executable: &Executable| executable.logical().display_indent().to_string();
        let subplans = self
            .subplans
            .iter()
            .zip(1..)
            .map(|(plan, number)| format!("\n\nsubplan_{number}:\n{}", show(plan)));
        subplans.fold(show(&self.executable), |text, subplan| text + &subplan)
    }
}

/// The plan so far of a query or subquery, and the names that it can see.
#[derive(Clone)]
struct Frame {
    plan: LogicalPlan,
    scope: Vec<(String, Typed)>,
    /// After an aggregation: its keys and aggregates, which stand for themselves.
    grouped: Vec<(syntax::Expr, Typed)>,
    /// After an aggregation: the variables that it left behind.
    ungrouped: Vec<(String, Kinds)>,
    imports: Option<subplan::Imports>,
}

impl Default for Frame {
    fn default() -> Self {
        Self { plan: one_row(), scope: vec![], grouped: vec![], ungrouped: vec![], imports: None }
    }
}

pub(crate) struct Binder<'a> {
    pub context: Context<'a>,
    task: Arc<TaskContext>,
    frame: Frame,
    /// The type of every generated column.
    columns: AHashMap<String, DataType>,
    pinned: Vec<usize>,
    /// Set while binding an expression that is evaluated now.
    pinning: bool,
    subplans: Vec<Arc<Executable>>,
    /// Whether the innermost subplan so far draws a random value.
    pub saw_volatile: bool,
    operators: usize,
    expressions: usize,
}

pub(crate) fn bind(context: Context) -> Result<Bound> {
    let mut binder = Binder {
        context,
        task: context.run.guard.task_context()?,
        frame: Frame::default(),
        columns: AHashMap::new(),
        pinned: vec![],
        pinning: false,
        subplans: vec![],
        saw_volatile: false,
        operators: 0,
        expressions: 0,
    };
    let items = binder.query(&context.statement.query)?;
    let columns =
        binder.select(items.iter().map(|item| (item.name.as_str(), item.value.clone())).collect())?;
    let output = |(item, column): (clauses::Item, Typed)| Output {
        name: item.name,
        ty: column.ty,
        arrow: column.arrow,
        span: item.span,
    };
    let outputs = items.into_iter().zip(columns).map(output).collect();
    Ok(Bound { executable: binder.compile()?, outputs, pinned: binder.pinned, subplans: binder.subplans })
}
