//! Variable-length paths. No path uses an edge twice.

use std::fmt;
use std::sync::Arc;

use ahash::AHashSet;
use arrow::array::{Array, ListBuilder, UInt64Array, UInt64Builder};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::ColumnarValue;

use super::repetitions::Repetitions;
use super::shortest_paths::ShortestPaths;
use super::{BATCH_ROWS, Expansion, Expansions, Operator, Subplan, elements};
use crate::guard::Guard;
use crate::storage::{Adjacency, Walker};
use crate::syntax::PathSearch;

/// Edges that the search from one node may try. A dense graph has more paths than can be listed.
const MAX_STEPS: usize = 10_000_000;
const MAX_LENGTH: usize = 1_000_000;
/// Steps, or recorded edges, between checks of the guard.
const WORK_PER_BATCH: usize = 1 << 18;

/// Adds the last node of each path from the argument node, unless a second argument fixes it. If
/// `recorded`, it also adds the list of the path's edges and the list of the nodes that follow them.
#[derive(Clone, Debug)]
pub struct Paths {
    pub adjacency: Adjacency,
    /// The plan of one repeat, if a path is made of those and not of single hops.
    pub stride: Option<Arc<Subplan>>,
    pub search: PathSearch,
    pub min: usize,
    pub max: Option<usize>,
    pub recorded: bool,
    /// The search runs against the written order, so its lists are turned round.
    pub reversed: bool,
}

impl fmt::Display for Paths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.search == PathSearch::Every { "Paths" } else { "ShortestPaths" };
        let max = self.max.map(|max| max.to_string()).unwrap_or_default();
        let step = self.stride.as_ref().map_or(self.adjacency.name.as_str(), |it| it.executable.name());
        write!(f, "{kind}: {step} *{}..{max}", self.min)
    }
}

/// The path in hand: `nodes` holds one more than `edges`.
#[derive(Default)]
pub(super) struct Trail {
    pub nodes: Vec<u64>,
    pub edges: Vec<u64>,
}

impl Trail {
    /// Keeps the first so many edges. `used` is the set of them.
    pub fn back_to(&mut self, depth: usize, used: &mut AHashSet<u64>) {
        for left in self.edges.drain(depth..) {
            used.remove(&left);
        }
        self.nodes.truncate(depth + 1);
    }

    pub fn follow(&mut self, edge: u64, node: u64, used: &mut AHashSet<u64>) {
        self.edges.push(edge);
        self.nodes.push(node);
        used.insert(edge);
    }
}

/// Lists the paths from one node, one for each call of `advance`.
pub(super) trait Search: Send {
    fn start(&mut self, walker: &Walker, from: u64, to: Option<u64>) -> Result<()>;

    /// Moves to the next path and adds the edges it tried to `steps`, or gives `None` at the end.
    fn advance(&mut self, walker: &Walker, steps: &mut usize) -> Result<Option<&Trail>>;
}

/// Depth first, with its own stack, so that a long chain cannot overflow the thread's.
#[derive(Default)]
struct EveryPath {
    max: usize,
    trail: Trail,
    used: AHashSet<u64>,
    /// (edges before it, edge, node), to be tried from the back
    pending: Vec<(usize, u64, u64)>,
    at_start: bool,
}

impl EveryPath {
    fn queue_neighbours(&mut self, walker: &Walker, node: u64) -> usize {
        let (depth, first) = (self.trail.edges.len(), self.pending.len());
        let mut tried = 0;
        if depth < self.max {
            walker.for_each_neighbour(node, |edge, next| {
                tried += 1;
                if !self.used.contains(&edge) {
                    self.pending.push((depth, edge, next));
                }
            });
            self.pending[first..].reverse();
        }
        tried
    }
}

impl Search for EveryPath {
    fn start(&mut self, walker: &Walker, from: u64, _: Option<u64>) -> Result<()> {
        self.trail.nodes.clear();
        self.trail.nodes.push(from);
        self.trail.edges.clear();
        self.used.clear();
        self.at_start = true;
        self.queue_neighbours(walker, from);
        Ok(())
    }

