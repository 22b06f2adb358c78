//! Shortest paths, by breadth-first search.

use ahash::AHashMap;
use datafusion::error::Result;

use super::paths::{Search, Trail};
use crate::guard::Meter;
use crate::storage::Walker;

/// Stands for the first node at distance 0, so that a cycle can reach that node again.
const ORIGIN: u64 = u64::MAX;
/// What the search holds for each node that it has reached.
const BYTES_PER_NODE: usize = 128;

struct Reached {
    distance: usize,
    /// The (edge, node) pairs one step nearer the start.
    predecessors: Vec<(u64, u64)>,
}

/// Which paths one search finds.
#[derive(Clone, Copy)]
enum Goal {
    /// Those that end at this node, or anywhere.
    Reach(Option<u64>),
    /// The cycles that begin with this (edge, node). An undirected one may not come back along it.
    CycleThrough(u64, u64),
}

pub(super) struct ShortestPaths {
    min: usize,
    max: usize,
    /// Whether to list every shortest path to a node, not just one.
    all: bool,
    meter: Meter,
    from: u64,
    /// The searches from this node that have yet to run.
    goals: Vec<Goal>,
    reached: AHashMap<u64, Reached>,
    /// Ways back towards the start that remain: (edges so far, edge, node).
    pending: Vec<(usize, Option<u64>, u64)>,
    backwards: Trail,
    trail: Trail,
}

impl ShortestPaths {
    pub fn new(min: usize, max: usize, all: bool, meter: Meter) -> Self {
        let (reached, backwards, trail) = Default::default();
        Self { min, max, all, meter, from: 0, goals: vec![], reached, pending: vec![], backwards, trail }
    }

    /// Searches to a depth of `max`, and gives the ends of the paths found, nearest first.
    fn search(&mut self, walker: &Walker, goal: Goal, max: usize) -> Result<Vec<u64>> {
        let (to, first_edge) = match goal {
            Goal::Reach(to) => (to, None),
            Goal::CycleThrough(edge, node) => (Some(self.from), Some((edge, node))),
        };
        let may_return = self.min > 0 && (first_edge.is_some() || !walker.is_undirected());
        let origin = if may_return { ORIGIN } else { self.from };
        self.reached.clear();
        self.reached.insert(origin, Reached { distance: 0, predecessors: vec![] });
        let (mut order, mut next) = (vec![origin], 0);
        while let Some(&node) = order.get(next) {
            next += 1;
            let distance = self.reached[&node].distance + 1;
            let target = to.and_then(|to| self.reached.get(&to));
            if distance > max || target.is_some_and(|target| target.distance < distance) {
                break;
            }
            let mut reach = |edge, neighbour| {
                let reached = self.reached.entry(neighbour).or_insert_with(|| {
                    order.push(neighbour);
                    Reached { distance, predecessors: vec![] }
                });
                if reached.distance == distance && (self.all || reached.predecessors.is_empty()) {
                    reached.predecessors.push((edge, node));
                }
            };
            let tried = match (node, first_edge) {
                (ORIGIN, Some((edge, neighbour))) => {
                    reach(edge, neighbour);
                    1
                }
                _ => {
                    walker.for_each_neighbour(if node == ORIGIN { self.from } else { node }, |edge, next| {
                        if first_edge.is_none_or(|(first, _)| first != edge) {
                            reach(edge, next);
                        }
                    })
                }
            };
            self.meter.spend(1 + tried, order.len() * BYTES_PER_NODE)?;
        }
        order.retain(|&end| end != ORIGIN && to.is_none_or(|to| to == end));
        Ok(order)
    }

    /// The searches that find the shortest undirected cycles through the first node.
    fn shortest_cycles(&mut self, walker: &Walker) -> Result<Vec<Goal>> {
        let (mut candidates, mut best, mut shortest) = (vec![], vec![], self.max);
        walker.for_each_neighbour(self.from, |edge, node| candidates.push(Goal::CycleThrough(edge, node)));
        for goal in candidates {
            let Some(end) = self.search(walker, goal, shortest)?.pop() else { continue };
            if self.reached[&end].distance < shortest {
                shortest = self.reached[&end].distance;
                best.clear();
            }
            if self.all || best.is_empty() {
                best.push(goal);
            }
        }
        Ok(best)
    }
}

impl Search for ShortestPaths {
    fn start(&mut self, walker: &Walker, from: u64, to: Option<u64>) -> Result<()> {
        self.from = from;
        if self.min > 0 && walker.is_undirected() && to.is_none_or(|to| to == from) {
            self.goals = self.shortest_cycles(walker)?;
        }
        self.goals.push(Goal::Reach(to));
        Ok(())
    }

    fn advance(&mut self, walker: &Walker, steps: &mut usize) -> Result<Option<&Trail>> {
        *steps += 1;
        loop {
            let Some((depth, edge, node)) = self.pending.pop() else {
                let Some(goal) = self.goals.pop() else { return Ok(None) };
                let ends = self.search(walker, goal, self.max)?;
                self.pending = ends.into_iter().rev().map(|end| (0, None, end)).collect();
                continue;
            };
            self.meter.spend(1, 0)?;
            self.backwards.nodes.truncate(depth);
            self.backwards.nodes.push(if node == ORIGIN { self.from } else { node });
            self.backwards.edges.truncate(depth.saturating_sub(1));
            self.backwards.edges.extend(edge);
            let ways = &self.reached[&node].predecessors;
            if ways.is_empty() {
                self.trail.nodes = self.backwards.nodes.iter().rev().copied().collect();
                self.trail.edges = self.backwards.edges.iter().rev().copied().collect();
                return Ok(Some(&self.trail));
            }
            self.pending.extend(ways.iter().map(|&(edge, node)| (depth + 1, Some(edge), node)));
        }
    }
}
