//! Which rows can still reach a top-k or a threshold, given bounds on their cosines.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Covers `f32` rounding, here and in the exact kernel.
pub(super) const ROUNDING: f32 = 1e-4;

/// A range that holds a cosine. Both ends are NaN where the cosine is null.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bounds {
    pub low: f32,
    pub high: f32,
}

impl Bounds {
    pub fn around(cosine: f64) -> Self {
        Self { low: cosine as f32 - ROUNDING, high: cosine as f32 + ROUNDING }
    }
}

#[derive(Debug)]
pub struct Contest {
    /// The places to be won. With none, the floor is a fixed threshold.
    places: usize,
    /// The best lower bounds, shifted to be positive so that they order as their bits do.
    best: BinaryHeap<Reverse<u32>>,
    /// No row whose cosine is below this matters.
    floor: f32,
    /// The (row, upper bound) of those that were above the floor when they entered.
    entrants: Vec<(usize, f32)>,
}

impl Contest {
    pub fn for_top(places: usize) -> Self {
        Self { places, best: BinaryHeap::new(), floor: f32::NEG_INFINITY, entrants: vec![] }
    }

    pub fn above(floor: f32) -> Self {
        Self { floor, ..Self::for_top(0) }
    }

    pub(super) fn places(&self) -> usize {
        self.places
    }

    pub(super) fn floor(&self) -> f32 {
        self.floor
    }

    fn is_open_to(&self, high: f32) -> bool {
        high >= self.floor
    }

    #[inline]
    pub fn enter(&mut self, row: usize, bounds: Bounds) {
        if !self.is_open_to(bounds.high) {
            return;
        }
        self.entrants.push((row, bounds.high));
        if self.places > 0 && bounds.low > self.floor {
            self.best.push(Reverse((bounds.low.max(-2.0) + 4.0).to_bits()));
            if self.best.len() > self.places {
                self.best.pop();
            }
            if let Some(Reverse(last)) = self.best.peek().filter(|_| self.best.len() == self.places) {
                self.floor = f32::from_bits(*last) - 4.0;
            }
        }
    }

    /// The rows entered since the last call that may still win, in order. `None` while places are
    /// unfilled, since even a row with no cosine may then be returned.
    pub fn take_survivors(&mut self) -> Option<Vec<u32>> {
        let entrants = std::mem::take(&mut self.entrants).into_iter();
        let mut rows: Vec<_> = entrants.filter(|it| self.is_open_to(it.1)).map(|it| it.0 as u32).collect();
        rows.sort_unstable();
        (self.best.len() == self.places).then_some(rows)
    }
}
