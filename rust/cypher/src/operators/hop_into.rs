//! The edges between two nodes that are both bound.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, UInt64Array};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;

use super::{BATCH_ROWS, Expansion, Expansions, Operator, elements};
use crate::guard::Guard;
use crate::storage::{Adjacency, Walker, row_of};

/// The neighbours of a node that stands in this many rows together are marked, so that most other
/// nodes can be ruled out without a search.
const LONG_RUN: usize = 16;
const MARKS: usize = 1 << 14;

/// Adds each edge from the first argument node to the second, found by binary search.
#[derive(Debug)]
pub struct HopInto(pub Adjacency);

impl fmt::Display for HopInto {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HopInto: {}", self.0.name)
    }
}

fn runs(nodes: &UInt64Array) -> usize {
    1 + nodes.values().iter().zip(&nodes.values()[1..]).map(|(a, b)| usize::from(a != b)).sum::<usize>()
}

fn set_marks(marks: &mut [bool], walker: &Walker, node: u64, mark: bool) {
    walker
        .lanes(node)
        .flat_map(|lane| lane.neighbours(node))
        .for_each(|&row| marks[row as usize % MARKS] = mark);
}

/// How many of some nodes come before the first that is marked.
fn unmarked(marks: &[bool], nodes: &[u64]) -> usize {
    nodes.iter().take_while(|&&node| !marks[row_of(node) % MARKS]).count()
}

impl Operator for HopInto {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let (from, to) = (elements(&arguments[0], rows)?, elements(&arguments[1], rows)?);
        let (walker, from, to) = match rows >= MARKS / LONG_RUN && runs(&to) * LONG_RUN < runs(&from) {
            true => (self.0.reversed().load()?, to, from),
            false => (self.0.load()?, from, to),
        };
        let (mut row, mut marks) = (0, vec![]);
        Ok(Box::new(std::iter::from_fn(move || {
            let (mut parents, mut edges, first) = (vec![], vec![], row);
            while row < rows && edges.len() < BATCH_ROWS {
                let node = from.value(row);
                let run = from.values()[row..].iter().take_while(|&&other| other == node).count();
                let degree = || walker.lanes(node).map(|lane| lane.neighbours(node).len()).sum::<usize>();
                let is_marked = run >= LONG_RUN && degree() < (4 * run).min(MARKS / 2);
                if is_marked {
                    marks.resize(MARKS, false);
                    set_marks(&mut marks, &walker, node, true);
                }
                let others = &to.values()[..row + run];
                while row < others.len() && edges.len() < BATCH_ROWS {
                    if is_marked {
                        row += unmarked(&marks[..MARKS], &others[row..]);
                    }
                    let Some(&other) = others.get(row) else { break };
                    if from.is_valid(row) && to.is_valid(row) {
                        walker.for_each_edge_between(node, other, |edge| edges.push(edge));
                        parents.resize(edges.len(), row as u32);
                    }
                    row += 1;
                }
                if is_marked {
                    set_marks(&mut marks, &walker, node, false);
                }
            }
            (row > first).then(|| Ok(Expansion::of_elements(parents, [edges])))
        })))
    }
}
