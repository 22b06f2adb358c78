//! Each asset's rows in time order, for finding what lies near a row.

use std::fs::File;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::Int64Array;
use arrow::buffer::Buffer;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use mmkg_fusion::{microseconds, span};
use mmkg_index::{IndexFile, IndexWriter, Intervals, Key, KeyIndex, Keys};
use mmkg_kernels::{Buffers, Flat, Storable};

use super::deleted::Deleted;
use super::{GraphTable, Table, Tier, Weigh, row_of, table_of};

/// The columns that a time index is made from.
pub(super) const TIME_COLUMNS: [&str; 3] = [START, END, ASSET];
const START: &str = "start_time";
const END: &str = "end_time";
const ASSET: &str = "asset_id";

const NO_TIME: [i64; 2] = [i64::MAX, i64::MIN];

/// How far a window reaches on each side, in microseconds. `None` leaves that side out.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    pub before: Option<i64>,
    pub after: Option<i64>,
}

#[derive(Debug)]
pub(super) struct TimeIndex {
    assets: Arc<KeyIndex>,
    times: Times,
}

#[derive(Debug)]
struct Times {
    /// The start and the end of each row.
    spans: Flat<i64>,
    by_asset: Intervals,
}

#[inline(always)]
fn interval(spans: &Flat<i64>, row: usize) -> Option<(i64, i64)> {
    let span = spans.slice(2 * row..2 * row + 2);
    (span[0] <= span[1]).then(|| (span[0], span[1]))
}

impl Storable for Times {
    fn buffers(&self) -> Vec<Buffer> {
        [vec![self.spans.buffer()], self.by_asset.buffers()].concat()
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        Some(Self { spans: buffers.lazy()?, by_asset: Intervals::from_buffers(buffers)? })
    }
}

impl Weigh for TimeIndex {
    fn bytes(&self) -> usize {
        self.assets.bytes() + size_of::<i64>() * self.times.spans.count() + self.times.by_asset.bytes()
    }
}

/// A whole table's time index.
pub(crate) struct Timeline {
    /// Each tier's first row, and its own index.
    tiers: Vec<(usize, Arc<TimeIndex>)>,
    deleted: Arc<Deleted>,
}

/// The rows that share a clock. Those with no asset share one too.
pub(crate) type Asset<'a> = Option<Key<'a>>;

/// A row in the index of its tier.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    index: &'a TimeIndex,
    at: usize,
}

impl<'a> Place<'a> {
    /// Its start and end, if it has a time.
    #[inline(always)]
    pub fn interval(self) -> Option<(i64, i64)> {
        interval(&self.index.times.spans, self.at)
    }

    pub fn asset(self) -> Asset<'a> {
        self.index.assets.keys().get(self.at)
    }

    #[inline(always)]
    pub fn shares_asset(self, other: Self) -> bool {
        match std::ptr::eq(self.index, other.index) {
            true => self.index.assets.are_alike(self.at, other.at),
            false => self.asset() == other.asset(),
        }
    }
}

impl Timeline {
    #[inline(always)]
    fn place(&self, row: usize) -> Option<Place<'_>> {
        let (first, index) = self.tiers.iter().rfind(|(first, _)| *first <= row)?;
        Some(Place { index, at: row - first })
    }

    /// An asset's rows in each tier that may have any.
    pub fn tracks(&self, asset: Asset) -> Vec<Track> {
        let track = |(first, index): &(usize, Arc<TimeIndex>)| {
            let group = asset.map_or(Some(KeyIndex::NULLS), |key| index.assets.group(key))?;
            Some(Track { first: *first, index: index.clone(), group })
        };
        self.tiers.iter().filter_map(track).collect()
    }

    /// The first row of an asset.
    pub fn first_row(&self, asset: Asset) -> Option<usize> {
        self.tracks(asset).iter().find_map(|track| {
            let rows = track.index.assets.groups().rows(track.group).iter();
            rows.map(|&at| track.first + at as usize).find(|&row| !self.deleted.contains(row))
        })
    }

    /// The (start, row) of the other rows of `row`'s asset within reach, or `None` if it has no time.
    pub fn window(&self, row: usize, reach: Reach) -> Option<Vec<(i64, usize)>> {
        let place = self.place(row)?;
        let (start, end) = place.interval()?;
        let before =
            reach.before.map(|before| (i64::MIN..=start.saturating_sub(1), start.saturating_sub(before)));
        let after = reach.after.map(|after| (start..=end.saturating_add(after), i64::MIN));
        let mut found = vec![];
        for track in self.tracks(place.asset()) {
            for (starts, earliest_end) in [before.clone(), after.clone()].into_iter().flatten() {
                found.extend(track.search(starts, earliest_end));
            }
        }
        found.retain(|&(_, other)| other != row && !self.deleted.contains(other));
        Some(found)
    }
}

