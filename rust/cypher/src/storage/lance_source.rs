//! A [`Source`] over a `lance::Dataset`.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::not_impl_err;
use datafusion::error::Result;
use lance::Dataset;

use crate::storage::Source;

/// Reads a dataset through the `lance` crate that lance-graph links.
#[derive(Debug)]
pub struct LanceSource {
    dataset: Arc<Dataset>,
    schema: SchemaRef,
    rows: usize,
}

impl LanceSource {
    /// Counts its rows.
    pub async fn new(dataset: Arc<Dataset>) -> Result<Self> {
        Ok(Self {
            schema: Arc::new(Schema::from(dataset.schema())),
            rows: dataset.count_rows(None).await?,
            dataset,
        })
    }
}

impl Source for LanceSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn num_rows(&self) -> usize {
        self.rows
    }

    fn scan(&self, column: usize, rows: Range<usize>) -> Result<Vec<ArrayRef>> {
        self.take(column, &UInt64Array::from_iter_values(rows.start as u64..rows.end as u64))
    }

    fn take(&self, column: usize, rows: &UInt64Array) -> Result<Vec<ArrayRef>> {
        let field = &self.dataset.schema().fields[column];
        if field.is_blob() {
            return not_impl_err!(
                "column `{}` is blob-encoded, which is read only through pylance",
                field.name
            );
        }
        let projection = self.dataset.schema().project_by_ids(&[field.id], true);
        Ok(mmkg_reads::take(self.dataset.clone(), rows.values().to_vec(), projection)?.columns().to_vec())
    }
}
