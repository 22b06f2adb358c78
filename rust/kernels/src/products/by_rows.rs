//! Products with codes that are stored a row at a time.

use super::{Codes, LINE, Register, Rounded, TILE_ROWS};

/// How far ahead of the work codes are fetched.
const PREFETCH_BYTES: usize = 8192;
const FEWEST_STREAMED_ROWS: usize = 128;

/// Multiplies a tile of rows by `QUERIES` queries at a time, which is as many as the registers hold.
#[inline(always)]
pub(super) unsafe fn multiply<R: Register, const QUERIES: usize>(
    codes: Codes,
    queries: &[&Rounded],
    out: &mut [[i32; TILE_ROWS]],
) {
    let (tiles, lines) = (codes.rows.len().div_ceil(TILE_ROWS), codes.width.div_ceil(LINE));
    let is_streamed = R::PREFERS_STREAMS && codes.are_dense();
    // SAFETY: `Products::compute_with` has checked the rows, and the caller the instructions.
    unsafe {
        // With their sizes known, the commonest loops keep everything in registers.
        match (queries, lines) {
            (&[query], 1) => return stream::<R, 1>(codes, 1, [query], out),
            (&[query], _) if is_streamed => return streams::<R, 1>(codes, lines, [query], out),
            (&[a, b], 2..) if is_streamed => return streams::<R, 2>(codes, lines, [a, b], out),
            (&[query], _) => return stream::<R, 1>(codes, lines, [query], out),
            (&[a, b], _) => return stream::<R, 2>(codes, lines, [a, b], out),
            _ => {}
        }
        for number in 0..tiles {
            let (rows, next) = (codes.tile(number), codes.tile(number + codes.tiles_ahead()));
            let mut first = 0;
            while first < queries.len() {
                let (rest, out) = (&queries[first..], &mut out[first * tiles + number..]);
                let next = (first == 0).then_some(next);
                first += match rest.len() {
                    left if left >= QUERIES => tile::<R, QUERIES>(rows, next, rest, out, tiles),
                    _ => tile::<R, 1>(rows, next, rest, out, tiles),
                };
            }
        }
    }
}

impl Codes<'_> {
    /// Where a code starts. Past the end of the rows, the last is repeated.
    #[inline(always)]
    fn start(&self, at: usize) -> *const i8 {
        self.matrix.as_ptr().wrapping_add(self.rows[at.min(self.rows.len() - 1)] as usize * self.width)
    }

    #[inline(always)]
    fn tile(&self, number: usize) -> [*const i8; TILE_ROWS] {
        let start = |row: u32| self.matrix.as_ptr().wrapping_add(row as usize * self.width);
        match self.rows.as_chunks().0.get(number) {
            Some(&[a, b, c, d]) => [start(a), start(b), start(c), start(d)],
            None => std::array::from_fn(|at| self.start(number * TILE_ROWS + at)),
        }
    }

    /// Whether the rows are many and close together, so that the processor foresees them by itself.
    #[inline(always)]
    fn are_dense(&self) -> bool {
        let count = self.rows.len();
        count >= FEWEST_STREAMED_ROWS
            && self.rows[count - 1].abs_diff(self.rows[0]) as usize <= count + count / 2
    }

    #[inline(always)]
    fn tiles_ahead(&self) -> usize {
        PREFETCH_BYTES.div_ceil(self.width * TILE_ROWS)
    }
}

/// For so few queries that memory is the limit, which is read fastest in order: a row at a time.
#[inline(always)]
unsafe fn stream<R: Register, const QUERIES: usize>(
    codes: Codes,
    lines: usize,
    queries: [&Rounded; QUERIES],
    out: &mut [[i32; TILE_ROWS]],
) {
    let (tiles, ahead) = (codes.rows.len().div_ceil(TILE_ROWS), codes.tiles_ahead());
    let (starts, offsets) = (queries.map(Rounded::start), queries.map(Rounded::offset::<R>));
    // SAFETY: as in `multiply`.
    unsafe {
        for number in 0..tiles {
            let (rows, next) = (codes.tile(number), codes.tile(number + ahead));
            let sums = row_by_row::<R, QUERIES>(rows, Some(next), lines, starts);
            for query in 0..QUERIES {
                out[query * tiles + number] = less(R::totals(sums[query]), offsets[query]);
            }
        }
    }
}

/// As [`stream`], but a tile has a row from each quarter of the rows.
#[inline(always)]
unsafe fn streams<R: Register, const QUERIES: usize>(
    codes: Codes,
    lines: usize,
    queries: [&Rounded; QUERIES],
    out: &mut [[i32; TILE_ROWS]],
) {
    let (tiles, out) = (codes.rows.len().div_ceil(TILE_ROWS), out.as_flattened_mut());
    let (starts, offsets) = (queries.map(Rounded::start), queries.map(Rounded::offset::<R>));
    // SAFETY: as in `multiply`.
    unsafe {
        for number in 0..tiles {
            let rows = std::array::from_fn(|quarter| codes.start(quarter * tiles + number));
            let sums = row_by_row::<R, QUERIES>(rows, None, lines, starts);
            for query in 0..QUERIES {
                for (quarter, product) in less(R::totals(sums[query]), offsets[query]).into_iter().enumerate()
                {
                    out[(query * TILE_ROWS + quarter) * tiles + number] = product;
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn row_by_row<R: Register, const QUERIES: usize>(
    rows: [*const i8; TILE_ROWS],
    next: Option<[*const i8; TILE_ROWS]>,
    lines: usize,
    queries: [*const i8; QUERIES],
) -> [[R; TILE_ROWS]; QUERIES] {
    // SAFETY: as in `multiply`.
    unsafe {
        let mut sums = [[R::zero(); TILE_ROWS]; QUERIES];
        for row in 0..TILE_ROWS {
            for line in 0..lines {
                if let Some(next) = next {
                    R::prefetch(next[row].add(line * LINE));
                }
                for part in 0..LINE / R::BYTES {
                    let at = line * LINE + part * R::BYTES;
                    for query in 0..QUERIES {
                        sums[query][row] = sums[query][row]
                            .add_products(R::load(rows[row].add(at)), R::load(queries[query].add(at)));
                    }
                }
            }
        }
        sums
    }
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
                for query in 0..QUERIES {
                    let weights = R::load(queries[query].start().add(at));
                    for row in 0..TILE_ROWS {
                        sums[query][row] = sums[query][row].add_products(R::load(rows[row].add(at)), weights);
                    }
                }
            }
        }
        for query in 0..QUERIES {
            out[query * stride] = less(R::totals(sums[query]), queries[query].offset::<R>());
        }
    }
    QUERIES
}

#[inline(always)]
fn less([a, b, c, d]: [i32; TILE_ROWS], offset: i32) -> [i32; TILE_ROWS] {
    [a.wrapping_sub(offset), b.wrapping_sub(offset), c.wrapping_sub(offset), d.wrapping_sub(offset)]
}
