//! Reading the codes of many rows, a chunk at a time and on every core.

use std::sync::Arc;

use itertools::{Itertools, izip};
use parking_lot::Mutex;

use crate::products::{Codes, Products};
use crate::quantized::{Factors, Weights};
use crate::{Bounds, Candidates, Direction, Measure, Quantized, Result, fill_in_parallel, vectorised};

/// The rows that a thread takes at a time, and that it multiplies at a time.
const CHUNK_ROWS: usize = 4096;
const MULTIPLIED_ROWS: usize = 512;
/// Ceilings are compared with the floor this many at a time, since most groups have no row above it.
pub(crate) const GROUP_ROWS: usize = 32;

/// The rows to consider that have their codes in one place.
pub struct Segment<'a> {
    /// The codes.
    pub quantized: Arc<Quantized>,
    /// The rows, which ascend.
    pub rows: &'a [u64],
    /// The number that the first of the codes has.
    pub origin: u64,
    /// The position of the first of `rows` among all the rows considered.
    pub first: usize,
}

/// Some of a segment's rows.
pub(crate) struct Chunk<'a> {
    quantized: &'a Quantized,
    /// By query.
    weights: &'a [Weights],
    pub rows: &'a [u64],
    pub origin: u64,
    pub first: usize,
    /// Whether the rows have been found to follow one another, so that they need not be read again.
    pub is_known_consecutive: bool,
}

/// Some of a chunk's rows, each with its place in the chunk.
pub(crate) struct Picked {
    pub places: Vec<u32>,
    pub rows: Vec<u32>,
}

impl Picked {
    /// Keeps the rows whose ceilings reach a floor, and those ceilings.
    #[inline(always)]
    pub fn keep_reaching(&mut self, ceilings: &mut Vec<f32>, floor: f32) {
        let mut kept = 0;
        // Every row is moved, since a branch here could not be predicted.
        for at in 0..ceilings.len() {
            let ceiling = ceilings[at];
            (self.places[kept], self.rows[kept], ceilings[kept]) = (self.places[at], self.rows[at], ceiling);
            kept += usize::from(ceiling >= floor);
        }
        self.places.truncate(kept);
        self.rows.truncate(kept);
        ceilings.truncate(kept);
    }
}

pub(crate) fn weigh(segments: &[Segment], queries: &[Direction]) -> Vec<Vec<Weights>> {
    segments.iter().map(|it| queries.iter().map(|query| it.quantized.weights(query)).collect()).collect()
}

pub(crate) fn chunks<'a>(segment: &'a Segment, weights: &'a [Weights]) -> impl Iterator<Item = Chunk<'a>> {
    let Segment { quantized, rows, origin, first } = segment;
    let chunk = move |(rows, first)| Chunk {
        quantized,
        weights,
        rows,
        origin: *origin,
        first,
        is_known_consecutive: false,
    };
    let rows = if quantized.is_all_null() { &[] } else { *rows };
    rows.chunks(CHUNK_ROWS).zip((*first..).step_by(CHUNK_ROWS)).map(chunk)
}

/// Runs `step` on each item, on every core if `work` for each row of `segments` is worth that.
pub(crate) fn each<T: Send>(
    items: &mut [T],
    segments: &[Segment],
    work: usize,
    step: impl Fn(&mut T) + Sync,
) -> Result<()> {
    let rows: usize = segments.iter().map(|segment| segment.rows.len()).sum();
    fill_in_parallel(items, work * rows / items.len().max(1), |_, items| {
        items.iter_mut().for_each(&step);
        Ok(())
    })
}

#[inline(always)]
pub(crate) fn are_consecutive<T: Copy + Into<u64>>(rows: &[T]) -> bool {
    let (first, mut gaps) = (rows.first().map_or(0, |&row| row.into()), 0);
    for (&row, due) in rows.iter().zip(first..) {
        gaps |= row.into() ^ due;
    }
    gaps == 0
}

