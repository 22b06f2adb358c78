//! What the best rows of the best few groups are sure to score.

use std::sync::Arc;

use ahash::AHashMap;
use arrow::array::{ArrayRef, RecordBatch};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;
use mmkg_kernels::Floor;

use crate::expressions::rows_of;

/// A group's rows tend to stand together, so only the best row of each stretch has its keys read. There
/// are this many stretches for each group that is sought.
pub(super) const STRETCHES_PER_GROUP: usize = 16;

/// Keys as bytes, which are equal where the keys are.
pub(super) fn encoded(keys: &[ArrayRef]) -> Result<Rows> {
    let fields = keys.iter().map(|key| SortField::new(key.data_type().clone())).collect();
    Ok(RowConverter::new(fields)?.convert_columns(keys)?)
}

/// For each of the best groups so far, the least that its best row scores.
#[derive(Debug, Default)]
pub(super) struct GroupFloor(AHashMap<Vec<u8>, f64>);

impl GroupFloor {
    /// Counts some rows of a batch, each with the least that it scores, and gives the floor of `k` groups.
    pub fn count(
        &mut self,
        keys: &[Arc<dyn PhysicalExpr>],
        batch: &RecordBatch,
        rows: &[(usize, f64)],
        k: usize,
    ) -> Result<f64> {
        let picked = rows_of(batch, rows.iter().map(|it| it.0))?;
        let keys: Vec<_> =
            keys.iter().map(|key| key.evaluate(&picked)?.into_array(rows.len())).try_collect()?;
        for (key, &(_, score)) in encoded(&keys)?.iter().zip(rows) {
            let best = self.0.entry(key.data().to_vec()).or_insert(score);
            *best = best.max(score);
        }
        let mut floor = Floor::of_top(k);
        self.0.values().for_each(|&best| floor.count(best));
        self.0.retain(|_, best| *best >= floor.value());
        Ok(floor.value())
    }
}
