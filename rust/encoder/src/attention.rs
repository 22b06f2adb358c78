//! One head of attention.

use std::f32::consts::LOG2_E;
use std::ops::Range;

use fearless_simd::f32x16;
use fearless_simd::prelude::*;

use crate::Layer;
use crate::block::{BLOCK, Block, LANES, exp2, spread};
use crate::linear::Tile;

/// Tokens that ask together, so that they share each load of a key or value.
const ASKERS: usize = 4;

/// Room for a head's work. Its matrices are by block of channels, and then by token.
pub(crate) struct Head<S: Simd> {
    simd: S,
    blocks: usize,
    tokens: usize,
    queries: Vec<Block>,
    keys: Vec<Block>,
    values: Vec<Block>,
    /// One text's keys, by run of tokens and then by channel.
    turned: Vec<[f32x16<S>; BLOCK]>,
    /// By run of tokens, the attention that each asker pays to them.
    shares: Vec<[f32x16<S>; ASKERS]>,
}

impl<S: Simd> Head<S> {
    pub fn new(simd: S, blocks: usize, tokens: usize) -> Self {
        let [queries, keys, values] = [(); 3].map(|()| vec![Block::default(); blocks * tokens]);
        Self { simd, blocks, tokens, queries, keys, values, turned: vec![], shares: vec![] }
    }

    /// Writes what the head of this number makes of each token of each text, spread.
    #[inline(always)]
    pub fn run(
        &mut self,
        layer: &Layer,
        number: usize,
        input: &[Tile],
        texts: &[Range<usize>],
        out: &mut [Block],
    ) {
        for (linear, matrix) in [
            (&layer.query, &mut self.queries),
            (&layer.key, &mut self.keys),
            (&layer.value, &mut self.values),
        ] {
            for (block, column) in matrix.chunks_mut(self.tokens).enumerate() {
                linear.apply(self.simd, number * self.blocks + block, input, column);
            }
        }
        for text in texts {
            self.turn_keys(text);
            for first in text.clone().step_by(ASKERS) {
                // The text's last token stands in for any past its end.
                let askers = std::array::from_fn(|at| (first + at).min(text.end - 1));
                self.score(askers, text.len());
                let totals = self.exponentiate();
                self.average(askers, totals, text, out);
            }
        }
    }

    #[inline(always)]
    fn turn_keys(&mut self, text: &Range<usize>) {
        let (runs, zeros) = (text.len().div_ceil(LANES), f32x16::splat(self.simd, 0.0));
        self.turned.resize(runs * self.blocks, [zeros; BLOCK]);
        self.shares.resize(runs, [zeros; ASKERS]);
        for (block, column) in self.keys.chunks(self.tokens).enumerate() {
            for (token, key) in column[text.clone()].iter().enumerate() {
                for (turned, &value) in
                    self.turned[token / LANES * self.blocks + block].iter_mut().zip(&key.0)
                {
                    turned[token % LANES] = value;
                }
            }
        }
    }

    /// Sets the shares to their logarithms to base two, but for a constant.
    #[inline(always)]
    fn score(&mut self, askers: [usize; ASKERS], length: usize) {
        let (simd, scale) = (self.simd, LOG2_E / ((self.blocks * BLOCK) as f32).sqrt());
        for (run, (keys, shares)) in self.turned.chunks(self.blocks).zip(&mut self.shares).enumerate() {
            let mut sums = [f32x16::splat(simd, 0.0); ASKERS];
            for (keys, queries) in keys.iter().zip(self.queries.chunks(self.tokens)) {
                let queries = askers.map(|token| &queries[token].0);
                for channel in 0..BLOCK {
                    for asker in 0..ASKERS {
                        sums[asker] = keys[channel].mul_add(queries[asker][channel], sums[asker]);
                    }
                }
            }
            let is_present = f32x16::from_fn(simd, |at| at as f32).simd_lt((length - run * LANES) as f32);
            for asker in 0..ASKERS {
                shares[asker] = is_present.select(sums[asker] * scale, f32x16::splat(simd, f32::MIN));
            }
        }
    }

    /// Turns those into shares, and gives what each asker's add up to.
    #[inline(always)]
    fn exponentiate(&mut self) -> [f32; ASKERS] {
        let mut totals = [0.0; ASKERS];
        for asker in 0..ASKERS {
            let (mut highest, mut total) = (self.shares[0][asker], f32x16::splat(self.simd, 0.0));
            for shares in &self.shares {
                highest = highest.max(shares[asker]);
            }
            let highest = highest.reduce_max();
            for shares in &mut self.shares {
                shares[asker] = exp2(shares[asker] - highest);
                total += shares[asker];
            }
            totals[asker] = total.reduce_sum();
        }
        totals
    }

    #[inline(always)]
    fn average(
        &self,
        askers: [usize; ASKERS],
        totals: [f32; ASKERS],
        text: &Range<usize>,
        out: &mut [Block],
    ) {
        for (values, out) in self.values.chunks(self.tokens).zip(out.chunks_mut(self.tokens)) {
            let mut sums = [[f32x16::splat(self.simd, 0.0); 2]; ASKERS];
            for (values, shares) in values[text.clone()].chunks(LANES).zip(&self.shares) {
                for (token, value) in values.iter().enumerate() {
                    let [low, high] = value.load(self.simd);
                    for asker in 0..ASKERS {
                        let share = shares[asker][token % LANES];
                        sums[asker] =
                            [low.mul_add(share, sums[asker][0]), high.mul_add(share, sums[asker][1])];
                    }
                }
            }
            for asker in 0..ASKERS {
                let ([low, high], factor) = (sums[asker], 1.0 / totals[asker]);
                out[askers[asker]].store(spread([low * factor, high * factor]));
            }
        }
    }
}