/// A bit for each of a group's values that reaches a floor.
#[inline(always)]
fn reaching_bits(group: &[f32; GROUP_ROWS], floor: f32) -> u32 {
    let mut flags = [0; GROUP_ROWS];
    for (flag, &value) in flags.iter_mut().zip(group) {
        *flag = u8::from(value >= floor);
    }
    // Hidden from what follows, the comparisons are compiled as a few wide ones.
    let flags = std::hint::black_box(flags);
    // The product gathers the low bit of each byte in its top byte.
    let packed = |eight| (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    u32::from_le_bytes(std::array::from_fn(|at| packed(flags.as_chunks().0[at])))
}

/// Adds the places, counted from `first`, of the values that reach a floor.
#[inline(always)]
pub(crate) fn add_reaching(values: &[f32], floor: f32, first: usize, places: &mut Vec<u32>) {
    let (groups, rest) = values.as_chunks::<GROUP_ROWS>();
    for (group, first) in groups.iter().zip((first as u32..).step_by(GROUP_ROWS)) {
        let mut bits = reaching_bits(group, floor);
        let end = places.len() + bits.count_ones() as usize;
        // Eight at a time, so that the number of turns is nearly always the same.
        while bits != 0 {
            let mut eight = [first; 8];
            for place in &mut eight {
                *place += bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
            places.extend_from_slice(&eight);
        }
        places.truncate(end);
    }
    let first = first + groups.len() * GROUP_ROWS;
    places.extend(rest.iter().positions(|&value| value >= floor).map(|at| (first + at) as u32));
}

impl Chunk<'_> {
    #[inline(always)]
    fn own_rows(&self) -> Vec<u32> {
        self.rows.iter().map(|row| (row - self.origin) as u32).collect()
    }

    #[inline(always)]
    pub fn pick(&self, places: Vec<u32>) -> Picked {
        let row = |place: u32| (self.rows[place as usize] - self.origin) as u32;
        let rows = match self.is_known_consecutive.then(|| row(0)) {
            Some(first) => places.iter().map(|place| first + place).collect(),
            None => places.iter().copied().map(row).collect(),
        };
        Picked { places, rows }
    }

    /// Writes the tightest bounds of each row's cosine with each query. `None` if the codes are damaged.
    #[inline(always)]
    fn bound(
        &self,
        rows: &[u32],
        weights: &[Weights],
        products: &mut Products,
        out: &mut [&mut [Bounds]],
    ) -> Option<Factors<&[f32]>> {
        let (matrix, factors) = self.quantized.read(rows)?;
        let terms = weights.iter().flat_map(|it| &it.terms).collect_vec();
        products.compute(Codes { matrix, width: self.quantized.dimension(), rows }, &terms);
        let own = factors.of_rows(rows);
        for (query, (Weights { base, terms, misses }, out)) in weights.iter().zip(out).enumerate() {
            for (out, factors, &coarse, &fine) in
                izip!(out.iter_mut(), own.iter(), products.of(2 * query), products.of(2 * query + 1))
            {
                *out = factors.cosine(
                    *base,
                    coarse as f32 * terms[0].step + fine as f32 * terms[1].step,
                    misses[1],
                );
            }
        }
        Some(factors)
    }

    /// The tightest bounds of some rows for one query. A damaged code rules nothing out.
    pub fn bounds(&self, rows: &[u32], query: usize, products: &mut Products) -> Vec<Bounds> {
        let mut bounds = vec![Bounds::UNKNOWN; rows.len()];
        vectorised(
            #[inline(always)]
            || self.bound(rows, &self.weights[query..=query], products, &mut [&mut bounds]),
        );
        bounds
    }

    /// Offers some rows for one query, and gives the floor afterwards.
    pub fn offer(
        &self,
        picked: &Picked,
        query: usize,
        candidates: &Mutex<Candidates>,
        products: &mut Products,
    ) -> f32 {
        let bounds = self.bounds(&picked.rows, query, products);
        let mut candidates = candidates.lock();
        for (&place, bounds) in picked.places.iter().zip(bounds) {
            candidates.offer(self.first + place as usize, bounds);
        }
        candidates.floor()
    }

    /// Calls `found(query, first, ceilings)` with the most that each row's cosine can be by its code, for
    /// some rows at a time from the place `first` on.
    #[inline(always)]
    pub fn read_codes(&self, mut found: impl FnMut(usize, usize, &[f32])) {
        let coarse = self.weights.iter().map(|weights| &weights.terms[0]).collect_vec();
        let (mut products, mut ceilings) = (Products::default(), [0.0; MULTIPLIED_ROWS]);
        for (rows, first) in self.own_rows().chunks(MULTIPLIED_ROWS).zip((0..).step_by(MULTIPLIED_ROWS)) {
            let Some((matrix, factors)) = self.quantized.read(rows) else {
                (0..coarse.len()).for_each(|query| found(query, first, &vec![f32::INFINITY; rows.len()]));
                continue;
            };
            products.compute(Codes { matrix, width: self.quantized.dimension(), rows }, &coarse);
            let factors = factors.of_rows(rows);
            for (query, Weights { base, terms, misses }) in self.weights.iter().enumerate() {
                for (ceiling, factors, &product) in izip!(&mut ceilings, factors.iter(), products.of(query)) {
                    *ceiling = factors.cosine(*base, product as f32 * terms[0].step, misses[0]).high;
                }
                found(query, first, &ceilings[..rows.len()]);
            }
        }
    }

    /// Reads every row's code, and offers those that may reach each query's floor.
    #[inline(always)]
    pub fn search_codes(&self, candidates: &[Mutex<Candidates>]) {
        let mut floors = candidates.iter().map(|it| it.lock().floor()).collect_vec();
        let mut products = Products::default();
        self.read_codes(
            #[inline(always)]
            |query, first, ceilings| {
                let mut places = vec![];
                add_reaching(ceilings, floors[query], first, &mut places);
                if !places.is_empty() {
                    floors[query] = self.offer(&self.pick(places), query, &candidates[query], &mut products);
                }
            },
        );
    }
}

/// Writes the bounds of each query's measure with each row of the segments, at the row's position. Those
/// of a damaged row are left as they were.
pub fn bound(
    segments: &[Segment],
    queries: &[Direction],
    measures: &[Measure],
    out: &mut [Vec<Bounds>],
) -> Result<()> {
    let (weights, mut tasks) = (weigh(segments, queries), vec![]);
    let (mut rests, mut done) = (out.iter_mut().map(Vec::as_mut_slice).collect_vec(), 0);
    for (segment, weights) in segments.iter().zip(&weights) {
        if segment.quantized.is_all_null() {
            rests
                .iter_mut()
                .for_each(|rest| rest[segment.first - done..][..segment.rows.len()].fill(Bounds::NULL));
        }
        for chunk in chunks(segment, weights) {
            let (skipped, rows) = (chunk.first - done, chunk.rows.len());
            let own = rests
                .iter_mut()
                .filter_map(|rest| Some(&mut rest.split_off_mut(..skipped + rows)?[skipped..]));
            done = chunk.first + rows;
            tasks.push((chunk, own.collect_vec()));
        }
    }
    each(&mut tasks, segments, queries.iter().map(Direction::dimension).sum(), |(chunk, out)| {
        vectorised(
            #[inline(always)]
            || {
                let rows = chunk.own_rows();
                let Some(factors) = chunk.bound(&rows, chunk.weights, &mut Products::default(), out) else {
                    return;
                };
                for (out, query, &measure) in
                    izip!(out, queries, measures).filter(|it| *it.2 != Measure::Cosine)
                {
                    for (bounds, &row) in out.iter_mut().zip(&rows) {
                        *bounds = bounds.of_measure(measure, [factors.length[row as usize], query.length]);
                    }
                }
            },
        );
    })
}
