//! Vectors at one byte a number, which bound a cosine at a quarter of the memory traffic.
//!
//! A unit vector is stored as `x = mean + spread * scale * code + residue`, with a mean and spread
//! for each dimension and a scale for each row. For a unit query `q`, the residue moves the cosine
//! by at most its own length (Cauchy-Schwarz), which is measured and stored. So the bounds always
//! hold, and an exact re-check of the rows that they cannot rule out gives the exact answer.

use arrow::buffer::{Buffer, ScalarBuffer};

use crate::Result;

use crate::candidates::ROUNDING;
use crate::exact::{dot, length, sum_of};
use crate::integer_dot::integer_dot;
use crate::runs::{RUN_COSINE, RUN_ROWS, Run, Runs};
use crate::{Bounds, Buffers, Flat, Storable, Vectors, fill_in_parallel, vectorised};

const SAMPLE_ROWS: usize = 512;

/// A query, in the form that codes are multiplied by.
pub(crate) struct Weights {
    integers: Vec<i16>,
    base: f32,
    step: f32,
    /// The length of its rounding error.
    miss: f32,
}

#[derive(Clone, Copy, Debug)]
struct RowCode {
    /// NaN for a row with no cosine.
    scale: f32,
    residue: f32,
    /// The length of `scale * code`, which multiplies the query's own rounding error.
    reach: f32,
}

const NO_COSINE: RowCode = RowCode { scale: f32::NAN, residue: 0.0, reach: 0.0 };

/// The codes of some consecutive rows.
#[derive(Debug)]
pub struct Quantized {
    mean: ScalarBuffer<f32>,
    spread: ScalarBuffer<f32>,
    /// The first row of every run comes first, so that a search reads those in one stretch. A row
    /// with no cosine has none.
    codes: Flat<i8>,
    /// For each row, the place of its code.
    places: ScalarBuffer<u32>,
    /// For each row, the numbers of its [`RowCode`].
    rows: ScalarBuffer<f32>,
    pub(crate) runs: Runs,
}

fn to_unit(vector: &[f32], unit: &mut [f32]) -> bool {
    let inverse = length(vector).recip();
    unit.iter_mut().zip(vector).for_each(|(unit, &value)| *unit = (f64::from(value) * inverse) as f32);
    inverse.is_finite() && inverse > 0.0
}

impl Quantized {
    /// The memory that the codes of so many vectors would hold.
    pub fn bytes_for(rows: usize, dimension: usize) -> usize {
        rows * (dimension + size_of::<RowCode>() + size_of::<u32>() + size_of::<Run>()) + 8 * dimension
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        Self::bytes_for(self.places.len(), self.mean.len())
    }

    /// The vectors of some consecutive arrays, which need not be copied into one.
    pub fn new(chunks: &[Vectors], dimension: usize) -> Result<Self> {
        let vectors: Vec<_> = chunks.iter().flat_map(|it| (0..it.count()).map(|row| it.get(row))).collect();
        let (mean, spread) = moments(&vectors, dimension);
        let mut codes = vec![0; vectors.len() * dimension];
        let mut rows = vec![NO_COSINE; vectors.len()];
        // Each row's cosine with the first of its run, or `None` if it is the first.
        let mut closeness = vec![None; vectors.len()];
        let mut slots: Vec<_> =
            itertools::izip!(codes.chunks_mut(dimension), &mut rows, &mut closeness).collect();
        fill_in_parallel(&mut slots, dimension, |first, slots| {
            let [mut unit, mut leader, mut rounded] = [(); 3].map(|()| vec![0.0; dimension]);
            let mut room = 0;
            for (at, (code, row, closeness)) in slots.iter_mut().enumerate() {
                if !vectors[first + at].is_some_and(|vector| to_unit(vector, &mut unit)) {
                    room = 0;
                    continue;
                }
                **closeness = Some(dot(&unit, &leader) as f32).filter(|&it| room > 0 && it >= RUN_COSINE);
                if closeness.is_none() {
                    leader.copy_from_slice(&unit);
                    room = RUN_ROWS;
                }
                room -= 1;
                **row = vectorised(
                    #[inline(always)]
                    || encode(&mut unit, &mean, &spread, &mut rounded, code),
                );
            }
            Ok(())
        })?;
        let with_cosines = (0..rows.len()).filter(|&row| !rows[row].scale.is_nan());
        let (leaders, others): (Vec<_>, Vec<_>) = with_cosines.partition(|&row| closeness[row].is_none());
        let mut ordered = Vec::with_capacity((leaders.len() + others.len()) * dimension);
        let mut places = vec![0; rows.len()];
        for (place, row) in (0..).zip(leaders.into_iter().chain(others)) {
            places[row] = place;
            ordered.extend_from_slice(&codes[row * dimension..][..dimension]);
        }
        Ok(Self {
            mean: mean.into(),
            spread: spread.into(),
            codes: ordered.into(),
            places: places.into(),
            rows: rows.iter().flat_map(|row| [row.scale, row.residue, row.reach]).collect(),
            runs: Runs::new(closeness),
        })
    }

