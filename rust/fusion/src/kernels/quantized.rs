//! Vectors at one byte a number, which bound a cosine at a quarter of the memory traffic.
//!
//! A unit vector is stored as `x = mean + spread * scale * code + residue`, with a mean and spread
//! for each dimension and a scale for each row. For a unit query `q`, the residue moves the cosine
//! by at most its own length (Cauchy-Schwarz), which is measured and stored. So the bounds always
//! hold, and an exact re-check of the rows that they cannot rule out gives the exact answer.

use datafusion::error::Result;

use super::exact::{length, sum_of};
use super::{Vectors, fill_in_parallel, vectorised};
use crate::table::Weigh;

/// Covers `f32` rounding, here and in the exact kernel.
const ROUNDING: f32 = 1e-4;
const SAMPLE_ROWS: usize = 512;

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

#[derive(Clone, Copy, Debug)]
struct RowCode {
    /// NaN for a row with no cosine.
    scale: f32,
    residue: f32,
    /// The length of `scale * code`, which multiplies the query's own rounding error.
    reach: f32,
}

const NO_COSINE: RowCode = RowCode { scale: f32::NAN, residue: 0.0, reach: 0.0 };

#[derive(Debug)]
pub struct Quantized {
    mean: Vec<f32>,
    spread: Vec<f32>,
    codes: Vec<i8>,
    rows: Vec<RowCode>,
}

fn to_unit(vector: &[f32], unit: &mut [f32]) -> bool {
    let inverse = length(vector).recip();
    unit.iter_mut().zip(vector).for_each(|(unit, &value)| *unit = (f64::from(value) * inverse) as f32);
    inverse.is_finite() && inverse > 0.0
}

impl Quantized {
    pub fn bytes_for(rows: usize, dimension: usize) -> usize {
        rows * (dimension + size_of::<RowCode>()) + 8 * dimension
    }

    pub fn new(vectors: &Vectors, dimension: usize) -> Result<Self> {
        let (mean, spread) = moments(vectors, dimension);
        let mut codes = vec![0; vectors.count() * dimension];
        let mut rows = vec![NO_COSINE; vectors.count()];
        let mut slots: Vec<_> = codes.chunks_mut(dimension).zip(&mut rows).collect();
        fill_in_parallel(&mut slots, dimension, |first, slots| {
            let mut unit = vec![0.0; dimension];
            let mut rounded = vec![0.0; dimension];
            for (at, (code, row)) in slots.iter_mut().enumerate() {
                if vectors.get(first + at).is_some_and(|vector| to_unit(vector, &mut unit)) {
                    **row = vectorised(
                        #[inline(always)]
                        || encode(&mut unit, &mean, &spread, &mut rounded, code),
                    );
                }
            }
            Ok(())
        })?;
        Ok(Self { mean, spread, codes, rows })
    }

    /// Bounds on the cosine of `query` with each of `rows`, which count from `first_row`.
    pub fn bounds(&self, rows: &[usize], first_row: usize, query: &[f32]) -> Result<Vec<Bounds>> {
        let dimension = query.len();
        let mut weights = vec![0.0; dimension];
        if !to_unit(query, &mut weights) {
            return Ok(vec![Bounds::around(f64::NAN); rows.len()]);
        }
        let base = sum_of(&weights, &self.mean, |a, b| a * b);
        weights.iter_mut().zip(&self.spread).for_each(|(weight, spread)| *weight *= spread);
        // The longest integer query whose product with any code still fits in an i32.
        let longest = (1e9 / (127.0 * (dimension as f32).sqrt())).min(32_000.0);
        let step = length(&weights) as f32 / longest;
        let integers: Vec<i16> =
            weights.iter().map(|weight| (weight / step).round_ties_even() as i16).collect();
        let miss = step * 0.5 * (dimension as f32).sqrt();

        let mut bounds = vec![Bounds::default(); rows.len()];
        fill_in_parallel(&mut bounds, dimension / 2, |first, bounds| {
            for (bound, row) in bounds.iter_mut().zip(&rows[first..]) {
                let at = row - first_row;
                let RowCode { scale, residue, reach } = self.rows[at];
                let product = integer_dot(&self.codes[at * dimension..][..dimension], &integers);
                let centre = base + product as f32 * step * scale;
                let error = residue + miss * reach + ROUNDING;
                *bound = Bounds { low: centre - error, high: centre + error };
            }
            Ok(())
        })?;
        Ok(bounds)
    }
}

impl Weigh for Quantized {
    fn bytes(&self) -> usize {
        Self::bytes_for(self.rows.len(), self.mean.len())
    }
}

/// Each dimension's mean and spread, from a sample. They only tighten the bounds.
fn moments(vectors: &Vectors, dimension: usize) -> (Vec<f32>, Vec<f32>) {
    let (mut sums, mut squares, mut unit) =
        (vec![0.0; dimension], vec![0.0; dimension], vec![0.0; dimension]);
    let mut count = 0.0f32;
    for row in (0..vectors.count()).step_by(vectors.count() / SAMPLE_ROWS + 1) {
        if vectors.get(row).is_some_and(|vector| to_unit(vector, &mut unit)) {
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

fn portable_integer_dot(code: &[i8], query: &[i16]) -> i32 {
    code.iter().zip(query).map(|(&code, &query)| i32::from(code) * i32::from(query)).sum()
}

#[inline]
fn integer_dot(code: &[i8], query: &[i16]) -> i32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: AVX2 was just detected.
        return unsafe { avx2_integer_dot(code, query) };
    }
    portable_integer_dot(code, query)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn avx2_integer_dot(code: &[i8], query: &[i16]) -> i32 {
    use std::arch::x86_64::*;
    let ((code, code_rest), (query, query_rest)) = (code.as_chunks::<64>(), query.as_chunks::<64>());
    let mut sums = [_mm256_setzero_si256(); 4];
    for (code, query) in code.iter().zip(query) {
        // The next rows are wanted next, and the hardware does not look past a page.
        _mm_prefetch::<_MM_HINT_T0>(code.as_ptr().wrapping_add(2048));
        for (part, sum) in sums.iter_mut().enumerate() {
            // SAFETY: each load covers 16 of the chunk's 64 items.
            let (code, query) = unsafe {
                (
                    _mm_loadu_si128(code.as_ptr().add(16 * part).cast()),
                    _mm256_loadu_si256(query.as_ptr().add(16 * part).cast()),
                )
            };
            *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(_mm256_cvtepi8_epi16(code), query));
        }
    }
    let sum = _mm256_add_epi32(_mm256_add_epi32(sums[0], sums[1]), _mm256_add_epi32(sums[2], sums[3]));
    // SAFETY: both types are 32 bytes of plain integers.
    let lanes: [i32; 8] = unsafe { std::mem::transmute(sum) };
    lanes.iter().sum::<i32>() + portable_integer_dot(code_rest, query_rest)
}

#[cfg(test)]
mod tests {
    use arrow::array::FixedSizeListArray;
    use arrow::datatypes::Float32Type;
    use rand::prelude::*;

    use super::*;
    use crate::kernels::{Measure, Query};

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
            let quantized = Quantized::new(&vectors, dimension)?;
            let rows: Vec<_> = (0..600).collect();
            for query in (0..10).map(draw) {
                for (row, bound) in quantized.bounds(&rows, 0, &query)?.into_iter().enumerate() {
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
