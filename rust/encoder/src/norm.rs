//! Layer normalisation.

use arrow::buffer::{Buffer, ScalarBuffer};
use fearless_simd::f32x16;
use fearless_simd::prelude::*;
use mmkg_kernels::{Buffers, Storable};

use crate::Parameters;
use crate::block::{Block, load};

/// Gives a token's channels a mean of 0 and a variance of 1, and then scales and shifts each.
pub struct Norm {
    scales: ScalarBuffer<f32>,
    shifts: ScalarBuffer<f32>,
    epsilon: f32,
}

impl Norm {
    /// `epsilon` is added to the variance. `None` unless there is a weight for each bias.
    pub fn new(Parameters { weight, bias }: Parameters, epsilon: f32) -> Option<Self> {
        (weight.len() == bias.len()).then(|| Self { scales: weight.into(), shifts: bias.into(), epsilon })
    }

    pub(crate) fn width(&self) -> usize {
        self.scales.len()
    }

    #[inline(always)]
    pub(crate) fn apply<S: Simd>(&self, simd: S, token: &mut [Block]) {
        let ([mut sums, mut squares], width) = ([f32x16::splat(simd, 0.0); 2], self.width() as f32);
        for block in token.iter() {
            let [low, high] = block.load(simd);
            sums += low + high;
        }
        let mean = sums.reduce_sum() / width;
        for block in token.iter() {
            let [low, high] = block.load(simd);
            squares += (low - mean).mul_add(low - mean, (high - mean) * (high - mean));
        }
        let factor = 1.0 / (squares.reduce_sum() / width + self.epsilon).sqrt();
        let parameters = self.scales.as_chunks().0.iter().zip(self.shifts.as_chunks().0);
        for (block, (scales, shifts)) in token.iter_mut().zip(parameters) {
            let (mut values, scales, shifts) = (block.load(simd), load(simd, scales), load(simd, shifts));
            for half in 0..2 {
                values[half] = ((values[half] - mean) * factor).mul_add(scales[half], shifts[half]);
            }
            block.store(values);
        }
    }
}

impl Storable for Norm {
    fn buffers(&self) -> Vec<Buffer> {
        vec![self.scales.inner().clone(), self.shifts.inner().clone(), vec![self.epsilon].into()]
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let (scales, shifts) = (buffers.verified()?, buffers.verified()?);
        Some(Self { scales, shifts, epsilon: *buffers.verified::<f32>()?.first()? })
    }
}
