//! A running query's batches, in the form that users get them.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::guard::array_bytes;
use arrow::array::{ArrayRef, RecordBatch, StringArray, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{Field, Schema, SchemaRef};
use itertools::Itertools;

use crate::catalog::Catalog;
use crate::error::{Result, contained};
use crate::graph::{Cached, Prepared};
use crate::operators::RecordBatches;
use crate::value::{Value, decode, decoded_bytes};

mod export;

/// A stream exports at least this many rows together, unless they are large.
const GROUP_ROWS: usize = 8192;
const GROUP_BYTES: usize = 16 << 20;
/// What a batch costs to hold, beyond its values.
const COLUMN_OVERHEAD: usize = 256;

/// A whole result. A mapped payload stands in a batch of its own.
#[derive(Debug)]
pub struct Rows {
    /// Its columns.
    pub schema: SchemaRef,
    /// Its rows, in order.
    pub batches: Vec<RecordBatch>,
}

/// A result that is computed as it is read.
pub struct Batches {
    catalog: Arc<Catalog>,
    cached: Arc<Cached>,
    /// Until the run ends. A plan that fails or is abandoned is not reused.
    running: Option<(RecordBatches, Prepared)>,
    ready: VecDeque<RecordBatch>,
    schema: SchemaRef,
}

impl Batches {
    pub(crate) fn new(catalog: Arc<Catalog>, cached: Arc<Cached>, prepared: Prepared) -> Self {
        let raw = prepared.bound.executable.run(Arc::new([]));
        Self {
            catalog,
            cached,
            running: Some((raw, prepared)),
            ready: VecDeque::new(),
            schema: Arc::new(Schema::empty()),
        }
    }

    /// A printed plan, with a row for each line.
    pub(crate) fn of_plan(catalog: Arc<Catalog>, cached: Arc<Cached>, plan: &str) -> Result<Self> {
        let lines: ArrayRef = Arc::new(StringArray::from_iter_values(plan.lines().collect_vec()));
        let batch = RecordBatch::try_from_iter([("plan", lines)])?;
        Ok(Self { catalog, cached, running: None, schema: batch.schema(), ready: [batch].into() })
    }

    /// Its columns.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Whether every row has been computed.
    pub(crate) fn has_ended(&self) -> bool {
        self.running.is_none()
    }

    pub(crate) fn into_rows(mut self) -> Result<Rows> {
        self.pull(true)?;
        Ok(Rows { schema: self.schema, batches: self.ready.into() })
    }

    /// Runs far enough to know the schema: to the end, if the values decide a column's type.
    pub(crate) fn settled(mut self) -> Result<Self> {
        let outputs = self.running.iter().flat_map(|(_, prepared)| &prepared.bound.outputs);
        let varies = outputs.into_iter().any(|output| export::depends_on_values(&self.catalog, &output.ty));
        self.pull(varies).map(|()| self)
    }

    fn pull(&mut self, to_the_end: bool) -> Result<()> {
        let Some((raw, prepared)) = self.running.take() else { return Ok(()) };
        prepared.run.guard.clone().as_current(|| self.pull_from(raw, prepared, to_the_end))
    }

    fn pull_from(&mut self, mut raw: RecordBatches, prepared: Prepared, to_the_end: bool) -> Result<()> {
        let guard = &prepared.run.guard;
        let (mut group, mut rows, mut bytes, mut mapped) = (vec![], 0, 0usize, 0);
        let mut ended = false;
        while !ended && (to_the_end || (rows < GROUP_ROWS && bytes < GROUP_BYTES)) {
            match raw.next().transpose()? {
                None => ended = true,
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => {
                    rows += batch.num_rows();
                    bytes += batch
                        .columns()
                        .iter()
                        .map(|column| array_bytes(column) + COLUMN_OVERHEAD)
                        .sum::<usize>();
                    mapped += guard.take_mapped();
                    guard.check()?;
                    guard.admit(bytes.saturating_sub(mapped))?;
                    group.push(batch);
                }
            }
        }
        self.export(&prepared, &group)?;
        if ended {
            drop(raw);
            self.cached.give_back(prepared);
        } else {
            self.running = Some((raw, prepared));
        }
        Ok(())
    }

    /// A column that needs converting is converted for the whole group, then cut up again.
    fn export(&mut self, prepared: &Prepared, group: &[RecordBatch]) -> Result<()> {
        let mut converted: Vec<Option<ArrayRef>> = vec![];
        let mut fields = vec![];
        for (at, output) in prepared.bound.outputs.iter().enumerate() {
            let array = if export::is_needed(&output.ty, &output.arrow) {
                let chunks: Vec<_> = group.iter().map(|batch| batch.column(at).as_ref()).collect();
                let whole = if chunks.is_empty() { new_empty_array(&output.arrow) } else { concat(&chunks)? };
                prepared.run.guard.admit(decoded_bytes(&whole))?;
                let values: Vec<Value> = decode(&whole, &output.ty)?;
                let exporter = export::Exporter { catalog: &self.catalog, guard: &prepared.run.guard };
                Some(
                    exporter
                        .export(&values.iter().collect_vec(), &output.ty)
                        .map_err(|error| error.at(output.span))?,
                )
            } else {
                None
            };
            fields.push(Field::new(
                &output.name,
                array.as_ref().map_or(&output.arrow, |it| it.data_type()).clone(),
                true,
            ));
            converted.push(array);
        }
        self.schema = Arc::new(Schema::new(fields));
        let mut first = 0;
        for batch in group {
            let column = |(own, converted): (&ArrayRef, &Option<ArrayRef>)| match converted {
                Some(whole) => whole.slice(first, batch.num_rows()),
                None => own.clone(),
            };
            self.ready.push_back(RecordBatch::try_new(
                self.schema(),
                batch.columns().iter().zip(&converted).map(column).collect(),
            )?);
            first += batch.num_rows();
        }
        Ok(())
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.ready.is_empty() {
            let cached = self.cached.clone();
            if let Err(error) = contained(&cached.statement.text, || self.pull(false)) {
                return Some(Err(error));
            }
        }
        self.ready.pop_front().map(Ok)
    }
}
