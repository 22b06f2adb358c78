//! Neighbouring frames of a video look alike, so rows are grouped into runs that lie within a known
//! angle of their first. If that row is far enough from a query, the run need not be read.

use std::ops::Range;

use arrow::buffer::Buffer;

use crate::candidates::ROUNDING;
use crate::{Buffers, Storable};

/// The least cosine between a row and the first of its run, and the most rows in a run.
pub(crate) const RUN_COSINE: f32 = 0.8;
pub(crate) const RUN_ROWS: usize = 64;

/// Consecutive rows, none further from the first than the angle whose cosine is `closeness`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    end: u32,
    closeness: f32,
}

impl Run {
    /// The most that any of its rows can score, if the first scores at most `high`.
    pub fn ceiling(self, high: f32) -> f32 {
        let (high, closeness) = (high.max(-1.0), self.closeness - ROUNDING);
        let sines = ((1.0 - high * high) * (1.0 - closeness * closeness)).sqrt();
        ROUNDING + if high >= closeness { 1.0 } else { high * closeness + sines }
    }
}

/// The places in a list of rows that share a run.
pub(crate) struct Group {
    pub places: Range<usize>,
    pub run: Run,
    /// The row to score first: the run's first, or the group's only one.
    pub probe: usize,
}

#[derive(Debug)]
pub(crate) struct Runs(Vec<Run>);

impl Runs {
    /// From each row's cosine with the first of its run, which is `None` for that first row.
    pub fn new(closeness: Vec<Option<f32>>) -> Self {
        let mut runs: Vec<Run> = vec![];
        for (end, closeness) in (1..).zip(closeness) {
            match (runs.last_mut(), closeness) {
                (Some(run), Some(closeness)) => *run = Run { end, closeness: run.closeness.min(closeness) },
                _ => runs.push(Run { end, closeness: 1.0 }),
            }
        }
        Self(runs)
    }

    /// Groups rows that ascend and count from `origin`, at a cost for each run, not each row.
    pub fn group(&self, rows: &[u64], origin: u64) -> Vec<Group> {
        let mut groups = Vec::with_capacity(rows.len().min(self.0.len()));
        let (mut place, mut number) = (0, 0);
        while let Some(row) = rows.get(place).map(|row| (row - origin) as usize) {
            if self.0[number].end as usize <= row {
                number += self.0[number..].partition_point(|run| run.end as usize <= row);
            }
            let (run, rest) = (self.0[number], &rows[place..]);
            let inside = |row: &u64| row - origin < u64::from(run.end);
            // Most lists hold every row of the run, once.
            let whole = run.end as usize - row;
            let count = match rest.get(whole - 1).is_some_and(inside) && !rest.get(whole).is_some_and(inside)
            {
                true => whole,
                false => rest.iter().take_while(|row| inside(row)).count(),
            };
            let leader = number.checked_sub(1).map_or(0, |before| self.0[before].end as usize);
            groups.push(Group {
                places: place..place + count,
                run,
                probe: if count == 1 { row } else { leader },
            });
            (place, number) = (place + count, (number + 1).min(self.0.len() - 1));
        }
        groups
    }
}

impl Storable for Runs {
    fn buffers(&self) -> Vec<Buffer> {
        vec![self.0.iter().flat_map(|run| [run.end, run.closeness.to_bits()]).collect()]
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let run = |&[end, closeness]: &[u32; 2]| Run { end, closeness: f32::from_bits(closeness) };
        Some(Self(buffers.verified::<u32>()?.as_chunks().0.iter().map(run).collect()))
    }
}
