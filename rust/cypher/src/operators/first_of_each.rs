//! ORDER BY and LIMIT in a subquery that runs for many outer rows at once.
//!
//! The first argument of each operator is the number of the outer row, which never falls.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::compute::{SortColumn, SortOptions, lexsort_to_indices};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use itertools::Itertools;
use parking_lot::Mutex;

use super::{Expansion, Expansions, Operator, Scheduling};
use crate::guard::Guard;

/// An outer row with fewer spare rows than this has them sorted with the rest.
const FEWEST_DROPPED: usize = 16;

/// Each outer row of a batch, with its rows.
fn owners(numbers: &ColumnarValue, rows: usize) -> Result<Vec<(u32, Range<usize>)>> {
    let (numbers, mut end) = (UInt32Array::clone(numbers.to_array(rows)?.as_primitive()), 0);
    let owner = |run: &[u32]| {
        end += run.len();
        (run[0], end - run.len()..end)
    };
    Ok(numbers.values().chunk_by(|a, b| a == b).map(owner).collect())
}

/// Spares a sort the rows of a batch that cannot be among their outer row's first. Its other arguments
/// are the sort keys.
#[derive(Debug)]
pub struct TopOfEach {
    pub count: usize,
    pub order: Vec<SortOptions>,
}

impl fmt::Display for TopOfEach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "TopOfEach: {} rows", self.count)
    }
}

impl Operator for TopOfEach {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let (keys, mut kept): (Vec<_>, _) =
            (arguments[1..].iter().map(|key| key.to_array(rows)).try_collect()?, vec![]);
        for (_, run) in owners(&arguments[0], rows)? {
            if run.len() < self.count.saturating_add(FEWEST_DROPPED) {
                kept.extend(run.start as u32..run.end as u32);
                continue;
            }
            let column = |(key, &options): (&ArrayRef, _)| SortColumn {
                values: key.slice(run.start, run.len()),
                options: Some(options),
            };
            let first = lexsort_to_indices(
                &keys.iter().zip(&self.order).map(column).collect_vec(),
                Some(self.count),
            )?;
            kept.extend(first.values().iter().map(|at| run.start as u32 + at).sorted_unstable());
        }
        Expansion::of_elements(kept, []).alone()
    }
}

/// Keeps the rows at some places among those of each outer row.
#[derive(Debug)]
pub struct LimitEach {
    places: Range<usize>,
    /// The last outer row, and how many rows it has had.
    seen: Mutex<(u32, usize)>,
}

impl LimitEach {
    pub fn new(places: Range<usize>) -> Self {
        Self { places, seen: Mutex::default() }
    }
}

impl fmt::Display for LimitEach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LimitEach: skip={}, fetch={}", self.places.start, self.places.len())
    }
}

impl Operator for LimitEach {
    fn scheduling(&self) -> Scheduling {
        Scheduling::Serial
    }

    fn for_one_run(&self) -> Option<Arc<dyn Operator>> {
        Some(Arc::new(Self::new(self.places.clone())))
    }

    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let (mut seen, mut kept) = (self.seen.lock(), vec![]);
        for (owner, run) in owners(&arguments[0], rows)? {
            let before = if seen.0 == owner { seen.1 } else { 0 };
            *seen = (owner, before + run.len());
            kept.extend(run.zip(before..).filter(|it| self.places.contains(&it.1)).map(|it| it.0 as u32));
        }
        Expansion::of_elements(kept, []).alone()
    }
}