    pub(crate) fn weights(&self, query: &[f32]) -> Option<Weights> {
        let mut weights = vec![0.0; query.len()];
        to_unit(query, &mut weights).then_some(())?;
        let (base, root) = (dot(&weights, &self.mean) as f32, (query.len() as f32).sqrt());
        weights.iter_mut().zip(&self.spread).for_each(|(weight, spread)| *weight *= spread);
        // The longest integer query whose product with any code still fits in an i32.
        let step = length(&weights) as f32 / (1e9 / (127.0 * root)).min(32_000.0);
        let integers = weights.iter().map(|weight| (weight / step).round() as i16).collect();
        Some(Weights { integers, base, step, miss: step * 0.5 * root })
    }

    pub(crate) fn bounds(&self, rows: &[usize], weights: &Weights) -> Result<Vec<Bounds>> {
        let dimension = self.mean.len();
        let span = |at: usize| {
            let start = self.places[rows[at.min(rows.len() - 1)]] as usize * dimension;
            start..start + dimension
        };
        let mut bounds = vec![Bounds::default(); rows.len()];
        fill_in_parallel(&mut bounds, dimension / 2, |first, bounds| {
            for (bound, at) in bounds.iter_mut().zip(first..) {
                let [scale, residue, reach] = self.rows.as_chunks().0[rows[at]];
                if scale.is_nan() {
                    *bound = Bounds::around(f64::NAN);
                    continue;
                }
                // A damaged code rules nothing out, and its row is scored in full.
                let Some(code) = self.codes.get(span(at)) else {
                    *bound = Bounds { low: f32::NEG_INFINITY, high: f32::INFINITY };
                    continue;
                };
                let product = integer_dot(code, &weights.integers, self.codes.unverified(span(at + 4)));
                let centre = weights.base + product as f32 * weights.step * scale;
                let error = residue + weights.miss * reach + ROUNDING;
                *bound = Bounds { low: centre - error, high: centre + error };
            }
            Ok(())
        })?;
        Ok(bounds)
    }
}

impl Storable for Quantized {
    fn buffers(&self) -> Vec<Buffer> {
        let [mean, spread, rows] = [&self.mean, &self.spread, &self.rows].map(|it| it.inner().clone());
        [
            vec![mean, spread, self.places.inner().clone(), rows],
            self.runs.buffers(),
            vec![self.codes.buffer()],
        ]
        .concat()
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        Some(Self {
            mean: buffers.verified()?,
            spread: buffers.verified()?,
            places: buffers.verified()?,
            rows: buffers.verified()?,
            runs: Runs::from_buffers(buffers)?,
            codes: buffers.lazy()?,
        })
    }
}

