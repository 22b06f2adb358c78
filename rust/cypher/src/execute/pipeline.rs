//! A source of rows, and the steps that follow it.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::physical_expr::LexOrdering;

use super::Execution;
use super::aggregate::Aggregate;
use super::morsels::{in_parallel, morsels};
use super::pieces::flattened;
use super::report::Report;
use super::sort::sort;
use super::step::{Step, started};
use crate::operators::{BATCH_ROWS, RecordBatches, Scheduling};

/// The work of a morsel, in the planner's units: about half a millisecond. One that ends in a
/// partial aggregate may be larger, so that it merges more rows.
const MORSEL_WORK: f64 = 150_000.0;
const AGGREGATED_MORSEL_WORK: f64 = 2_000_000.0;
const FEWEST_MORSELS: f64 = 16.0;
const MORSEL_ROWS: f64 = 131_072.0;
/// The work of taking in a row at a pipeline's end.
const SINK_WORK: f64 = 3.0;

pub(super) enum Source {
    OneRow,
    Limit { input: Arc<Pipeline>, skip: usize, fetch: Option<usize> },
    Union(Vec<Arc<Pipeline>>),
    Sort { input: Arc<Pipeline>, keys: LexOrdering, fetch: Option<usize> },
    Aggregate(Arc<Aggregate>),
}

pub(super) struct Pipeline {
    pub source: Source,
    pub source_report: Arc<Report>,
    pub steps: Vec<Arc<Step>>,
    pub schema: SchemaRef,
    /// Whether all its rows are sure to be read.
    pub is_drained: bool,
}

/// What each morsel's rows go through on its own thread.
pub(super) type Sink = Arc<dyn Fn(RecordBatches) -> RecordBatches + Send + Sync>;

/// Batches that do nothing until the first is asked for.
pub(super) fn deferred(start: impl FnOnce() -> Result<RecordBatches> + Send + 'static) -> RecordBatches {
    Box::new(std::iter::once_with(move || started(start())).flatten())
}

fn limited(mut input: RecordBatches, mut skip: usize, fetch: Option<usize>) -> RecordBatches {
    let mut left = fetch.unwrap_or(usize::MAX);
    Box::new(std::iter::from_fn(move || {
        while left > 0 {
            let batch = match input.next()? {
                Ok(batch) => batch,
                failed => return Some(failed),
            };
            let skipped = skip.min(batch.num_rows());
            let taken = left.min(batch.num_rows() - skipped);
            (skip, left) = (skip - skipped, left - taken);
            if taken > 0 {
                return Some(Ok(batch.slice(skipped, taken)));
            }
        }
        None
    }))
}

impl Pipeline {
    pub fn estimated_rows(&self) -> f64 {
        self.steps.last().map_or(&self.source_report, |step| &step.report).estimated_rows
    }

    pub fn run(self: &Arc<Self>, execution: &Execution) -> RecordBatches {
        let (pipeline, execution) = (self.clone(), execution.clone());
        deferred(move || Ok(pipeline.start(&execution, None)?.0))
    }

    fn source(&self, execution: &Execution) -> Result<RecordBatches> {
        let measured =
            |input, step: &dyn Fn(RecordBatches) -> RecordBatches| match execution.settings.is_profiled {
                true => self.source_report.measure(input, true, step),
                false => step(input),
            };
        Ok(match &self.source {
            Source::OneRow => {
                let options = RecordBatchOptions::new().with_row_count(Some(1));
                let row = RecordBatch::try_new_with_options(
                    Arc::new(arrow::datatypes::Schema::empty()),
                    vec![],
                    &options,
                )?;
                Box::new(std::iter::once(Ok(row)))
            }
            Source::Limit { input, skip, fetch } => {
                measured(input.run(execution), &|rows| limited(rows, *skip, *fetch))
            }
            Source::Union(inputs) => {
                let runs: Vec<_> = inputs.iter().map(|input| input.run(execution)).collect();
                measured(Box::new(runs.into_iter().flatten()), &|rows| rows)
            }
            Source::Sort { input, keys, fetch } => measured(input.run(execution), &|rows| {
                started(sort(rows, &input.schema, (keys, *fetch), &execution.settings.contexts))
            }),
            Source::Aggregate(aggregate) => aggregate.run(&self.source_report, execution)?,
        })
    }

