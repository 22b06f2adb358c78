//! Finds the rows whose cosine with a query may be among the best, or pass a threshold.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;
use mmkg_fusion::Formula;
use mmkg_kernels::{Candidates, Direction};
use parking_lot::Mutex;

use super::group_floor::{GroupFloor, STRETCHES_PER_GROUP};
use super::prune::{Goal, Keep, number};
use super::{BATCH_ROWS, Expansion, Expansions, Operator, Scheduling, elements};
use crate::expressions::{Captured, CodedElements, FEWEST_CODED_ROWS, Property, Queries};
use crate::guard::Guard;
use crate::storage::ElementSet;

/// The queries that share one reading of the codes, at most. Fewer do where so many pairs, should all
/// of them tie, would take much memory.
const MOST_QUERIES: usize = 64;
const MOST_PAIRS: usize = 1 << 24;

/// What is compared, and what is wanted of it.
#[derive(Debug)]
pub struct Search {
    pub property: Property,
    pub formula: Formula,
    pub captured: Captured,
    pub queries: Queries,
    pub goal: Goal,
    /// What divides the rows into groups, if the best groups are sought.
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    /// The nodes that each input row is paired with. With none, each row brings its own.
    pub among: Option<ElementSet>,
}

/// Keeps every row that may meet its goal, for each query on its own. Its arguments are the captured
/// columns, the goal's limit, and the row's element unless it scans a set.
#[derive(Debug)]
pub struct SimilarityScan {
    search: Arc<Search>,
    /// Under one query, earlier batches raise the floor for later ones.
    carried: Mutex<Option<Candidates>>,
}

impl fmt::Display for SimilarityScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SimilarityScan: {}", self.search.goal)?;
        self.search.among.iter().try_for_each(|set| write!(f, " among {}", set.name))
    }
}

impl Search {
    /// A cosine is turned over where the best results come from the lowest.
    fn sign(&self) -> f64 {
        let rises = (self.formula.finish)(1.0) > (self.formula.finish)(0.0);
        if rises == self.goal.wants_highest { 1.0 } else { -1.0 }
    }

    fn candidates(&self, limit: &ColumnarValue) -> Result<Candidates> {
        let (limit, zero, one) = (number(limit)?, (self.formula.finish)(0.0), (self.formula.finish)(1.0));
        Ok(match self.goal.keep {
            // Every function of a cosine is linear in it.
            Keep::Passing => Candidates::above(self.sign() * (limit - zero) / (one - zero)),
            _ => Candidates::for_top(limit as usize),
        })
    }

    fn directions(&self, batch: &RecordBatch, runs: &[Range<usize>]) -> Result<Vec<Option<Direction>>> {
        let vectors = self.queries.of(batch, runs)?;
        let direction = |at: usize| Direction::of(vectors.get(at.min(vectors.count() - 1))?);
        let turned = |it: Direction| if self.sign() < 0.0 { it.opposite() } else { it };
        Ok((0..runs.len()).map(|at| direction(at).map(turned)).collect())
    }

    /// The members that may matter to each run of input rows.
    fn members_for(
        &self,
        members: &(UInt64Array, CodedElements),
        batch: &RecordBatch,
        runs: &[Range<usize>],
        start: &Candidates,
    ) -> Result<Vec<(Range<usize>, UInt64Array)>> {
        let ((all, coded), directions) = (members, self.directions(batch, runs)?);
        let queries = directions.iter().flatten().cloned().collect_vec();
        let mut found =
            coded.search(&self.property, &queries, vec![start.clone(); queries.len()])?.into_iter();
        let mut kept = vec![];
        for (run, direction) in runs.iter().zip(directions) {
            let remaining = direction.and_then(|it| Some((coded.remaining(&mut found.next()?)?, it)));
            kept.push((
                run.clone(),
                match remaining {
                    None => all.clone(),
                    // Each row is about to get a copy of its query, which costs more than scoring it twice.
                    Some((places, direction)) if runs.len() > 1 && self.goal.keep == Keep::Rows => {
                        self.narrowed(&picked(all, places), &direction, start.clone())?
                    }
                    Some((places, _)) => picked(all, places),
                },
            ));
        }
        Ok(kept)
    }

