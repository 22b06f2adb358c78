//! Bounds and searches, against the exact measures of awkward vectors.

use std::sync::Arc;

use arrow::array::FixedSizeListArray;
use arrow::datatypes::Float32Type;
use mmkg_kernels::{
    Bounds, Candidates, Direction, Measure, PairSide, Quantized, Query, Result, Segment, Vectors, bound,
    bound_pairs, search,
};
use rand::prelude::*;

const ROWS: usize = 6000;
const SEGMENT_ROWS: usize = 2800;
const MEASURES: [Measure; 3] = [Measure::Cosine, Measure::Dot, Measure::SquaredDistance];

/// Gives a number of a vector from its row, its place and a draw between -1 and 1.
type Geometry = fn(usize, usize, f32) -> f32;

const EMBEDDINGS: Geometry = |_, place, draw| 0.1 + draw / (1.0 + place as f32 / 8.0);
const GEOMETRIES: [Geometry; 5] = [
    EMBEDDINGS,
    |_, _, draw| draw,
    |row, place, draw| {
        (draw + 0.3) * [1.0, 1e-30, 1e30, 0.0, 5.0][row % 5] * if place == row % 3 { 40.0 } else { 1.0 }
    },
    |row, place, _| ((row % 3 + 1) * place % 7) as f32 - 2.0,
    |row, _, draw| if row == 17 { f32::NAN } else { 1.0 + draw * 1e-4 },
];

struct Data {
    vectors: Vectors,
    parts: Vec<Arc<Quantized>>,
}

impl Data {
    /// The last segment is all null.
    fn new(geometry: Geometry, dimension: usize, random: &mut StdRng) -> Result<Self> {
        let mut vector = |row| {
            Vec::from_iter((0..dimension).map(|at| Some(geometry(row, at, random.random_range(-1.0..1.0)))))
        };
        let stored = (0..ROWS).map(|row| (row % 50 != 9 && row < 2 * SEGMENT_ROWS).then(|| vector(row)));
        let stored = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(stored, dimension as i32);
        let vectors = Vectors::new(&stored)?;
        let quantize = |start: usize| {
            Quantized::new(SEGMENT_ROWS.min(ROWS - start), |row| vectors.get(start + row), dimension)
                .map(Arc::new)
        };
        let parts = (0..ROWS).step_by(SEGMENT_ROWS).map(quantize).collect::<Result<_>>()?;
        Ok(Self { vectors, parts })
    }

    fn segments<'a>(&self, rows: &'a [u64]) -> Vec<Segment<'a>> {
        let segment = |(quantized, origin): (&Arc<Quantized>, u64)| {
            let [first, end] =
                [0, SEGMENT_ROWS as u64].map(|it| rows.partition_point(|&row| row < origin + it));
            Segment { quantized: quantized.clone(), rows: &rows[first..end], origin, first }
        };
        self.parts.iter().zip((0..).step_by(SEGMENT_ROWS)).map(segment).collect()
    }

    /// A stored vector with some noise.
    fn query(&self, noise: f32, random: &mut StdRng) -> (Vec<f32>, Direction) {
        loop {
            let stored = self.vectors.get(random.random_range(0..ROWS)).unwrap_or_default();
            let query = Vec::from_iter(stored.iter().map(|it| it + noise * random.random_range(-1.0..1.0)));
            if let Some(direction) = Direction::of(&query) {
                return (query, direction);
            }
        }
    }

    fn exact(&self, query: &[f32], rows: &[u64], measure: Measure) -> Result<Vec<f64>> {
        let query = Query::new(query);
        rows.iter().map(|&row| query.measure(self.vectors.get(row as usize), measure)).collect()
    }
}

fn assert_holds(bounds: Bounds, exact: f64, measure: Measure) {
    if bounds == Bounds::UNKNOWN {
        return assert_ne!(measure, Measure::Cosine);
    }
    assert_eq!(exact.is_nan(), bounds.low.is_nan());
    assert!(
        exact.is_nan() || (bounds.low..=bounds.high).contains(&(exact as f32)),
        "{exact} outside {bounds:?}"
    );
    assert!(
        exact.is_nan() || measure != Measure::Cosine || bounds.high - bounds.low < 0.4,
        "{bounds:?} is loose"
    );
}

