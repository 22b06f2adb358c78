//! Products with codes of one line each, stored so that a register holds four numbers of many rows.
//!
//! Each lane then sums one row, and no lanes need adding up, which for such short codes is most of
//! the work. This is the layout of PDX.

use super::{LINE, Line, Register, Rounded, instruction_sets};

/// The rows of a stripe, which has a line for each four numbers.
pub(crate) const STRIPE_ROWS: usize = LINE / 4;
pub(crate) const STRIPE_BYTES: usize = STRIPE_ROWS * LINE;

/// The same codes, in whole stripes.
pub(crate) fn interleave(codes: &[i8]) -> Vec<i8> {
    let mut stripes = vec![0; codes.len().next_multiple_of(STRIPE_BYTES)];
    for (at, four) in codes.as_chunks::<4>().0.iter().enumerate() {
        let (row, group) = (at / STRIPE_ROWS, at % STRIPE_ROWS);
        stripes[row / STRIPE_ROWS * STRIPE_BYTES + group * LINE + row % STRIPE_ROWS * 4..][..4]
            .copy_from_slice(four);
    }
    stripes
}

/// A query of one line, as two terms, with each four numbers repeated for every row of a stripe.
pub(crate) struct Spread {
    lines: [[Line; 2]; STRIPE_ROWS],
    sums: [i32; 2],
    steps: [f32; 2],
    base: f32,
}

impl Spread {
    /// `base` is added to each product.
    pub fn new(terms: &[Rounded; 2], base: f32) -> Self {
        let line = |group: usize, term: &Rounded| {
            Line(std::array::from_fn(|at| term.lines[0].0[4 * group + at % 4]))
        };
        Self {
            lines: std::array::from_fn(|group| terms.each_ref().map(|term| line(group, term))),
            sums: terms.each_ref().map(|term| term.sum),
            steps: terms.each_ref().map(|term| term.step),
            base,
        }
    }

    /// Its product with each row of some stripes.
    pub fn times(&self, stripes: &[i8]) -> Vec<f32> {
        // SAFETY: the processor has these instructions.
        unsafe { (instruction_sets()[0].by_stripes)(self, stripes.as_chunks().0) }.into_flattened()
    }
}

pub(super) type Stripe = [i8; STRIPE_BYTES];

#[inline(always)]
pub(super) unsafe fn multiply_stripes<R: Register>(
    query: &Spread,
    stripes: &[Stripe],
) -> Vec<[f32; STRIPE_ROWS]> {
    let mut out = Vec::with_capacity(stripes.len());
    for stripe in stripes {
        // Otherwise the compiler loads all of the query before the loop, and has no registers left.
        let lines = std::hint::black_box(&query.lines);
        let mut sums = [[0i32; STRIPE_ROWS]; 2];
        // SAFETY: every load lies in the stripe or the query, and the caller has checked the instructions.
        unsafe {
            for at in (0..LINE).step_by(R::BYTES) {
                let mut registers = [R::zero(); 2];
                for group in 0..STRIPE_ROWS {
                    let code = stripe.as_ptr().add(group * LINE + at);
                    R::prefetch(code.wrapping_add(4 * STRIPE_BYTES));
                    for term in 0..2 {
                        let weights = R::load(lines[group][term].0.as_ptr());
                        registers[term] = registers[term].add_products(R::load(code), weights);
                    }
                }
                for term in 0..2 {
                    registers[term].store(sums[term].as_mut_ptr().add(at / 4));
                }
            }
        }
        let mut products = [query.base; STRIPE_ROWS];
        for row in 0..STRIPE_ROWS {
            for term in 0..2 {
                products[row] +=
                    (sums[term][row] - R::CODE_OFFSET * query.sums[term]) as f32 * query.steps[term];
            }
        }
        out.push(products);
    }
    out
}