    fn advance(&mut self, walker: &Walker, steps: &mut usize) -> Result<Option<&Trail>> {
        if !std::mem::take(&mut self.at_start) {
            let Some((depth, edge, node)) = self.pending.pop() else { return Ok(None) };
            self.trail.back_to(depth, &mut self.used);
            self.trail.follow(edge, node, &mut self.used);
            *steps += self.queue_neighbours(walker, node);
        }
        Ok(Some(&self.trail))
    }
}

struct Listing {
    paths: Paths,
    walker: Walker,
    search: Box<dyn Search>,
    sources: UInt64Array,
    targets: Option<UInt64Array>,
    /// The row being searched from, and whether its search has begun.
    row: usize,
    begun: bool,
    steps: usize,
    /// Grows from small, so that a LIMIT or EXISTS above can stop the search early.
    batch_rows: usize,
}

impl Listing {
    fn next_batch(&mut self) -> Result<Expansion> {
        let (mut parents, mut ends) = (vec![], vec![]);
        let mut lists =
            self.paths.recorded.then(|| [(); 2].map(|()| ListBuilder::new(UInt64Builder::with_capacity(16))));
        let mut work = 0;
        while self.row < self.sources.len() && parents.len() < self.batch_rows && work < WORK_PER_BATCH {
            let target = self.targets.as_ref().map(|targets| targets.value(self.row));
            if !self.begun {
                if self.sources.is_null(self.row)
                    || self.targets.as_ref().is_some_and(|it| it.is_null(self.row))
                {
                    self.row += 1;
                    continue;
                }
                self.search.start(&self.walker, self.sources.value(self.row), target)?;
                (self.begun, self.steps) = (true, 0);
            }
            let before = self.steps;
            let found = self.search.advance(&self.walker, &mut self.steps)?;
            work += 1 + self.steps - before;
            let Some(Trail { nodes, edges }) = found else {
                (self.row, self.begun) = (self.row + 1, false);
                continue;
            };
            check_limits(self.steps, edges.len())?;
            let end = nodes[edges.len()];
            if edges.len() < self.paths.min || target.is_some_and(|target| target != end) {
                continue;
            }
            parents.push(self.row as u32);
            ends.push(end);
            if let Some(lists) = &mut lists {
                work += edges.len();
                let following = if self.paths.reversed { &nodes[..edges.len()] } else { &nodes[1..] };
                for (list, items) in lists.iter_mut().zip([edges, following]) {
                    if self.paths.reversed {
                        list.append_value(items.iter().rev().copied().map(Some));
                    } else {
                        list.values().append_slice(items);
                        list.append(true);
                    }
                }
            }
        }
        self.batch_rows = (self.batch_rows * 4).min(BATCH_ROWS);
        let mut expansion = Expansion::of_elements(parents, self.targets.is_none().then_some(ends));
        expansion.columns.extend(lists.into_iter().flatten().map(|mut list| Arc::new(list.finish()) as _));
        Ok(expansion)
    }
}

fn check_limits(steps: usize, length: usize) -> Result<()> {
    let passed = match () {
        () if steps > MAX_STEPS => {
            format!("the paths from one node take more than {MAX_STEPS} steps to list")
        }
        () if length > MAX_LENGTH => format!("a path is longer than {MAX_LENGTH} edges"),
        () => return Ok(()),
    };
    Err(DataFusionError::ResourcesExhausted(format!(
        "{passed}; bound the length, as in *1..4, or use shortestPath"
    )))
}

impl Operator for Paths {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, guard: &Arc<Guard>) -> Result<Expansions> {
        let (max, sources) = (self.max.unwrap_or(usize::MAX), elements(&arguments[0], rows)?);
        let mut listing = Listing {
            paths: self.clone(),
            walker: self.adjacency.load()?,
            search: match (&self.stride, self.search) {
                (Some(stride), _) => Box::new(Repetitions::new(stride.clone(), max, &sources)),
                (_, PathSearch::Every) => Box::new(EveryPath { max, ..Default::default() }),
                (_, search) => Box::new(ShortestPaths::new(
                    self.min,
                    max,
                    search == PathSearch::AllShortest,
                    guard.meter(),
                )),
            },
            sources,
            targets: arguments.get(1).map(|targets| elements(targets, rows)).transpose()?,
            row: 0,
            begun: false,
            steps: 0,
            batch_rows: 16,
        };
        Ok(Box::new(std::iter::from_fn(move || (listing.row < rows).then(|| listing.next_batch()))))
    }
}
