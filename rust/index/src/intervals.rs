//! Finding the intervals that start within a range and end after a point.

use std::ops::RangeInclusive;

use arrow::buffer::Buffer;
use mmkg_kernels::{Buffers, Flat, Storable};

use crate::Groups;

/// A block holds `1 << BLOCK_BITS` blocks of the level below.
const BLOCK_BITS: usize = 4;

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
        let span = self.offsets.slice(group as usize..group as usize + 2);
        let (mut first, end) = (span[0] as usize, span[1] as usize);
        if *starts.start() > i64::MIN {
            first += self.starts.slice(first..end).partition_point(|start| start < starts.start());
        }
        if earliest_end > i64::MIN {
            first += self.latest_ends.slice(first..end).partition_point(|&latest| latest < earliest_end);
        }
        let [own_starts, own_ends] = [&self.starts, &self.ends[0]].map(|times| times.slice(first..end));
        let (rows, mut at) = (self.rows.slice(first..end), 0);
        std::iter::from_fn(move || {
            while at < rows.len() && own_starts[at] <= *starts.end() {
                if own_ends[at] >= earliest_end {
                    at += 1;
                    return Some((own_starts[at - 1], rows[at - 1]));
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
    }
}
