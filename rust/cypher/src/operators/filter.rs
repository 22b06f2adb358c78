//! `WHERE`.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;

use super::{Expansion, Expansions, Operator};
use crate::guard::Guard;

/// Keeps the rows where the argument is true.
#[derive(Debug)]
pub struct Filter;

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Filter")
    }
}

/// The rows at which a condition is true.
pub(super) fn true_rows(condition: &ColumnarValue, rows: usize) -> Result<Vec<u32>> {
    let truths = condition.to_array(rows)?;
    let values = truths.as_boolean().values();
    let mask = truths.nulls().map_or_else(|| values.clone(), |nulls| values & nulls.inner());
    let count = mask.count_set_bits();
    let mut found = Vec::with_capacity(count);
    match count > rows / 8 * 7 {
        true => mask.set_slices().for_each(|(start, end)| found.extend(start as u32..end as u32)),
        false => found.extend(mask.set_indices().map(|row| row as u32)),
    }
    Ok(found)
}

impl Operator for Filter {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        Expansion::of_elements(true_rows(&arguments[0], rows)?, []).alone()
    }
}