    /// Those of some elements that may still matter, by their full vectors.
    fn narrowed(
        &self,
        elements: &UInt64Array,
        query: &Direction,
        mut best: Candidates,
    ) -> Result<UInt64Array> {
        let vectors = self.property.vectors(elements)?;
        for row in 0..elements.len() {
            vectors.prefetch(row + 2);
            best.offer(row, query.cosine(vectors.get(row).as_deref())?);
        }
        Ok(best.take_remaining().map_or_else(|| elements.clone(), |places| picked(elements, places)))
    }

    fn scan(self: Arc<Self>, set: &ElementSet, batch: RecordBatch, start: Candidates) -> Result<Expansions> {
        let all = set.elements()?;
        let members = match set.parts.len() {
            1 => (all.clone(), CodedElements::ascending(all)),
            _ => (all.clone(), CodedElements::new(all)?),
        };
        let runs = if members.0.is_empty() { vec![] } else { Queries::runs([&self.queries], &batch)? };
        let together = (MOST_PAIRS / members.0.len().max(1)).clamp(4, MOST_QUERIES);
        Ok(Box::new((0..runs.len()).step_by(together).flat_map(move |first| {
            let runs = &runs[first..runs.len().min(first + together)];
            self.members_for(&members, &batch, runs, &start)
                .map_or_else(|error| Box::new(std::iter::once(Err(error))), paired)
        })))
    }
}

fn picked(elements: &UInt64Array, places: Vec<u32>) -> UInt64Array {
    UInt64Array::from_iter_values(places.into_iter().map(|at| elements.value(at as usize)))
}

/// Each row of each run with each of the run's members.
pub(super) fn paired(runs: Vec<(Range<usize>, UInt64Array)>) -> Expansions {
    let mut pairs = runs.into_iter().flat_map(|(rows, members)| {
        rows.cartesian_product(0..members.len()).map(move |(row, at)| (row as u32, members.value(at)))
    });
    Box::new(std::iter::from_fn(move || {
        let (parents, members): (Vec<_>, Vec<_>) = pairs.by_ref().take(BATCH_ROWS).unzip();
        (!parents.is_empty()).then(|| Ok(Expansion::of_elements(parents, [members])))
    }))
}

impl SimilarityScan {
    pub fn new(search: Arc<Search>) -> Self {
        Self { search, carried: Mutex::default() }
    }

    fn filter(&self, batch: &RecordBatch, elements: &UInt64Array, start: &Candidates) -> Result<Expansions> {
        let (search, mut carried, mut kept) = (&self.search, self.carried.lock(), vec![]);
        for run in Queries::runs([&search.queries], batch)? {
            let mut remaining = None;
            if run.len() >= FEWEST_CODED_ROWS
                && let [Some(direction)] = &search.directions(batch, std::slice::from_ref(&run))?[..]
            {
                let coded = CodedElements::new(elements.slice(run.start, run.len()))?;
                let mut candidates = if search.goal.keep == Keep::Groups {
                    let (k, rows) = (start.k(), batch.slice(run.start, run.len()));
                    coded.search_from_leaders(
                        &search.property,
                        direction,
                        k.saturating_mul(STRETCHES_PER_GROUP),
                        |leaders| GroupFloor::default().count(&search.keys, &rows, &leaders, k),
                    )?
                } else {
                    let earlier = carried.take().filter(|_| search.queries.is_constant());
                    let candidates = vec![earlier.unwrap_or_else(|| start.clone())];
                    coded
                        .search(&search.property, std::slice::from_ref(direction), candidates)?
                        .swap_remove(0)
                };
                remaining = coded.remaining(&mut candidates);
                *carried = Some(candidates);
            }
            match remaining {
                Some(remaining) => kept.extend(remaining.into_iter().map(|at| run.start as u32 + at)),
                None => kept.extend(run.start as u32..run.end as u32),
            }
        }
        Expansion::of_elements(kept, []).alone()
    }
}

impl Operator for SimilarityScan {
    fn scheduling(&self) -> Scheduling {
        Scheduling::Serial
    }

    fn for_one_run(&self) -> Option<Arc<dyn Operator>> {
        Some(Arc::new(Self::new(self.search.clone())))
    }

    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let (search, batch) = (&self.search, self.search.captured.batch(arguments, rows)?);
        let own = &arguments[batch.num_columns()..];
        let start = search.candidates(&own[0])?;
        match &search.among {
            Some(set) => search.clone().scan(set, batch, start),
            None => self.filter(&batch, &elements(&own[1], rows)?, &start),
        }
    }
}
