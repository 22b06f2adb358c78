//! The edges of a hop, and the walk from a node to its neighbours through resident key indexes.

use std::sync::Arc;

use datafusion::error::Result;

use crate::element::{ElementSet, Membership, Rows, element, row_of};
use crate::table::{KeyColumn, KeyLookup};

/// One end of some edges: the column that holds its id, and the nodes that the id may name.
#[derive(Clone, Debug)]
pub struct End {
    pub column: usize,
    pub nodes: ElementSet,
}

impl End {
    /// Loads what is needed to find this end of the edges of `edges`' table.
    pub fn resolver(&self, edges: &Rows) -> Result<Resolver> {
        let mut tables = vec![];
        for rows in &self.nodes.parts {
            if let Some(id_column) = rows.table.id_column {
                tables.push((rows.table.number, rows.table.data.key_lookup(id_column)?, rows.membership()?));
            }
        }
        Ok(Resolver { ids: edges.table.data.key_column(self.column)?, tables })
    }
}

/// Finds the node at one end of an edge.
pub struct Resolver {
    ids: KeyColumn,
    tables: Vec<(usize, KeyLookup, Membership)>,
}

impl Resolver {
    /// Visits each node that has the id at this end: none if the edge dangles.
    pub fn for_each_node(&self, edge: u64, mut visit: impl FnMut(u64)) {
        let Some(id) = self.ids.get(row_of(edge)) else { return };
        for (table, index, members) in &self.tables {
            index.for_each_row(id, |row| {
                let node = element(*table, row);
                if members.contains(node) {
                    visit(node);
                }
            });
        }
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

/// Every way to make one hop.
#[derive(Clone, Debug)]
pub struct Adjacency {
    /// How a plan shows the hop.
    pub name: String,
    pub steps: Vec<Step>,
}

impl Adjacency {
    pub(crate) fn load(&self) -> Result<Walker> {
        self.steps.iter().map(LoadedStep::new).collect::<Result<_>>().map(Walker)
    }
}

struct LoadedStep {
    near: Vec<(Membership, KeyColumn)>,
    edge_table: usize,
    edges: Membership,
    by_near_id: KeyLookup,
    far: Resolver,
    skip_loops: bool,
}

impl LoadedStep {
    fn new(step: &Step) -> Result<Self> {
        let mut near = vec![];
        for rows in &step.near.nodes.parts {
            if let Some(id_column) = rows.table.id_column {
                near.push((rows.membership()?, rows.table.data.key_column(id_column)?));
            }
        }
        Ok(Self {
            near,
            edge_table: step.edges.table.number,
            edges: step.edges.membership()?,
            by_near_id: step.edges.table.data.key_lookup(step.near.column)?,
            far: step.far.resolver(&step.edges)?,
            skip_loops: step.skip_loops,
        })
    }
}

/// An [`Adjacency`] with its indexes at hand.
pub(crate) struct Walker(Vec<LoadedStep>);

impl Walker {
    /// Whether an edge can be followed from either end.
    pub fn is_undirected(&self) -> bool {
        self.0.iter().any(|step| step.skip_loops)
    }

    /// Visits each (edge, neighbour) of a node, and gives the number of edges that it tried.
    pub fn for_each_neighbour(&self, node: u64, mut visit: impl FnMut(u64, u64)) -> usize {
        let mut tried = 0;
        for step in &self.0 {
            let ids = step.near.iter().find(|(members, _)| members.contains(node));
            let Some(id) = ids.and_then(|(_, ids)| ids.get(row_of(node))) else { continue };
            step.by_near_id.for_each_row(id, |row| {
                tried += 1;
                let edge = element(step.edge_table, row);
                if step.edges.contains(edge) {
                    step.far.for_each_node(edge, |neighbour| {
                        if !(step.skip_loops && neighbour == node) {
                            visit(edge, neighbour);
                        }
                    });
                }
            });
        }
        tried
    }
}
