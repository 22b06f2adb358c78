//! Vectors at one byte a number, which bound a cosine at a quarter of the memory traffic.
//!
//! A unit vector is stored as `x = mean + spread * scale * code + residue`, with a mean and spread
//! for each dimension and a scale for each row. For a unit query `q`, the residue moves the cosine
//! by at most its own length (Cauchy-Schwarz), which is measured and stored. So the bounds always
//! hold, and an exact re-check of the rows that they cannot rule out gives the exact answer.

use arrow::buffer::{Buffer, ScalarBuffer};
use itertools::izip;

use crate::bounds::{ROUNDING, to_unit};
use crate::exact::{dot, sum_of};
use crate::products::{Codes, LINE, Rounded, round, step_for};
use crate::sketch::Sketch;
use crate::{
    Bounds, Buffers, Direction, Flat, Measure, Result, Storable, Vectors, fill_in_parallel, vectorised,
};

const SAMPLE_ROWS: usize = 512;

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

impl Factors<&[f32]> {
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
    mean: ScalarBuffer<f32>,
    spread: ScalarBuffer<f32>,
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

    /// The vectors of some consecutive arrays, which need not be copied into one.
    pub fn new(chunks: &[Vectors], dimension: usize) -> Result<Self> {
        let mut vectors: Vec<_> =
            chunks.iter().flat_map(|it| (0..it.count()).map(|row| it.get(row))).collect();
        if vectors.iter().all(Option::is_none) {
            vectors.clear();
        }
        let (mean, spread) = moments(&vectors, dimension);
        let centred = |row: usize, out: &mut [f32]| {
            let length = vectors[row].and_then(|vector| to_unit(vector, out));
            out.iter_mut().zip(&mean).for_each(|(out, mean)| *out = length.map_or(0.0, |_| *out - mean));
            length
        };
        let mut codes = vec![0; vectors.len() * dimension + LINE];
        let mut factors =
            Vec::from_iter(vectors.iter().map(|it| [f32::NAN, 0.0, 0.0, it.map_or(f32::NAN, |_| 0.0)]));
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
            sketch: Sketch::new(vectors.len(), &present, &mean, |row, out| _ = centred(row, out))?,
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
    pub(crate) fn read<'a>(&'a self, rows: &'a [u32]) -> Option<(Codes<'a>, Factors<&'a [f32]>)> {
        let [scale, residue, reach, length] = &self.factors;
        let factors = Factors {
            scale: scale.with_rows(rows, 1)?,
            residue: residue.with_rows(rows, 1)?,
            reach: reach.with_rows(rows, 1)?,
            length: length.with_rows(rows, 1)?,
        };
        let width = self.dimension();
        Some((Codes { matrix: self.codes.with_rows(rows, width)?, width, rows }, factors))
    }

    /// Bounds a measure of two stored vectors, by the distance between their codes.
    pub fn bounds_between(sides: [(&Self, u32); 2], measure: Measure) -> Bounds {
        let [(a, a_row), (b, b_row)] = sides.map(|(quantized, row)| (quantized, [row]));
        if a.is_all_null() || b.is_all_null() {
            return Bounds::NULL;
        }
        let (Some(a), Some(b)) = (a.decoder(&a_row), b.decoder(&b_row)) else { return Bounds::UNKNOWN };
        if a.code.len() != b.code.len() {
            return Bounds::UNKNOWN;
        }
        let distance = vectorised(
            #[inline(always)]
            || a.distance(&b),
        );
        let error = a.factors.residue + b.factors.residue;
        let (near, far) = ((distance - error).clamp(0.0, 2.0), distance + error);
        Bounds { low: 1.0 - far * far / 2.0 - ROUNDING, high: 1.0 - near * near / 2.0 + ROUNDING }
            .of_measure(measure, [a.factors.length, b.factors.length])
    }

    #[inline(always)]
    fn decoder<'a>(&'a self, row: &'a [u32; 1]) -> Option<Decoder<'a>> {
        let ((codes, factors), row) = (self.read(row)?, row[0] as usize);
        let code = &codes.matrix[row * codes.width..][..codes.width];
        Some(Decoder { code, mean: &self.mean, spread: &self.spread, factors: factors.at(row) })
    }
}

/// One row, with all that turns its code back into numbers.
struct Decoder<'a> {
    code: &'a [i8],
    mean: &'a [f32],
    spread: &'a [f32],
    factors: Factors,
}

impl Decoder<'_> {
    /// Its code, mean and spread, `N` numbers at a time from `start` on.
    #[inline(always)]
    fn chunks<const N: usize>(&self, start: usize) -> impl Iterator<Item = (&[i8; N], &[f32; N], &[f32; N])> {
        izip!(
            self.code[start..].as_chunks().0,
            self.mean[start..].as_chunks().0,
            self.spread[start..].as_chunks().0
        )
    }

    /// The squared differences from `start` on, as far as they fill `N` lanes.
    #[inline(always)]
    fn squares<const N: usize>(&self, other: &Self, start: usize) -> f32 {
        let (mut sums, scales) = ([0.0; N], [self.factors.scale, other.factors.scale]);
        let is_one_part = std::ptr::eq(self.mean, other.mean);
        for ((a, a_mean, a_spread), (b, b_mean, b_spread)) in
            self.chunks::<N>(start).zip(other.chunks::<N>(start))
        {
            for at in 0..N {
                let (a, b) = (scales[0] * f32::from(a[at]), scales[1] * f32::from(b[at]));
                let difference = match is_one_part {
                    true => a_spread[at] * (a - b),
                    false => a_mean[at] + a_spread[at] * a - b_mean[at] - b_spread[at] * b,
                };
                sums[at] += difference * difference;
            }
        }
        std::hint::black_box(sums).into_iter().sum()
    }

    #[inline(always)]
    fn distance(&self, other: &Self) -> f32 {
        (self.squares::<16>(other, 0) + self.squares::<1>(other, self.code.len() / 16 * 16)).sqrt()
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
fn moments(vectors: &[Option<&[f32]>], dimension: usize) -> (Vec<f32>, Vec<f32>) {
    let [mut sums, mut squares, mut unit] = [(); 3].map(|()| vec![0.0; dimension]);
    let (present, mut count) = (Vec::from_iter(vectors.iter().flatten()), 0.0f32);
    for vector in present.iter().step_by(present.len() / SAMPLE_ROWS + 1) {
        if to_unit(vector, &mut unit).is_some() {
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
