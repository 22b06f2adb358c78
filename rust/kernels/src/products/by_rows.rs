//! Products with codes that are stored a row at a time.

use super::{Codes, LINE, Register, Rounded, TILE_ROWS};

/// How far ahead of the work codes are fetched.
const PREFETCH_BYTES: usize = 8192;
const FEWEST_STREAMED_ROWS: usize = 128;

/// Where each of some codes starts.
type Tile = [*const i8; TILE_ROWS];

/// Multiplies `ROWS` rows by `QUERIES` queries at a time, which is as many as the registers hold.
#[inline(always)]
pub(super) unsafe fn multiply<R: Register, const ROWS: usize, const QUERIES: usize>(
    codes: Codes,
    queries: &[&Rounded],
    out: &mut [[i32; TILE_ROWS]],
) {
    let (tiles, lines) = (codes.tiles(), codes.width.div_ceil(LINE));
    let is_streamed = R::PREFERS_STREAMS && codes.are_dense();
    // SAFETY: `Products::compute_with` has checked the rows, and the caller the instructions.
    unsafe {
        // For so few queries memory is the limit.
        match (queries, lines) {
            (&[query], 2..) if is_streamed => return by_quarters::<R, ROWS, 1>(codes, lines, [query], out),
            (&[a, b], 2..) if is_streamed => return by_quarters::<R, ROWS, 2>(codes, lines, [a, b], out),
            // With its size known, a sketch's query stays in registers.
            (&[a, b], 1) => return in_order::<R, 1, 2>(codes, 1, &[[a, b]], out),
            _ => {}
        }
        let (groups, rest) = queries.as_chunks::<QUERIES>();
        let (pairs, last) = rest.as_chunks::<2>();
        let done = |left: &[&Rounded]| (queries.len() - left.len()) * tiles;
        in_order::<R, ROWS, QUERIES>(codes, lines, groups, out);
        in_order::<R, 1, 2>(codes, lines, pairs, &mut out[done(rest)..]);
        in_order::<R, 1, 1>(codes, lines, last.as_chunks().0, &mut out[done(last)..]);
    }
}

impl Codes<'_> {
    #[inline(always)]
    fn tiles(&self) -> usize {
        self.rows.len().div_ceil(TILE_ROWS)
    }

    #[inline(always)]
    fn start(&self, row: u32) -> *const i8 {
        self.matrix.as_ptr().wrapping_add(row as usize * self.width)
    }

    /// The codes at some places. Past the end of the rows, the last is repeated.
    #[inline(always)]
    fn spaced(&self, first: usize, step: usize) -> Tile {
        std::array::from_fn(|at| self.start(self.rows[(first + at * step).min(self.rows.len() - 1)]))
    }

    #[inline(always)]
    fn tile(&self, number: usize) -> Tile {
        match self.rows.as_chunks().0.get(number) {
            Some(&[a, b, c, d]) => [self.start(a), self.start(b), self.start(c), self.start(d)],
            None => self.spaced(number * TILE_ROWS, 1),
        }
    }

    /// Whether the rows are many and close together, so that the processor foresees them by itself.
    #[inline(always)]
    fn are_dense(&self) -> bool {
        let count = self.rows.len();
        count >= FEWEST_STREAMED_ROWS
            && self.rows[count - 1].abs_diff(self.rows[0]) as usize <= count + count / 2
    }
}

/// Takes the tiles one after another, and fetches those that are to come.
#[inline(always)]
unsafe fn in_order<R: Register, const ROWS: usize, const QUERIES: usize>(
    codes: Codes,
    lines: usize,
    groups: &[[&Rounded; QUERIES]],
    out: &mut [[i32; TILE_ROWS]],
) {
    let Some((&first, others)) = groups.split_first() else { return };
    let (tiles, ahead) = (codes.tiles(), PREFETCH_BYTES.div_ceil(codes.width * TILE_ROWS));
    for &row in codes.rows.iter().take(ahead * TILE_ROWS) {
        for line in 0..lines {
            // SAFETY: as in `multiply`.
            unsafe { R::prefetch(codes.start(row).add(line * LINE)) };
        }
    }
    for number in 0..tiles {
        let (rows, next) = (codes.tile(number), codes.tile(number + ahead));
        // SAFETY: as in `multiply`.
        unsafe {
            let products_of_first = products::<R, ROWS, QUERIES>(rows, Some(next), lines, first);
            scatter(products_of_first, &mut out[number..], tiles);
            for (group, &queries) in (1..).zip(others) {
                let products = products::<R, ROWS, QUERIES>(rows, None, lines, queries);
                scatter(products, &mut out[group * QUERIES * tiles + number..], tiles);
            }
        }
    }
}

