//! The paths of a quantified path pattern.

use std::ops::Range;
use std::sync::Arc;

use ahash::{AHashMap, AHashSet};
use arrow::array::{AsArray, UInt64Array};
use arrow::datatypes::UInt64Type;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use itertools::Itertools;

use super::Subplan;
use super::paths::{Search, Trail};
use crate::storage::Walker;

/// What is held for each node that has been met.
const BYTES_PER_NODE: usize = 48;

/// Depth first, a repeat at a time. A node's repeats are found once, with those of every other node
/// that has been met by then.
pub(super) struct Repetitions {
    /// From a node, it gives the edge and the node of each hop of a repeat.
    stride: Arc<Subplan>,
    max: usize,
    /// Those rows, one after another, and each node's share of them.
    repeats: Vec<u64>,
    known: AHashMap<u64, Range<usize>>,
    met: Vec<u64>,
    trail: Trail,
    used: AHashSet<u64>,
    /// (edges before it, the place of a repeat), to be tried from the back
    pending: Vec<(usize, usize)>,
    at_start: bool,
}

impl Repetitions {
    pub fn new(stride: Arc<Subplan>, max: usize, sources: &UInt64Array) -> Self {
        let (repeats, known, trail, used, pending) = Default::default();
        let met = sources.iter().flatten().collect();
        Self { stride, max, repeats, known, met, trail, used, pending, at_start: false }
    }

    fn find_repeats(&mut self) -> Result<()> {
        let nodes =
            self.met.drain(..).filter(|node| !self.known.contains_key(node)).sorted_unstable().dedup();
        let nodes = UInt64Array::from(nodes.collect_vec());
        let matches = self.stride.collect(&[ColumnarValue::Array(Arc::new(nodes.clone()))], nodes.len())?;
        let columns = matches.columns.iter().map(|it| it.as_primitive::<UInt64Type>().values()).collect_vec();
        let mut rows = 0..;
        for (&node, count) in nodes.values().iter().zip(matches.counts) {
            let first = self.repeats.len();
            for row in rows.by_ref().take(count) {
                self.repeats.extend(columns.iter().map(|column| column[row]));
                self.met.extend(self.repeats.last());
            }
            self.known.insert(node, first..self.repeats.len());
        }
        self.stride.guard.admit(size_of_val(self.repeats.as_slice()) + BYTES_PER_NODE * self.known.len())
    }

    /// Gives the number of repeats that it tried.
    fn queue_repeats(&mut self) -> Result<usize> {
        let (depth, width) = (self.trail.edges.len(), self.stride.outputs.len());
        if depth >= self.max {
            return Ok(0);
        }
        let node = self.trail.nodes[depth];
        if !self.known.contains_key(&node) {
            self.find_repeats()?;
        }
        let places = self.known[&node].clone().step_by(width);
        let is_new = |&at: &usize| {
            self.repeats[at..at + width].iter().step_by(2).all(|edge| !self.used.contains(edge))
        };
        self.pending.extend(places.clone().rev().filter(is_new).map(|at| (depth, at)));
        Ok(places.len())
    }
}

impl Search for Repetitions {
    fn start(&mut self, _: &Walker, from: u64, _: Option<u64>) -> Result<()> {
        (self.trail, self.at_start) = (Trail { nodes: vec![from], edges: vec![] }, true);
        self.used.clear();
        self.queue_repeats().map(drop)
    }

    fn advance(&mut self, _: &Walker, steps: &mut usize) -> Result<Option<&Trail>> {
        if !std::mem::take(&mut self.at_start) {
            let Some((depth, at)) = self.pending.pop() else { return Ok(None) };
            self.trail.back_to(depth, &mut self.used);
            for (&edge, &node) in self.repeats[at..at + self.stride.outputs.len()].iter().tuples() {
                self.trail.follow(edge, node, &mut self.used);
            }
            *steps += self.queue_repeats()?;
        }
        Ok(Some(&self.trail))
    }
}
