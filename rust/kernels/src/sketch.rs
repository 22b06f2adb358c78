//! A vector's place along the principal axes, which rules most rows out for a query near the data.
//!
//! With `P` the axes and `y` a centred vector, `q·y = Pq·Py + q'·y'`, where `'` is the part off the
//! axes. That last term is at most `|q'||y'|`. A block holds 62 numbers of `Py`, and `|y'|` before and
//! after them. So one product with 64 bytes bounds a cosine from above, or lowers the last block's bound.

use std::sync::OnceLock;

use arrow::buffer::{Buffer, ScalarBuffer};

use crate::axes::{principal_axes, row_products};
use crate::bounds::ROUNDING;
use crate::chunks::Chunk;
use crate::exact::{dot, length};
use crate::products::{
    Codes, LINE, Products, Rounded, STRIPE_BYTES, STRIPE_ROWS, Spread, interleave, round, step_for,
};
use crate::{Buffers, Flat, Storable, fill_in_parallel, vectorised};

pub(crate) const BLOCKS: usize = 3;
const BLOCK_AXES: usize = LINE - 2;
/// With fewer, the codes themselves are read about as quickly.
const FEWEST_ROWS: usize = 2048;
const FEWEST_DIMENSIONS: usize = 2 * BLOCKS * LINE;
const SAMPLE_ROWS: std::ops::RangeInclusive<usize> = 512..=2048;
const PROJECTED_ROWS: usize = 48;
/// The best rows must stand out along the first block's axes by this share of the doubt that the last block
/// leaves, or too few rows would be ruled out. A text among pictures reaches half of it.
const LEAST_SPAN: f32 = 0.65;
/// The first block is read for the rows in between too, so it serves rows this far apart at most.
const MOST_SPACING: usize = 8;

#[derive(Debug)]
struct Block {
    axes: Flat<f32>,
    /// What one unit of a code stands for, at each place.
    steps: ScalarBuffer<f32>,
    /// The longest that a row's rounding error is, and its code.
    worst: [f32; 2],
    /// The first block is read whole, in stripes, and the others a row here and there.
    codes: Flat<i8>,
}

/// The blocks of some rows, or none.
#[derive(Debug, Default)]
pub(crate) struct Sketch(Vec<Block>);

/// A query, in the form that one block is multiplied by.
struct BlockQuery {
    terms: [Rounded; 2],
    /// What is added to a product to make an upper bound.
    base: f32,
    /// About the greatest product that a row has along the block's axes, in units of a code.
    span: f32,
}

/// A query, in the form that a sketch is multiplied by.
pub(crate) struct SketchQuery<'a> {
    blocks: &'a [Block],
    unit: &'a [f32],
    /// Its squared length off the first block's axes.
    left: f32,
    /// For the first block.
    spread: Spread,
    later: OnceLock<Option<Vec<BlockQuery>>>,
}

/// Copies a block's share of `along` to `line`, and ends it with the length left before and after.
fn fill_line(line: &mut [f32], along: &[f32], squared_left: &mut f32) {
    let length = |squared: f32| (squared.max(0.0) + ROUNDING).sqrt();
    line[..BLOCK_AXES].copy_from_slice(along);
    line[BLOCK_AXES] = length(*squared_left);
    *squared_left -= dot(along, along) as f32;
    line[BLOCK_AXES + 1] = length(*squared_left);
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
                || Block::new(axes, lines.iter().map(|lines| lines[at]), at == 0),
            )
        };
        Ok(Self(axes.chunks(BLOCK_AXES * width).enumerate().map(block).collect()))
    }

    /// `None` unless the sketch is of use for this unit vector, whose product with the mean is `base`.
    pub fn query<'a>(&'a self, unit: &'a [f32], base: f32) -> Option<SketchQuery<'a>> {
        let (mut left, first) = (1.0, self.0.first()?);
        let BlockQuery { terms, base: own, span } = first.query(unit, &mut left, true)?;
        let spread = Spread::new(&terms, base + own);
        let doubt = left.max(0.0).sqrt() * self.0.last()?.steps[LINE - 1];
        (span >= LEAST_SPAN * doubt).then(|| SketchQuery {
            blocks: &self.0,
            unit,
            left,
            spread,
            later: OnceLock::new(),
        })
    }
}

