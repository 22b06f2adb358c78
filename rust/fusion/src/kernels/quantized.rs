//! Vectors at one byte a number, which bound a cosine at a quarter of the memory traffic.
//!
//! A unit vector is stored as `x = mean + spread * scale * code + residue`, with a mean and spread
//! for each dimension and a scale for each row. For a unit query `q`, the residue moves the cosine
//! by at most its own length (Cauchy-Schwarz), which is measured and stored. So the bounds always
//! hold, and an exact re-check of the rows that they cannot rule out gives the exact answer.
//!
//! Neighbouring frames of a video look alike, so rows are also grouped into runs that lie within a
//! known angle of their first. If that row is far enough from the query, the run is never read.

use std::ops::Range;

use datafusion::error::Result;

use super::contest::ROUNDING;
use super::exact::{dot, length, sum_of};
use super::integer_dot::integer_dot;
use super::{Bounds, Contest, Vectors, fill_in_parallel, vectorised};
use crate::table::Weigh;

const SAMPLE_ROWS: usize = 512;
/// The least cosine between a row and the first of its run, and the most rows in a run.
const RUN_COSINE: f32 = 0.8;
const RUN_ROWS: usize = 64;

/// Consecutive rows, none further from the first than the angle whose cosine is `closeness`.
#[derive(Clone, Copy, Debug)]
struct Run {
    end: u32,
    closeness: f32,
}

impl Run {
    /// The most that any of its rows can score, if the first scores at most `high`.
    fn ceiling(self, high: f32) -> f32 {
        let (high, closeness) = (high.max(-1.0), self.closeness - ROUNDING);
        let sines = ((1.0 - high * high) * (1.0 - closeness * closeness)).sqrt();
        ROUNDING + if high >= closeness { 1.0 } else { high * closeness + sines }
    }
}

/// A query, in the form that codes are multiplied by.
struct Weights {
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

#[derive(Debug)]
pub struct Quantized {
    mean: Vec<f32>,
    spread: Vec<f32>,
    codes: Vec<i8>,
    rows: Vec<RowCode>,
    runs: Vec<Run>,
}

fn to_unit(vector: &[f32], unit: &mut [f32]) -> bool {
    let inverse = length(vector).recip();
    unit.iter_mut().zip(vector).for_each(|(unit, &value)| *unit = (f64::from(value) * inverse) as f32);
    inverse.is_finite() && inverse > 0.0
}

impl Quantized {
    pub fn bytes_for(rows: usize, dimension: usize) -> usize {
        rows * (dimension + size_of::<RowCode>() + size_of::<Run>()) + 8 * dimension
    }

