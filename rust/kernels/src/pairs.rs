//! Bounds on a measure of two stored vectors, from the distance between their codes.

use itertools::izip;

use crate::bounds::ROUNDING;
use crate::quantized::Factors;
use crate::{Bounds, Measure, Quantized, Result, Segment, fill_in_parallel, vectorised};

const LANES: usize = 16;

/// One vector of each pair: its segment, and its row among that segment's codes.
pub struct PairSide<'a> {
    /// The rows of all the pairs.
    pub segments: &'a [Segment<'a>],
    /// `None` for a vector that has no code.
    pub places: &'a [Option<(u32, u32)>],
}

/// What has been verified of a segment.
enum Stored<'a> {
    Sound(&'a Quantized, &'a [i8], Factors<&'a [f32]>),
    /// Every row has these bounds.
    Absent(Bounds),
}

/// One row, with all that turns its code back into numbers.
struct Code<'a> {
    numbers: &'a [i8],
    quantized: &'a Quantized,
    factors: Factors,
}

impl<'a> Stored<'a> {
    fn of(segment: &'a Segment) -> Self {
        if segment.quantized.is_all_null() {
            return Self::Absent(Bounds::NULL);
        }
        let rows: Vec<_> = segment.rows.iter().map(|row| (row - segment.origin) as u32).collect();
        let found = segment.quantized.read(&rows);
        found.map_or(Self::Absent(Bounds::UNKNOWN), |(matrix, factors)| {
            Self::Sound(&segment.quantized, matrix, factors)
        })
    }

    #[inline(always)]
    fn code(all: &[Self], place: Option<(u32, u32)>) -> std::result::Result<Code<'a>, Bounds> {
        let (segment, row) = place.ok_or(Bounds::UNKNOWN)?;
        match all[segment as usize] {
            Self::Absent(bounds) => Err(bounds),
            Self::Sound(quantized, matrix, factors) => {
                let (row, width) = (row as usize, quantized.dimension());
                Ok(Code { numbers: &matrix[row * width..][..width], quantized, factors: factors.at(row) })
            }
        }
    }
}

impl Code<'_> {
    /// Its numbers, mean and spread, `N` at a time from `start` on.
    #[inline(always)]
    fn chunks<const N: usize>(&self, start: usize) -> impl Iterator<Item = (&[i8; N], &[f32; N], &[f32; N])> {
        let Quantized { mean, spread, .. } = self.quantized;
        izip!(self.numbers[start..].as_chunks().0, mean[start..].as_chunks().0, spread[start..].as_chunks().0)
    }

    /// The squared differences from `start` on, as far as they fill `N` lanes.
    #[inline(always)]
    fn squares<const N: usize>(&self, other: &Self, start: usize) -> [f32; N] {
        let (mut sums, scales) = ([0.0; N], [self.factors.scale, other.factors.scale]);
        let is_one_part = std::ptr::eq(self.quantized, other.quantized);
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
        sums
    }

    #[inline(always)]
    fn bounds(&self, other: &Self, measure: Measure) -> Bounds {
        if self.numbers.len() != other.numbers.len() {
            return Bounds::UNKNOWN;
        }
        // Seeing what follows, the compiler would use narrow registers for all of it.
        let sums = std::hint::black_box(self.squares::<LANES>(other, 0));
        let quarters: [f32; 4] =
            std::array::from_fn(|at| (sums[at] + sums[at + 4]) + (sums[at + 8] + sums[at + 12]));
        let [rest] = self.squares(other, self.numbers.len() / LANES * LANES);
        let distance = quarters.into_iter().fold(rest, |sum, it| sum + it).sqrt();
        let error = self.factors.residue + other.factors.residue;
        let (near, far) = ((distance - error).clamp(0.0, 2.0), distance + error);
        Bounds { low: 1.0 - far * far / 2.0 - ROUNDING, high: 1.0 - near * near / 2.0 + ROUNDING }
            .of_measure(measure, [self.factors.length, other.factors.length])
    }
}

/// The bounds of each pair's measure.
pub fn bound_pairs(sides: [PairSide; 2], measure: Measure) -> Result<Vec<Bounds>> {
    let stored = sides.each_ref().map(|side| Vec::from_iter(side.segments.iter().map(Stored::of)));
    let width = sides[0].segments.first().map_or(0, |segment| segment.quantized.dimension());
    let mut bounds = vec![Bounds::UNKNOWN; sides[0].places.len()];
    fill_in_parallel(&mut bounds, 2 * width, |first, bounds| {
        vectorised(
            #[inline(always)]
            || {
                for (out, &a, &b) in izip!(bounds, &sides[0].places[first..], &sides[1].places[first..]) {
                    *out = match (Stored::code(&stored[0], a), Stored::code(&stored[1], b)) {
                        (Ok(a), Ok(b)) => a.bounds(&b, measure),
                        (Err(bounds), _) | (_, Err(bounds)) => bounds,
                    };
                }
            },
        );
        Ok(())
    })?;
    Ok(bounds)
}
