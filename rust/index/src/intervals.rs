//! Finding the intervals that start within a range and end after a point.

use std::ops::{Range, RangeInclusive};

use arrow::buffer::Buffer;
use mmkg_kernels::{Buffers, Flat, Storable};

use crate::Groups;

/// A block holds `1 << BLOCK_BITS` blocks of the level below.
const BLOCK_BITS: usize = 4;
/// A sweep that would step over more intervals than this searches afresh.
const SWEPT: usize = 32;

/// The intervals of each group, sorted by start. A search costs a logarithm for each one that it
/// finds, however long some of the others are.
#[derive(Debug)]
pub struct Intervals {
    offsets: Flat<u32>,
    rows: Flat<u32>,
    starts: Flat<i64>,
    /// Every end, then the latest end of each block of them, and so on up.
    ends: Vec<Flat<i64>>,
    /// The latest end so far in each group, which only grows and so can be searched.
    latest_ends: Flat<i64>,
}

impl Intervals {
    /// From the (start, end) of each row. A row that has none is never found.
    pub fn new(groups: &Groups, interval: impl Fn(usize) -> Option<(i64, i64)>) -> Self {
        let (mut offsets, mut sorted, mut latest_ends) = (vec![0], vec![], vec![]);
        for group in 0..groups.count() as u32 {
            let first = sorted.len();
            let timed = |&row: &u32| interval(row as usize).map(|(start, end)| (start, row, end));
            sorted.extend(groups.rows(group).iter().filter_map(timed));
            sorted[first..].sort_unstable();
            latest_ends.extend(sorted[first..].iter().scan(i64::MIN, |latest, &(.., end)| {
                *latest = end.max(*latest);
                Some(*latest)
            }));
            offsets.push(sorted.len() as u32);
        }
        let blocks = |ends: &Flat<i64>| {
            let latest = |block: &[i64]| block.iter().fold(i64::MIN, |latest, &end| latest.max(end));
            (ends.count() > 1).then(|| ends.all().chunks(1 << BLOCK_BITS).map(latest).collect())
        };
        Self {
            offsets: offsets.into(),
            rows: sorted.iter().map(|&(_, row, _)| row).collect(),
            starts: sorted.iter().map(|&(start, ..)| start).collect(),
            ends: std::iter::successors(Some(sorted.iter().map(|&(.., end)| end).collect()), blocks)
                .collect(),
            latest_ends: latest_ends.into(),
        }
    }

    /// The (start, row) of the intervals of a group that start within `starts` and end at
    /// `earliest_end` or later, in order of start.
    #[inline]
    pub fn search(
        &self,
        group: u32,
        starts: RangeInclusive<i64>,
        earliest_end: i64,
    ) -> impl Iterator<Item = (i64, u32)> {
        self.places(group, starts, earliest_end).map(|at| (self.starts.at(at), self.rows.at(at)))
    }

    #[inline]
    fn span(&self, group: u32) -> Range<usize> {
        let span = self.offsets.slice(group as usize..group as usize + 2);
        span[0] as usize..span[1] as usize
    }

    #[inline]
    fn places(
        &self,
        group: u32,
        starts: RangeInclusive<i64>,
        earliest_end: i64,
    ) -> impl Iterator<Item = usize> {
        let Range { start: mut first, end } = self.span(group);
        if *starts.start() > i64::MIN {
            first += self.starts.slice(first..end).partition_point(|start| start < starts.start());
        }
        if earliest_end > i64::MIN {
            first += self.latest_ends.slice(first..end).partition_point(|&latest| latest < earliest_end);
        }
        let [own_starts, own_ends] = [&self.starts, &self.ends[0]].map(|times| times.slice(first..end));
        let mut at = 0;
        std::iter::from_fn(move || {
            while at < own_starts.len() && own_starts[at] <= *starts.end() {
                if own_ends[at] >= earliest_end {
                    at += 1;
                    return Some(first + at - 1);
                }
                let block = |level: usize| (first + at) >> (BLOCK_BITS * level);
                let too_early = |&level: &usize| self.ends[level].at(block(level)) < earliest_end;
                let level = (1..self.ends.len()).take_while(too_early).last().unwrap_or(0);
                at = ((block(level) + 1) << (BLOCK_BITS * level)) - first;
            }
            None
        })
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        size_of::<u32>() * self.offsets.count()
            + (size_of::<u32>() + 3 * size_of::<i64>()) * self.rows.count()
    }
}

