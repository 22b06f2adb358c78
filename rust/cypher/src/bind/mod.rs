//! From a syntax tree to a DataFusion plan.
//!
//! The binder walks the clauses in order, growing one plan. Every column gets a generated name,
//! and a node or edge is one `u64` column, so a variable costs nothing to carry. Patterns are only
//! described here, as a [`QueryGraph`]; the planner chooses how to match them.

use std::sync::Arc;

use ahash::AHashMap;
use arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::operators::{Compiler, Executable, one_row};
use crate::run::{Embedder, Run};
use crate::search::Searcher;
use crate::storage::ElementSet;
use crate::syntax::{self, Span, Statement};
use crate::value::{Kinds, Type};

mod aggregation;
mod call_clause;
mod calls;
mod clauses;
mod collections;
mod conditionals;
mod equivalents;
mod expressions;
mod functions;
mod implied;
mod impossible;
mod kernels;
mod labels;
mod lazy;
mod matching;
mod naming;
mod operators;
mod patterns;
mod plan;
mod projection;
mod properties;
mod query_graph;
mod repetition;
mod seconds;
mod subplan;
mod subqueries;
mod typed;

pub(crate) use functions::aggregates::find as find_aggregate;
pub(crate) use query_graph::{Edge, MatchGraph, Predicate, QueryGraph, element_field};
pub(crate) use typed::{Origin, Typed};

/// What a plan is bound against.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub catalog: &'a Arc<Catalog>,
    pub statement: &'a Statement,
    pub embedder: Option<&'a Arc<dyn Embedder>>,
    pub searcher: Option<&'a Arc<Searcher>>,
    pub parameters: &'a [Type],
    pub run: &'a Arc<Run>,
    pub compiler: &'a dyn Compiler,
}

/// A column of the result.
pub(crate) struct Output {
    pub name: String,
    pub ty: Type,
    pub arrow: DataType,
    pub span: Span,
}

pub(crate) struct Bound {
    pub executable: Arc<dyn Executable>,
    pub outputs: Vec<Output>,
    /// The parameters whose values shaped the plan.
    pub pinned: Vec<usize>,
}

/// The plan so far of a query or subquery, and the names that it can see.
#[derive(Clone)]
struct Frame {
    plan: LogicalPlan,
    /// The patterns and conditions that follow `plan`, while more may still join them.
    graph: Option<QueryGraph>,
    scope: Vec<(String, Typed)>,
    /// After an aggregation: its keys and aggregates, which stand for themselves.
    grouped: Vec<(syntax::Expr, Typed)>,
    /// After an aggregation: the variables that it left behind.
    ungrouped: Vec<(String, Kinds)>,
    imports: Option<subplan::Imports>,
}

impl Default for Frame {
    fn default() -> Self {
        Self {
            plan: one_row(),
            graph: None,
            scope: vec![],
            grouped: vec![],
            ungrouped: vec![],
            imports: None,
        }
    }
}

pub(crate) struct Binder<'a> {
    pub context: Context<'a>,
    frame: Frame,
    /// The type of every generated column.
    columns: AHashMap<String, DataType>,
    /// The nodes that a column may hold, where a pattern has said.
    node_sets: AHashMap<String, ElementSet>,
    pinned: Vec<usize>,
    /// Set while binding an expression that is evaluated now.
    pinning: bool,
    /// Whether the innermost subplan so far draws a random value.
    pub saw_volatile: bool,
    operators: usize,
    expressions: usize,
}

pub(crate) fn bind(context: Context) -> Result<Bound> {
    let mut binder = Binder {
        context,
        frame: Frame::default(),
        columns: AHashMap::new(),
        node_sets: AHashMap::new(),
        pinned: vec![],
        pinning: false,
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
    Ok(Bound { executable: binder.compile()?, outputs, pinned: binder.pinned })
}
