//! Dot products of one-byte codes with one-byte queries, on the widest instructions at hand.

#![allow(clippy::needless_range_loop, reason = "plain indices let the compiler keep tiles in registers")]

#[cfg(target_arch = "aarch64")]
mod arm;
mod by_rows;
mod interleaved;
mod panels;
#[cfg(target_arch = "x86_64")]
mod x86;

use crate::exact::length;
use by_rows::multiply;
pub(crate) use interleaved::{STRIPE_BYTES, STRIPE_ROWS, Spread, interleave};
use interleaved::{Stripe, multiply_stripes};
pub use panels::{
    LARGEST_WEIGHT, PANEL_WIDTH, TILE_TOKENS, TileInputs, TileSums, input_offset, multiply_panel, pack_panel,
};
use panels::{MultiplyPanel, multiply_tile};

/// Queries are padded with zeros to whole lines, and as many bytes must follow a code's start.
pub(crate) const LINE: usize = 64;
/// Codes that are multiplied at a time.
const TILE_ROWS: usize = 4;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([i8; LINE]);

/// A query, as whole multiples of a step.
pub(crate) struct Rounded {
    lines: Vec<Line>,
    sum: i32,
    pub step: f32,
}

impl Rounded {
    /// Two terms whose sum is very nearly `weights`, and the length of what the first misses and both do.
    #[inline(always)]
    pub fn terms(mut weights: Vec<f32>) -> ([Self; 2], [f32; 2]) {
        let set = &instruction_sets()[0];
        let (coarse, coarse_miss) = (Self::take_from(&mut weights, set), length(&weights) as f32);
        ([coarse, Self::take_from(&mut weights, set)], [coarse_miss, length(&weights) as f32])
    }

    /// Rounds `weights` as finely as the instructions allow, and leaves in them what the rounding lost.
    #[inline(always)]
    fn take_from(weights: &mut [f32], set: &InstructionSet) -> Self {
        let mut lines = vec![Line([0; LINE]); weights.len().div_ceil(LINE)];
        let step = step_for(weights).max((set.least_step)(weights));
        for (line, weights) in lines.iter_mut().zip(weights.chunks_mut(LINE)) {
            round(weights, step, &mut line.0);
        }
        let sum = lines.iter().flat_map(|line| line.0).map(i32::from).sum();
        Self { lines, sum, step }
    }

    #[inline(always)]
    fn start(&self) -> *const i8 {
        self.lines.as_ptr().cast()
    }
}

/// The step of which the largest of some finite values is 127.
#[inline(always)]
pub(crate) fn step_for(values: &[f32]) -> f32 {
    let largest = values.iter().fold(0, |largest, value| value.abs().to_bits().max(largest));
    (f32::from_bits(largest) / 127.0).max(1e-20)
}

/// Writes `values` as multiples of `step`, and leaves in them what that lost.
#[inline(always)]
pub(crate) fn round(values: &mut [f32], step: f32, code: &mut [i8]) {
    for (value, code) in values.iter_mut().zip(code) {
        let steps = (*value / step).round_ties_even();
        // Adding 1.5 * 2^23 leaves a small whole number in the low bits, with no branch.
        *code = (steps + 12_582_912.0).to_bits() as i8;
        *value -= steps * step;
    }
}

/// Some rows of a matrix of codes, each of which lies between -127 and 127.
#[derive(Clone, Copy)]
pub(crate) struct Codes<'a> {
    pub matrix: &'a [i8],
    pub width: usize,
    pub rows: &'a [u32],
}

/// The product of each query with each row, a query at a time.
#[derive(Default)]
pub(crate) struct Products {
    values: Vec<[i32; TILE_ROWS]>,
    rows: usize,
}

impl Products {
    #[inline(always)]
    pub fn compute(&mut self, codes: Codes, queries: &[&Rounded]) {
        self.compute_with(instruction_sets()[0].by_rows, codes, queries);
    }

    #[inline(always)]
    fn compute_with(&mut self, multiply: Multiply, codes: Codes, queries: &[&Rounded]) {
        let lines = codes.width.div_ceil(LINE);
        let last = codes.rows.iter().fold(0, |last, &row| row.max(last));
        assert!(last as usize * codes.width + lines * LINE <= codes.matrix.len());
        assert!(queries.iter().all(|query| query.lines.len() == lines));
        self.rows = codes.rows.len();
        self.values.resize(queries.len() * self.rows.div_ceil(TILE_ROWS), [0; TILE_ROWS]);
        // SAFETY: the processor has these instructions, and every line that is read was just checked.
        unsafe { multiply(codes, queries, &mut self.values) }
    }