    pub fn new(vectors: &Vectors, dimension: usize) -> Result<Self> {
        let (mean, spread) = moments(vectors, dimension);
        let mut codes = vec![0; vectors.count() * dimension];
        let mut rows = vec![NO_COSINE; vectors.count()];
        // Each row's cosine with the first of its run, or `None` if it is the first.
        let mut closeness = vec![None; vectors.count()];
        let mut slots: Vec<_> =
            itertools::izip!(codes.chunks_mut(dimension), &mut rows, &mut closeness).collect();
        fill_in_parallel(&mut slots, dimension, |first, slots| {
            let [mut unit, mut leader, mut rounded] = [(); 3].map(|()| vec![0.0; dimension]);
            let mut room = 0;
            for (at, (code, row, closeness)) in slots.iter_mut().enumerate() {
                if !vectors.get(first + at).is_some_and(|vector| to_unit(vector, &mut unit)) {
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
        let mut runs: Vec<Run> = vec![];
        for (end, closeness) in (1..).zip(closeness) {
            match (runs.last_mut(), closeness) {
                (Some(run), Some(closeness)) => *run = Run { end, closeness: run.closeness.min(closeness) },
                _ => runs.push(Run { end, closeness: 1.0 }),
            }
        }
        Ok(Self { mean, spread, codes, rows, runs })
    }

    /// Enters those of `rows` that may matter, as `entrant(place in rows)`. Rows ascend, and count
    /// from `first_row`.
    pub fn compete(
        &self,
        (rows, first_row): (&[usize], usize),
        query: &[f32],
        contest: &mut Contest,
        entrant: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let Some(weights) = self.weights(query) else { return Ok(()) };
        let (groups, probes) = self.group_by_run(rows, first_row);
        let mut hopes = vec![];
        for ((places, run), bounds) in groups.into_iter().zip(self.bounds(&probes, &weights)?) {
            match places.len() {
                1 => contest.enter(entrant(places.start), bounds),
                _ => hopes.push((bounds.high, run.ceiling(bounds.high), places)),
            }
        }
        // The likeliest runs go first, and raise the floor that the rest must reach.
        let likeliest = (contest.places() + 2).min(hopes.len());
        if likeliest < hopes.len() {
            hopes.select_nth_unstable_by(likeliest, |a, b| b.0.total_cmp(&a.0));
        }
        let (first, rest) = hopes.split_at(likeliest);
        for round in [first, rest] {
            let open = round.iter().filter(|hope| contest.is_open_to(hope.1));
            let places: Vec<_> = open.flat_map(|hope| hope.2.clone()).collect();
            let wanted: Vec<_> = places.iter().map(|&place| rows[place] - first_row).collect();
            places
                .into_iter()
                .zip(self.bounds(&wanted, &weights)?)
                .for_each(|(place, bounds)| contest.enter(entrant(place), bounds));
        }
        Ok(())
    }

    /// The places of `rows` that share a run, and for each group the row to score first: the run's
    /// first, or the group's only one.
    fn group_by_run(&self, rows: &[usize], first_row: usize) -> (Vec<(Range<usize>, Run)>, Vec<usize>) {
        let (mut groups, mut probes) = (vec![], vec![]);
        let (mut place, mut run) = (0, 0);
        while let Some(row) = rows.get(place).map(|row| row - first_row) {
            if self.runs[run].end as usize <= row {
                run += self.runs[run..].partition_point(|it| it.end as usize <= row);
            }
            let count =
                rows[place..].iter().take_while(|&&it| it - first_row < self.runs[run].end as usize).count();
            let leader = run.checked_sub(1).map_or(0, |before| self.runs[before].end as usize);
            groups.push((place..place + count, self.runs[run]));
            probes.push(if count == 1 { row } else { leader });
            (place, run) = (place + count, (run + 1).min(self.runs.len() - 1));
        }
        (groups, probes)
    }

    fn weights(&self, query: &[f32]) -> Option<Weights> {
        let mut weights = vec![0.0; query.len()];
        to_unit(query, &mut weights).then_some(())?;
        let (base, root) = (dot(&weights, &self.mean) as f32, (query.len() as f32).sqrt());
        weights.iter_mut().zip(&self.spread).for_each(|(weight, spread)| *weight *= spread);
        // The longest integer query whose product with any code still fits in an i32.
        let step = length(&weights) as f32 / (1e9 / (127.0 * root)).min(32_000.0);
        let integers = weights.iter().map(|weight| (weight / step).round() as i16).collect();
        Some(Weights { integers, base, step, miss: step * 0.5 * root })
    }

    fn bounds(&self, rows: &[usize], weights: &Weights) -> Result<Vec<Bounds>> {
        let dimension = self.mean.len();
        let code = |at: usize| &self.codes[rows[at.min(rows.len() - 1)] * dimension..][..dimension];
        let mut bounds = vec![Bounds::default(); rows.len()];
        fill_in_parallel(&mut bounds, dimension / 2, |first, bounds| {
            for (bound, at) in bounds.iter_mut().zip(first..) {
                let RowCode { scale, residue, reach } = self.rows[rows[at]];
                let product = integer_dot(code(at), &weights.integers, code(at + 4));
                let centre = weights.base + product as f32 * weights.step * scale;
                let error = residue + weights.miss * reach + ROUNDING;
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

    #[test]
    fn skipping_runs_never_loses_a_winner() -> Result<()> {
        let mut random = StdRng::seed_from_u64(8);
        for dimension in [2, 8, 96] {
            // A drifting picture with cuts and gaps, so that runs have every length and spread.
            let mut vector = vec![0.0f32; dimension];
            let stored = (0..3000).map(|_| {
                let (kept, drift) =
                    if random.random_bool(0.05) { (0.0, 1.0) } else { (1.0, random.random_range(0.0..0.4)) };
                vector.iter_mut().for_each(|it| *it = *it * kept + drift * random.random_range(-1.0..1.0));
                random.random_bool(0.98).then(|| vector.clone().into_iter().map(Some))
            });
            let stored =
                FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(stored, dimension as i32);
            let vectors = Vectors::new(&stored)?;
            let quantized = Quantized::new(&vectors, dimension)?;
            assert!(quantized.runs.len() < 1500);
            for (places, share) in [(1, 1.0), (10, 1.0), (100, 0.5), (3, 0.05)].repeat(10) {
                let rows: Vec<_> = (0..3000).filter(|_| random.random_bool(share)).collect();
                let near = (random.random_range(0..2900)..).find_map(|row| vectors.get(row)).unwrap();
                let query: Vec<_> = near.iter().map(|it| it + random.random_range(-0.5..0.5)).collect();
                let exact =
                    |row: &usize| Query::new(&query).measure(vectors.get(*row), Measure::Cosine).unwrap();
                let mut ranked: Vec<_> = rows.iter().filter(|row| !exact(row).is_nan()).collect();
                ranked.sort_by(|a, b| exact(b).total_cmp(&exact(a)));
                for mut contest in
                    [Contest::for_top(places), Contest::above(exact(ranked[places - 1]) as f32)]
                {
                    quantized.compete((&rows, 0), &query, &mut contest, |place| rows[place])?;
                    let survivors = contest.take_survivors().unwrap();
                    assert!(ranked[..places].iter().all(|&&row| survivors.contains(&(row as u32))));
                    assert!(survivors.len() < rows.len() / 2);
                }
            }
        }
        Ok(())
    }
}
