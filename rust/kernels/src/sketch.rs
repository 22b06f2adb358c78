//! A vector's place along the principal axes, which rules most rows out for a query near the data.
//!
//! With `P` the axes and `y` a centred vector, `q·y = Pq·Py + q'·y'`, where `'` is the part off the
//! axes. That last term is at most `|q'||y'|`. A block holds 63 numbers of `Py` and then `|y'|`, so one
//! product with a line of 64 bytes bounds a cosine from above. A second block goes on from the first.

use arrow::buffer::{Buffer, ScalarBuffer};

use crate::axes::{principal_axes, row_products};
use crate::bounds::ROUNDING;
use crate::exact::{dot, length};
use crate::products::{Codes, LINE, Products, Rounded, round, step_for};
use crate::{Buffers, Flat, Storable, fill_in_parallel, vectorised};

const BLOCKS: usize = 2;
const BLOCK_AXES: usize = LINE - 1;
/// With fewer, the codes themselves are read about as quickly.
const FEWEST_ROWS: usize = 2048;
const FEWEST_DIMENSIONS: usize = 4 * LINE;
const SAMPLE_ROWS: std::ops::RangeInclusive<usize> = 512..=2048;
const PROJECTED_ROWS: usize = 48;
/// A query with more of its squared length off the first block's axes would rule out too few rows.
const MOST_OFF_AXES: f32 = 0.5;

#[derive(Debug)]
struct Block {
    axes: Flat<f32>,
    /// What one unit of a code stands for, at each place.
    steps: ScalarBuffer<f32>,
    /// The longest that a row's rounding error is, and its code.
    worst: [f32; 2],
    codes: Flat<i8>,
}

/// The blocks of some rows, or none.
#[derive(Debug, Default)]
pub(crate) struct Sketch(Vec<Block>);

/// A query, in the form that a sketch is multiplied by.
pub(crate) struct SketchQuery<'a> {
    blocks: Vec<(&'a Block, Rounded)>,
    /// For each block, what is added to the products to make an upper bound.
    bases: Vec<f32>,
}

/// Copies a block's share of `along` to `line`, and ends it with the length that is still left.
fn fill_line(line: &mut [f32], along: &[f32], squared_left: &mut f32) {
    line[..BLOCK_AXES].copy_from_slice(along);
    *squared_left -= dot(along, along) as f32;
    line[BLOCK_AXES] = (squared_left.max(0.0) + ROUNDING).sqrt();
}

impl Sketch {
    pub fn bytes_for(rows: usize, dimension: usize) -> usize {
        let has_blocks = rows >= FEWEST_ROWS && dimension >= FEWEST_DIMENSIONS;
        usize::from(has_blocks) * BLOCKS * LINE * (rows + dimension * size_of::<f32>())
    }

    /// `centred(row, out)` writes a row's direction less `mean`. `present` are the rows that have one.
    pub fn new(
        rows: usize,
        present: &[usize],
        mean: &[f32],
        centred: impl Fn(usize, &mut [f32]) + Sync,
    ) -> crate::Result<Self> {
        let width = mean.len();
        if Self::bytes_for(present.len(), width) == 0 {
            return Ok(Self::default());
        }
        let read = |rows: &mut dyn ExactSizeIterator<Item = usize>| {
            let mut vectors = vec![0.0; rows.len() * width];
            rows.zip(vectors.chunks_mut(width)).for_each(|(row, out)| centred(row, out));
            vectors
        };
        let size = (present.len() / 16).clamp(*SAMPLE_ROWS.start(), *SAMPLE_ROWS.end());
        let sample = read(&mut (0..size).map(|at| present[at * present.len() / size]));
        let axes = principal_axes(&sample, mean, BLOCKS * BLOCK_AXES);

        let mut lines = vec![[[0.0; LINE]; BLOCKS]; rows];
        fill_in_parallel(&mut lines, width, |first, lines| {
            for (lines, first) in lines.chunks_mut(PROJECTED_ROWS).zip((first..).step_by(PROJECTED_ROWS)) {
                let vectors = read(&mut (first..first + lines.len()));
                let along = row_products(&vectors, &axes, width);
                let along = along.chunks(BLOCKS * BLOCK_AXES);
                for (lines, vector, along) in itertools::izip!(lines, vectors.chunks(width), along) {
                    let mut left = dot(vector, vector) as f32;
                    for (line, along) in lines.iter_mut().zip(along.chunks(BLOCK_AXES)) {
                        fill_line(line, along, &mut left);
                    }
                }
            }
            Ok(())
        })?;
        let block = |(at, axes): (usize, &[f32])| {
            vectorised(
                #[inline(always)]
                || Block::new(axes, lines.iter().map(|lines| lines[at])),
            )
        };
        Ok(Self(axes.chunks(BLOCK_AXES * width).enumerate().map(block).collect()))
    }

