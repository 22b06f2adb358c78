//! Graph operators. Each turns an input row into any number of output rows, in order, so one plan
//! node ([`FlatMap`]) and one executor serve them all.

use std::any::Any;
use std::fmt::{Debug, Display};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, UInt32Array, UInt64Array};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use parking_lot::Mutex;

mod apply;
mod evidence_scan;
mod fetch;
mod filter;
mod first_of_each;
mod flat_map;
mod group_floor;
mod hop;
mod hop_into;
mod intersect;
mod join;
mod paths;
mod prune;
mod rebatch;
mod repetitions;
mod scan;
mod semi_join;
mod shortest_paths;
mod similarity_scan;
mod subplan;
mod time_lookup;
mod unwind;
mod weigh;
mod weights;
mod word_lookup;

pub use apply::Apply;
pub use evidence_scan::EvidenceScan;
pub use fetch::Fetch;
pub use filter::Filter;
pub use first_of_each::{LimitEach, TopOfEach};
pub use flat_map::{Estimate, FlatMap, one_row};
pub use hop::Hop;
pub use hop_into::HopInto;
pub use intersect::Intersect;
pub use join::{Join, JoinShape};
pub use paths::Paths;
pub use prune::{Goal, Keep, Prune, Ranking};
pub use rebatch::Rebatch;
pub use scan::{Lookup, Scan};
pub use semi_join::SemiJoin;
pub use similarity_scan::{Search, SimilarityScan};
pub use subplan::{Compiler, Executable, OuterRows, RecordBatches, Subplan};
pub use time_lookup::{TimeBound, TimeLookup};
pub use unwind::Unwind;
pub use weigh::Weigh;
pub use weights::{Branch, Conditions, Weights};
pub use word_lookup::WordLookup;

use crate::guard::Guard;

/// Rows that an operator puts out at a time.
pub(crate) const BATCH_ROWS: usize = 32_768;

/// Output rows: the input row that each comes from, which ascend, and the columns added to it.
pub struct Expansion {
    pub parents: UInt32Array,
    pub columns: Vec<ArrayRef>,
}

impl Expansion {
    fn of_elements(parents: Vec<u32>, columns: impl IntoIterator<Item = Vec<u64>>) -> Self {
        let columns = columns.into_iter().map(|column| Arc::new(UInt64Array::from(column)) as ArrayRef);
        Self { parents: parents.into(), columns: columns.collect() }
    }

    /// Some of its rows.
    pub fn slice(&self, rows: std::ops::Range<usize>) -> Self {
        let columns = self.columns.iter().map(|column| column.slice(rows.start, rows.len())).collect();
        Self { parents: self.parents.slice(rows.start, rows.len()), columns }
    }

    /// This as an operator's whole output.
    pub fn alone(self) -> Result<Expansions> {
        Ok(Box::new(std::iter::once(Ok(self))))
    }
}

/// An operator's output for one input batch. The guard is checked between items, so a long search
/// yields empty ones.
pub type Expansions = Box<dyn Iterator<Item = Result<Expansion>> + Send>;

/// How an operator's batches may be shared between threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduling {
    /// Any batch, on any thread, also ahead of need.
    Parallel,
    /// In order, since it learns from each batch.
    Serial,
    /// In order and only on demand, as is everything after it, since it reads payloads.
    OnDemand,
}

/// The work of a [`FlatMap`]. `Display` is its line in a plan.
pub trait Operator: Any + Debug + Display + Send + Sync {
    /// A fresh copy, if it remembers anything from one batch to the next.
    fn for_one_run(&self) -> Option<Arc<dyn Operator>> {
        None
    }

    /// Which threads may run it.
    fn scheduling(&self) -> Scheduling {
        Scheduling::Parallel
    }

    /// Does the work that all threads would otherwise wait for, while they are free to share it.
    fn prepare(&self, _: &Arc<Guard>) -> Result<()> {
        Ok(())
    }

    /// The most rows in a batch of its output.
    fn batch_rows(&self) -> usize {
        BATCH_ROWS
    }

    /// Expands a batch of `rows` rows, given the values of the node's arguments.
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, guard: &Arc<Guard>) -> Result<Expansions>;
}

/// Calls `visit(row, columns)` for each input row, and yields the output in batches. `visit` gives
/// the number of candidates that it tried, so that a batch ends even if none of them match.
fn row_by_row<const COLUMNS: usize>(
    rows: usize,
    mut visit: impl FnMut(usize, &mut [Vec<u64>; COLUMNS]) -> usize + Send + 'static,
) -> Result<Expansions> {
    let mut row = 0;
    Ok(Box::new(std::iter::from_fn(move || {
        if row == rows {
            return None;
        }
        let mut parents = Vec::with_capacity(rows - row);
        let mut columns = std::array::from_fn(|_| Vec::with_capacity(rows - row));
        let mut tried = 0;
        while row < rows && parents.len() < BATCH_ROWS && tried < 8 * BATCH_ROWS {
            tried += visit(row, &mut columns);
            parents.resize(columns[0].len(), row as u32);
            row += 1;
        }
        Some(Ok(Expansion::of_elements(parents, columns)))
    })))
}

/// What `owner` computes once for each run of the query, while other threads wait for it.
fn once_per_run<T: Send + Sync + 'static>(
    owner: &impl Operator,
    guard: &Guard,
    compute: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    let shared = guard.local::<Mutex<Option<Arc<T>>>>(std::ptr::from_ref(owner).addr());
    let mut shared = loop {
        guard.check()?;
        if let Some(lock) = shared.try_lock_for(Duration::from_millis(20)) {
            break lock;
        }
    };
    match shared.as_ref() {
        Some(known) => Ok(known.clone()),
        None => Ok(shared.insert(Arc::new(compute()?)).clone()),
    }
}

fn elements(argument: &ColumnarValue, rows: usize) -> Result<UInt64Array> {
    Ok(arrow::array::AsArray::as_primitive(&argument.to_array(rows)?).clone())
}
