//! Shortest paths, by breadth-first search.

use ahash::AHashMap;

use super::paths::{Search, Trail};
use crate::adjacency::Walker;

struct Reached {
    distance: usize,
    /// The (edge, node) pairs one step nearer the start.
    from: Vec<(u64, u64)>,
}

#[derive(Default)]
pub(super) struct ShortestPaths {
    max: usize,
    /// Whether to list every shortest path to a node, not just one.
    all: bool,
    reached: AHashMap<u64, Reached>,
    /// Ways back towards the start that remain: (edges so far, edge, node).
    pending: Vec<(usize, Option<u64>, u64)>,
    backwards: Trail,
    trail: Trail,
}

impl ShortestPaths {
    pub fn new(max: usize, all: bool) -> Self {
        Self { max, all, ..Default::default() }
    }
}

impl Search for ShortestPaths {
    fn start(&mut self, walker: &Walker, from: u64, to: Option<u64>) {
        self.reached.clear();
        self.reached.insert(from, Reached { distance: 0, from: vec![] });
        let mut order = vec![from];
        let mut next = 0;
        while let Some(&node) = order.get(next) {
            next += 1;
            let distance = self.reached[&node].distance + 1;
            let target = to.and_then(|to| self.reached.get(&to));
            if distance > self.max || target.is_some_and(|target| target.distance < distance) {
                break;
            }
            walker.for_each_neighbour(node, |edge, neighbour| {
                let reached = self.reached.entry(neighbour).or_insert_with(|| {
                    order.push(neighbour);
                    Reached { distance, from: vec![] }
                });
                if reached.distance == distance && (self.all || reached.from.is_empty()) {
                    reached.from.push((edge, node));
                }
            });
        }
        let ends = order.into_iter().rev().filter(|&end| to.is_none_or(|to| to == end));
        self.pending = ends.map(|end| (0, None, end)).collect();
    }

    fn advance(&mut self, _: &Walker, steps: &mut usize) -> Option<&Trail> {
        *steps += 1;
        loop {
            let (depth, edge, node) = self.pending.pop()?;
            self.backwards.nodes.truncate(depth);
            self.backwards.nodes.push(node);
            self.backwards.edges.truncate(depth.saturating_sub(1));
            self.backwards.edges.extend(edge);
            let ways = &self.reached[&node].from;
            if ways.is_empty() {
                self.trail.nodes = self.backwards.nodes.iter().rev().copied().collect();
                self.trail.edges = self.backwards.edges.iter().rev().copied().collect();
                return Some(&self.trail);
            }
            self.pending.extend(ways.iter().map(|&(edge, node)| (depth + 1, Some(edge), node)));
        }
    }
}