#[test]
fn bounds_hold_the_exact_measures() -> Result<()> {
    let (mut random, rows) = (StdRng::seed_from_u64(7), Vec::from_iter(0..ROWS as u64));
    for (geometry, dimension) in itertools::iproduct!(GEOMETRIES, [1, 3, 64, 100]) {
        let data = Data::new(geometry, dimension, &mut random)?;
        let (queries, directions): (Vec<_>, Vec<_>) = (0..3).map(|_| data.query(0.3, &mut random)).unzip();
        let mut bounds = vec![vec![Bounds::UNKNOWN; ROWS]; 3];
        bound(&data.segments(&rows), &directions, &MEASURES, &mut bounds)?;
        for (query, bounds, measure) in itertools::izip!(queries, bounds, MEASURES) {
            let exact = data.exact(&query, &rows, measure)?;
            bounds.into_iter().zip(exact).for_each(|(bounds, exact)| assert_holds(bounds, exact, measure));
        }
        let (segments, others) =
            (data.segments(&rows), Vec::from_iter((0..300).map(|_| random.random_range(0..ROWS))));
        let place = |row: &usize| Some(((row / SEGMENT_ROWS) as u32, (row % SEGMENT_ROWS) as u32));
        let places = [&others[1..], &others[..299]].map(|rows| Vec::from_iter(rows.iter().map(place)));
        for measure in MEASURES {
            let sides = places.each_ref().map(|places| PairSide { segments: &segments, places });
            for (pair, bounds) in others.windows(2).zip(bound_pairs(sides, measure)?) {
                let exact = data.vectors.get(pair[0]).map(|it| data.exact(it, &[pair[1] as u64], measure));
                assert_holds(bounds, exact.transpose()?.map_or(f64::NAN, |it| it[0]), measure);
            }
        }
    }
    Ok(())
}

#[test]
fn a_search_keeps_every_row_within_its_margin() -> Result<()> {
    let (mut random, k, margin) = (StdRng::seed_from_u64(9), 5, 0.1);
    for (geometry, dimension) in itertools::iproduct!(GEOMETRIES, [8, 390]) {
        let (data, rows) = (Data::new(geometry, dimension, &mut random)?, Vec::from_iter(0..ROWS as u64));
        let (query, direction) = data.query(0.02, &mut random);
        let exact = data.exact(&query, &rows, Measure::Cosine)?;
        let mut ranked: Vec<_> = exact.iter().copied().filter(|it| !it.is_nan()).collect();
        ranked.sort_by(|a, b| b.total_cmp(a));
        let mut found = search(&data.segments(&rows), &[direction], vec![Candidates::near_top(k, margin)])?;
        let remaining = found[0].take_remaining().unwrap_or_default();
        let mut near = (0..ROWS as u32).filter(|&at| exact[at as usize] >= ranked[k - 1] - margin);
        assert!(near.all(|row| remaining.binary_search(&row).is_ok()));
    }
    Ok(())
}

#[test]
fn a_search_never_loses_a_winner() -> Result<()> {
    let mut random = StdRng::seed_from_u64(8);
    for ((number, geometry), dimension) in itertools::iproduct!(GEOMETRIES.into_iter().enumerate(), [8, 390])
    {
        let data = Data::new(geometry, dimension, &mut random)?;
        // The rows wanted, the queries, and the least and most times that a row is offered, as after a hop.
        for (k, count, least, most) in
            [(1, 1, 1, 1), (10, 1, 1, 1), (100, 1, 0, 1), (3, 2, -18, 1), (5, 7, 0, 2)].repeat(4)
        {
            let mut times = || random.random_range(least..=most).max(0) as usize;
            let rows: Vec<_> = (0..ROWS as u64).flat_map(|row| vec![row; times()]).collect();
            let noise = [0.0, 0.02, 1.0][random.random_range(0..3)];
            let (queries, directions): (Vec<_>, Vec<_>) =
                (0..count).map(|_| data.query(noise, &mut random)).unzip();
            let (mut winners, mut thresholds) = (vec![], vec![]);
            for query in &queries {
                let exact = data.exact(query, &rows, Measure::Cosine)?;
                let mut ranked: Vec<_> = exact.iter().copied().filter(|it| !it.is_nan()).collect();
                ranked.sort_by(|a, b| b.total_cmp(a));
                winners.push(Vec::from_iter(
                    (0..rows.len() as u32).filter(|&at| exact[at as usize] >= ranked[k - 1]),
                ));
                thresholds.push(Candidates::above(ranked[k - 1]));
            }
            for goals in [vec![Candidates::for_top(k); count], thresholds] {
                for (mut found, winners) in
                    search(&data.segments(&rows), &directions, goals)?.into_iter().zip(&winners)
                {
                    let remaining = found.take_remaining().unwrap_or_default();
                    assert!(winners.iter().all(|winner| remaining.binary_search(winner).is_ok()));
                    assert!(number > 1 || remaining.len() < 3 * k + 40, "{} remain of {k}", remaining.len());
                }
            }
        }
    }
    Ok(())
}