#[inline(always)]
fn scatter<T: Copy, const N: usize>(values: [T; N], out: &mut [T], stride: usize) {
    for at in 0..N {
        out[at * stride] = values[at];
    }
}

/// Makes each tile of a row from each quarter of the rows, so that four runs of memory are read at once.
#[inline(always)]
unsafe fn by_quarters<R: Register, const ROWS: usize, const QUERIES: usize>(
    codes: Codes,
    lines: usize,
    queries: [&Rounded; QUERIES],
    out: &mut [[i32; TILE_ROWS]],
) {
    let (tiles, out) = (codes.tiles(), out.as_flattened_mut());
    for number in 0..tiles {
        let next = R::STREAM_PREFETCH_ROWS.map(|ahead| codes.spaced(number + ahead, tiles));
        // SAFETY: as in `multiply`.
        let products =
            unsafe { products::<R, ROWS, QUERIES>(codes.spaced(number, tiles), next, lines, queries) };
        for query in 0..QUERIES {
            scatter(products[query], &mut out[query * TILE_ROWS * tiles + number..], tiles);
        }
    }
}

/// The product of each query with each row of a tile, `ROWS` rows at a time.
#[inline(always)]
unsafe fn products<R: Register, const ROWS: usize, const QUERIES: usize>(
    rows: Tile,
    next: Option<Tile>,
    lines: usize,
    queries: [&Rounded; QUERIES],
) -> [[i32; TILE_ROWS]; QUERIES] {
    let (starts, step) = (queries.map(Rounded::start), R::RUN_BYTES.max(LINE));
    let whole = lines * LINE / step * step;
    // SAFETY: as in `multiply`.
    unsafe {
        let mut all = [[R::zero(); TILE_ROWS]; QUERIES];
        for first in (0..TILE_ROWS).step_by(ROWS) {
            let mut sums = [[R::zero(); ROWS]; QUERIES];
            let (rows, next) = (&rows[first..], next.as_ref().map(|next| &next[first..]));
            for at in (0..whole).step_by(step) {
                add_lines(&mut sums, rows, next, starts, at, step);
            }
            if whole < lines * LINE {
                add_lines(&mut sums, rows, next, starts, whole, LINE);
            }
            for query in 0..QUERIES {
                all[query][first..][..ROWS].copy_from_slice(&sums[query]);
            }
        }
        let mut products = [[0; TILE_ROWS]; QUERIES];
        for query in 0..QUERIES {
            let (totals, offset) = (R::totals(all[query]), R::CODE_OFFSET.wrapping_mul(queries[query].sum));
            for row in 0..TILE_ROWS {
                products[query][row] = totals[row].wrapping_sub(offset);
            }
        }
        products
    }
}

/// Adds the products of so many bytes from `start` on.
#[inline(always)]
unsafe fn add_lines<R: Register, const ROWS: usize, const QUERIES: usize>(
    sums: &mut [[R; ROWS]; QUERIES],
    rows: &[*const i8],
    next: Option<&[*const i8]>,
    queries: [*const i8; QUERIES],
    start: usize,
    bytes: usize,
) {
    let run = R::RUN_BYTES.min(bytes);
    // SAFETY: as in `multiply`.
    unsafe {
        if let Some(next) = next {
            for row in 0..ROWS {
                for line in 0..bytes / LINE {
                    R::prefetch(next[row].add(start + line * LINE));
                }
            }
        }
        for part in 0..bytes / run {
            let at = start + part * run;
            for query in 0..QUERIES {
                for row in 0..ROWS {
                    sums[query][row] =
                        sums[query][row].add_run(rows[row].add(at), queries[query].add(at), run);
                }
            }
        }
    }
}