    /// The rows that make one morsel of the steps from `first` on. It depends on the plan alone.
    fn morsel_rows(&self, first: usize, has_sink: bool) -> usize {
        let per_row = self.steps[first..]
            .iter()
            .rfold(SINK_WORK, |after, it| it.estimate.cost + it.estimate.fanout * after);
        let rows = first
            .checked_sub(1)
            .map_or(&self.source_report, |before| &self.steps[before].report)
            .estimated_rows;
        let most = if has_sink { AGGREGATED_MORSEL_WORK } else { MORSEL_WORK };
        ((rows * per_row / FEWEST_MORSELS).clamp(MORSEL_WORK, most) / per_row)
            .clamp(1.0, MORSEL_ROWS)
            .max(1.0) as usize
    }

    /// Whether there are at least so many rows, which it reads ahead only as far as is safe.
    fn has_rows(&self, batches: &mut RecordBatches, wanted: usize) -> bool {
        let wanted = if self.is_drained { wanted } else { wanted.min(BATCH_ROWS) };
        let (mut head, mut rows) = (vec![], 0);
        while rows < wanted && (self.is_drained || head.is_empty()) && !matches!(head.last(), Some(Err(_))) {
            let Some(batch) = batches.next() else {
                *batches = Box::new(head.into_iter());
                return false;
            };
            rows += batch.as_ref().map_or(0, RecordBatch::num_rows);
            head.push(batch);
        }
        *batches = Box::new(head.into_iter().chain(std::mem::replace(batches, Box::new(std::iter::empty()))));
        rows >= wanted
    }

    fn finished(&self, batches: RecordBatches, execution: &Execution) -> RecordBatches {
        let (schema, guard) = (self.schema.clone(), execution.settings.guard.clone());
        Box::new(batches.flat_map(move |batch| {
            started(
                batch.map(|batch| Box::new(flattened(batch, schema.clone(), guard.clone())) as RecordBatches),
            )
        }))
    }

    /// Starts a run. Gives its batches, and whether they have been through `sink`.
    pub fn start(
        self: &Arc<Self>,
        execution: &Execution,
        sink: Option<Sink>,
    ) -> Result<(RecordBatches, bool)> {
        let (guard, mut batches) = (&execution.settings.guard, self.source(execution)?);
        let (mut at, mut may_split) = (0, execution.settings.is_parallel);
        while let Some(step) = self.steps.get(at) {
            let end =
                at + self.steps[at..].iter().take_while(|it| it.scheduling() == Scheduling::Parallel).count();
            let sink = sink.clone().filter(|_| end == self.steps.len());
            let size = self.morsel_rows(at, sink.is_some());
            let is_one_row = at == 0 && matches!(self.source, Source::OneRow);
            if !(may_split && end > at && !is_one_row && self.has_rows(&mut batches, 2 * size)) {
                may_split &= step.scheduling() != Scheduling::OnDemand;
                (batches, at) = (step.run(batches, execution), at + 1);
                continue;
            }
            for (operator, _) in self.steps[at..end].iter().filter_map(|step| step.operator.as_ref()) {
                operator.prepare(guard)?;
            }
            let (pipeline, own, is_sunk) = (self.clone(), execution.clone(), sink.is_some());
            let results = morsels(batches, size).map(move |morsel| {
                let rows = pipeline.steps[at..end].iter().fold(morsel, |rows, step| step.run(rows, &own));
                match &sink {
                    Some(sink) => sink(pipeline.finished(rows, &own)),
                    None => rows,
                }
            });
            let is_on_demand = self.steps[end..].iter().any(|step| step.scheduling() == Scheduling::OnDemand);
            (batches, at) = (in_parallel(results, self.is_drained && !is_on_demand, guard.clone()), end);
            if is_sunk {
                return Ok((batches, true));
            }
        }
        Ok((self.finished(batches, execution), false))
    }

    /// Writes a line for each step, the last first.
    pub fn describe(&self, depth: usize, is_profiled: bool, text: &mut String) {
        for (step, depth) in self.steps.iter().rev().zip(depth..) {
            step.report.describe(depth, is_profiled, text);
        }
        let inputs = match &self.source {
            Source::OneRow => return,
            Source::Limit { input, .. } | Source::Sort { input, .. } => std::slice::from_ref(input),
            Source::Union(inputs) => inputs,
            Source::Aggregate(aggregate) => std::slice::from_ref(&aggregate.input),
        };
        let depth = depth + self.steps.len();
        self.source_report.describe(depth, is_profiled, text);
        inputs.iter().for_each(|input| input.describe(depth + 1, is_profiled, text));
    }
}
