//! The plan node of every graph operator.

use std::any::Any;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::{EmptyRelation, Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use itertools::Itertools;

use super::Operator;

/// A plan of one row and no columns, where every query starts.
pub fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: Arc::new(DFSchema::empty()) })
}

/// What the planner expects of an operator, for each row that goes in.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    /// The rows that come out.
    pub fanout: f64,
    /// The work, in which putting out a row counts one.
    pub cost: f64,
    /// How many different nodes it can add, in all.
    pub distinct: f64,
}

impl Estimate {
    /// For an operator that does about as much work as it gives rows.
    pub fn of_fanout(fanout: f64) -> Self {
        Self { fanout, cost: 1.0 + fanout, distinct: f64::INFINITY }
    }
}

/// Feeds `arguments` to an operator, and adds its columns to the input's.
#[derive(Debug)]
pub struct FlatMap {
    pub(crate) input: Arc<LogicalPlan>,
    pub(crate) operator: Arc<dyn Operator>,
    pub(crate) arguments: Vec<Expr>,
    pub(crate) added: Vec<Field>,
    pub(crate) estimate: Estimate,
    schema: DFSchemaRef,
}

impl FlatMap {
    pub fn plan(
        input: LogicalPlan,
        operator: Arc<dyn Operator>,
        arguments: Vec<Expr>,
        added: Vec<Field>,
        estimate: Estimate,
    ) -> Result<LogicalPlan> {
        Ok(LogicalPlan::Extension(Extension {
            node: Arc::new(Self::new(input, operator, arguments, added, estimate)?),
        }))
    }

    fn new(
        input: LogicalPlan,
        operator: Arc<dyn Operator>,
        arguments: Vec<Expr>,
        added: Vec<Field>,
        estimate: Estimate,
    ) -> Result<Self> {
        let schema = Arc::new(input.schema().join(&Schema::new(added.clone()).try_into()?)?);
        Ok(Self { input: Arc::new(input), operator, arguments, added, estimate, schema })
    }

    pub(crate) fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    /// The node and its operator, if the plan's root runs a `T`.
    pub(crate) fn running<T: Operator>(plan: &LogicalPlan) -> Option<(&Self, &T)> {
        let node = Self::of(plan)?;
        Some((node, (node.operator.as_ref() as &dyn Any).downcast_ref()?))
    }
}

impl PartialEq for FlatMap {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.operator, &other.operator)
            && (&self.input, &self.arguments, &self.added) == (&other.input, &other.arguments, &other.added)
    }
}

impl Eq for FlatMap {}

impl PartialOrd for FlatMap {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for FlatMap {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.input, &self.arguments, &self.added).hash(state);
    }
}

impl UserDefinedLogicalNodeCore for FlatMap {
    fn name(&self) -> &str {
        "FlatMap"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.arguments.clone()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.operator)?;
        if !self.arguments.is_empty() {
            write!(f, " of {}", self.arguments.iter().format(", "))?;
        }
        if !self.added.is_empty() {
            write!(f, " AS {}", self.added.iter().map(Field::name).format(", "))?;
        }
        Ok(())
    }

    fn with_exprs_and_inputs(&self, arguments: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Self::new(inputs.swap_remove(0), self.operator.clone(), arguments, self.added.clone(), self.estimate)
    }
}
