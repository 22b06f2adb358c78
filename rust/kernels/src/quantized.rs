//! Vectors at one byte a number, which bound a cosine at a quarter of the memory traffic.
//!
//! A unit vector is stored as `x = mean + spread * scale * code + residue`, with a mean and spread
//! for each dimension and a scale for each row. For a unit query `q`, the residue moves the cosine
//! by at most its own length (Cauchy-Schwarz), which is measured and stored. So the bounds always
//! hold, and an exact re-check of the rows that they cannot rule out gives the exact answer.

use std::borrow::Cow;

use arrow::buffer::{Buffer, ScalarBuffer};
use itertools::{Itertools, izip};

use crate::bounds::{ROUNDING, to_unit};
use crate::chunks::are_consecutive;
use crate::exact::{dot, sum_of};
use crate::products::{LINE, Rounded, round, step_for};
use crate::sketch::Sketch;
use crate::{Bounds, Buffers, Direction, Flat, Result, Storable, fill_in_parallel, vectorised};

const SAMPLE_ROWS: usize = 512;

/// Writes a row's direction and gives its length, if it has a direction.
type Directions<'a> = dyn Fn(usize, &mut [f32]) -> Option<f32> + Sync + 'a;

/// A query, in the form that codes are multiplied by.
pub(crate) struct Weights {
    /// Its product with the mean.
    pub base: f32,
    /// It is about the first of these, and very nearly their sum.
    pub terms: [Rounded; 2],
    /// The length of what the first term misses, and of what both do.
    pub misses: [f32; 2],
}

/// The numbers that go with each row's code. They are stored a column at a time.
#[derive(Clone, Copy)]
pub(crate) struct Factors<T = f32> {
    /// NaN for a row with no direction.
    pub scale: T,
    pub residue: T,
    /// The length of `scale * code`, which multiplies what a query's rounding misses.
    pub reach: T,
    /// The vector's own. NaN if it is null.
    pub length: T,
}

impl<T> Factors<T> {
    fn from_array([scale, residue, reach, length]: [T; 4]) -> Self {
        Self { scale, residue, reach, length }
    }
}

impl Factors<Cow<'_, [f32]>> {
    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = Factors> {
        let all = izip!(&self.scale[..], &self.residue[..], &self.reach[..]);
        all.map(|(&scale, &residue, &reach)| Factors { scale, residue, reach, length: 1.0 })
    }
}

impl<'a> Factors<&'a [f32]> {
    /// What bounds the cosines of some rows, side by side.
    #[inline(always)]
    pub fn of_rows(&self, rows: &[u32]) -> Factors<Cow<'a, [f32]>> {
        let first = rows.first().filter(|_| are_consecutive(rows));
        let own = |all: &'a [f32]| match first {
            Some(&first) => Cow::Borrowed(&all[first as usize..][..rows.len()]),
            None => rows.iter().map(|&row| all[row as usize]).collect(),
        };
        Factors::from_array([own(self.scale), own(self.residue), own(self.reach), Cow::default()])
    }

    #[inline(always)]
    pub fn at(&self, row: usize) -> Factors {
        Factors::from_array([self.scale[row], self.residue[row], self.reach[row], self.length[row]])
    }
}

impl Factors {
    /// The bounds of the cosine, from the code's product with a query whose rounding misses so much.
    #[inline(always)]
    pub fn cosine(self, base: f32, product: f32, miss: f32) -> Bounds {
        let (centre, error) = (base + product * self.scale, self.residue + miss * self.reach + ROUNDING);
        Bounds { low: centre - error, high: centre + error }
    }
}

/// The codes of some consecutive rows.
#[derive(Debug)]
pub struct Quantized {
    pub(crate) mean: ScalarBuffer<f32>,
    pub(crate) spread: ScalarBuffer<f32>,
    /// As in [`Factors`].
    factors: [Flat<f32>; 4],
    codes: Flat<i8>,
    pub(crate) sketch: Sketch,
}

impl Quantized {
    /// Past this, a product could overflow.
    pub const MOST_DIMENSIONS: usize = 1 << 16;

    /// The memory that the codes of so many vectors would hold.
    pub fn bytes_for(rows: usize, dimension: usize) -> usize {
        rows * (dimension + size_of::<Factors>()) + 8 * dimension + Sketch::bytes_for(rows, dimension)
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        Self::bytes_for(self.factors[0].count(), self.dimension())
    }

    pub(crate) fn dimension(&self) -> usize {
        self.mean.len()
    }

    /// Whether no row has a vector, so that nothing is stored.
    pub(crate) fn is_all_null(&self) -> bool {
        self.factors[0].count() == 0
    }