/// Searches of one [`Intervals`]. Each goes on from the last if it lies a little later, so searches in
/// order of time cost a few steps each.
#[derive(Debug, Default)]
pub struct Sweep {
    /// The group, latest start and earliest end that `open` holds the places for.
    last: Option<(u32, i64, i64)>,
    open: Vec<usize>,
    /// The group's places that start later, once they have been looked up.
    ahead: Option<Range<usize>>,
}

impl Sweep {
    /// Adds the rows that [`Intervals::search`] gives for every start up to `latest_start`.
    #[inline]
    pub fn search(
        &mut self,
        index: &Intervals,
        group: u32,
        latest_start: i64,
        earliest_end: i64,
        rows: &mut Vec<u32>,
    ) {
        if !self.advance(index, group, latest_start, earliest_end) {
            self.open.clear();
            self.open.extend(index.places(group, i64::MIN..=latest_start, earliest_end));
            (self.last, self.ahead) = (Some((group, latest_start, earliest_end)), None);
        }
        let started = self.open.iter().take_while(|&&at| index.starts.at(at) <= latest_start);
        rows.extend(started.map(|&at| index.rows.at(at)));
    }

    /// Moves on to a search, unless it lies elsewhere or too far.
    #[inline]
    fn advance(&mut self, index: &Intervals, group: u32, latest_start: i64, earliest_end: i64) -> bool {
        let goes_on = |&(own, _, end): &(u32, i64, i64)| {
            own == group && end <= earliest_end && self.open.len() <= SWEPT
        };
        let Some((_, reached, _)) = self.last.filter(goes_on) else { return false };
        let ahead = self.ahead.get_or_insert_with(|| {
            let span = index.span(group);
            span.start + index.starts.slice(span.clone()).partition_point(|&start| start <= reached)..span.end
        });
        let starts = index.starts.slice(ahead.clone());
        if starts.get(SWEPT).is_some_and(|&start| start <= latest_start) {
            return false;
        }
        let begun = starts.iter().take_while(|&&start| start <= latest_start).count();
        self.open.extend(ahead.by_ref().take(begun));
        self.open.retain(|&at| index.ends[0].at(at) >= earliest_end);
        self.last = Some((group, reached.max(latest_start), earliest_end));
        true
    }
}

impl Storable for Intervals {
    fn buffers(&self) -> Vec<Buffer> {
        let levels = Buffer::from_vec(vec![self.ends.len() as u64]);
        let own = [levels, self.offsets.buffer(), self.rows.buffer(), self.starts.buffer()];
        own.into_iter().chain(self.ends.iter().chain([&self.latest_ends]).map(Flat::buffer)).collect()
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let [levels] = buffers.numbers()?;
        Some(Self {
            offsets: buffers.lazy()?,
            rows: buffers.lazy()?,
            starts: buffers.lazy()?,
            ends: (0..levels).map(|_| buffers.lazy()).collect::<Option<_>>()?,
            latest_ends: buffers.lazy()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_search_finds_what_a_scan_does() {
        let mut random = StdRng::seed_from_u64(4);
        let group_of: Vec<u32> = (0..3000).map(|_| random.random_range(0..3)).collect();
        let mut interval = |row: usize| {
            let (start, longest) =
                (random.random_range(0..1000), if row.is_multiple_of(400) { 900 } else { 5 });
            (row % 50 != 7).then(|| (start, start + random.random_range(-1..longest)))
        };
        let spans: Vec<_> = (0..group_of.len()).map(&mut interval).collect();
        let index = Intervals::new(&Groups::new(&group_of, 4), |row| spans[row]);
        for _ in 0..300 {
            let (group, point) = (random.random_range(0..4), random.random_range(-10..1100));
            let starts = *[i64::MIN, point - 30].choose(&mut random).unwrap()..=point + 3;
            let found: Vec<_> = index.search(group, starts.clone(), point).collect();
            let hit = |row: usize| {
                let (start, end) = spans[row].filter(|_| group_of[row] == group)?;
                (starts.contains(&start) && end >= point).then_some((start, row as u32))
            };
            let mut due: Vec<_> = (0..spans.len()).filter_map(hit).collect();
            due.sort_unstable();
            assert_eq!(found, due);
        }

        let (mut sweep, mut point) = (Sweep::default(), 0);
        for step in 0..3000 {
            point = (point + [0, 1, 2, 3, -2, 70][random.random_range(0..6)]) % 1100;
            let (group, latest_start, mut found) =
                (step / 500 % 4, point + random.random_range(0..40), vec![]);
            sweep.search(&index, group, latest_start, point, &mut found);
            assert!(index.search(group, i64::MIN..=latest_start, point).map(|it| it.1).eq(found));
        }
    }
}
