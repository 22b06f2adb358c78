//! Which rows can still reach a top-k or a threshold, given bounds on their scores.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Score(f64);

impl Eq for Score {}

impl PartialOrd for Score {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Score {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

/// The rows that may be among the best, or above a threshold.
#[derive(Clone, Debug)]
pub struct Candidates {
    /// The rows wanted. With none, the floor is a fixed threshold.
    k: usize,
    /// The best lower bounds.
    best: BinaryHeap<Reverse<Score>>,
    /// No row whose score is below this matters.
    floor: f64,
    /// The rows that were above the floor when they were offered, with their upper bounds.
    offered: Vec<(u32, f64)>,
}

impl Candidates {
    /// For the `k` highest scores.
    pub fn for_top(k: usize) -> Self {
        Self { k, best: BinaryHeap::new(), floor: f64::NEG_INFINITY, offered: vec![] }
    }

    /// For the scores from `floor` up.
    pub fn above(floor: f64) -> Self {
        Self { floor, ..Self::for_top(0) }
    }

    pub(crate) fn k(&self) -> usize {
        self.k
    }

    /// The score below which no row matters.
    pub fn floor(&self) -> f64 {
        self.floor
    }

    /// Takes it as known that `k` rows score at least so much.
    pub(crate) fn raise_floor(&mut self, floor: f64) {
        self.floor = self.floor.max(floor);
    }

    /// Keeps a row unless its bounds rule it out, or are NaN. No row may be offered twice.
    #[inline]
    pub fn offer(&mut self, row: usize, low: f64, high: f64) {
        if high >= self.floor {
            self.offered.push((row as u32, high));
        }
        if low > self.floor && self.k > 0 {
            self.best.push(Reverse(Score(low)));
            if self.best.len() > self.k {
                self.best.pop();
            }
            if let Some(&Reverse(Score(last))) = self.best.peek().filter(|_| self.best.len() == self.k) {
                self.raise_floor(last);
            }
        }
    }

    /// Keeps a row of which nothing is known.
    pub fn keep(&mut self, row: usize) {
        self.offer(row, f64::NEG_INFINITY, f64::INFINITY);
    }

    /// The rows offered since the last call that may still matter, in order. `None` while fewer than
    /// `k` have a score, since even a row with no score may then be returned.
    pub fn take_remaining(&mut self) -> Option<Vec<u32>> {
        let floor = self.floor;
        let mut rows: Vec<_> = self.offered.drain(..).filter(|it| it.1 >= floor).map(|it| it.0).collect();
        rows.sort_unstable();
        (floor > f64::NEG_INFINITY).then_some(rows)
    }
}
