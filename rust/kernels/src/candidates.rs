//! Which rows can still reach a top-k or a threshold, given bounds on their cosines.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Covers `f32` rounding, here and in the exact kernel.
pub(crate) const ROUNDING: f32 = 1e-4;

/// A range that holds a cosine. Both ends are NaN where the cosine is null.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    /// The least that it can be.
    pub low: f32,
    /// The most that it can be.
    pub high: f32,
}

impl Bounds {
    /// The bounds of a cosine that was computed in full.
    pub fn around(cosine: f64) -> Self {
        Self { low: cosine as f32 - ROUNDING, high: cosine as f32 + ROUNDING }
    }
}

/// The rows that may be among the best, or above a threshold.
#[derive(Debug)]
pub struct Candidates {
    /// The rows wanted. With none, the floor is a fixed threshold.
    k: usize,
    /// The best lower bounds, shifted to be positive so that they order as their bits do.
    best: BinaryHeap<Reverse<u32>>,
    /// No row whose cosine is below this matters.
    floor: f32,
    /// The (row, upper bound) of those that were above the floor when they were offered.
    offered: Vec<(usize, f32)>,
}

impl Candidates {
    /// For the `k` highest cosines.
    pub fn for_top(k: usize) -> Self {
        Self { k, best: BinaryHeap::new(), floor: f32::NEG_INFINITY, offered: vec![] }
    }

    /// For the cosines from `floor` up.
    pub fn above(floor: f32) -> Self {
        Self { floor, ..Self::for_top(0) }
    }

    pub(crate) fn k(&self) -> usize {
        self.k
    }

    pub(crate) fn floor(&self) -> f32 {
        self.floor
    }

    fn is_open_to(&self, high: f32) -> bool {
        high >= self.floor
    }

    /// Keeps a row unless its bounds rule it out.
    #[inline]
    pub fn offer(&mut self, row: usize, bounds: Bounds) {
        if !self.is_open_to(bounds.high) {
            return;
        }
        self.offered.push((row, bounds.high));
        if self.k > 0 && bounds.low > self.floor {
            self.best.push(Reverse((bounds.low.max(-2.0) + 4.0).to_bits()));
            if self.best.len() > self.k {
                self.best.pop();
            }
            if let Some(Reverse(last)) = self.best.peek().filter(|_| self.best.len() == self.k) {
                self.floor = f32::from_bits(*last) - 4.0;
            }
        }
    }

    /// The rows offered since the last call that may still matter, in order. `None` while fewer than
    /// `k` have a cosine, since even a row with no cosine may then be returned.
    pub fn take_remaining(&mut self) -> Option<Vec<u32>> {
        let offered = std::mem::take(&mut self.offered).into_iter();
        let mut rows: Vec<_> = offered.filter(|it| self.is_open_to(it.1)).map(|it| it.0 as u32).collect();
        rows.sort_unstable();
        (self.best.len() == self.k).then_some(rows)
    }
}
