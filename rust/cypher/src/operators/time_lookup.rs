//! An interval join that needs no build side, since it searches the time index.

use std::fmt;
use std::sync::Arc;

use arrow::array::Array;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;

use super::{Expansions, Operator, elements, row_by_row};
use crate::expressions::whole_microseconds;
use crate::guard::Guard;
use crate::storage::{ElementSet, GraphTable, Timelines, Track, element};

/// What a time asks of the nodes that are sought.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeBound {
    EarliestStart,
    LatestStart,
    EarliestEnd,
}

/// Adds the nodes of a set that share an asset with the first argument, a node of `tables`, and lie
/// within the times that the other arguments give.
#[derive(Clone, Debug)]
pub struct TimeLookup {
    pub set: ElementSet,
    pub tables: Vec<Arc<GraphTable>>,
    pub bounds: Vec<TimeBound>,
}

impl fmt::Display for TimeLookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "IntervalJoin: {} in the time index", self.set.name)
    }
}

impl TimeLookup {
    /// Loads a function that lists a row's nodes, and gives the number of nodes that it tried.
    pub fn searcher(
        &self,
        arguments: &[ColumnarValue],
        rows: usize,
    ) -> Result<impl FnMut(usize, &mut [Vec<u64>; 1]) -> usize + Send + use<>> {
        let (times, in_set, nodes) =
            (Timelines::load(&self.tables)?, self.set.tester()?, elements(&arguments[0], rows)?);
        let bound =
            |(&bound, times): (_, &ColumnarValue)| Ok((bound, whole_microseconds(&times.to_array(rows)?)?));
        let bounds: Vec<_> = self.bounds.iter().zip(&arguments[1..]).map(bound).collect::<Result<_>>()?;
        let (mut previous, mut tracks) = (None, Vec::<(usize, Track)>::new());
        Ok(move |row, [out]: &mut [Vec<u64>; 1]| {
            let is_known = nodes.is_valid(row) && bounds.iter().all(|(_, times)| times.is_valid(row));
            let Some(place) = is_known.then(|| times.place(nodes.value(row))).flatten() else { return 1 };
            let previous = previous.replace(nodes.value(row)).and_then(|node| times.place(node));
            if !previous.is_some_and(|other| place.shares_asset(other)) {
                let asset = place.asset();
                let of_table = times.0.iter().map(|(table, timeline)| (*table, timeline.tracks(asset)));
                tracks = of_table
                    .flat_map(|(table, tracks)| tracks.into_iter().map(move |it| (table, it)))
                    .collect();
            }
            let (mut earliest_start, mut latest_start, mut earliest_end) = (i64::MIN, i64::MAX, i64::MIN);
            for (bound, times) in &bounds {
                match bound {
                    TimeBound::EarliestStart => earliest_start = earliest_start.max(times.value(row)),
                    TimeBound::LatestStart => latest_start = latest_start.min(times.value(row)),
                    TimeBound::EarliestEnd => earliest_end = earliest_end.max(times.value(row)),
                }
            }
            let mut tried = 1;
            for (table, track) in &tracks {
                let near = track.search(earliest_start..=latest_start, earliest_end).inspect(|_| tried += 1);
                out.extend(near.map(|(_, row)| element(*table, row)).filter(|&node| in_set(node)));
            }
            tried
        })
    }
}

impl Operator for TimeLookup {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        row_by_row(rows, self.searcher(arguments, rows)?)
    }
}
