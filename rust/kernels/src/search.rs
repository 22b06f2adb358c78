//! Finding the few rows whose cosine with a query may matter.
//!
//! A search is a cascade, in which each step reads only the rows that the last left: the blocks of the
//! sketch, the codes with a coarsely rounded query, and the codes with a finely rounded one.

use std::cmp::Reverse;

use arrow::error::ArrowError;
use itertools::{Itertools, izip};
use parking_lot::Mutex;

use crate::chunks::{Chunk, GROUP_ROWS, add_reaching, are_consecutive, chunks, each, weigh};
use crate::parallel::{threads_for, wake_threads};
use crate::products::Products;
use crate::quantized::Weights;
use crate::sketch::{BLOCKS, SketchQuery};
use crate::{Candidates, Direction, Result, Segment, vectorised};

/// What reading a row of the sketch costs, in bytes of codes.
const SKETCH_WORK: usize = 64;
/// The codes of fewer rows are read sooner than a query is made ready for a sketch.
const FEWEST_SKETCHED_ROWS: usize = 512;
/// A peak may be lower than its ceiling by less than this, since it is found by [`order`].
const PEAK_ROUNDING: f32 = 4.0 * f32::EPSILON;

/// A chunk in a search for one query, with the most that each row's cosine can be.
struct Surveyed<'a> {
    chunk: Chunk<'a>,
    /// Whether it opens its segment.
    is_first: bool,
    /// What gave the ceilings, unless the codes did.
    sketch: Option<&'a SketchQuery<'a>>,
    ceilings: Option<Vec<f32>>,
    /// The highest ceiling of each group of rows.
    peaks: Vec<f32>,
}

fn sketch_queries<'a>(
    segments: &'a [Segment],
    query: &'a Direction,
    weights: &[Vec<Weights>],
) -> Vec<Option<SketchQuery<'a>>> {
    let of = |(segment, weights): (&'a Segment, &Vec<Weights>)| {
        let is_worthwhile = segment.rows.len() >= FEWEST_SKETCHED_ROWS;
        is_worthwhile.then(|| segment.quantized.sketch.query(&query.unit, weights[0].base))?
    };
    segments.iter().zip(weights).map(of).collect()
}

fn unsurveyed<'a>(
    segments: &'a [Segment],
    weights: &'a [Vec<Weights>],
    sketches: &'a [Option<SketchQuery>],
) -> Vec<Surveyed<'a>> {
    let of = |(segment, weights, sketch): (_, &'a Vec<Weights>, &'a Option<SketchQuery>)| {
        chunks(segment, weights).enumerate().map(|(at, chunk)| Surveyed {
            chunk,
            is_first: at == 0,
            sketch: sketch.as_ref(),
            ceilings: None,
            peaks: vec![],
        })
    };
    izip!(segments, weights, sketches).flat_map(of).collect()
}

/// The work for each row, where the chunks that have no sketch are read in full.
fn work(surveyed: &[Surveyed], dimension: usize) -> usize {
    SKETCH_WORK + dimension * surveyed.iter().filter(|it| it.sketch.is_none()).count() / surveyed.len().max(1)
}

/// An integer that orders as a ceiling does, and whose greatest is quicker to find: the bits of a float
/// from zero up. `max` passes over the NaN of a row with no cosine.
#[inline(always)]
fn order(ceiling: f32) -> i32 {
    (ceiling + 2.0).max(0.0).to_bits() as i32
}

impl Surveyed<'_> {
    /// Finds the ceilings by the first block of the sketch or, `if_need_be`, by the codes.
    fn survey(&mut self, if_need_be: bool) {
        vectorised(
            #[inline(always)]
            || {
                if let Some(sketch) = self.sketch {
                    if self.is_first {
                        sketch.prepare();
                    }
                    self.chunk.is_known_consecutive = are_consecutive(self.chunk.rows);
                    self.ceilings = sketch.ceilings(&self.chunk);
                }
                self.sketch = self.sketch.filter(|_| self.ceilings.is_some());
                if self.ceilings.is_none() && if_need_be {
                    let all = self.ceilings.insert(Vec::with_capacity(self.chunk.rows.len()));
                    self.chunk.read_codes(|_, _, ceilings| all.extend_from_slice(ceilings));
                }
                let groups = self.ceilings.as_deref().unwrap_or_default().chunks(GROUP_ROWS);
                self.peaks.reserve(groups.len());
                for group in groups {
                    let mut peak = 0;
                    for ceiling in group {
                        peak = peak.max(order(*ceiling));
                    }
                    self.peaks.push(f32::from_bits(peak as u32) - 2.0);
                }
            },
        );
    }

    /// The places of the rows whose ceilings reach `least`.
    #[inline(always)]
    fn reaching(&self, least: f32) -> Vec<u32> {
        let (ceilings, mut groups) =
            (self.ceilings.as_deref().unwrap_or_default(), Vec::with_capacity(self.peaks.len()));
        add_reaching(&self.peaks, least - PEAK_ROUNDING, 0, &mut groups);
        let mut places = Vec::with_capacity(groups.len() * GROUP_ROWS);
        for first in groups.into_iter().map(|group| group as usize * GROUP_ROWS) {
            add_reaching(&ceilings[first..ceilings.len().min(first + GROUP_ROWS)], least, first, &mut places);
        }
        places
    }

    /// Offers the rows whose ceilings reach `floor`, and still do by the sketch's other blocks.
    fn offer(&self, floor: f32, candidates: &Mutex<Candidates>) -> Option<()> {
        let (all, mut products) = (self.ceilings.as_ref()?, Products::default());
        let picked = vectorised(
            #[inline(always)]
            || {
                let mut picked = self.chunk.pick(self.reaching(floor));
                let Some(sketch) = self.sketch.filter(|_| floor > f32::NEG_INFINITY) else {
                    return Some(picked);
                };
                let mut ceilings = picked.places.iter().map(|&place| all[place as usize]).collect_vec();
                for block in 1..BLOCKS {
                    sketch.lower(block, &picked.rows, &mut ceilings, &mut products)?;
                    picked.keep_reaching(&mut ceilings, floor);
                }
                Some(picked)
            },
        )?;
        self.chunk.offer(&picked, 0, candidates, &mut products);
        Some(())
    }

    /// Offers each query's candidates every row that may reach their floor.
    fn search(&self, candidates: &[Mutex<Candidates>]) {
        let floor = candidates[0].lock().floor();
        if self.offer(floor, &candidates[0]).is_none() {
            vectorised(
                #[inline(always)]
                || self.chunk.search_codes(candidates),
            );
        }
    }

    /// For each stretch of some groups, the position of the row with the highest ceiling, and the least
    /// that its cosine can be.
    fn leaders(&self, groups: usize) -> impl Iterator<Item = (usize, f32)> {
        let ceilings = self.ceilings.as_deref().unwrap_or_default();
        let highest =
            |values: &[f32]| values.iter().position_max_by(|a, b| a.max(-2.0).total_cmp(&b.max(-2.0)));
        let leader = |(peaks, first): (&[f32], usize)| {
            let first = (first + highest(peaks)?) * GROUP_ROWS;
            Some((first + highest(&ceilings[first..ceilings.len().min(first + GROUP_ROWS)])?) as u32)
        };
        let picked = self
            .chunk
            .pick(self.peaks.chunks(groups).zip((0..).step_by(groups)).filter_map(leader).collect());
        let bounds = self.chunk.bounds(&picked.rows, 0, &mut Products::default());
        picked
            .places
            .into_iter()
            .zip(bounds)
            .map(|(place, bounds)| (self.chunk.first + place as usize, bounds.low))
    }
}

