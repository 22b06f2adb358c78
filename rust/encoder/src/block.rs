//! The channels of a token, 32 at a time, and arithmetic on them.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x16};
use mmkg_kernels::PANEL_WIDTH;

pub const BLOCK: usize = PANEL_WIDTH;
pub const LANES: usize = BLOCK / 2;

/// Adding it leaves a small number, rounded, in the low bits.
pub const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// A block in registers.
pub type Pair<S> = [f32x16<S>; 2];

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Block(pub [f32; BLOCK]);

impl Block {
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> Pair<S> {
        load(simd, &self.0)
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, [low, high]: Pair<S>) {
        low.store_slice(&mut self.0[..LANES]);
        high.store_slice(&mut self.0[LANES..]);
    }
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32; BLOCK]) -> Pair<S> {
    [f32x16::from_slice(simd, &values[..LANES]), f32x16::from_slice(simd, &values[LANES..])]
}

/// Spreads each value evenly over all: a Walsh-Hadamard transform. Products grow by [`BLOCK`].
#[inline(always)]
pub fn spread<S: Simd>([mut low, mut high]: Pair<S>) -> Pair<S> {
    for _ in 1..BLOCK.ilog2() {
        (low, high) = (low + high).interleave(low - high);
    }
    [low + high, low - high]
}

/// Two to each power, to five digits. Powers stop at -100 and 100.
#[inline(always)]
pub fn exp2<S: Simd>(powers: f32x16<S>) -> f32x16<S> {
    let powers = powers.max(-100.0).min(100.0);
    let whole = powers + ROUNDER;
    let (rest, mut fraction) = (powers - (whole - ROUNDER), f32x16::splat(powers.simd, 0.009_570_1));
    for coefficient in [0.055_917_86, 0.240_247_45, 0.693_121_8, 0.999_999_3] {
        fraction = fraction.mul_add(rest, coefficient);
    }
    (fraction.bitcast::<u32x16<S>>() + (whole.bitcast::<u32x16<S>>() << 23)).bitcast()
}

/// GELU's usual form with `tanh`, written as a logistic function.
#[inline(always)]
pub fn gelu<S: Simd>(x: f32x16<S>) -> f32x16<S> {
    const SLOPE: f32 = -1.595_769 * std::f32::consts::LOG2_E;
    x / (exp2(x * (x * x).mul_add(0.044_715 * SLOPE, SLOPE)) + 1.0)
}
