//! Bounding the similarities of many rows, and finding the few that may matter.
//!
//! A search is a cascade, in which each step reads only the rows that the last left: the blocks of
//! the sketch, the codes with a coarsely rounded query, and the codes with a finely rounded one.

use std::sync::Arc;

use itertools::{Itertools, izip};
use parking_lot::Mutex;

use crate::products::{Codes, Products};
use crate::quantized::{Factors, Weights};
use crate::sketch::{BLOCKS, SketchQuery};
use crate::{Bounds, Candidates, Direction, Measure, Quantized, Result, fill_in_parallel, vectorised};

/// The rows that a thread takes at a time, and that it multiplies at a time.
const CHUNK_ROWS: usize = 4096;
const MULTIPLIED_ROWS: usize = 512;
/// Ceilings are compared with the floor this many at a time, since most groups have no row above it.
const GROUP_ROWS: usize = 32;
/// What reading a row of the sketch costs, in bytes of codes.
const SKETCH_WORK: usize = 64;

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
struct Chunk<'a> {
    quantized: &'a Quantized,
    /// By query.
    weights: &'a [Weights],
    rows: &'a [u64],
    origin: u64,
    first: usize,
}

/// Some of a chunk's rows, each with its place in the chunk.
#[derive(Default)]
struct Picked {
    places: Vec<u32>,
    rows: Vec<u32>,
}

fn weigh(segments: &[Segment], queries: &[Direction]) -> Vec<Vec<Weights>> {
    segments.iter().map(|it| queries.iter().map(|query| it.quantized.weights(query)).collect()).collect()
}

fn chunks<'a>(segment: &'a Segment, weights: &'a [Weights]) -> impl Iterator<Item = Chunk<'a>> {
    let Segment { quantized, rows, origin, first } = segment;
    let chunk = move |(rows, first)| Chunk { quantized, weights, rows, origin: *origin, first };
    let rows = if quantized.is_all_null() { &[] } else { *rows };
    rows.chunks(CHUNK_ROWS).zip((*first..).step_by(CHUNK_ROWS)).map(chunk)
}

/// Runs `step` on each item, on every core if `work` for each row of `segments` is worth that.
fn each<T: Send>(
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

/// Adds the places, counted from `first`, of the values that reach a floor.
#[inline(always)]
fn reaching(values: &[f32], floor: f32, first: usize, places: &mut Vec<u32>) {
    let (groups, rest) = values.as_chunks::<GROUP_ROWS>();
    for (group, first) in groups.iter().zip((first as u32..).step_by(GROUP_ROWS)) {
        let mut bits = 0u32;
        for (at, &value) in group.iter().enumerate() {
            bits |= u32::from(value >= floor) << at;
        }
        while bits != 0 {
            places.push(first + bits.trailing_zeros());
            bits &= bits - 1;
        }
    }
    let first = first + groups.len() * GROUP_ROWS;
    places.extend(rest.iter().positions(|&value| value >= floor).map(|at| (first + at) as u32));
}

impl Chunk<'_> {
    #[inline(always)]
    fn own_rows(&self) -> Vec<u32> {
        self.rows.iter().map(|row| (row - self.origin) as u32).collect()
    }

    fn pick(&self, places: Vec<u32>) -> Picked {
        Picked {
            rows: places.iter().map(|&at| (self.rows[at as usize] - self.origin) as u32).collect(),
            places,
        }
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

    /// Offers some rows for one query, and gives the floor afterwards.
    fn offer(
        &self,
        picked: &Picked,
        query: usize,
        candidates: &Mutex<Candidates>,
        products: &mut Products,
    ) -> f32 {
        // A damaged code rules nothing out, and its row is scored in full.
        let mut bounds = vec![Bounds::UNKNOWN; picked.rows.len()];
        vectorised(
            #[inline(always)]
            || self.bound(&picked.rows, &self.weights[query..=query], products, &mut [&mut bounds]),
        );
        let mut candidates = candidates.lock();
        for (&place, bounds) in picked.places.iter().zip(bounds) {
            candidates.offer(self.first + place as usize, bounds);
        }
        candidates.floor()
    }

    /// Reads every row's code, and offers those that may reach each query's floor.
    #[inline(always)]
    fn search_codes(&self, candidates: &[Mutex<Candidates>]) {
        let coarse = self.weights.iter().map(|weights| &weights.terms[0]).collect_vec();
        let mut floors = candidates.iter().map(|it| it.lock().floor()).collect_vec();
        let (mut products, mut spare) = (Products::default(), Products::default());
        let mut ceilings = [0.0; MULTIPLIED_ROWS];
        for (rows, first) in self.own_rows().chunks(MULTIPLIED_ROWS).zip((0..).step_by(MULTIPLIED_ROWS)) {
            let Some((matrix, factors)) = self.quantized.read(rows) else {
                let all = itertools::iproduct!(candidates, first..first + rows.len());
                all.for_each(|(candidates, place)| {
                    candidates.lock().offer(self.first + place, Bounds::UNKNOWN)
                });
                continue;
            };
            products.compute(Codes { matrix, width: self.quantized.dimension(), rows }, &coarse);
            let factors = factors.of_rows(rows);
            for (query, Weights { base, terms, misses }) in self.weights.iter().enumerate() {
                for (ceiling, factors, &product) in izip!(&mut ceilings, factors.iter(), products.of(query)) {
                    *ceiling = factors.cosine(*base, product as f32 * terms[0].step, misses[0]).high;
                }
                let mut places = vec![];
                reaching(&ceilings[..rows.len()], floors[query], first, &mut places);
                if !places.is_empty() {
                    floors[query] = self.offer(&self.pick(places), query, &candidates[query], &mut spare);
                }
            }
        }
    }
}

/// A chunk in a search for one query, with each row's ceiling by the first block of its sketch.
struct Sketched<'a> {
    chunk: Chunk<'a>,
    query: Option<&'a SketchQuery<'a>>,
    ceilings: Option<Vec<f32>>,
    /// The highest ceiling of each group of rows.
    peaks: Vec<f32>,
}

