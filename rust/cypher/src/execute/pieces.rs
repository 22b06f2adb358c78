//! Cuts an operator's output into batches of bounded size, without copying long lists.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::error::Result;
use itertools::Itertools;

use crate::expressions::{batch_of, expanded, is_repeated, repeated_list};
use crate::guard::{Guard, array_bytes};

/// Wide rows are repeated in batches of about this size.
const BATCH_BYTES: usize = 16 << 20;
/// A row whose lists would be copied to this many items, in all, gets a batch of its own.
const OWN_BATCH_ITEMS: usize = 4096;
/// Shorter lists than this are always copied.
const SHORT_LIST: usize = 16;

/// The input columns that are repeated for each row that an operator gives.
pub(super) struct Kept {
    columns: Vec<ArrayRef>,
    rows: usize,
}

impl Kept {
    pub fn new(columns: Vec<ArrayRef>, rows: usize) -> Self {
        Self { columns, rows }
    }

    /// Cuts output rows, given the input row of each, into pieces of at most `most` rows.
    pub fn pieces(&self, parents: &[u32], most: usize) -> Vec<Range<usize>> {
        let lists = self.columns.iter().filter_map(|column| column.as_list_opt::<i32>()).collect_vec();
        let wide = self.columns.iter().filter(|it| !it.data_type().is_primitive() && !is_repeated(it));
        let row_bytes = wide.map(|column| array_bytes(column)).sum::<usize>() / self.rows;
        let cut = |rows: Range<usize>, most: usize| {
            rows.clone().step_by(most).map(move |first| first..rows.end.min(first + most))
        };
        let copied = BATCH_BYTES.checked_div(row_bytes).unwrap_or(most).clamp(1, most);
        let (mut pieces, mut first, mut at) = (vec![], 0, 0);
        if lists.is_empty() {
            return cut(0..parents.len(), copied).collect();
        }
        for run in parents.chunk_by(|a, b| a == b) {
            let items: usize = lists.iter().map(|lists| lists.value_length(run[0] as usize) as usize).sum();
            if run.len() > 1 && items > SHORT_LIST && items * run.len() > OWN_BATCH_ITEMS {
                let others = self
                    .columns
                    .iter()
                    .filter(|it| !it.data_type().is_primitive() && it.as_list_opt::<i32>().is_none());
                let other_bytes =
                    others.filter(|it| !is_repeated(it)).map(|it| array_bytes(it)).sum::<usize>() / self.rows;
                pieces.extend(cut(first..at, copied));
                pieces.extend(cut(
                    at..at + run.len(),
                    BATCH_BYTES.checked_div(other_bytes).unwrap_or(most).clamp(1, most),
                ));
                first = at + run.len();
            }
            at += run.len();
        }
        pieces.extend(cut(first..parents.len(), copied));
        pieces
    }

    /// The columns at some input rows, which ascend.
    pub fn at(&self, parents: &UInt32Array) -> Result<Vec<ArrayRef>> {
        let (rows, count) = (parents.values(), parents.len());
        let (first, last) = (rows[0] as usize, rows[count - 1] as usize);
        let is_range =
            || last - first + 1 == count && rows.windows(2).fold(true, |all, pair| all & (pair[0] < pair[1]));
        let is_range = !self.columns.is_empty() && is_range();
        let pick = |column: &ArrayRef| match column.data_type() {
            _ if is_range && count == self.rows => Ok(column.clone()),
            plain if is_range && plain.is_primitive() => Ok(column.slice(first, count)),
            DataType::List(_) if first == last => {
                Ok(repeated_list(take(column, &parents.slice(0, 1), None)?, count))
            }
            _ => Ok(take(column, parents, None)?),
        };
        self.columns.iter().map(pick).collect()
    }
}

/// A batch as batches of exactly `schema`, in which every row has its own lists.
pub(super) fn flattened(
    batch: RecordBatch,
    schema: SchemaRef,
    guard: std::sync::Arc<Guard>,
) -> impl Iterator<Item = Result<RecordBatch>> + Send {
    let repeated = batch.columns().iter().filter(|column| is_repeated(column));
    let row_bytes: usize = repeated.map(|column| array_bytes(column.as_any_dictionary().values())).sum();
    let most = BATCH_BYTES.checked_div(row_bytes).unwrap_or(usize::MAX).max(1);
    (0..batch.num_rows()).step_by(most).map(move |first| {
        if row_bytes == 0 && !batch.columns().iter().any(|column| is_repeated(column)) {
            return Ok(batch.clone());
        }
        let piece = batch.slice(first, most.min(batch.num_rows() - first));
        let columns: Vec<_> = piece.columns().iter().map(expanded).try_collect()?;
        batch_of(&schema, columns.into_iter().map(Into::into), piece.num_rows(), &guard)
    })
}
