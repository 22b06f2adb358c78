//! Each asset's rows in time order, for finding what lies near a row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;

use super::keys::{KeyIndex, Keys};
use super::{Segment, Table, Weigh, part_of};

/// Stands for a null start, and sorts before every real one.
const UNTIMED: i64 = i64::MIN;

/// How far a window reaches on each side, in microseconds. `None` leaves that side out.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    pub before: Option<i64>,
    pub after: Option<i64>,
}

#[derive(Debug)]
pub(super) struct TimeIndex {
    assets: Arc<KeyIndex>,
    /// (start, end) of each row
    spans: Vec<(i64, i64)>,
    /// The rows as `assets` groups them, each group by start.
    by_start: Vec<u32>,
    /// The latest end so far in each group, which only grows and so can be searched.
    latest_end: Vec<i64>,
}

impl TimeIndex {
    fn new(assets: Arc<KeyIndex>, starts: &Int64Array, ends: &Int64Array) -> Self {
        let span = |(start, end): (Option<i64>, Option<i64>)| {
            start.map_or((UNTIMED, UNTIMED), |start| (start, end.unwrap_or(start)))
        };
        let spans: Vec<_> = starts.iter().zip(ends).map(span).collect();
        let mut by_start = assets.rows.clone();
        let mut latest_end = Vec::with_capacity(spans.len());
        for group in 0..assets.offsets.len() - 1 {
            let rows = &mut by_start[assets.span(group)];
            rows.sort_by_key(|&row| spans[row as usize].0);
            latest_end.extend(rows.iter().scan(UNTIMED, |latest, &row| {
                *latest = spans[row as usize].1.max(*latest);
                Some(*latest)
            }));
        }
        Self { assets, spans, by_start, latest_end }
    }

    fn near(&self, group: usize, (start, end): (i64, i64), reach: Reach, mut visit: impl FnMut(i64, usize)) {
        let (rows, latest_end) =
            (&self.by_start[self.assets.span(group)], &self.latest_end[self.assets.span(group)]);
        let spans = |rows: std::ops::Range<usize>, of: &[u32]| {
            of[rows].iter().map(|&row| (self.spans[row as usize], row as usize)).collect::<Vec<_>>()
        };
        let split = rows.partition_point(|&row| self.spans[row as usize].0 < start);
        if let Some(before) = reach.before {
            let earliest = start.saturating_sub(before).max(UNTIMED + 1);
            let first = latest_end[..split].partition_point(|&latest| latest < earliest);
            for (span, row) in spans(first..split, rows) {
                if span.1 >= earliest {
                    visit(span.0, row);
                }
            }
        }
        if let Some(after) = reach.after {
            let last = rows.partition_point(|&row| self.spans[row as usize].0 <= end.saturating_add(after));
            spans(split..last.max(split), rows).into_iter().for_each(|(span, row)| visit(span.0, row));
        }
    }
}

impl Weigh for TimeIndex {
    fn bytes(&self) -> usize {
        self.assets.bytes() + self.spans.len() * (16 + 4 + 8)
    }
}

/// A whole table's time index.
pub(crate) struct Timeline(Vec<(usize, Arc<TimeIndex>)>);

impl Timeline {
    /// The (start, row) of the other rows of `row`'s asset within reach, or `None` if it has no time.
    pub fn window(&self, row: usize, reach: Reach) -> Option<Vec<(i64, usize)>> {
        let (own, at) = part_of(&self.0, row);
        let span = Some(own.spans[at]).filter(|span| span.0 != UNTIMED)?;
        let asset = own.assets.keys.get(at).map(|key| (key, key.digest()));
        let mut found = vec![];
        for (first, index) in &self.0 {
            if let Some(group) = asset.map_or(Some(0), |(key, digest)| index.assets.group(key, digest)) {
                index.near(group, span, reach, |start, other| found.push((start, first + other)));
            }
        }
        found.retain(|&(_, other)| other != row);
        Some(found)
    }
}

impl Table {
    pub(crate) fn timeline(&self) -> Result<Timeline> {
        self.per_segment(|segment| segment.times.get_or_load(|| self.load_times(segment))).map(Timeline)
    }

    fn load_times(&self, segment: &Segment) -> Result<TimeIndex> {
        let start =
            self.column("start_time").ok_or_else(|| exec_datafusion_err!("the table has no start_time"))?;
        let starts = microseconds(&self.values(segment, start)?)?;
        let ends = match self.column("end_time") {
            Some(end) => microseconds(&self.values(segment, end)?)?,
            None => starts.clone(),
        };
        let assets = match self.column("asset_id") {
            Some(asset) => self.key_index(segment, asset)?,
            None => Arc::new(KeyIndex::new(Arc::new(Keys::Signed(Int64Array::new_null(starts.len()))))),
        };
        Ok(TimeIndex::new(assets, &starts, &ends))
    }
}

fn microseconds(times: &ArrayRef) -> Result<Int64Array> {
    let exact = match times.data_type() {
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 | DataType::Null => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        DataType::Duration(_) => DataType::Duration(TimeUnit::Microsecond),
        number if number.is_numeric() => {
            let seconds = cast(times, &DataType::Float64)?;
            let to_micros = |seconds: f64| seconds.is_finite().then(|| (seconds * 1e6).round() as i64);
            return Ok(seconds.as_primitive::<Float64Type>().unary_opt(to_micros));
        }
        other => {
            return exec_err!(
                "start_time and end_time must be timestamps, durations or seconds, not {other}"
            );
        }
    };
    Ok(cast(&cast(times, &exact)?, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}
