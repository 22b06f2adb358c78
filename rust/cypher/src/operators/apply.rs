//! `CALL { }` and OPTIONAL MATCH.

use std::fmt;
use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::compute::take;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use itertools::Itertools;

use super::subplan::sliced;
use super::{BATCH_ROWS, Expansion, Expansions, Operator, Subplan, once_per_run};
use crate::guard::{Guard, array_bytes};

/// A subplan that runs row by row is given so many at a time, so that a LIMIT can stop it.
const SINGLY_RUN_ROWS: usize = 256;

/// Adds a subplan's rows to each input row.
#[derive(Debug)]
pub struct Apply {
    pub subplan: Arc<Subplan>,
    /// Whether a row for which it gives none is kept, with nulls.
    pub is_optional: bool,
    /// Whether it gives the same for every row, and so runs once.
    pub is_shared: bool,
}

impl fmt::Display for Apply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {}",
            if self.is_optional { "Optional" } else { "Call" },
            self.subplan.executable.name()
        )
    }
}

impl Operator for Apply {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, guard: &Arc<Guard>) -> Result<Expansions> {
        let (subplan, arguments, least) =
            (self.subplan.clone(), arguments.to_vec(), usize::from(self.is_optional));
        let run_once = || {
            let matches = subplan.collect(&[], 1)?;
            guard.reserve(matches.columns.iter().map(|column| array_bytes(column)).sum());
            Ok(matches)
        };
        let shared = self.is_shared.then(|| once_per_run(self, guard, run_once)).transpose()?;
        let most = match &shared {
            Some(matches) => BATCH_ROWS.div_ceil(matches.counts[0].max(1)),
            None if subplan.row_by_row => SINGLY_RUN_ROWS,
            None => rows,
        };
        Ok(Box::new((0..rows).step_by(most).map(move |first| {
            let rows = most.min(rows - first);
            let own =
                || subplan.collect(&arguments.iter().map(|it| sliced(it, first, rows)).collect_vec(), rows);
            let matches = shared.clone().map_or_else(|| own().map(Arc::new), Ok)?;
            let (mut parents, mut places) = (vec![], vec![]);
            let starts =
                matches.counts.iter().scan(0, |next, &count| Some(std::mem::replace(next, *next + count)));
            for (row, (start, count)) in (first..first + rows).zip(starts.zip(&matches.counts).cycle()) {
                places.extend((start..start + count).map(|at| Some(at as u32)).pad_using(least, |_| None));
                parents.resize(places.len(), row as u32);
            }
            let places = UInt32Array::from(places);
            let columns = matches.columns.iter().map(|it| take(it, &places, None)).try_collect()?;
            Ok(Expansion { parents: parents.into(), columns })
        })))
    }
}