/// The rows of one asset in one tier, deleted or not.
pub(crate) struct Track {
    first: usize,
    index: Arc<TimeIndex>,
    group: u32,
}

impl Track {
    /// The (start, row) of those that start within `starts`, and end at `earliest_end` or later.
    #[inline]
    pub fn search(
        &self,
        starts: RangeInclusive<i64>,
        earliest_end: i64,
    ) -> impl Iterator<Item = (i64, usize)> {
        let found = self.index.times.by_asset.search(self.group, starts, earliest_end);
        found.map(|(start, at)| (start, self.first + at as usize))
    }
}

/// The time indexes of some tables, each with its table's number.
pub(crate) struct Timelines(pub Vec<(usize, Timeline)>);

impl Timelines {
    pub fn load(tables: &[Arc<GraphTable>]) -> Result<Self> {
        tables.iter().map(|table| Ok((table.number, table.data.timeline()?))).collect::<Result<_>>().map(Self)
    }

    /// `None` for a node of another table.
    #[inline(always)]
    pub fn place(&self, node: u64) -> Option<Place<'_>> {
        self.0.iter().find(|(table, _)| *table == table_of(node))?.1.place(row_of(node))
    }
}

impl Table {
    pub(crate) fn timeline(&self) -> Result<Timeline> {
        let index = |tier: &Arc<Tier>| {
            let read = |file: &IndexFile| {
                let assets = self.stored_keys(tier, self.column(ASSET)?)?.clone();
                Some(TimeIndex { assets, times: file.read(&["times"])? })
            };
            let index = match tier.times.mapped(tier.file(), read) {
                Some(mapped) => mapped.clone(),
                None => tier.times.get_or_load(|| self.load_times(tier))?,
            };
            Ok((tier.rows.start, index))
        };
        Ok(Timeline {
            tiers: self.tiers.iter().map(index).collect::<Result<_>>()?,
            deleted: self.deleted.clone(),
        })
    }

    pub(super) fn write_times(&self, writer: &mut IndexWriter<File>, tier: &Tier) -> Result<()> {
        Ok(writer.add(&["times"], &self.load_times(tier)?.times)?)
    }

    fn load_times(&self, tier: &Tier) -> Result<TimeIndex> {
        let start = self.column(START).ok_or_else(|| exec_datafusion_err!("the table has no {START}"))?;
        let starts = microseconds(&self.tier_values(tier, start)?)?;
        let ends = match self.column(END) {
            Some(end) => microseconds(&self.tier_values(tier, end)?)?,
            None => starts.clone(),
        };
        let assets = match self.column(ASSET) {
            Some(asset) => self.key_index(tier, asset)?,
            None => Arc::new(KeyIndex::new(Keys::new(&Int64Array::new_null(starts.len()))?)),
        };
        let spans = starts
            .iter()
            .zip(&ends)
            .flat_map(|(start, end)| span(start, end).map_or(NO_TIME, Into::into))
            .collect();
        let by_asset = Intervals::new(assets.groups(), |row| interval(&spans, row));
        Ok(TimeIndex { assets, times: Times { spans, by_asset } })
    }
}
