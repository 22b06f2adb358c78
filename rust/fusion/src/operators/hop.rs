//! One hop through the adjacency indexes.

use std::fmt;
use std::sync::Arc;

use arrow::array::Array;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;

use super::{Expansions, Operator, elements, row_by_row};
use crate::Guard;
use crate::adjacency::Adjacency;

/// Adds (edge, neighbour) for each edge of the argument node.
#[derive(Debug)]
pub struct Hop(pub Adjacency);

impl fmt::Display for Hop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Hop: {}", self.0.name)
    }
}

impl Operator for Hop {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let (walker, nodes) = (self.0.load()?, elements(&arguments[0], rows)?);
        row_by_row(rows, move |row, [edges, neighbours]| {
            if nodes.is_null(row) {
                return 1;
            }
            walker.for_each_neighbour(nodes.value(row), |edge, neighbour| {
                edges.push(edge);
                neighbours.push(neighbour);
            })
        })
    }
}
