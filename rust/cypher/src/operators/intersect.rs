//! Closing a cycle: the neighbours that two nodes share.

use std::fmt;
use std::sync::Arc;

use arrow::array::Array;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;

use super::{Expansions, Operator, elements, row_by_row};
use crate::guard::Guard;
use crate::storage::Adjacency;

/// One list is searched, and not read through, when it is this many times as long as the other.
const SEARCH_RATIO: usize = 16;

/// Adds each node that both argument nodes lead to, and the edge from each. It costs about the
/// smaller of their degrees, so a hub on one side does no harm.
#[derive(Debug)]
pub struct Intersect(pub [Adjacency; 2]);

impl fmt::Display for Intersect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Intersect: {} and {}", self.0[0].name, self.0[1].name)
    }
}

/// Visits each pair of places at which two ascending lists hold the same value.
#[inline]
fn for_each_match(left: &[u32], right: &[u32], mut visit: impl FnMut(usize, usize)) {
    let is_lopsided = left.len().max(right.len()) > SEARCH_RATIO * left.len().min(right.len());
    let (mut at_left, mut at_right) = (0, 0);
    while let (Some(&a), Some(&b)) = (left.get(at_left), right.get(at_right)) {
        if a == b {
            (at_right..right.len()).take_while(|&at| right[at] == a).for_each(|at| visit(at_left, at));
            at_left += 1;
        } else if !is_lopsided {
            at_left += usize::from(a < b);
            at_right += usize::from(b < a);
        } else if a < b {
            at_left += left[at_left..].partition_point(|&own| own < b);
        } else {
            at_right += right[at_right..].partition_point(|&own| own < a);
        }
    }
}

impl Operator for Intersect {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let walkers = [self.0[0].load()?, self.0[1].load()?];
        let nodes = [elements(&arguments[0], rows)?, elements(&arguments[1], rows)?];
        row_by_row(rows, move |row, [shared, left_edges, right_edges]| {
            let ([a, b], mut tried) = (nodes.each_ref().map(|nodes| nodes.value(row)), 1);
            for left in walkers[0].lanes(a).filter(|_| nodes.iter().all(|nodes| nodes.is_valid(row))) {
                for right in walkers[1].lanes(b).filter(|right| right.far_table() == left.far_table()) {
                    let lists = [left.neighbours(a), right.neighbours(b)];
                    tried += lists[0].len().min(lists[1].len());
                    for_each_match(lists[0], lists[1], |at_left, at_right| {
                        let neighbour = lists[0][at_left];
                        if left.admits(a, neighbour) && right.admits(b, neighbour) {
                            shared.push(left.node(neighbour));
                            left_edges.push(left.edge(left.edges(a)[at_left]));
                            right_edges.push(right.edge(right.edges(b)[at_right]));
                        }
                    });
                }
            }
            tried
        })
    }
}
