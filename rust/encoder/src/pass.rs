//! Some texts on their way through the layers.
//!
//! Steps of two kinds take turns. One shares the outputs of a linear layer among the threads, so that each
//! reads its own weights. The other shares the tokens, to round them for the next linear layer.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use mmkg_kernels::{TILE_TOKENS, in_parallel};

use crate::attention::Head;
use crate::block::{BLOCK, Block, gelu, spread};
use crate::linear::{Linear, Tile};
use crate::{Encoder, Layer, Norm};

pub(crate) struct Pass<'a> {
    encoder: &'a Encoder,
    threads: usize,
    /// The tokens of each.
    texts: Vec<Range<usize>>,
    /// What the layers add to, by token and then by block of channels.
    stream: Vec<Block>,
    /// What the last step of the first kind gave, by block of channels and then by token.
    columns: Vec<Block>,
    /// The next inputs, of the stream's width and of the feed-forward network's.
    narrow: Vec<Tile>,
    wide: Vec<Tile>,
}

impl<'a> Pass<'a> {
    pub fn run(encoder: &'a Encoder, texts: &[&[f32]], threads: usize, vectors: &mut [f32]) {
        let mut pass = Self::new(encoder, texts, threads);
        for (number, layer) in encoder.layers.iter().enumerate() {
            pass.add_and_normalise(&layer.attention_norm);
            pass.attend(layer);
            if encoder.design.takes_last_token && number + 1 == encoder.layers.len() {
                pass.keep_last_tokens();
            }
            let (tokens, blocks) = (pass.tokens(), pass.blocks());
            round(&pass.columns[..blocks * tokens], tokens, &mut pass.narrow, threads);
            multiply(&layer.attention_out, &pass.narrow, &mut pass.columns, tokens, threads, false);
            pass.add_and_normalise(&layer.feed_norm);
            multiply(&layer.feed_in, &pass.narrow, &mut pass.columns, tokens, threads, true);
            round(&pass.columns[..layer.feed_in.outputs() / BLOCK * tokens], tokens, &mut pass.wide, threads);
            multiply(&layer.feed_out, &pass.wide, &mut pass.columns, tokens, threads, false);
        }
        pass.pool(vectors);
    }

    fn new(encoder: &'a Encoder, texts: &[&[f32]], threads: usize) -> Self {
        let (width, hidden) = (encoder.width(), encoder.layers[0].feed_in.outputs());
        let (mut stream, mut ranges) = (vec![], vec![]);
        for text in texts {
            let first = stream.len() * BLOCK / width;
            stream.extend(text.as_chunks().0.iter().copied().map(Block));
            ranges.push(first..first + text.len() / width);
        }
        let tokens = stream.len() * BLOCK / width;
        let tiles = |width| (0..tokens.div_ceil(TILE_TOKENS)).map(|_| Tile::new(width)).collect();
        let columns = vec![Block::default(); hidden.max(width) / BLOCK * tokens];
        Self { encoder, threads, texts: ranges, stream, columns, narrow: tiles(width), wide: tiles(hidden) }
    }

    fn blocks(&self) -> usize {
        self.encoder.width() / BLOCK
    }

    fn tokens(&self) -> usize {
        self.stream.len() / self.blocks()
    }

    /// Adds the columns to the stream, and rounds its norm as the next input.
    fn add_and_normalise(&mut self, norm: &Norm) {
        let (tokens, blocks, keeps_norms) = (self.tokens(), self.blocks(), self.encoder.design.keeps_norms);
        let tiles = self.stream.chunks_mut(TILE_TOKENS * blocks).zip(&mut self.narrow).enumerate();
        in_parallel(self.threads.min(tiles.len()), tiles, |(number, (stream, tile))| {
            let mut normed = vec![Block::default(); blocks];
            dispatch!(Level::new(), simd => for (at, token) in stream.chunks_mut(blocks).enumerate() {
                add(simd, token, self.columns[number * TILE_TOKENS + at..].iter().step_by(tokens));
                normed.copy_from_slice(token);
                norm.apply(simd, &mut normed);
                if keeps_norms {
                    token.copy_from_slice(&normed);
                }
                for block in &mut normed {
                    block.store(spread(block.load(simd)));
                }
                tile.set(simd, at, normed.iter());
            });
        });
    }

