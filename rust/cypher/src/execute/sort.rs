//! Sorting rows.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::{SortColumn, lexsort_to_indices, take_record_batch};
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::sorts::sort::SortExec;
use itertools::Itertools;

use super::bridge::{Contexts, Overflow};
use crate::operators::RecordBatches;

/// One batch within both of these is sorted sooner than DataFusion's operator is set up.
const FEW_ROWS: usize = 512;
const FEW_BYTES: usize = 64 << 10;

/// The first `fetch` rows in the order of `keys`, or all of them.
pub(super) fn sort(
    mut rows: RecordBatches,
    schema: &SchemaRef,
    (keys, fetch): (&LexOrdering, Option<usize>),
    contexts: &Contexts,
) -> Result<RecordBatches> {
    let is_small =
        |batch: &RecordBatch| batch.num_rows() <= FEW_ROWS && batch.get_array_memory_size() <= FEW_BYTES;
    let Some(first) = rows.next().transpose()? else { return Ok(Box::new(std::iter::empty())) };
    let second = if is_small(&first) { rows.next() } else { None };
    if is_small(&first) && second.is_none() && first.num_columns() > 0 {
        return Ok(Box::new(std::iter::once(sort_batch(&first, keys, fetch))));
    }
    let rows = Box::new(std::iter::once(Ok(first)).chain(second).chain(rows));
    contexts.run(rows, schema, Overflow::Spill, |rows| {
        Ok(Arc::new(SortExec::new(keys.clone(), rows).with_fetch(fetch)))
    })
}

/// Equal rows keep their order.
fn sort_batch(batch: &RecordBatch, keys: &LexOrdering, fetch: Option<usize>) -> Result<RecordBatch> {
    let mut columns: Vec<_> = keys.iter().map(|key| key.evaluate_to_sort_column(batch)).try_collect()?;
    let places = UInt32Array::from_iter_values(0..batch.num_rows() as u32);
    columns.push(SortColumn { values: Arc::new(places), options: None });
    Ok(take_record_batch(batch, &lexsort_to_indices(&columns, fetch)?)?)
}
