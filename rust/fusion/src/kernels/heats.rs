//! Runs a contest over quantised rows, reading as few of them as it can.
//!
//! One row of every run is scored first, across all segments. The likeliest runs are then read in
//! full, and raise the floor that the rest must reach before they are read at all.

use std::ops::Range;
use std::sync::Arc;

use datafusion::error::Result;
use parking_lot::Mutex;

use super::quantized::Weights;
use super::{Contest, Quantized, fill_in_parallel};

/// The entrants of a contest that lie in one segment.
pub struct Heat<'a> {
    quantized: Arc<Quantized>,
    weights: Weights,
    /// They ascend, and count from `origin`.
    rows: &'a [u64],
    origin: u64,
    /// What the contest calls the first of `rows`.
    first_entrant: usize,
    unread: Vec<Hope>,
}

/// The rows of a run that has not been read.
struct Hope {
    places: Range<usize>,
    /// The most that the run's first row can score, and that any of its rows can.
    promise: f32,
    ceiling: f32,
}

impl<'a> Heat<'a> {
    /// `None` if the query has no cosine with anything.
    pub fn new(
        quantized: Arc<Quantized>,
        query: &[f32],
        (rows, origin): (&'a [u64], u64),
        first_entrant: usize,
    ) -> Option<Self> {
        let weights = quantized.weights(query)?;
        Some(Self { quantized, weights, rows, origin, first_entrant, unread: vec![] })
    }

    fn probe(&mut self, contest: &Mutex<&mut Contest>) -> Result<()> {
        let groups = self.quantized.runs.group(self.rows, self.origin);
        let probes: Vec<_> = groups.iter().map(|group| group.probe).collect();
        let bounds = self.quantized.bounds(&probes, &self.weights)?;
        let mut contest = contest.lock();
        for (group, bounds) in groups.into_iter().zip(bounds) {
            match group.places.len() {
                1 => contest.enter(self.first_entrant + group.places.start, bounds),
                _ => self.unread.push(Hope {
                    places: group.places,
                    promise: bounds.high,
                    ceiling: group.run.ceiling(bounds.high),
                }),
            }
        }
        Ok(())
    }

    /// Reads the runs with at least this promise, unless they cannot reach the floor.
    fn read(&mut self, promise: f32, contest: &Mutex<&mut Contest>) -> Result<()> {
        let floor = contest.lock().floor();
        let due = self.unread.extract_if(.., |hope| hope.promise >= promise);
        let places: Vec<_> = due.filter(|hope| hope.ceiling >= floor).flat_map(|hope| hope.places).collect();
        let rows: Vec<_> = places.iter().map(|&place| (self.rows[place] - self.origin) as usize).collect();
        let bounds = self.quantized.bounds(&rows, &self.weights)?;
        let mut contest = contest.lock();
        for (place, bounds) in places.into_iter().zip(bounds) {
            contest.enter(self.first_entrant + place, bounds);
        }
        Ok(())
    }
}

/// Enters every row of the heats that may matter.
pub fn run_heats(heats: &mut [Heat], contest: &mut Contest) -> Result<()> {
    let likeliest = contest.places().saturating_add(2);
    let contest = Mutex::new(contest);
    each_heat(heats, |heat| heat.probe(&contest))?;
    let mut promises: Vec<_> = heats.iter().flat_map(|heat| &heat.unread).map(|hope| hope.promise).collect();
    if likeliest < promises.len() {
        let (_, &mut least, _) = promises.select_nth_unstable_by(likeliest - 1, |a, b| b.total_cmp(a));
        heats.iter_mut().try_for_each(|heat| heat.read(least, &contest))?;
    }
    each_heat(heats, |heat| heat.read(f32::NEG_INFINITY, &contest))
}

fn each_heat(heats: &mut [Heat], step: impl Fn(&mut Heat) -> Result<()> + Sync) -> Result<()> {
    // A run's first row takes about as long as 32 values for each of its rows.
    let width = 32 * heats.iter().map(|heat| heat.rows.len()).sum::<usize>() / heats.len().max(1);
    fill_in_parallel(heats, width, |_, heats| heats.iter_mut().try_for_each(&step))
}

#[cfg(test)]
mod tests {
    use arrow::array::{Array, FixedSizeListArray};
    use arrow::datatypes::Float32Type;
    use rand::prelude::*;

