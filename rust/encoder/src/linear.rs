//! A linear layer in one-byte numbers.
//!
//! A few channels and tokens of a trained transformer are hundreds of times larger than the rest, and
//! plain rounding would lose the rest. So each token has its own step, and each block of its channels is
//! first spread, as the weights' are too. Neither needs calibration data.

use arrow::buffer::{Buffer, ScalarBuffer};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16};
use mmkg_kernels::{
    Buffers, LARGEST_WEIGHT, Storable, TILE_TOKENS, TileInputs, TileSums, input_offset, multiply_panel,
    pack_panel,
};

use crate::Parameters;
use crate::block::{BLOCK, Block, LANES, ROUNDER, load, spread};

/// Some tokens, rounded as a layer's inputs.
pub(crate) struct Tile {
    codes: Vec<TileInputs>,
    steps: [f32; TILE_TOKENS],
}

impl Tile {
    pub fn new(width: usize) -> Self {
        Self { codes: vec![Default::default(); width / BLOCK], steps: Default::default() }
    }

    /// Sets a token from its blocks, which have been spread.
    #[inline(always)]
    pub fn set<'a, S: Simd>(
        &mut self,
        simd: S,
        token: usize,
        blocks: impl Iterator<Item = &'a Block> + Clone,
    ) {
        let (step, offset) = (step_for(simd, blocks.clone(), i8::MAX), input_offset());
        self.steps[token] = step;
        for (codes, block) in self.codes.iter_mut().zip(blocks) {
            codes[token] = rounded(simd, block, step, offset);
        }
    }
}

#[inline(always)]
fn step_for<'a, S: Simd>(simd: S, blocks: impl Iterator<Item = &'a Block>, largest_code: i8) -> f32 {
    let mut largest = f32x16::splat(simd, 1e-20);
    for block in blocks {
        let [low, high] = block.load(simd);
        largest = low.abs().max(high.abs()).max(largest);
    }
    largest.reduce_max() / f32::from(largest_code)
}

#[inline(always)]
fn rounded<S: Simd>(simd: S, block: &Block, step: f32, offset: i32) -> [i8; BLOCK] {
    let ([low, high], shift) = (block.load(simd), ROUNDER + offset as f32);
    let (low, high) = (low.mul_add(1.0 / step, shift), high.mul_add(1.0 / step, shift));
    let (low, high) = low.bitcast::<i32x16<S>>().narrow(high.bitcast()).split();
    low.narrow(high).to_array()
}

pub(crate) struct Linear {
    /// A panel for each block of outputs.
    codes: ScalarBuffer<i8>,
    /// These three have a value for each output.
    sums: ScalarBuffer<i32>,
    steps: ScalarBuffer<f32>,
    bias: ScalarBuffer<f32>,
}

impl Linear {
    /// `None` unless its inputs and its outputs are whole blocks.
    pub fn new(Parameters { weight, bias }: Parameters) -> Option<Self> {
        let inputs = weight.len().checked_div(bias.len())?;
        let is_whole = |count: usize| count > 0 && count.is_multiple_of(BLOCK);
        (is_whole(inputs) && is_whole(bias.len()) && inputs * bias.len() == weight.len()).then_some(())?;
        let (mut rows, mut steps, mut blocks) = (vec![], vec![], vec![Block::default(); inputs / BLOCK]);
        dispatch!(Level::new(), simd => for row in weight.chunks(inputs) {
            for (block, values) in blocks.iter_mut().zip(row.as_chunks().0) {
                block.store(spread(load(simd, values)));
            }
            let step = step_for(simd, blocks.iter(), LARGEST_WEIGHT);
            for block in &blocks {
                rows.extend(rounded(simd, block, step, 0));
            }
            steps.push(step / BLOCK as f32);
        });
        let sums = rows.chunks(inputs).map(|row| row.iter().copied().map(i32::from).sum()).collect();
        let codes = Vec::from_iter(rows.chunks(BLOCK * inputs).map(pack_panel)).concat();
        Some(Self { codes: codes.into(), sums, steps: steps.into(), bias: bias.into() })
    }

    pub fn inputs(&self) -> usize {
        self.codes.len() / self.outputs()
    }

    pub fn outputs(&self) -> usize {
        self.bias.len()
    }

    /// Writes one block of its outputs, for as many of the tiles' tokens as `out` holds.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, block: usize, tiles: &[Tile], out: &mut [Block]) {
        let panel_bytes = tiles[0].codes.len() * BLOCK * BLOCK;
        let (panel, mut sums) = (&self.codes[block * panel_bytes..][..panel_bytes], TileSums::default());
        for (tile, out) in tiles.iter().zip(out.chunks_mut(TILE_TOKENS)) {
            multiply_panel(panel, &tile.codes, out.len(), &mut sums);
            for half in [0..LANES, LANES..BLOCK] {
                let outputs = block * BLOCK + half.start..block * BLOCK + half.end;
                let excess = i32x16::from_slice(simd, &self.sums[outputs.clone()]) * input_offset();
                let steps = f32x16::from_slice(simd, &self.steps[outputs.clone()]);
                let bias = f32x16::from_slice(simd, &self.bias[outputs]);
                for ((out, sums), &step) in out.iter_mut().zip(&sums).zip(&tile.steps) {
                    let whole: f32x16<S> =
                        (i32x16::from_slice(simd, &sums[half.clone()]) - excess).to_float();
                    whole.mul_add(steps * step, bias).store_slice(&mut out.0[half.clone()]);
                }
            }
        }
    }
}

impl Storable for Linear {
    fn buffers(&self) -> Vec<Buffer> {
        [self.codes.inner(), self.sums.inner(), self.steps.inner(), self.bias.inner()]
            .map(Clone::clone)
            .into()
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let (codes, sums) = (buffers.verified()?, buffers.verified()?);
        Some(Self { codes, sums, steps: buffers.verified()?, bias: buffers.verified()? })
    }
}
