//! Which rows can still reach a top-k or a threshold, given bounds on their scores.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use crate::Bounds;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Score(f64);

impl Eq for Score {}

impl PartialOrd for Score {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Score {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

/// The least of the `k` highest scores so far, below which no row matters.
#[derive(Clone, Debug)]
pub struct Floor {
    k: usize,
    best: BinaryHeap<Reverse<Score>>,
    /// How far below that score it stays.
    margin: f64,
    value: f64,
}

impl Floor {
    /// It is minus infinity until `k` rows have been counted.
    pub fn of_top(k: usize) -> Self {
        Self { k, best: BinaryHeap::new(), margin: 0.0, value: f64::NEG_INFINITY }
    }

    /// The score itself.
    #[inline]
    pub fn value(&self) -> f64 {
        self.value
    }

    /// Counts a row that scores at least `low`. No row may be counted twice.
    #[inline]
    pub fn count(&mut self, low: f64) {
        if low > self.value && self.k > 0 {
            self.best.push(Reverse(Score(low)));
            if self.best.len() > self.k {
                self.best.pop();
            }
            if let Some(Reverse(Score(last))) = self.best.peek().filter(|_| self.best.len() == self.k) {
                self.value = self.value.max(last - self.margin);
            }
        }
    }
}

/// The rows that may be among the best, or above a threshold.
#[derive(Clone, Debug)]
pub struct Candidates {
    floor: Floor,
    /// The rows that were above the floor when they were offered, with their upper bounds.
    offered: Vec<(u32, f32)>,
}

impl Candidates {
    /// For the `k` highest cosines.
    pub fn for_top(k: usize) -> Self {
        Self::near_top(k, 0.0)
    }

    /// For those, and the cosines within a `margin` of the last of them.
    pub fn near_top(k: usize, margin: f64) -> Self {
        Self { floor: Floor { margin, ..Floor::of_top(k) }, offered: vec![] }
    }

    /// For as many rows, of which none has been offered.
    pub(crate) fn afresh(&self) -> Self {
        Self::near_top(self.floor.k, self.floor.margin)
    }

    /// For the cosines from `value` up.
    pub fn above(value: f64) -> Self {
        Self { floor: Floor { value, ..Floor::of_top(0) }, offered: vec![] }
    }

    /// The number of rows wanted, or 0 under a threshold.
    pub fn k(&self) -> usize {
        self.floor.k
    }

    /// The cosine below which no row matters.
    #[inline]
    pub fn floor(&self) -> f32 {
        self.floor.value as f32
    }

    /// Takes it as known that no row below a cosine matters.
    pub fn raise_floor(&mut self, floor: f32) {
        self.floor.value = self.floor.value.max(floor.into());
    }

    /// Keeps a row unless its bounds rule it out. No row may be offered twice.
    #[inline]
    pub fn offer(&mut self, row: usize, bounds: Bounds) {
        if bounds.high >= self.floor() {
            self.offered.push((row as u32, bounds.high));
            self.floor.count(bounds.low.into());
        }
    }

    /// The rows offered since the last call that may still matter, in order. `None` while fewer than
    /// `k` have a cosine, since even a row with no cosine may then be returned.
    pub fn take_remaining(&mut self) -> Option<Vec<u32>> {
        let floor = self.floor();
        let mut rows: Vec<_> = self.offered.drain(..).filter(|it| it.1 >= floor).map(|it| it.0).collect();
        rows.sort_unstable();
        (floor > f32::NEG_INFINITY).then_some(rows)
    }
}
