//! One hop through the adjacency indexes.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, UInt64Array};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;

use super::{BATCH_ROWS, Expansion, Expansions, Operator, elements};
use crate::guard::Guard;
use crate::storage::{Adjacency, Walker, row_of};

/// From this length on, a list is quicker to copy a column at a time.
const LONG_LIST: usize = 8;

/// Adds each neighbour of the argument node and, if `with_edges`, the edge to it.
#[derive(Debug)]
pub struct Hop {
    pub adjacency: Adjacency,
    pub with_edges: bool,
}

impl fmt::Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hop: {}", self.adjacency.name)
    }
}

/// The links of the nodes from `first` on, until they fill a batch, and the row after those nodes.
fn next_links(walker: &Walker, nodes: &UInt64Array, first: usize, with_edges: bool) -> (Expansion, usize) {
    // Finding every list before reading any lets the processor wait for many at once.
    let (mut lists, mut total, mut row) = (Vec::with_capacity(nodes.len() - first), 0, first);
    while row < nodes.len() && total < BATCH_ROWS {
        for lane in walker.lanes(nodes.value(row)).filter(|_| nodes.is_valid(row)) {
            let span = lane.csr.span(row_of(nodes.value(row)));
            total += span.len();
            lists.push((row, lane, span));
        }
        row += 1;
    }
    let (mut parents, mut neighbours, mut kept) = (vec![0; total], vec![0; total], 0);
    let mut edges = vec![0; if with_edges { total } else { 0 }];
    for (row, lane, span) in lists {
        let node = nodes.value(row);
        let far = lane.csr.neighbours(span.clone());
        if far.len() >= LONG_LIST && lane.admits_all(node, far) {
            let places = kept..kept + far.len();
            parents[places.clone()].fill(row as u32);
            neighbours[places.clone()].iter_mut().zip(far).for_each(|(out, &row)| *out = lane.node(row));
            if with_edges {
                edges[places.clone()]
                    .iter_mut()
                    .zip(lane.csr.edges(span))
                    .for_each(|(out, &row)| *out = lane.edge(row));
            }
            kept = places.end;
            continue;
        }
        // Writing every link, and moving on only from those that count, spares a branch.
        for (&neighbour, edge) in far.iter().zip(lane.csr.edges(span)) {
            (parents[kept], neighbours[kept]) = (row as u32, lane.node(neighbour));
            if with_edges {
                edges[kept] = lane.edge(*edge);
            }
            kept += usize::from(lane.admits(node, neighbour));
        }
    }
    parents.truncate(kept);
    let columns = [Some(neighbours), with_edges.then_some(edges)].into_iter().flatten().map(|mut column| {
        column.truncate(kept);
        column
    });
    (Expansion::of_elements(parents, columns), row)
}

impl Operator for Hop {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let (walker, nodes) = (self.adjacency.load()?, elements(&arguments[0], rows)?);
        let (with_edges, mut row) = (self.with_edges, 0);
        Ok(Box::new(std::iter::from_fn(move || {
            let links;
            (links, row) = (row < rows).then(|| next_links(&walker, &nodes, row, with_edges))?;
            Some(Ok(links))
        })))
    }
}
