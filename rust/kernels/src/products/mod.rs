//! Dot products of one-byte codes with one-byte queries, on the widest instructions at hand.

#[cfg(target_arch = "aarch64")]
mod arm;
#[cfg(target_arch = "x86_64")]
mod x86;

/// Queries are padded with zeros to whole lines, and as many bytes must follow a code's start.
pub(crate) const LINE: usize = 64;
/// Codes that are multiplied at a time.
const TILE_ROWS: usize = 4;
/// How far ahead of the work codes are fetched.
const PREFETCH_BYTES: usize = 4096;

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
    /// Rounds `weights`, and leaves in them what the rounding lost.
    #[inline(always)]
    pub fn take_from(weights: &mut [f32]) -> Self {
        let mut lines = vec![Line([0; LINE]); weights.len().div_ceil(LINE)];
        let step = step_for(weights);
        for (line, weights) in lines.iter_mut().zip(weights.chunks_mut(LINE)) {
            round(weights, step, &mut line.0);
        }
        let sum = lines.iter().flat_map(|line| line.0).map(i32::from).sum();
        Self { lines, sum, step }
    }

    pub fn at(&self, place: usize) -> i8 {
        self.lines[place / LINE].0[place % LINE]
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
    pub fn compute(&mut self, codes: Codes, queries: &[&Rounded]) {
        self.compute_with(instruction_sets()[0], codes, queries);
    }

    fn compute_with(&mut self, multiply: Multiply, codes: Codes, queries: &[&Rounded]) {
        let lines = codes.width.div_ceil(LINE);
        let Some(last) = codes.rows.iter().copied().max() else { return self.rows = 0 };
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

/// Those that this processor has, the fastest first.
fn instruction_sets() -> &'static [Multiply] {
    static FOUND: std::sync::OnceLock<Vec<Multiply>> = std::sync::OnceLock::new();
    FOUND.get_or_init(|| {
        let mut found = vec![];
        #[cfg(target_arch = "x86_64")]
        found.extend(x86::available());
        #[cfg(target_arch = "aarch64")]
        found.extend(arm::available());
        found.push(multiply::<Portable, 1> as Multiply);
        found
    })
}

/// One processor's registers. Every method needs its instructions.
trait Register: Copy {
    const BYTES: usize;
    /// What `add_products` adds to each code, for instructions that take one side unsigned.
    const CODE_OFFSET: i32 = 0;

    unsafe fn zero() -> Self;
    unsafe fn load(bytes: *const i8) -> Self;
    unsafe fn add_products(self, code: Self, query: Self) -> Self;
    unsafe fn totals(sums: [Self; TILE_ROWS]) -> [i32; TILE_ROWS];
    unsafe fn prefetch(_: *const i8) {}
}

#[derive(Clone, Copy)]
struct Portable([i32; 16]);

impl Register for Portable {
    const BYTES: usize = 16;

    unsafe fn zero() -> Self {
        Self([0; 16])
    }

    unsafe fn load(bytes: *const i8) -> Self {
        // SAFETY: the caller gives 16 readable bytes.
        Self(unsafe { bytes.cast::<[i8; 16]>().read() }.map(i32::from))
    }

    unsafe fn add_products(self, code: Self, query: Self) -> Self {
        Self(std::array::from_fn(|lane| self.0[lane] + code.0[lane] * query.0[lane]))
    }

    unsafe fn totals(sums: [Self; TILE_ROWS]) -> [i32; TILE_ROWS] {
        sums.map(|sum| sum.0.iter().sum())
    }
}

/// Multiplies a tile of rows by `QUERIES` queries at a time, which is as many as the registers hold.
#[inline(always)]
unsafe fn multiply<R: Register, const QUERIES: usize>(
    codes: Codes,
    queries: &[&Rounded],
    out: &mut [[i32; TILE_ROWS]],
) {
    let (tiles, ahead) = (codes.rows.len().div_ceil(TILE_ROWS), (PREFETCH_BYTES / codes.width).max(8));
    // SAFETY: `Products::compute_with` has checked the rows, and the caller the instructions.
    unsafe {
        for number in 0..tiles {
            let (mut rows, mut next) = ([std::ptr::null(); TILE_ROWS], [std::ptr::null(); TILE_ROWS]);
            for at in 0..TILE_ROWS {
                rows[at] = start_of(codes, number * TILE_ROWS + at);
                next[at] = start_of(codes, number * TILE_ROWS + at + ahead);
            }
            let mut first = 0;
            while first < queries.len() {
                let (rest, out) = (&queries[first..], &mut out[first * tiles + number..]);
                let next = (first == 0).then_some(next);
                first += match rest.len() {
                    left if left >= QUERIES => tile::<R, QUERIES>(rows, next, rest, out, tiles),
                    2.. => tile::<R, 2>(rows, next, rest, out, tiles),
                    _ => tile::<R, 1>(rows, next, rest, out, tiles),
                };
            }
        }
    }
}

/// The code at a place in the list of rows, or past its end the last.
#[inline(always)]
fn start_of(codes: Codes, place: usize) -> *const i8 {
    codes.matrix.as_ptr().wrapping_add(codes.rows[place.min(codes.rows.len() - 1)] as usize * codes.width)
}

/// Gives the number of queries that it took.
#[inline(always)]
unsafe fn tile<R: Register, const QUERIES: usize>(
    rows: [*const i8; TILE_ROWS],
    next: Option<[*const i8; TILE_ROWS]>,
    queries: &[&Rounded],
    out: &mut [[i32; TILE_ROWS]],
    stride: usize,
) -> usize {
    // SAFETY: as in `multiply`.
    unsafe {
        let (queries, mut sums) = (&queries[..QUERIES], [[R::zero(); TILE_ROWS]; QUERIES]);
        for line in 0..queries[0].lines.len() {
            if let Some(next) = next {
                for row in next {
                    R::prefetch(row.add(line * LINE));
                }
            }
            for part in 0..LINE / R::BYTES {
                let at = line * LINE + part * R::BYTES;
                for (sums, query) in sums.iter_mut().zip(queries) {
                    let query = R::load(query.lines.as_ptr().cast::<i8>().add(at));
                    for (sum, row) in sums.iter_mut().zip(rows) {
                        *sum = sum.add_products(R::load(row.add(at)), query);
                    }
                }
            }
        }
        for (number, query) in queries.iter().enumerate() {
            let mut totals = R::totals(sums[number]);
            for total in &mut totals {
                *total = total.wrapping_sub(R::CODE_OFFSET.wrapping_mul(query.sum));
            }
            out[number * stride] = totals;
        }
    }
    QUERIES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_instruction_set_gives_the_plain_products() {
        // Mostly the extremes, which would saturate a careless kernel.
        let number = |at: usize| [127, -127, 127, 127, (at * 37 % 255) as i32 - 127][at * at % 7 % 5];
        for (width, count) in [(1, 1), (3, 2), (64, 3), (100, 5), (768, 11)] {
            let matrix: Vec<_> = (0..20 * width + LINE).map(|at| number(at) as i8).collect();
            let weights = |query| (0..width).map(|at| number(at + query) as f32).collect::<Vec<_>>();
            let queries: Vec<_> = (0..count).map(|query| Rounded::take_from(&mut weights(query))).collect();
            let (queries, rows) = (Vec::from_iter(&queries), [19, 0, 7, 7, 3, 12, 1]);
            for &multiply in instruction_sets() {
                let mut products = Products::default();
                products.compute_with(multiply, Codes { matrix: &matrix, width, rows: &rows }, &queries);
                for (at, query) in queries.iter().enumerate() {
                    let term =
                        |row, place| i32::from(matrix[row * width + place]) * i32::from(query.at(place));
                    let due = rows.map(|row| (0..width).map(|place| term(row as usize, place)).sum::<i32>());
                    assert_eq!(products.of(at), due);
                }
            }
        }
    }
}
