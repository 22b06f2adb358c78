//! Where a table's rows come from.

use std::fmt::Debug;
use std::ops::Range;
use std::path::PathBuf;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;

/// One unchanging version of a table. Rows are numbered from 0, skipping deleted ones.
pub trait Source: Debug + Send + Sync {
    /// Its columns.
    fn schema(&self) -> SchemaRef;

    /// The number of rows.
    fn num_rows(&self) -> usize;

    /// One column of a range of rows, in any number of chunks.
    fn scan(&self, column: usize, rows: Range<usize>) -> Result<Vec<ArrayRef>>;

    /// One column of the given rows, which ascend and do not repeat.
    fn take(&self, column: usize, rows: &UInt64Array) -> Result<Vec<ArrayRef>>;

    /// Where a range of payloads or vectors lie, if they are plain byte ranges of local files.
    fn locate(&self, _column: usize, _rows: Range<usize>) -> Result<Option<Locations>> {
        Ok(None)
    }
}

/// The byte range of each payload. A null `file` sends that row to [`Source::take`].
#[derive(Debug)]
pub struct Locations {
    /// The files.
    pub paths: Vec<PathBuf>,
    /// For each row, a place in `paths`.
    pub file: UInt32Array,
    /// Its first byte in that file.
    pub position: UInt64Array,
    /// Its length in bytes.
    pub size: UInt64Array,
}

/// Record batches in memory.
#[derive(Debug)]
pub struct ArrowSource {
    schema: SchemaRef,
    batches: Vec<(Range<usize>, RecordBatch)>,
}

impl ArrowSource {
    /// The batches are not copied.
    pub fn new(schema: SchemaRef, batches: Vec<RecordBatch>) -> Self {
        let mut end = 0;
        let place = |batch: RecordBatch| {
            end += batch.num_rows();
            (end - batch.num_rows()..end, batch)
        };
        Self { schema, batches: batches.into_iter().map(place).collect() }
    }
}

impl Source for ArrowSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn num_rows(&self) -> usize {
        self.batches.last().map_or(0, |(rows, _)| rows.end)
    }

    fn scan(&self, column: usize, rows: Range<usize>) -> Result<Vec<ArrayRef>> {
        let overlap = |(held, batch): &(Range<usize>, RecordBatch)| {
            let (start, end) = (rows.start.max(held.start), rows.end.min(held.end));
            (start < end).then(|| batch.column(column).slice(start - held.start, end - start))
        };
        Ok(self.batches.iter().filter_map(overlap).collect())
    }

    fn take(&self, column: usize, rows: &UInt64Array) -> Result<Vec<ArrayRef>> {
        let mut rest: &[u64] = rows.values();
        let mut chunks = vec![];
        for (held, batch) in &self.batches {
            let here;
            (here, rest) = rest.split_at(rest.partition_point(|&row| row < held.end as u64));
            if !here.is_empty() {
                let local = UInt64Array::from_iter_values(here.iter().map(|row| row - held.start as u64));
                chunks.push(take(batch.column(column), &local, None)?);
            }
        }
        Ok(chunks)
    }
}
