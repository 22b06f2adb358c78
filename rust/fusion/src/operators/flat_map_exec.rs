//! Runs a graph operator over a stream of batches.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::compute::take;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};
use itertools::Itertools;

use super::{Expansion, FlatMap, Operator};
use crate::Guard;
use crate::executable::single_partition;
use crate::table::array_bytes;

/// Wide input rows are repeated in batches of about this size.
const BATCH_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
struct Work {
    operator: Arc<dyn Operator>,
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    /// The input columns that later operators need.
    kept: Vec<usize>,
    schema: SchemaRef,
    guard: Arc<Guard>,
}

impl Work {
    fn run(self: Arc<Self>, batch: RecordBatch) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send> {
        let rows = batch.num_rows();
        let expansions = if rows == 0 {
            Box::new(std::iter::empty())
        } else {
            let arguments: Vec<_> = self.arguments.iter().map(|it| it.evaluate(&batch)).try_collect()?;
            self.operator.expand(&arguments, rows, &self.guard)?
        };
        let kept: Vec<_> = self.kept.iter().map(|&column| batch.column(column).clone()).collect();
        let wide = kept.iter().filter(|column| !column.data_type().is_primitive());
        let row_bytes = wide.map(|column| array_bytes(column)).sum::<usize>() / rows.max(1);
        let piece =
            BATCH_BYTES.checked_div(row_bytes).unwrap_or(usize::MAX).clamp(1, self.operator.batch_rows());

        let guard = self.guard.clone();
        let checked = expansions.map(move |expansion| guard.check().and(expansion));
        let pieces = checked.map_ok(move |whole| {
            let total = whole.parents.len();
            (0..total).step_by(piece).map(move |start| {
                let length = piece.min(total - start);
                let columns = whole.columns.iter().map(|column| column.slice(start, length)).collect();
                Expansion { parents: whole.parents.slice(start, length), columns }
            })
        });
        Ok(pieces.flatten_ok().map(move |piece| self.assemble(&kept, piece?)))
    }

    fn assemble(&self, kept: &[ArrayRef], expansion: Expansion) -> Result<RecordBatch> {
        self.guard.check()?;
        let mut columns: Vec<_> =
            kept.iter().map(|column| take(column, &expansion.parents, None)).try_collect()?;
        columns.extend(expansion.columns);
        let options = RecordBatchOptions::new().with_row_count(Some(expansion.parents.len()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}

#[derive(Debug)]
pub(crate) struct FlatMapExec {
    input: Arc<dyn ExecutionPlan>,
    work: Arc<Work>,
    properties: PlanProperties,
}

impl FlatMapExec {
    pub fn new(
        node: &FlatMap,
        input: Arc<dyn ExecutionPlan>,
        arguments: Vec<Arc<dyn PhysicalExpr>>,
        kept: Vec<usize>,
        guard: Arc<Guard>,
    ) -> Self {
        let input_schema = input.schema();
        let fields = kept.iter().map(|&column| input_schema.field(column)).chain(&node.added);
        let schema = Arc::new(Schema::new(fields.cloned().collect::<Vec<_>>()));
        let properties = single_partition(schema.clone());
        let work = Arc::new(Work { operator: node.operator.clone(), arguments, kept, schema, guard });
        Self { input, work, properties }
    }
}

impl DisplayAs for FlatMapExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.work.operator)
    }
}

impl ExecutionPlan for FlatMapExec {
    fn name(&self) -> &str {
        "FlatMapExec"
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
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            work: self.work.clone(),
            properties: self.properties.clone(),
        }))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let fresh = self.work.operator.for_one_run();
        let work = fresh.map_or_else(
            || self.work.clone(),
            |operator| Arc::new(Work { operator, ..Work::clone(&self.work) }),
        );
        let expand = move |batch| std::future::ready(work.clone().run(batch).map(stream::iter));
        let batches = self.input.execute(partition, context)?.and_then(expand).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.work.schema.clone(), batches)))
    }
}
