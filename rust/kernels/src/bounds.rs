//! Ranges that are sure to hold a measure of two vectors.

use crate::exact::length;
use crate::{Measure, Query, Result};

/// Covers `f32` rounding of a cosine, here and in the exact kernel.
pub(crate) const ROUNDING: f32 = 1e-4;

/// A range that holds a measure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    /// The least that it can be.
    pub low: f32,
    /// The most that it can be.
    pub high: f32,
}

impl Bounds {
    /// The measure is null.
    pub const NULL: Self = Self { low: f32::NAN, high: f32::NAN };
    /// The measure may be anything, or null.
    pub const UNKNOWN: Self = Self { low: f32::NEG_INFINITY, high: f32::INFINITY };

    /// The bounds of a positive multiple of a cosine.
    #[inline]
    pub fn times(self, factor: f32) -> Self {
        Self { low: factor * self.low - ROUNDING, high: factor * self.high + ROUNDING }
    }

    /// From the bounds of a cosine to those of a measure, for vectors of these lengths.
    #[inline(always)]
    pub(crate) fn of_measure(self, measure: Measure, [a, b]: [f32; 2]) -> Self {
        let is_tame = |length: f32| (1e-9..1e9).contains(&length);
        match measure {
            Measure::Cosine => self,
            _ if a.is_nan() || b.is_nan() => Self::NULL,
            _ if !(is_tame(a) && is_tame(b)) => Self::UNKNOWN,
            Measure::Dot => Self { low: a * b * self.low, high: a * b * self.high },
            Measure::SquaredDistance => {
                let squares = a * a + b * b;
                Self {
                    low: (squares * (1.0 - ROUNDING) - 2.0 * a * b * self.high).max(0.0),
                    high: squares * (1.0 + ROUNDING) - 2.0 * a * b * self.low,
                }
            }
        }
    }
}

/// A vector that has a direction, at length one.
#[derive(Clone, Debug)]
pub struct Direction {
    pub(crate) unit: Vec<f32>,
    pub(crate) length: f32,
}

impl Direction {
    /// `None` for a vector that is zero or not finite.
    pub fn of(vector: &[f32]) -> Option<Self> {
        let mut unit = vec![0.0; vector.len()];
        let length = to_unit(vector, &mut unit)?;
        Some(Self { unit, length })
    }

    /// The numbers in its vector.
    pub fn dimension(&self) -> usize {
        self.unit.len()
    }

    /// The bounds of its cosine with a full vector, which allow only for rounding.
    pub fn cosine(&self, other: Option<&[f32]>) -> Result<Bounds> {
        let cosine = Query::new(&self.unit).measure(other, Measure::Cosine)? as f32;
        Ok(Bounds { low: cosine - ROUNDING, high: cosine + ROUNDING })
    }

    /// The direction and length of this one plus `sign` times another. That length times a cosine with it is
    /// the same sum of the two cosines. `None` if they cancel out, or differ in dimension.
    pub fn plus(&self, sign: f32, other: &Self) -> Option<(Self, f32)> {
        let sum: Vec<_> = self.unit.iter().zip(&other.unit).map(|(own, other)| own + sign * other).collect();
        let sum = Self::of(&sum).filter(|_| self.dimension() == other.dimension())?;
        let length = sum.length;
        Some((sum, length))
    }

    /// The direction whose highest cosines are this one's lowest.
    pub fn opposite(mut self) -> Self {
        self.unit.iter_mut().for_each(|value| *value = -*value);
        self
    }
}

/// Writes a vector's direction and gives its length, if it has a direction.
#[inline(always)]
pub(crate) fn to_unit(vector: &[f32], unit: &mut [f32]) -> Option<f32> {
    let length = length(vector);
    let inverse = length.recip();
    unit.iter_mut().zip(vector).for_each(|(unit, &value)| *unit = (f64::from(value) * inverse) as f32);
    (inverse.is_finite() && inverse > 0.0).then_some(length as f32)
}
