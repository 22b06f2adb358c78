//! Walking from a node to its neighbours.

use std::ops::Range;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;
use datafusion::error::Result;
use itertools::Itertools;
use mmkg_index::Csr;

use super::endpoints::NodeRows;
use super::selection::Membership;
use super::{Adjacency, element, row_of, table_of};

/// The edges of one tier that lead from one table of nodes to another, in one direction.
pub struct Lane {
    pub csr: Arc<Csr>,
    near: Membership,
    far: Membership,
    edges: Membership,
    tier: Range<usize>,
    ends: [Arc<NodeRows>; 2],
    skip_loops: bool,
}

impl Lane {
    /// Whether every link in the index counts, so that none needs testing.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.far.mask.is_none() && !self.skip_loops
    }

    /// Whether a link from `node` to this row counts.
    #[inline]
    pub fn admits(&self, node: u64, neighbour: u32) -> bool {
        self.far.has_row(neighbour as usize) && !(self.skip_loops && row_of(node) == neighbour as usize)
    }

    /// Whether the links from `node` to all of some rows count.
    #[inline]
    pub fn admits_all(&self, node: u64, neighbours: &[u32]) -> bool {
        let in_set = |mask: &BooleanBuffer| neighbours.iter().all(|&row| mask.value(row as usize));
        self.far.mask.as_ref().is_none_or(in_set)
            && !(self.skip_loops && neighbours.contains(&(row_of(node) as u32)))
    }

    #[inline]
    pub fn far_table(&self) -> usize {
        self.far.table
    }

    #[inline]
    pub fn node(&self, row: u32) -> u64 {
        element(self.far.table, row as usize)
    }

    #[inline]
    pub fn edge(&self, row: u32) -> u64 {
        element(self.edges.table, row as usize)
    }

    /// The far rows of a node's links, ascending, whether they count or not.
    #[inline]
    pub fn neighbours(&self, node: u64) -> &[u32] {
        self.csr.neighbours(self.csr.span(row_of(node)))
    }

    /// The edges of those links.
    #[inline]
    pub fn edges(&self, node: u64) -> &[u32] {
        self.csr.edges(self.csr.span(row_of(node)))
    }
}

/// An [`Adjacency`] with its indexes at hand.
pub struct Walker {
    lanes: Vec<Lane>,
    is_undirected: bool,
}

impl Adjacency {
    pub fn load(&self) -> Result<Walker> {
        let mut lanes = vec![];
        for step in &self.steps {
            let data = &step.edges.table.data;
            for tier in step.edges.tiers()? {
                let (near, far) =
                    (step.near.resolve(&step.edges, tier)?, step.far.resolve(&step.edges, tier)?);
                for ((near_nodes, near), (far_nodes, far)) in near.iter().cartesian_product(&far) {
                    if near.rows.is_empty || far.rows.is_empty {
                        continue;
                    }
                    let csr = data.csr(tier, &step.edges.selection, near, far)?;
                    let same_table = near_nodes.table.number == far_nodes.table.number;
                    lanes.push(Lane {
                        skip_loops: step.skip_loops && same_table && csr.has_loops(),
                        csr,
                        near: near_nodes.membership()?,
                        far: far_nodes.membership()?,
                        edges: step.edges.membership()?,
                        tier: tier.rows.clone(),
                        ends: [near.rows.clone(), far.rows.clone()],
                    });
                }
            }
        }
        Ok(Walker { lanes, is_undirected: self.steps.iter().any(|step| step.skip_loops) })
    }
}

impl Walker {
    /// Whether an edge can be followed from either end.
    pub fn is_undirected(&self) -> bool {
        self.is_undirected
    }

    /// Whether a degree can be had without reading a list.
    pub fn is_plain(&self) -> bool {
        self.lanes.iter().all(Lane::is_plain)
    }

    /// The lanes that leave a node.
    #[inline]
    pub fn lanes(&self, node: u64) -> impl Iterator<Item = &Lane> + Clone {
        self.lanes.iter().filter(move |lane| lane.near.contains(node))
    }

    /// Visits each (edge, neighbour) of a node, and gives the number of edges that it tried.
    #[inline]
    pub fn for_each_neighbour(&self, node: u64, mut visit: impl FnMut(u64, u64)) -> usize {
        let mut tried = 0;
        for lane in self.lanes(node) {
            let neighbours = lane.neighbours(node);
            tried += neighbours.len();
            for (&neighbour, &edge) in neighbours.iter().zip(lane.edges(node)) {
                if lane.admits(node, neighbour) {
                    visit(lane.edge(edge), lane.node(neighbour));
                }
            }
        }
        tried
    }

    /// Visits each edge from one node to another.
    #[inline]
    pub fn for_each_edge_between(&self, node: u64, other: u64, mut visit: impl FnMut(u64)) {
        let row = row_of(other) as u32;
        for lane in
            self.lanes(node).filter(|lane| lane.far.table == table_of(other) && lane.admits(node, row))
        {
            lane.csr
                .edges(lane.csr.span_between(row_of(node), row))
                .iter()
                .for_each(|&edge| visit(lane.edge(edge)));
        }
    }

    /// Visits each neighbour that one edge leads to from a node.
    #[inline]
    pub fn for_each_neighbour_by(&self, node: u64, edge: u64, mut visit: impl FnMut(u64)) {
        for lane in
            self.lanes(node).filter(|lane| lane.edges.contains(edge) && lane.tier.contains(&row_of(edge)))
        {
            let ([near, far], at) = (&lane.ends, row_of(edge) - lane.tier.start);
            if near.of(at).any(|row| row as usize == row_of(node)) {
                far.of(at).filter(|&row| lane.admits(node, row)).for_each(|row| visit(lane.node(row)));
            }
        }
    }
}