    /// `vector(row)` gives each of the vectors, unless it is null.
    pub fn new<V: AsRef<[f32]>>(
        rows: usize,
        vector: impl Fn(usize) -> Option<V> + Sync,
        dimension: usize,
    ) -> Result<Self> {
        let direction = |row, out: &mut [f32]| {
            vectorised(
                #[inline(always)]
                || to_unit(vector(row)?.as_ref(), out),
            )
        };
        Self::of_directions(
            &Vec::from_iter((0..rows).map(|row| vector(row).is_some())),
            &direction,
            dimension,
        )
    }

    fn of_directions(is_valid: &[bool], direction: &Directions, dimension: usize) -> Result<Self> {
        let is_valid = if is_valid.contains(&true) { is_valid } else { &[] };
        let (mean, spread) = moments(is_valid, direction, dimension);
        let centred = |row: usize, out: &mut [f32]| {
            let length = direction(row, out);
            match length {
                Some(_) => out.iter_mut().zip(&mean).for_each(|(out, mean)| *out -= mean),
                None => out.fill(0.0),
            }
            length
        };
        let mut codes = vec![0; is_valid.len() * dimension + LINE];
        let mut factors =
            Vec::from_iter(is_valid.iter().map(|&it| [f32::NAN, 0.0, 0.0, if it { 0.0 } else { f32::NAN }]));
        let mut slots: Vec<_> = codes.chunks_mut(dimension).zip(&mut factors).collect();
        fill_in_parallel(&mut slots, dimension, |first, slots| {
            let mut vector = vec![0.0; dimension];
            for (row, (code, factors)) in (first..).zip(slots) {
                vectorised(
                    #[inline(always)]
                    || {
                        if let Some(length) = centred(row, &mut vector) {
                            **factors = encode(&mut vector, length, &spread, code);
                        }
                    },
                );
            }
            Ok(())
        })?;
        let present: Vec<_> = (0..factors.len()).filter(|&row| !factors[row][0].is_nan()).collect();
        Ok(Self {
            sketch: Sketch::new(is_valid.len(), &present, &mean, |row, out| _ = centred(row, out))?,
            factors: std::array::from_fn(|column| factors.iter().map(|row| row[column]).collect()),
            codes: Flat::aligned(&codes),
            mean: mean.into(),
            spread: spread.into(),
        })
    }

    pub(crate) fn weights(&self, query: &Direction) -> Weights {
        vectorised(
            #[inline(always)]
            || {
                let (terms, misses) =
                    Rounded::terms(query.unit.iter().zip(&self.spread[..]).map(|(a, b)| a * b).collect());
                Weights { base: dot(&query.unit, &self.mean) as f32, terms, misses }
            },
        )
    }

    /// What is stored of some rows, or `None` if any of it is damaged.
    #[inline(always)]
    pub(crate) fn read(&self, rows: &[u32]) -> Option<(&[i8], Factors<&[f32]>)> {
        let [scale, residue, reach, length] = &self.factors;
        let factors = Factors {
            scale: scale.with_rows(rows, 1)?,
            residue: residue.with_rows(rows, 1)?,
            reach: reach.with_rows(rows, 1)?,
            length: length.with_rows(rows, 1)?,
        };
        Some((self.codes.with_rows(rows, self.dimension())?, factors))
    }
}

impl Storable for Quantized {
    fn buffers(&self) -> Vec<Buffer> {
        let moments = [&self.mean, &self.spread].map(|it| it.inner().clone());
        let factors = self.factors.iter().map(Flat::buffer);
        moments.into_iter().chain(self.sketch.buffers()).chain(factors).chain([self.codes.buffer()]).collect()
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        Some(Self {
            mean: buffers.verified()?,
            spread: buffers.verified()?,
            sketch: Sketch::from_buffers(buffers)?,
            factors: [buffers.lazy()?, buffers.lazy()?, buffers.lazy()?, buffers.lazy()?],
            codes: buffers.lazy()?,
        })
    }
}

/// Each dimension's mean and spread, from a sample. They only tighten the bounds.
fn moments(is_valid: &[bool], direction: &Directions, dimension: usize) -> (Vec<f32>, Vec<f32>) {
    let [mut sums, mut squares, mut unit] = [(); 3].map(|()| vec![0.0; dimension]);
    let (present, mut count) = (is_valid.iter().positions(|&it| it).collect_vec(), 0.0f32);
    for &row in present.iter().step_by(present.len() / SAMPLE_ROWS + 1) {
        if direction(row, &mut unit).is_some() {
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

/// Writes the code of a centred vector, and gives its [`Factors`].
#[inline(always)]
fn encode(vector: &mut [f32], length: f32, spread: &[f32], code: &mut [i8]) -> [f32; 4] {
    vector.iter_mut().zip(spread).for_each(|(value, spread)| *value /= spread);
    let scale = step_for(vector);
    round(vector, scale, code);
    let residue = sum_of(vector, spread, |lost, spread| (lost * spread).powi(2)).sqrt();
    let squared_code: i32 = code.iter().map(|&number| i32::from(number).pow(2)).sum();
    [scale, residue, (squared_code as f32).sqrt() * scale, length]
}
