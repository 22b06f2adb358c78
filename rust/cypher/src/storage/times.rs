//! Each asset's rows in time order, for finding what lies near a row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use mmkg_index::{Intervals, KeyIndex, Keys};

use super::{Table, Tier, Weigh};

/// How far a window reaches on each side, in microseconds. `None` leaves that side out.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    pub before: Option<i64>,
    pub after: Option<i64>,
}

#[derive(Debug)]
pub(super) struct TimeIndex {
    assets: Arc<KeyIndex>,
    starts: Int64Array,
    ends: Int64Array,
    by_asset: Intervals,
}

/// A row with no end is an instant, and one with no start has no time.
fn interval(starts: &Int64Array, ends: &Int64Array, row: usize) -> Option<(i64, i64)> {
    let start = starts.is_valid(row).then(|| starts.value(row))?;
    Some((start, if ends.is_valid(row) { ends.value(row) } else { start }))
}

impl Weigh for TimeIndex {
    fn bytes(&self) -> usize {
        self.assets.bytes() + 2 * size_of::<i64>() * self.starts.len() + self.by_asset.bytes()
    }
}

/// A whole table's time index: each tier's first row, and its own index.
pub(crate) struct Timeline(Vec<(usize, Arc<TimeIndex>)>);

impl Timeline {
    /// The (start, row) of the other rows of `row`'s asset within reach, or `None` if it has no time.
    pub fn window(&self, row: usize, reach: Reach) -> Option<Vec<(i64, usize)>> {
        let (first, own) = self.0.iter().rfind(|(first, _)| *first <= row)?;
        let (start, end) = interval(&own.starts, &own.ends, row - first)?;
        let asset = own.assets.keys().get(row - first);
        let before =
            reach.before.map(|before| (i64::MIN..=start.saturating_sub(1), start.saturating_sub(before)));
        let after = reach.after.map(|after| (start..=end.saturating_add(after), i64::MIN));
        let mut found = vec![];
        for (first, index) in &self.0 {
            let Some(group) = asset.map_or(Some(KeyIndex::NULLS), |key| index.assets.group(key)) else {
                continue;
            };
            for (starts, earliest_end) in [before.clone(), after.clone()].into_iter().flatten() {
                index.by_asset.search(group, starts, earliest_end, |start, at| {
                    found.push((start, first + at as usize))
                });
            }
        }
        found.retain(|&(_, other)| other != row);
        Some(found)
    }
}

impl Table {
    pub(crate) fn timeline(&self) -> Result<Timeline> {
        let index =
            |tier: &Arc<Tier>| Ok((tier.rows.start, tier.times.get_or_load(|| self.load_times(tier))?));
        self.tiers.iter().map(index).collect::<Result<_>>().map(Timeline)
    }

    fn load_times(&self, tier: &Tier) -> Result<TimeIndex> {
        let start =
            self.column("start_time").ok_or_else(|| exec_datafusion_err!("the table has no start_time"))?;
        let starts = microseconds(&self.tier_values(tier, start)?)?;
        let ends = match self.column("end_time") {
            Some(end) => microseconds(&self.tier_values(tier, end)?)?,
            None => starts.clone(),
        };
        let assets = match self.column("asset_id") {
            Some(asset) => self.key_index(tier, asset)?,
            None => Arc::new(KeyIndex::new(Keys::new(&Int64Array::new_null(starts.len()))?)),
        };
        let by_asset = Intervals::new(assets.groups(), |row| interval(&starts, &ends, row));
        Ok(TimeIndex { assets, starts, ends, by_asset })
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
