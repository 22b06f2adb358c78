//! Finds candidates among quantised rows, reading as few of them as it can.
//!
//! One row of every run is scored first, across all segments. The likeliest runs are then read in
//! full, and raise the floor that the rest must reach before they are read at all.

use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use parking_lot::Mutex;

use crate::quantized::Weights;
use crate::{Candidates, Quantized, fill_in_parallel};

/// The rows to consider that lie in one segment.
pub struct SegmentScan<'a> {
    quantized: Arc<Quantized>,
    weights: Weights,
    /// They ascend, and count from `origin`.
    rows: &'a [u64],
    origin: u64,
    /// The position of the first of `rows` among all the rows offered.
    first_position: usize,
    unread: Vec<UnreadRun>,
}

/// The rows of a run that has not been read.
struct UnreadRun {
    places: Range<usize>,
    /// The most that the run's first row can score, and that any of its rows can.
    probe_bound: f32,
    ceiling: f32,
}

impl<'a> SegmentScan<'a> {
    /// `None` if the query has no cosine with anything.
    pub fn new(
        quantized: Arc<Quantized>,
        query: &[f32],
        (rows, origin): (&'a [u64], u64),
        first_position: usize,
    ) -> Option<Self> {
        let weights = quantized.weights(query)?;
        Some(Self { quantized, weights, rows, origin, first_position, unread: vec![] })
    }

    fn probe(&mut self, candidates: &Mutex<&mut Candidates>) -> Result<()> {
        let groups = self.quantized.runs.group(self.rows, self.origin);
        let probes: Vec<_> = groups.iter().map(|group| group.probe).collect();
        let bounds = self.quantized.bounds(&probes, &self.weights)?;
        let mut candidates = candidates.lock();
        for (group, bounds) in groups.into_iter().zip(bounds) {
            match group.places.len() {
                1 => candidates.offer(self.first_position + group.places.start, bounds),
                _ => self.unread.push(UnreadRun {
                    places: group.places,
                    probe_bound: bounds.high,
                    ceiling: group.run.ceiling(bounds.high),
                }),
            }
        }
        Ok(())
    }

    /// Reads the runs whose first row can score `probe_bound`, unless they cannot reach the floor.
    fn read(&mut self, probe_bound: f32, candidates: &Mutex<&mut Candidates>) -> Result<()> {
        let floor = candidates.lock().floor();
        let due = self.unread.extract_if(.., |run| run.probe_bound >= probe_bound);
        let places: Vec<_> = due.filter(|run| run.ceiling >= floor).flat_map(|run| run.places).collect();
        let rows: Vec<_> = places.iter().map(|&place| (self.rows[place] - self.origin) as usize).collect();
        let bounds = self.quantized.bounds(&rows, &self.weights)?;
        let mut candidates = candidates.lock();
        for (place, bounds) in places.into_iter().zip(bounds) {
            candidates.offer(self.first_position + place, bounds);
        }
        Ok(())
    }
}

/// Offers every row of the segments that may matter.
pub fn scan_segments(scans: &mut [SegmentScan], candidates: &mut Candidates) -> Result<()> {
    let likeliest = candidates.k().saturating_add(2);
    let candidates = Mutex::new(candidates);
    each_segment(scans, |scan| scan.probe(&candidates))?;
    let mut probe_bounds: Vec<_> =
        scans.iter().flat_map(|scan| &scan.unread).map(|run| run.probe_bound).collect();
    if likeliest < probe_bounds.len() {
        let (_, &mut least, _) = probe_bounds.select_nth_unstable_by(likeliest - 1, |a, b| b.total_cmp(a));
        scans.iter_mut().try_for_each(|scan| scan.read(least, &candidates))?;
    }
    each_segment(scans, |scan| scan.read(f32::NEG_INFINITY, &candidates))
}

fn each_segment(
    scans: &mut [SegmentScan],
    step: impl Fn(&mut SegmentScan) -> Result<()> + Sync,
) -> Result<()> {
    // A run's first row takes about as long as 32 values for each of its rows.
    let width = 32 * scans.iter().map(|scan| scan.rows.len()).sum::<usize>() / scans.len().max(1);
    fill_in_parallel(scans, width, |_, scans| scans.iter_mut().try_for_each(&step))
}

#[cfg(test)]
mod tests {
    use arrow::array::{Array, FixedSizeListArray};
    use arrow::datatypes::Float32Type;
    use rand::prelude::*;

    use super::*;
    use crate::{Measure, Query, Vectors};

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

    fn scans<'a>(segments: &[Arc<Quantized>], rows: &'a [u64], query: &[f32]) -> Vec<SegmentScan<'a>> {
        let scan = |(quantized, origin): (&Arc<Quantized>, u64)| {
            let [first, end] =
                [0, SEGMENT_ROWS as u64].map(|it| rows.partition_point(|&row| row < origin + it));
            SegmentScan::new(quantized.clone(), query, (&rows[first..end], origin), first).unwrap()
        };
        segments.iter().zip((0..).step_by(SEGMENT_ROWS)).map(scan).collect()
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
            // The rows wanted, and the least and most times that a row is offered, as after a hop.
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
                for mut candidates in
                    [Candidates::for_top(places), Candidates::above(exact[ranked[places - 1]] as f32)]
                {
                    scan_segments(&mut scans(&segments, &rows, &query), &mut candidates)?;
                    let remaining = candidates.take_remaining().unwrap();
                    assert!(ranked[..places].iter().all(|&at| remaining.contains(&(at as u32))));
                    assert!(remaining.len() < rows.len() / 2);
                }
            }
        }
        Ok(())
    }
}
