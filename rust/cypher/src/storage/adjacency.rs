//! The edges that a hop may follow, and what is known of them before it runs.

use std::sync::Arc;

use datafusion::error::Result;
use itertools::Itertools;

use super::endpoints::Resolved;
use super::selection::spread;
use super::{ElementSet, Rows, Tier, element, row_of};

const SAMPLE_EDGES: usize = 512;

/// One end of some edges: the column that holds its id, and the nodes that the id may name.
#[derive(Clone, Debug)]
pub struct End {
    pub column: usize,
    pub nodes: ElementSet,
}

impl End {
    /// For each table of nodes, this end of a tier of edges.
    pub(super) fn resolve<'a>(
        &'a self,
        edges: &'a Rows,
        tier: &Tier,
    ) -> Result<Vec<(&'a Rows, Resolved<'a>)>> {
        let keyed =
            self.nodes.parts.iter().filter_map(|nodes| Some((nodes.as_ref(), nodes.table.id_column?)));
        keyed
            .map(|(nodes, ids)| {
                Ok((nodes, edges.table.data.resolve(tier, self.column, &nodes.table.data, ids)?))
            })
            .collect()
    }

    /// Loads a function from an edge of `edges`' table to the first node at this end.
    pub fn resolver(&self, edges: &Rows) -> Result<impl Fn(u64) -> Option<u64> + use<>> {
        let mut parts = vec![];
        for tier in edges.tiers()? {
            for (nodes, resolved) in self.resolve(edges, tier)? {
                parts.push((tier.rows.clone(), resolved.rows, nodes.membership()?));
            }
        }
        Ok(move |edge| {
            let edge = row_of(edge);
            parts.iter().filter(|(tier, ..)| tier.contains(&edge)).find_map(|(tier, rows, nodes)| {
                let row = rows.of(edge - tier.start).find(|&row| nodes.has_row(row as usize))?;
                Some(element(nodes.table, row as usize))
            })
        })
    }
}

/// The edges of one table, followed in one direction.
#[derive(Clone, Debug)]
pub struct Step {
    pub edges: Arc<Rows>,
    pub near: End,
    pub far: End,
    /// Set on the second direction of an undirected hop, which must not repeat self-loops.
    pub skip_loops: bool,
}

impl Step {
    /// About how many edges join its two sets of nodes.
    fn estimate(&self) -> Result<f64> {
        let is_chosen = self.edges.membership()?;
        let (near, far) = (self.near.resolver(&self.edges)?, self.far.resolver(&self.edges)?);
        let (rows, count) = (self.edges.table.data.num_rows(), self.edges.count()?);
        let places = spread(rows, SAMPLE_EDGES * (rows / count.max(1)).min(16));
        let sample = places.filter(|&row| is_chosen.has_row(row)).map(|row| row as u64).collect_vec();
        let joining = sample.iter().filter(|&&edge| near(edge).is_some() && far(edge).is_some()).count();
        Ok(count as f64 * (joining as f64 + 0.5) / (sample.len() as f64 + 0.5))
    }

    /// Whether any edge joins a node to itself, or `None` if an id may name several nodes.
    pub fn has_loops(&self) -> Result<Option<bool>> {
        let mut has_loops = false;
        for tier in self.edges.tiers()? {
            let ends = (self.near.resolve(&self.edges, tier)?, self.far.resolve(&self.edges, tier)?);
            let ([(near_nodes, near)], [(far_nodes, far)]) = (&ends.0[..], &ends.1[..]) else {
                return Ok(None);
            };
            if near.rows.has_duplicates() || far.rows.has_duplicates() {
                return Ok(None);
            }
            has_loops |= near_nodes.table.number == far_nodes.table.number && near.has_loops(far, tier);
        }
        Ok(Some(has_loops))
    }
}

/// Every way to make one hop.
#[derive(Clone, Debug)]
pub struct Adjacency {
    /// How a plan shows the hop, as in `-[NEXT]->`.
    pub name: String,
    pub steps: Vec<Step>,
}

impl Adjacency {
    /// The same edges, followed from their other end.
    pub fn reversed(&self) -> Self {
        let name = match (self.name.strip_prefix('<'), self.name.strip_suffix('>')) {
            (Some(line), _) => format!("{line}>"),
            (_, Some(line)) => format!("<{line}"),
            _ => self.name.clone(),
        };
        let turned = |step: &Step| Step { near: step.far.clone(), far: step.near.clone(), ..step.clone() };
        Self { name, steps: self.steps.iter().map(turned).collect() }
    }

    /// About how many ways there are to make the hop, from all nodes together.
    pub fn estimate(&self) -> Result<f64> {
        self.steps.iter().map(Step::estimate).sum()
    }
}
