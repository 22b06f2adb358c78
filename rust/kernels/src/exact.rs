//! Exact measures between two vectors.

use crate::Result;
use arrow::error::ArrowError;

use crate::vectorised;

/// Enough independent sums to keep the vector units busy. The order of additions is fixed, so
/// every processor gives the same bits.
const LANES: usize = 32;

/// What is computed of two vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The cosine of their angle.
    Cosine,
    /// Their dot product.
    Dot,
    /// The square of the distance between them.
    SquaredDistance,
}

#[inline(always)]
pub(crate) fn sum_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0f32; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    // Seeing what follows, the compiler would use narrow registers for all of it.
    let (sums, mut total) = (std::hint::black_box(sums), [0.0f32; 8]);
    for part in sums.as_chunks::<8>().0 {
        for lane in 0..8 {
            total[lane] += part[lane];
        }
    }
    a_rest.iter().zip(b_rest).fold(total.iter().sum(), |sum, (&a, &b)| sum + term(a, b))
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f64 {
    vectorised(
        #[inline(always)]
        || sum_of(a, b, |a, b| a * b),
    )
    .into()
}

fn wide_dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

/// Outside this range of squared lengths, `f32` products overflow or vanish.
fn is_tame(squared_length: f64) -> bool {
    (1e-24..1e24).contains(&squared_length)
}

/// A vector's length, at any magnitude.
pub(crate) fn length(vector: &[f32]) -> f64 {
    Some(dot(vector, vector))
        .filter(|&squared| is_tame(squared))
        .unwrap_or_else(|| wide_dot(vector, vector))
        .sqrt()
}

/// Asks for some memory that is about to be read.
#[inline]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(values)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has it, and it reads nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(values.as_ptr().cast::<i8>().add(offset)) };
    }
    let _ = values;
}

/// One side of many comparisons.
pub struct Query<'a> {
    vector: &'a [f32],
    length: f64,
}

impl<'a> Query<'a> {
    /// Measures the vector's length once.
    pub fn new(vector: &'a [f32]) -> Self {
        Self { vector, length: length(vector) }
    }

    /// The numbers in its vector.
    pub fn dimension(&self) -> usize {
        self.vector.len()
    }

    /// NaN stands for null: the measure of a null vector, or the cosine of a zero one.
    #[inline]
    pub fn measure(&self, other: Option<&[f32]>, measure: Measure) -> Result<f64> {
        let Some(other) = other else { return Ok(f64::NAN) };
        if other.len() != self.dimension() {
            return Err(ArrowError::InvalidArgumentError(format!(
                "cannot compare a vector of dimension {} with one of dimension {}",
                other.len(),
                self.dimension()
            )));
        }
        Ok(match measure {
            Measure::Dot => dot(self.vector, other),
            Measure::SquaredDistance => vectorised(
                #[inline(always)]
                || sum_of(self.vector, other, |a, b| (a - b) * (a - b)),
            )
            .into(),
            Measure::Cosine => {
                let other_length = length(other);
                let tame = is_tame(self.length * self.length) && is_tame(other_length * other_length);
                let product = if tame { dot(self.vector, other) } else { wide_dot(self.vector, other) };
                (product / (self.length * other_length)).clamp(-1.0, 1.0)
            }
        })
    }
}