    fn attend(&mut self, layer: &Layer) {
        let (tokens, heads) = (self.tokens(), self.encoder.design.heads);
        let (head_blocks, share) = (self.blocks() / heads, heads.div_ceil(self.threads));
        let shares = self.columns[..heads * head_blocks * tokens].chunks_mut(share * head_blocks * tokens);
        in_parallel(self.threads, shares.enumerate(), |(number, columns)| {
            dispatch!(Level::new(), simd => {
                let mut head = Head::new(simd, head_blocks, tokens);
                for (at, out) in columns.chunks_mut(head_blocks * tokens).enumerate() {
                    head.run(layer, number * share + at, &self.narrow, &self.texts, out);
                }
            });
        });
    }

    /// No other token bears on the result after the last attention.
    fn keep_last_tokens(&mut self) {
        let (tokens, blocks) = (self.tokens(), self.blocks());
        let last = || self.texts.iter().map(|text| text.end - 1);
        self.stream = last().flat_map(|token| &self.stream[token * blocks..][..blocks]).copied().collect();
        self.columns =
            self.columns.chunks(tokens).flat_map(|column| last().map(|token| column[token])).collect();
        self.texts = (0..self.texts.len()).map(|text| text..text + 1).collect();
    }

    fn pool(mut self, vectors: &mut [f32]) {
        let (tokens, blocks) = (self.tokens(), self.blocks());
        for (text, vector) in self.texts.iter().zip(vectors.chunks_mut(blocks * BLOCK)) {
            dispatch!(Level::new(), simd => for at in text.clone() {
                let token = &mut self.stream[at * blocks..][..blocks];
                add(simd, token, self.columns[at..].iter().step_by(tokens));
                self.encoder.last_norm.apply(simd, token);
                for (sums, block) in vector.as_chunks_mut::<BLOCK>().0.iter_mut().zip(token) {
                    *sums = std::array::from_fn(|channel| sums[channel] + block.0[channel]);
                }
            });
        }
    }
}

#[inline(always)]
fn add<'a, S: Simd>(simd: S, token: &mut [Block], changes: impl Iterator<Item = &'a Block>) {
    for (block, change) in token.iter_mut().zip(changes) {
        let ([low, high], change) = (block.load(simd), change.load(simd));
        block.store([low + change[0], high + change[1]]);
    }
}

/// Rounds spread columns as the next input.
fn round(columns: &[Block], tokens: usize, tiles: &mut [Tile], threads: usize) {
    let tiles = (0..tokens).step_by(TILE_TOKENS).zip(tiles);
    in_parallel(threads.min(tiles.len()), tiles, |(first, tile)| {
        dispatch!(Level::new(), simd => for token in first..tokens.min(first + TILE_TOKENS) {
            tile.set(simd, token - first, columns[token..].iter().step_by(tokens));
        });
    });
}

/// Writes a layer's outputs as the first columns. If `activates`, they go through GELU and are spread.
fn multiply(
    linear: &Linear,
    input: &[Tile],
    columns: &mut [Block],
    tokens: usize,
    threads: usize,
    activates: bool,
) {
    let blocks = linear.outputs() / BLOCK;
    let share = blocks.div_ceil(threads);
    let shares = columns[..blocks * tokens].chunks_mut(share * tokens);
    in_parallel(threads, shares.enumerate(), |(number, columns)| {
        dispatch!(Level::new(), simd => for (at, column) in columns.chunks_mut(tokens).enumerate() {
            linear.apply(simd, number * share + at, input, column);
            if activates {
                for block in column {
                    let [low, high] = block.load(simd);
                    block.store(spread([gelu(low), gelu(high)]));
                }
            }
        });
    });
}
