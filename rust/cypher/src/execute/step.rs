//! A step that works a batch at a time: a projection, or a graph operator.

use std::any::Any;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

use super::Execution;
use super::pieces::Kept;
use super::report::Report;
use crate::expressions::batch_of;
use crate::operators::{Estimate, Expansion, Operator, OuterRows, RecordBatches, Scheduling};

pub(super) struct Step {
    /// The columns of a projection, or an operator's arguments.
    pub exprs: Vec<Arc<dyn PhysicalExpr>>,
    /// An operator, and the input columns that later steps need beside its own.
    pub operator: Option<(Arc<dyn Operator>, Vec<usize>)>,
    pub schema: SchemaRef,
    pub estimate: Estimate,
    pub report: Arc<Report>,
}

/// Batches that may have failed to start.
pub(super) fn started(batches: Result<RecordBatches>) -> RecordBatches {
    batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
}

impl Step {
    pub fn scheduling(&self) -> Scheduling {
        self.operator.as_ref().map_or(Scheduling::Parallel, |(operator, _)| operator.scheduling())
    }

    pub fn run(self: &Arc<Self>, input: RecordBatches, execution: &Execution) -> RecordBatches {
        let (step, own) = (self.clone(), execution.clone());
        let apply = move |input: RecordBatches| -> RecordBatches {
            let Some((operator, _)) = &step.operator else {
                return Box::new(input.map(move |batch| step.project(&batch?, &own)));
            };
            let operator = operator.for_one_run().unwrap_or_else(|| operator.clone());
            Box::new(
                input.flat_map(move |batch| started(batch.and_then(|it| step.expand(&*operator, &it, &own)))),
            )
        };
        if execution.settings.is_profiled { self.report.measure(input, true, apply) } else { apply(input) }
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<Vec<ColumnarValue>> {
        self.exprs.iter().map(|expr| expr.evaluate(batch)).collect()
    }

    fn project(&self, batch: &RecordBatch, execution: &Execution) -> Result<RecordBatch> {
        batch_of(&self.schema, self.evaluate(batch)?, batch.num_rows(), &execution.settings.guard)
    }

    fn expand(
        &self,
        operator: &dyn Operator,
        batch: &RecordBatch,
        execution: &Execution,
    ) -> Result<RecordBatches> {
        let (guard, rows) = (execution.settings.guard.clone(), batch.num_rows());
        if rows == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        let mut expansions = match (operator as &dyn Any).is::<OuterRows>() {
            true => operator.expand(&execution.outer, rows, &guard)?,
            false => operator.expand(&self.evaluate(batch)?, rows, &guard)?,
        };
        let kept = self.operator.iter().flat_map(|(_, kept)| kept).map(|&at| batch.column(at).clone());
        let (kept, schema, most) =
            (Kept::new(kept.collect(), rows), self.schema.clone(), operator.batch_rows());
        let mut pieces = Vec::<Expansion>::new().into_iter();
        let mut next = move || loop {
            if let Some(Expansion { parents, columns }) = pieces.next() {
                let columns = kept.at(&parents)?.into_iter().chain(columns).map(Into::into);
                return batch_of(&schema, columns, parents.len(), &guard).map(Some);
            }
            let Some(whole) = expansions.next().transpose()? else { return Ok(None) };
            guard.check()?;
            let cuts = kept.pieces(whole.parents.values(), most);
            pieces = match cuts.len() {
                1 => vec![whole],
                _ => cuts.into_iter().map(|rows| whole.slice(rows)).collect_vec(),
            }
            .into_iter();
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}
