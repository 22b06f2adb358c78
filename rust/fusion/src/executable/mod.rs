//! A graph plan that is ready to run, again and again, on the calling thread.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{ExecutionPlan, Partitioning, PlanProperties};
use futures::StreamExt;
use parking_lot::Mutex;

use crate::Guard;

mod lower;
mod rerun;

/// DataFusion's operators keep the metrics of every run, so they are rebuilt after this many.
const RUNS_PER_BUILD: usize = 512;

#[derive(Debug)]
pub struct Executable {
    logical: LogicalPlan,
    guard: Arc<Guard>,
    context: Arc<TaskContext>,
    /// The operators, and how often they have run.
    physical: Mutex<(Arc<dyn ExecutionPlan>, usize)>,
}

impl Executable {
    /// Every column of `logical` must have a name of its own.
    pub fn new(logical: LogicalPlan, guard: Arc<Guard>, context: Arc<TaskContext>) -> Result<Self> {
        let physical = Mutex::new((lower::lower(&logical, &guard)?, 0));
        Ok(Self { logical, guard, context, physical })
    }

    pub fn logical(&self) -> &LogicalPlan {
        &self.logical
    }

    /// Starts a run. Its batches are computed as they are asked for.
    pub fn run(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let mut physical = self.physical.lock();
        if physical.1 == RUNS_PER_BUILD {
            *physical = (lower::lower(&self.logical, &self.guard)?, 0);
        }
        physical.1 += 1;
        let mut batches = physical.0.execute(0, self.context.clone())?;
        Ok(std::iter::from_fn(move || pollster::block_on(batches.next())))
    }
}

pub(crate) fn single_partition(schema: SchemaRef) -> PlanProperties {
    let equivalences = EquivalenceProperties::new(schema);
    PlanProperties::new(
        equivalences,
        Partitioning::UnknownPartitioning(1),
        EmissionType::Incremental,
        Boundedness::Bounded,
    )
}