impl Sketched<'_> {
    #[inline(always)]
    fn read_first_block(&mut self) {
        let Some(query) = self.query else { return };
        self.ceilings = query.ceilings(self.chunk.rows, self.chunk.origin);
        for group in self.ceilings.iter().flat_map(|ceilings| ceilings.chunks(GROUP_ROWS)) {
            // Floats from zero up order as their bits do, and the greatest integer is quicker to find.
            let mut peak = 0;
            for ceiling in group {
                peak = peak.max(ceiling.to_bits() as i32);
            }
            self.peaks.push(f32::from_bits(peak as u32));
        }
    }

    /// Offers the rows whose ceilings reach `first_floor` by the first block, and `floor` by the others.
    #[inline(always)]
    fn offer(&self, [first_floor, floor]: [f32; 2], candidates: &Mutex<Candidates>) -> Option<()> {
        let (all, mut products) = (self.ceilings.as_ref()?, Products::default());
        let mut places = Vec::with_capacity(all.len());
        reaching(all, first_floor, 0, &mut places);
        let mut ceilings = places.iter().map(|&at| all[at as usize]).collect_vec();
        let mut picked = self.chunk.pick(places);
        for block in (1..BLOCKS).take_while(|_| floor > f32::NEG_INFINITY) {
            self.query?.lower(block, &picked.rows, &mut ceilings, &mut products)?;
            let mut kept = 0;
            for at in 0..ceilings.len() {
                (ceilings[kept], picked.rows[kept], picked.places[kept]) =
                    (ceilings[at], picked.rows[at], picked.places[at]);
                kept += usize::from(ceilings[at] >= floor);
            }
            ceilings.truncate(kept);
            picked.rows.truncate(kept);
        }
        self.chunk.offer(&picked, 0, candidates, &mut products);
        Some(())
    }
}

/// What the `k` best of the rows with the highest ceilings are sure to score.
fn first_floor(sketched: &[Sketched], k: usize) -> f32 {
    let mut peaks = sketched.iter().flat_map(|it| &it.peaks).copied().collect_vec();
    if k == 0 || k > peaks.len() {
        return f32::NEG_INFINITY;
    }
    let groups = (2 * k + 8).min(peaks.len());
    let least = *peaks.select_nth_unstable_by(groups - 1, |a, b| b.total_cmp(a)).1;
    let likeliest = Mutex::new(Candidates::for_top(k));
    for chunk in sketched.iter().filter(|chunk| chunk.peaks.iter().any(|&peak| peak >= least)) {
        vectorised(
            #[inline(always)]
            || chunk.offer([least, f32::NEG_INFINITY], &likeliest),
        );
    }
    likeliest.into_inner().floor()
}

/// Offers each query's candidates every row of the segments whose cosine may matter.
pub fn search(
    segments: &[Segment],
    queries: &[Direction],
    candidates: Vec<Candidates>,
) -> Result<Vec<Candidates>> {
    if queries.is_empty() {
        return Ok(candidates);
    }
    let (weights, candidates) =
        (weigh(segments, queries), candidates.into_iter().map(Mutex::new).collect_vec());
    // Several queries share one reading of the codes, and a few rows are read sooner than a query is turned.
    let for_sketch = |(segment, weights): (&Segment, &Vec<Weights>)| {
        (queries.len() == 1 && segment.rows.len() >= MULTIPLIED_ROWS).then(|| weights[0].base)
    };
    let bases = segments.iter().zip(&weights).map(for_sketch);
    let sketch_queries =
        segments.iter().zip(bases).map(|(it, base)| it.quantized.sketch.query(&queries[0].unit, base?));
    let sketch_queries = sketch_queries.collect_vec();
    let mut sketched = vec![];
    for (segment, weights, query) in izip!(segments, &weights, &sketch_queries) {
        let query = query.as_ref();
        sketched.extend(chunks(segment, weights).map(|chunk| Sketched {
            chunk,
            query,
            ceilings: None,
            peaks: vec![],
        }));
    }
    let mut work = queries.iter().map(Direction::dimension).sum();
    if sketch_queries.iter().any(Option::is_some) {
        each(&mut sketched, segments, SKETCH_WORK, |chunk| {
            vectorised(
                #[inline(always)]
                || chunk.read_first_block(),
            );
        })?;
        let mut candidates = candidates[0].lock();
        let floor = first_floor(&sketched, candidates.k());
        candidates.raise_floor(floor);
        let unsketched = sketched.iter().filter(|chunk| chunk.ceilings.is_none()).count();
        work = SKETCH_WORK + work * unsketched / sketched.len().max(1);
    }
    each(&mut sketched, segments, work, |chunk| {
        let floor = candidates[0].lock().floor();
        vectorised(
            #[inline(always)]
            || {
                if chunk.offer([floor; 2], &candidates[0]).is_none() {
                    chunk.chunk.search_codes(&candidates);
                }
            },
        );
    })?;
    Ok(candidates.into_iter().map(Mutex::into_inner).collect())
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