/// Each dimension's mean and spread, from a sample. They only tighten the bounds.
fn moments(vectors: &[Option<&[f32]>], dimension: usize) -> (Vec<f32>, Vec<f32>) {
    let (mut sums, mut squares, mut unit) =
        (vec![0.0; dimension], vec![0.0; dimension], vec![0.0; dimension]);
    let mut count = 0.0f32;
    for row in (0..vectors.len()).step_by(vectors.len() / SAMPLE_ROWS + 1) {
        if vectors[row].is_some_and(|vector| to_unit(vector, &mut unit)) {
            count += 1.0;
            for ((sum, square), value) in sums.iter_mut().zip(&mut squares).zip(&unit) {
                *sum += value;
                *square += value * value;
            }
        }
    }
    let count = count.max(1.0);
    let mean: Vec<f32> = sums.iter().map(|sum| sum / count).collect();
    let floor = 0.05 / dimension as f32;
    let spread =
        squares.iter().zip(&mean).map(|(square, mean)| (square / count - mean * mean).max(floor).sqrt());
    let spread = spread.collect();
    (mean, spread)
}

#[inline(always)]
fn encode(unit: &mut [f32], mean: &[f32], spread: &[f32], rounded: &mut [f32], code: &mut [i8]) -> RowCode {
    let mut largest = 0u32;
    for ((value, mean), spread) in unit.iter_mut().zip(mean).zip(spread) {
        *value = (*value - mean) / spread;
        largest = largest.max(value.abs().to_bits());
    }
    let scale = (f32::from_bits(largest) / 127.0).max(1e-20);
    for (((value, rounded), code), spread) in unit.iter_mut().zip(&mut *rounded).zip(code).zip(spread) {
        *rounded = (*value / scale).round_ties_even();
        // Adding 1.5 * 2^23 leaves a small whole number in the low bits, with no branch.
        *code = (*rounded + 12_582_912.0).to_bits() as i8;
        *value = (*value - *rounded * scale) * spread;
    }
    let length = |vector: &[f32]| sum_of(vector, vector, |a, b| a * b).sqrt();
    RowCode { scale, residue: length(unit), reach: length(rounded) * scale }
}

#[cfg(test)]
mod tests {
    use arrow::array::FixedSizeListArray;
    use arrow::datatypes::Float32Type;
    use rand::prelude::*;

    use super::*;
    use crate::{Measure, Query};

    #[test]
    fn bounds_hold_the_exact_cosine() -> Result<()> {
        let mut random = StdRng::seed_from_u64(7);
        for dimension in [1, 3, 64, 100, 768] {
            let mut draw = |row: usize| -> Vec<f32> {
                let size = [1.0, 1e-30, 1e30, 0.0, 5.0][row % 5];
                let outlier = |at| if at == row % 3 { 40.0 } else { 1.0 };
                (0..dimension).map(|at| random.random_range(-0.5..1.0) * outlier(at) * size).collect()
            };
            let stored = (0..600).map(|row| (row != 9).then(|| draw(row).into_iter().map(Some)));
            let stored =
                FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(stored, dimension as i32);
            let vectors = Vectors::new(&stored)?;
            let quantized = Quantized::new(
                &[Vectors::new(&stored.slice(0, 7))?, Vectors::new(&stored.slice(7, 593))?],
                dimension,
            )?;
            let rows: Vec<_> = (0..600).collect();
            for query in (0..10).map(draw) {
                let Some(weights) = quantized.weights(&query) else { continue };
                for (row, bound) in quantized.bounds(&rows, &weights)?.into_iter().enumerate() {
                    let exact = Query::new(&query).measure(vectors.get(row), Measure::Cosine)? as f32;
                    assert_eq!(exact.is_nan(), bound.low.is_nan());
                    assert!(
                        exact.is_nan() || (bound.low..=bound.high).contains(&exact),
                        "{exact} outside {bound:?}"
                    );
                    assert!(exact.is_nan() || bound.high - bound.low < 0.2, "{bound:?} is loose");
                }
            }
        }
        Ok(())
    }
}
