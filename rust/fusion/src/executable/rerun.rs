//! Lets an operator that keeps state run many times, and as one partition.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::single_partition;

/// Resets its input before each run, since a join keeps its hash table and a top-k its threshold.
/// The partitions of a union then run one after another, in order.
#[derive(Debug)]
pub(super) struct RerunExec {
    input: Arc<dyn ExecutionPlan>,
    properties: PlanProperties,
}

impl RerunExec {
    pub fn around(input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self { properties: single_partition(input.schema()), input })
    }
}

impl DisplayAs for RerunExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for RerunExec {
    fn name(&self) -> &str {
        "RerunExec"
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn properties(&self) -> &PlanProperties {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::around(children.swap_remove(0)))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let fresh = self.input.clone().reset_state()?;
        let partitions = stream::iter(0..fresh.output_partitioning().partition_count());
        let batches =
            partitions.map(move |partition| fresh.execute(partition, context.clone())).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