impl Block {
    /// `None` if the axes are damaged. It takes the query's squared length along them from `left`.
    fn query(&self, unit: &[f32], left: &mut f32, is_first: bool) -> Option<BlockQuery> {
        let axes = self.axes.get(0..self.axes.count())?.chunks(unit.len());
        let mut line = [0.0; LINE];
        fill_line(&mut line, &Vec::from_iter(axes.map(|axis| dot(axis, unit) as f32)), left);
        // The earlier block's term for the rest gives way to this one's.
        line[BLOCK_AXES] *= if is_first { 0.0 } else { -1.0 };
        let weights: Vec<_> = line.iter().zip(&self.steps).map(|(a, b)| a * b).collect();
        let [error, reach] = self.worst;
        // A row's rounding is at most so long, and at most half a step at each place.
        let lost = (length(&line) as f32 * error).min(weights.iter().map(|it| it.abs() / 2.0).sum());
        let span = length(&weights[..BLOCK_AXES]) as f32;
        let (terms, [_, miss]) = vectorised(
            #[inline(always)]
            || Rounded::terms(weights),
        );
        Some(BlockQuery { terms, base: lost + miss * reach + ROUNDING, span })
    }

    #[inline(always)]
    fn new(axes: &[f32], lines: impl ExactSizeIterator<Item = [f32; LINE]> + Clone, is_first: bool) -> Self {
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
        Self {
            axes: axes.to_vec().into(),
            steps: steps.to_vec().into(),
            worst,
            codes: Flat::aligned(&if is_first { interleave(&codes) } else { codes }),
        }
    }
}

impl SketchQuery<'_> {
    /// Makes it ready for the later blocks, which one thread can do while others read the first.
    pub fn prepare(&self) {
        self.later();
    }

    fn later(&self) -> Option<&[BlockQuery]> {
        let mut left = self.left;
        let query = |block: &Block| block.query(self.unit, &mut left, false);
        self.later.get_or_init(|| self.blocks[1..].iter().map(query).collect()).as_deref()
    }

    /// The most that the cosine of each of a chunk's rows can be by the first block. `None` if it is
    /// damaged, or the rows are too far apart for it to be worth reading.
    #[inline(always)]
    pub fn ceilings(&self, chunk: &Chunk) -> Option<Vec<f32>> {
        let Chunk { rows, origin, is_known_consecutive, .. } = *chunk;
        let [first, last] = [rows.first()?, rows.last()?].map(|row| (row - origin) as usize / STRIPE_ROWS);
        ((last - first) * STRIPE_ROWS <= MOST_SPACING * rows.len()).then_some(())?;
        let stripes = self.blocks[0].codes.get(first * STRIPE_BYTES..(last + 1) * STRIPE_BYTES)?;
        let (mut all, origin) = (self.spread.times(stripes), origin + (first * STRIPE_ROWS) as u64);
        if rows[0] == origin && is_known_consecutive {
            all.truncate(rows.len());
            return Some(all);
        }
        Some(rows.iter().map(|row| all[(row - origin) as usize]).collect())
    }

    /// Lowers those ceilings by a later block, unless it is damaged.
    #[inline(always)]
    pub fn lower(
        &self,
        block: usize,
        rows: &[u32],
        ceilings: &mut [f32],
        products: &mut Products,
    ) -> Option<()> {
        let BlockQuery { terms: [coarse, fine], base, .. } = &self.later()?[block - 1];
        let matrix = self.blocks[block].codes.with_rows(rows, LINE)?;
        products.compute(Codes { matrix, width: LINE, rows }, &[coarse, fine]);
        for (ceiling, &by_coarse, &by_fine) in itertools::izip!(ceilings, products.of(0), products.of(1)) {
            *ceiling += base + by_coarse as f32 * coarse.step + by_fine as f32 * fine.step;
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
