//! Finding the intervals that start within a range and end after a point.

use std::ops::{Range, RangeInclusive};

use crate::Groups;

/// A block holds `1 << BLOCK_BITS` blocks of the level below.
const BLOCK_BITS: usize = 4;

/// The intervals of each group, sorted by start. A search costs a logarithm for each one that it
/// finds, however long some of the others are.
#[derive(Debug)]
pub struct Intervals {
    offsets: Vec<u32>,
    rows: Vec<u32>,
    starts: Vec<i64>,
    /// Every end, then the latest end of each block of them, and so on up.
    ends: Vec<Vec<i64>>,
    /// The latest end so far in each group, which only grows and so can be searched.
    latest_ends: Vec<i64>,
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
        let blocks = |ends: &Vec<i64>| {
            let latest = |block: &[i64]| block.iter().fold(i64::MIN, |latest, &end| latest.max(end));
            (ends.len() > 1).then(|| ends.chunks(1 << BLOCK_BITS).map(latest).collect())
        };
        Self {
            offsets,
            rows: sorted.iter().map(|&(_, row, _)| row).collect(),
            starts: sorted.iter().map(|&(start, ..)| start).collect(),
            ends: std::iter::successors(Some(sorted.iter().map(|&(.., end)| end).collect()), blocks)
                .collect(),
            latest_ends,
        }
    }

    /// Visits the (start, row) of the intervals of a group that start within `starts` and end at
    /// `earliest_end` or later, in order of start.
    #[inline]
    pub fn search(
        &self,
        group: u32,
        starts: RangeInclusive<i64>,
        earliest_end: i64,
        mut visit: impl FnMut(i64, u32),
    ) {
        let Range { start: first, end } =
            self.offsets[group as usize] as usize..self.offsets[group as usize + 1] as usize;
        let mut at = first;
        if *starts.start() > i64::MIN {
            at += self.starts[at..end].partition_point(|start| start < starts.start());
        }
        if earliest_end > i64::MIN {
            at += self.latest_ends[at..end].partition_point(|&latest| latest < earliest_end);
        }
        while at < end && self.starts[at] <= *starts.end() {
            let too_early =
                |(level, ends): &(usize, &Vec<i64>)| ends[at >> (BLOCK_BITS * level)] < earliest_end;
            match self.ends.iter().enumerate().take_while(too_early).last() {
                Some((level, _)) => at = ((at >> (BLOCK_BITS * level)) + 1) << (BLOCK_BITS * level),
                None => {
                    visit(self.starts[at], self.rows[at]);
                    at += 1;
                }
            }
        }
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        size_of::<u32>() * self.offsets.len() + (size_of::<u32>() + 3 * size_of::<i64>()) * self.rows.len()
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
            let mut found = vec![];
            index.search(group, starts.clone(), point, |start, row| found.push((start, row)));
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
