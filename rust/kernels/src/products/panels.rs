//! Products of a few tokens with a panel of a neural network's weights, all in one-byte numbers.

use super::{Register, instruction_sets};

/// The outputs of a panel. Its inputs come in blocks of as many.
pub const PANEL_WIDTH: usize = 32;
/// The tokens that are multiplied at a time.
pub const TILE_TOKENS: usize = 12;
/// AVX2 adds pairs of products in 16 bits, and with larger weights that sum would saturate.
pub const LARGEST_WEIGHT: i8 = 64;
/// The weights of four inputs, for every output.
const GROUP_BYTES: usize = 4 * PANEL_WIDTH;
/// A small layer's next panel arrives while the later tiles go through this one.
const PREFETCH_BYTES: usize = 12 << 10;

/// One block of the inputs of each token. Each has had [`input_offset`] added, and may have wrapped.
pub type TileInputs = [[i8; PANEL_WIDTH]; TILE_TOKENS];
/// Each token's outputs.
pub type TileSums = [[i32; PANEL_WIDTH]; TILE_TOKENS];

pub(super) type MultiplyPanel = unsafe fn(&[i8], &[TileInputs], usize, &mut TileSums);

/// What makes an input unsigned, if this processor's instructions need that.
pub fn input_offset() -> i32 {
    instruction_sets()[0].code_offset
}

/// The panel of a row of weights for each output.
pub fn pack_panel(rows: &[i8]) -> Vec<i8> {
    let (fours, groups) = (rows.as_chunks::<4>().0, rows.len() / GROUP_BYTES);
    (0..fours.len()).flat_map(|at| fours[at % PANEL_WIDTH * groups + at / PANEL_WIDTH]).collect()
}

/// Writes the sums of at least the first `tokens`.
pub fn multiply_panel(panel: &[i8], inputs: &[TileInputs], tokens: usize, sums: &mut TileSums) {
    assert!(panel.len() == inputs.len() * PANEL_WIDTH * PANEL_WIDTH && tokens <= TILE_TOKENS);
    // SAFETY: the processor has these instructions, and the sizes were just checked.
    unsafe { (instruction_sets()[0].by_panel)(panel, inputs, tokens, sums) }
}

/// There are enough registers for `WIDE` of outputs by `TALL` tokens, which is even and divides a tile.
#[inline(always)]
pub(super) unsafe fn multiply_tile<R: Register, const WIDE: usize, const TALL: usize>(
    panel: &[i8],
    inputs: &[TileInputs],
    tokens: usize,
    sums: &mut TileSums,
) {
    for first in (0..tokens).step_by(TALL) {
        // SAFETY: the caller has checked the instructions and sizes, and a tile has `TALL` more tokens.
        unsafe {
            match (tokens - first).min(TALL) {
                ..=2 => multiply_tokens::<R, WIDE, 2>(panel, inputs, first, sums),
                3..=4 => multiply_tokens::<R, WIDE, 4>(panel, inputs, first, sums),
                5..=6 => multiply_tokens::<R, WIDE, 6>(panel, inputs, first, sums),
                7..=8 => multiply_tokens::<R, WIDE, 8>(panel, inputs, first, sums),
                9..=10 => multiply_tokens::<R, WIDE, 10>(panel, inputs, first, sums),
                _ => multiply_tokens::<R, WIDE, 12>(panel, inputs, first, sums),
            }
        }
    }
}

#[inline(always)]
unsafe fn multiply_tokens<R: Register, const WIDE: usize, const TOKENS: usize>(
    panel: &[i8],
    inputs: &[TileInputs],
    first: usize,
    sums: &mut TileSums,
) {
    for part in (0..GROUP_BYTES).step_by(WIDE * R::BYTES) {
        // SAFETY: the panel has a group for each four inputs, and the caller has checked the rest.
        unsafe {
            let (mut registers, mut group) = ([[R::zero(); WIDE]; TOKENS], panel.as_ptr().add(part));
            for block in inputs {
                let fours = block.as_ptr().add(first).cast::<i32>();
                for four in 0..PANEL_WIDTH / 4 {
                    let mut weights = [R::zero(); WIDE];
                    for at in 0..WIDE {
                        weights[at] = R::load(group.add(at * R::BYTES));
                    }
                    for line in (0..WIDE * R::BYTES).step_by(super::LINE) {
                        R::prefetch(group.wrapping_add(line + PREFETCH_BYTES));
                    }
                    for token in 0..TOKENS {
                        let input = R::splat(fours.add(token * PANEL_WIDTH / 4 + four).read_unaligned());
                        for at in 0..WIDE {
                            registers[token][at] =
                                registers[token][at].add_offset_products(input, weights[at]);
                        }
                    }
                    group = group.wrapping_add(GROUP_BYTES);
                }
            }
            for token in 0..TOKENS {
                for at in 0..WIDE {
                    registers[token][at]
                        .store(sums[first + token].as_mut_ptr().add((part + at * R::BYTES) / 4));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;

    #[test]
    fn every_instruction_set_multiplies_panels() {
        const BLOCKS: usize = 3;
        // Mostly the extremes, which would saturate a careless kernel.
        let number = |at: usize, most: i32| [most, -most, most, most, at as i32 * 37 % most][at * at % 7 % 5];
        let input = |token: usize, at: usize| number(token * 101 + at, 127);
        let rows = (0..BLOCKS * PANEL_WIDTH * PANEL_WIDTH).map(|at| number(at, LARGEST_WEIGHT.into()) as i8);
        let rows = Vec::from_iter(rows);
        for (set, tokens) in itertools::iproduct!(instruction_sets(), 1..=TILE_TOKENS) {
            let code = |token, at| input(token, at) + set.code_offset;
            let inputs: [TileInputs; BLOCKS] =
                from_fn(|block| from_fn(|token| from_fn(|at| code(token, block * PANEL_WIDTH + at) as i8)));
            let mut sums = TileSums::default();
            // SAFETY: the processor has these instructions, and the sizes match.
            unsafe { (set.by_panel)(&pack_panel(&rows), &inputs, tokens, &mut sums) };
            for token in 0..tokens {
                let product =
                    |row: &[i8]| (0..row.len()).map(|at| code(token, at) * i32::from(row[at])).sum();
                assert_eq!(
                    sums[token][..],
                    Vec::<i32>::from_iter(rows.chunks(BLOCKS * PANEL_WIDTH).map(product))
                );
            }
        }
    }
}