    use super::*;
    use crate::kernels::{Measure, Query, Vectors};

    const ROWS: usize = 3000;
    const SEGMENT_ROWS: usize = 700;

    /// A drifting picture with cuts and gaps, so that runs have every length and spread.
    fn footage(dimension: usize, random: &mut StdRng) -> FixedSizeListArray {
        let mut vector = vec![0.0f32; dimension];
        let stored = (0..ROWS).map(|_| {
            let (kept, drift) =
                if random.random_bool(0.05) { (0.0, 1.0) } else { (1.0, random.random_range(0.0..0.4)) };
            vector.iter_mut().for_each(|it| *it = *it * kept + drift * random.random_range(-1.0..1.0));
            random.random_bool(0.98).then(|| vector.clone().into_iter().map(Some))
        });
        FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(stored, dimension as i32)
    }

    fn heats<'a>(segments: &[Arc<Quantized>], rows: &'a [u64], query: &[f32]) -> Vec<Heat<'a>> {
        let heat = |(quantized, origin): (&Arc<Quantized>, u64)| {
            let [first, end] =
                [0, SEGMENT_ROWS as u64].map(|it| rows.partition_point(|&row| row < origin + it));
            Heat::new(quantized.clone(), query, (&rows[first..end], origin), first).unwrap()
        };
        segments.iter().zip((0..).step_by(SEGMENT_ROWS)).map(heat).collect()
    }

    #[test]
    fn skipping_runs_never_loses_a_winner() -> Result<()> {
        let mut random = StdRng::seed_from_u64(8);
        for dimension in [2, 8, 96] {
            let stored = footage(dimension, &mut random);
            let vectors = Vectors::new(&stored)?;
            let quantize = |start| {
                let segment = stored.slice(start, SEGMENT_ROWS.min(stored.len() - start));
                Quantized::new(&[Vectors::new(&segment)?], dimension).map(Arc::new)
            };
            let segments = (0..ROWS).step_by(SEGMENT_ROWS).map(quantize).collect::<Result<Vec<_>>>()?;
            assert!(segments[0].runs.group(&Vec::from_iter(0..700), 0).len() < 350);
            // The places to win, and the least and most times that a row enters, as after a hop.
            for (places, least, most) in
                [(1, 1, 1), (10, 1, 1), (100, 0, 1), (3, -18, 1), (5, 0, 2)].repeat(10)
            {
                let mut times = || random.random_range(least..=most).max(0) as usize;
                let rows: Vec<_> = (0..ROWS as u64).flat_map(|row| vec![row; times()]).collect();
                let near = (random.random_range(0..2900)..).find_map(|row| vectors.get(row)).unwrap();
                let query: Vec<_> = near.iter().map(|it| it + random.random_range(-0.5..0.5)).collect();
                let measure = Query::new(&query);
                let exact: Vec<_> = rows
                    .iter()
                    .map(|&row| measure.measure(vectors.get(row as usize), Measure::Cosine))
                    .collect::<Result<_>>()?;
                let mut ranked: Vec<_> = (0..rows.len()).filter(|&at| !exact[at].is_nan()).collect();
                ranked.sort_by(|&a, &b| exact[b].total_cmp(&exact[a]));
                for mut contest in
                    [Contest::for_top(places), Contest::above(exact[ranked[places - 1]] as f32)]
                {
                    run_heats(&mut heats(&segments, &rows, &query), &mut contest)?;
                    let survivors = contest.take_survivors().unwrap();
                    assert!(ranked[..places].iter().all(|&at| survivors.contains(&(at as u32))));
                    assert!(survivors.len() < rows.len() / 2);
                }
            }
        }
        Ok(())
    }
}