/// The floor that the rows with the highest ceilings give some fresh candidates.
fn first_floor(surveyed: &[Surveyed], candidates: Candidates) -> f32 {
    let k = candidates.k();
    let mut peaks = surveyed.iter().flat_map(|it| &it.peaks).copied().collect_vec();
    if k == 0 || k > peaks.len() {
        return f32::NEG_INFINITY;
    }
    let groups = (2 * k + 8).min(peaks.len());
    let least = *peaks.select_nth_unstable_by(groups - 1, |a, b| b.total_cmp(a)).1;
    let likeliest = Mutex::new(candidates);
    let mut products = Products::default();
    for it in surveyed.iter().filter(|it| it.peaks.iter().any(|&peak| peak >= least)) {
        it.chunk.offer(&it.chunk.pick(it.reaching(least)), 0, &likeliest, &mut products);
    }
    likeliest.into_inner().floor()
}

/// Offers each query's candidates every row of the segments whose cosine may matter.
pub fn search(
    segments: &[Segment],
    queries: &[Direction],
    candidates: Vec<Candidates>,
) -> Result<Vec<Candidates>> {
    let rows: usize = segments.iter().map(|segment| segment.rows.len()).sum();
    wake_threads(threads_for(rows * SKETCH_WORK));
    let (weights, candidates) =
        (weigh(segments, queries), candidates.into_iter().map(Mutex::new).collect_vec());
    let sketches = match queries {
        [] => return Ok(vec![]),
        [only] => sketch_queries(segments, only, &weights),
        // Several queries share one reading of the codes.
        _ => segments.iter().map(|_| None).collect(),
    };
    let mut surveyed = unsurveyed(segments, &weights, &sketches);
    if sketches.iter().any(Option::is_some) {
        each(&mut surveyed, segments, SKETCH_WORK, |chunk| chunk.survey(false))?;
        let mut candidates = candidates[0].lock();
        let floor = first_floor(&surveyed, candidates.afresh());
        candidates.raise_floor(floor);
        // The best rows raise the floor for the rest.
        surveyed.sort_by_cached_key(|chunk| Reverse(chunk.peaks.iter().map(|&peak| order(peak)).max()));
    }
    let work = work(&surveyed, queries.iter().map(Direction::dimension).sum());
    each(&mut surveyed, segments, work, |chunk| chunk.search(&candidates))?;
    Ok(candidates.into_iter().map(Mutex::into_inner).collect())
}

/// A search whose floor the caller sets. `candidates` is shown a likely best row of each of about so many
/// `stretches`, by its position and the least that its cosine can be.
pub fn search_from_leaders<E: From<ArrowError>>(
    segments: &[Segment],
    query: &Direction,
    stretches: usize,
    candidates: impl FnOnce(Vec<(usize, f32)>) -> std::result::Result<Candidates, E>,
) -> std::result::Result<Candidates, E> {
    let weights = weigh(segments, std::slice::from_ref(query));
    let sketches = sketch_queries(segments, query, &weights);
    let mut surveyed = unsurveyed(segments, &weights, &sketches);
    let work = work(&surveyed, query.dimension());
    each(&mut surveyed, segments, work, |chunk| chunk.survey(true))?;
    let groups = (surveyed.iter().map(|it| it.peaks.len()).sum::<usize>() / stretches.max(1)).max(1);
    let candidates = [Mutex::new(candidates(surveyed.iter().flat_map(|it| it.leaders(groups)).collect())?)];
    each(&mut surveyed, segments, SKETCH_WORK, |chunk| chunk.search(&candidates))?;
    let [candidates] = candidates;
    Ok(candidates.into_inner())
}