    pub fn of(&self, query: usize) -> &[i32] {
        &self.values[query * self.rows.div_ceil(TILE_ROWS)..].as_flattened()[..self.rows]
    }
}

type Multiply = unsafe fn(Codes, &[&Rounded], &mut [[i32; TILE_ROWS]]);

/// The kernels, compiled for some instructions.
struct InstructionSet {
    least_step: fn(&[f32]) -> f32,
    by_rows: Multiply,
    by_stripes: unsafe fn(&Spread, &[Stripe]) -> Vec<[f32; STRIPE_ROWS]>,
    by_panel: MultiplyPanel,
    code_offset: i32,
}

/// The kernels on a [`Register`], of which there are enough for so many rows by so many queries at a time,
/// or for so many of a panel's outputs by so many tokens.
macro_rules! compiled_for {
    ($register:ty, $rows:literal by $queries:literal, $wide:literal by $tall:literal $(, $features:literal)?) => {{
        $(#[target_feature(enable = $features)])?
        unsafe fn by_rows(codes: Codes, queries: &[&Rounded], out: &mut [[i32; TILE_ROWS]]) {
            unsafe { multiply::<$register, $rows, $queries>(codes, queries, out) }
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn by_stripes(query: &Spread, stripes: &[Stripe]) -> Vec<[f32; STRIPE_ROWS]> {
            unsafe { multiply_stripes::<$register>(query, stripes) }
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn by_panel(panel: &[i8], inputs: &[TileInputs], tokens: usize, sums: &mut TileSums) {
            unsafe { multiply_tile::<$register, $wide, $tall>(panel, inputs, tokens, sums) }
        }
        let (least_step, code_offset) = (<$register>::least_step, <$register>::CODE_OFFSET);
        InstructionSet { least_step, by_rows, by_stripes, by_panel, code_offset }
    }};
}
use compiled_for;

/// Those that this processor has, the fastest first.
fn instruction_sets() -> &'static [InstructionSet] {
    static FOUND: std::sync::OnceLock<Vec<InstructionSet>> = std::sync::OnceLock::new();
    FOUND.get_or_init(|| {
        let mut found = vec![];
        #[cfg(target_arch = "x86_64")]
        found.extend(x86::available());
        #[cfg(target_arch = "aarch64")]
        found.extend(arm::available());
        found.push(compiled_for!(Portable, 4 by 1, 2 by 4));
        found
    })
}

/// One processor's registers. Every method needs its instructions.
trait Register: Copy {
    const BYTES: usize;
    /// What `add_products` adds to each code, for instructions that take one side unsigned.
    const CODE_OFFSET: i32 = 0;
    /// The bytes that `add_run` takes at most.
    const RUN_BYTES: usize = Self::BYTES;
    /// Whether its processors read several runs of memory side by side faster than one that is prefetched.
    /// That gains a third on Zen 3, and a tenth on Zen 5.
    const PREFERS_STREAMS: bool = false;
    /// How far ahead each of those runs is fetched, if that helps.
    const STREAM_PREFETCH_ROWS: Option<usize> = None;

    /// The finest step to which a query can be rounded without overflow in `add_run`.
    fn least_step(_: &[f32]) -> f32 {
        0.0
    }
    unsafe fn zero() -> Self;
    unsafe fn load(bytes: *const i8) -> Self;
    /// Writes its lanes, each of which stands for four bytes.
    #[inline(always)]
    unsafe fn store(self, lanes: *mut i32) {
        // SAFETY: the caller gives room for the register.
        unsafe { lanes.cast::<Self>().write_unaligned(self) }
    }
    /// The same four bytes in every lane.
    unsafe fn splat(bytes: i32) -> Self;
    /// Its bytes, each with `CODE_OFFSET`.
    #[inline(always)]
    unsafe fn offset(self) -> Self {
        self
    }
    unsafe fn add_offset_products(self, code: Self, query: Self) -> Self;
    #[inline(always)]
    unsafe fn add_products(self, code: Self, query: Self) -> Self {
        // SAFETY: the caller has checked the instructions.
        unsafe { self.add_offset_products(code.offset(), query) }
    }
    /// Adds the products of so many bytes, which start at a multiple of `RUN_BYTES` in the query.
    #[inline(always)]
    unsafe fn add_run(self, code: *const i8, query: *const i8, _bytes: usize) -> Self {
        // SAFETY: the caller gives a register's bytes of each.
        unsafe { self.add_products(Self::load(code), Self::load(query)) }
    }
    unsafe fn totals(sums: [Self; TILE_ROWS]) -> [i32; TILE_ROWS];
    unsafe fn prefetch(_: *const i8) {}
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Portable([i32; 4]);

impl Register for Portable {
    const BYTES: usize = 16;

    unsafe fn zero() -> Self {
        Self([0; 4])
    }

    unsafe fn load(bytes: *const i8) -> Self {
        // SAFETY: the caller gives 16 readable bytes.
        unsafe { bytes.cast::<Self>().read_unaligned() }
    }

    unsafe fn splat(bytes: i32) -> Self {
        Self([bytes; 4])
    }

    unsafe fn add_offset_products(self, code: Self, query: Self) -> Self {
        let bytes = |lane: i32| lane.to_ne_bytes().into_iter().map(|byte| i32::from(byte as i8));
        let products = |at: usize| bytes(code.0[at]).zip(bytes(query.0[at])).map(|(a, b)| a * b).sum::<i32>();
        Self(std::array::from_fn(|at| self.0[at] + products(at)))
    }

    unsafe fn totals(sums: [Self; TILE_ROWS]) -> [i32; TILE_ROWS] {
        sums.map(|sum| sum.0.iter().sum())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Mostly the extremes, which would saturate a careless kernel.
    fn number(at: usize) -> i8 {
        [127, -127, 127, 127, ((at * 37 % 255) as i32 - 127) as i8][at * at % 7 % 5]
    }

    fn query(set: &InstructionSet, width: usize, first: usize) -> Rounded {
        let mut weights = Vec::from_iter((first..first + width).map(|at| f32::from(number(at))));
        Rounded::take_from(&mut weights, set)
    }

    fn product(code: &[i8], query: &Rounded) -> i32 {
        let weights = query.lines.iter().flat_map(|line| line.0);
        code.iter().zip(weights).map(|(&a, b)| i32::from(a) * i32::from(b)).sum()
    }

    #[test]
    fn every_instruction_set_multiplies_rows() {
        for (width, count) in [(1, 1), (3, 2), (64, 3), (100, 5), (130, 1), (190, 9), (768, 2), (768, 19)] {
            let matrix: Vec<_> = (0..200 * width + LINE).map(number).collect();
            let choices = [vec![19, 0, 7, 7, 3, 12, 1], Vec::from_iter((1..200).filter(|row| row % 9 > 0))];
            for (set, rows) in itertools::iproduct!(instruction_sets(), &choices) {
                let queries: Vec<_> = (0..count).map(|first| query(set, width, first)).collect();
                let queries = Vec::from_iter(&queries);
                let mut products = Products::default();
                products.compute_with(set.by_rows, Codes { matrix: &matrix, width, rows }, &queries);
                for (at, query) in queries.iter().enumerate() {
                    assert_eq!(
                        products.of(at),
                        Vec::from_iter(
                            rows.iter().map(|&row| product(&matrix[row as usize * width..][..width], query))
                        )
                    );
                }
            }
        }
    }

    #[test]
    fn no_query_overflows_with_the_largest_codes() {
        let (width, rows) = (192, &[0, 1]);
        let matrix = [vec![127; width], vec![-127; width + LINE]].concat();
        // Weights of one sign, of which so many are large, and the rest just round up.
        for (set, sign, large) in itertools::iproduct!(instruction_sets(), [1.0, -1.0], 1..=width) {
            let weight = |at| sign * if at < large { 1.0 } else { 0.3 / large as f32 };
            let query = Rounded::take_from(&mut Vec::from_iter((0..width).map(weight)), set);
            let mut products = Products::default();
            products.compute_with(set.by_rows, Codes { matrix: &matrix, width, rows }, &[&query]);
            assert_eq!(products.of(0), [127 * query.sum, -127 * query.sum]);
        }
    }

    #[test]
    fn every_instruction_set_multiplies_stripes() {
        let matrix = Vec::from_iter((0..37 * LINE).map(number));
        for set in instruction_sets() {
            let terms = [query(set, LINE, 0), query(set, LINE, 5)];
            let due = |code| terms.iter().map(|it| product(code, it) as f32 * it.step).sum();
            let due: Vec<f32> = matrix.chunks(LINE).map(due).collect();
            // SAFETY: the processor has these instructions.
            let products =
                unsafe { (set.by_stripes)(&Spread::new(&terms, 0.0), interleave(&matrix).as_chunks().0) };
            assert_eq!(products.as_flattened()[..37], due);
        }
    }
}