    /// `None` unless the sketch is of use for this unit vector, whose product with the mean is `base`.
    pub fn query(&self, unit: &[f32], mut base: f32) -> Option<SketchQuery<'_>> {
        let (mut query, mut left) = (SketchQuery { blocks: vec![], bases: vec![] }, 1.0);
        for block in &self.0 {
            let axes = block.axes.get(0..block.axes.count())?.chunks(unit.len());
            let mut line = [0.0; LINE];
            fill_line(&mut line, &Vec::from_iter(axes.map(|axis| dot(axis, unit) as f32)), &mut left);
            if left > MOST_OFF_AXES {
                return None;
            }
            let [error, reach] = block.worst;
            base += length(&line) as f32 * error + ROUNDING;
            line.iter_mut().zip(&block.steps).for_each(|(weight, step)| *weight *= step);
            let rounded = Rounded::take_from(&mut line);
            query.blocks.push((block, rounded));
            base += length(&line) as f32 * reach;
            query.bases.push(base);
        }
        (!self.0.is_empty()).then_some(query)
    }
}

impl Block {
    #[inline(always)]
    fn new(axes: &[f32], lines: impl ExactSizeIterator<Item = [f32; LINE]> + Clone) -> Self {
        let widen =
            |most: [f32; LINE], line: [f32; LINE]| std::array::from_fn(|at| most[at].max(line[at].abs()));
        let steps = lines.clone().fold([0.0; LINE], widen).map(|most| step_for(&[most]));
        let (mut codes, mut worst) = (vec![0; lines.len() * LINE], [0.0f32; 2]);
        for (line, code) in lines.zip(codes.chunks_mut(LINE)) {
            let mut lost: [_; LINE] = std::array::from_fn(|at| line[at] / steps[at]);
            round(&mut lost, 1.0, code);
            let error: [_; LINE] = std::array::from_fn(|at| lost[at] * steps[at]);
            let code: [_; LINE] = std::array::from_fn(|at| f32::from(code[at]));
            worst = [worst[0].max(length(&error) as f32), worst[1].max(length(&code) as f32)];
        }
        Self { axes: axes.to_vec().into(), steps: steps.to_vec().into(), worst, codes: Flat::aligned(&codes) }
    }
}

impl SketchQuery<'_> {
    /// The most that each row's cosine can be, by the first block. `None` if it is damaged.
    #[inline(always)]
    pub fn ceilings(&self, rows: &[u32], products: &mut Products) -> Option<Vec<f32>> {
        let ((block, weights), base) = (&self.blocks[0], self.bases[0]);
        products.compute(Codes { matrix: block.codes.with_rows(rows, LINE)?, width: LINE, rows }, &[weights]);
        Some(products.of(0).iter().map(|&product| base + product as f32 * weights.step).collect())
    }

    /// Lowers those ceilings by the second block, unless it is damaged.
    #[inline(always)]
    pub fn lower(&self, rows: &[u32], ceilings: &mut [f32], products: &mut Products) -> Option<()> {
        let [(first, first_weights), (block, weights)] = &self.blocks[..] else { return None };
        let (earlier, matrix) = (first.codes.with_rows(rows, LINE)?, block.codes.with_rows(rows, LINE)?);
        products.compute(Codes { matrix, width: LINE, rows }, &[weights]);
        // The first block's term for the rest gives way to the second's.
        let rest = f32::from(first_weights.at(BLOCK_AXES)) * first_weights.step;
        for (ceiling, &row, &product) in itertools::izip!(ceilings, rows, products.of(0)) {
            let replaced = rest * f32::from(earlier[row as usize * LINE + BLOCK_AXES]);
            *ceiling += self.bases[1] - self.bases[0] + product as f32 * weights.step - replaced;
        }
        Some(())
    }
}

impl Storable for Sketch {
    fn buffers(&self) -> Vec<Buffer> {
        let of_block = |block: &Block| {
            let worst = Buffer::from_slice_ref(block.worst);
            [block.axes.buffer(), block.steps.inner().clone(), worst, block.codes.buffer()]
        };
        [Buffer::from_vec(vec![self.0.len() as u64])]
            .into_iter()
            .chain(self.0.iter().flat_map(of_block))
            .collect()
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let [blocks] = buffers.numbers()?;
        let block = |_| {
            Some(Block {
                axes: buffers.lazy()?,
                steps: buffers.verified()?,
                worst: buffers.verified::<f32>()?[..].try_into().ok()?,
                codes: buffers.lazy()?,
            })
        };
        (0..blocks).map(block).collect::<Option<_>>().map(Self)
    }
}
