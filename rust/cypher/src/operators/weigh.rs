//! The operator that stands in for the parts of a pattern that are only counted.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use itertools::Itertools;

use super::{Expansion, Expansions, Operator, Weights, elements};
use crate::guard::Guard;

/// Keeps the rows whose node, the first argument, has a weight.
///
/// With a second argument, the row's weight so far, it adds the product of the two. Further
/// arguments are edges that the row has used already, and that the only branch must not follow.
#[derive(Debug)]
pub struct Weigh {
    pub weights: Weights,
    /// Whether a node may come twice, so that its weight is worth keeping.
    pub nodes_repeat: bool,
}

impl fmt::Display for Weigh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {}",
            if self.weights.branches.is_empty() { "NodeFilter" } else { "Count" },
            self.weights
        )
    }
}

impl Weigh {
    /// Whether the weight is a degree, which is quicker to find again than to keep.
    fn is_degree(&self) -> Result<bool> {
        Ok(match &self.weights.branches[..] {
            [only]
                if self.weights.conditions.is_empty()
                    && only.conditions.is_empty()
                    && only.far.is_always_one() =>
            {
                only.hop.adjacency.load()?.is_plain()
            }
            _ => false,
        })
    }
}

impl Operator for Weigh {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, guard: &Arc<Guard>) -> Result<Expansions> {
        let column = elements(&arguments[0], rows)?;
        let present = column.nulls().map(|nulls| nulls.valid_indices().collect_vec());
        let compact = present.as_ref().map(|_| column.iter().flatten().collect_vec());
        let (nodes, row_at) =
            (compact.as_deref().unwrap_or(column.values()), |at| present.as_ref().map_or(at, |it| it[at]));
        let mut weights = match self.nodes_repeat && !self.is_degree()? {
            true => self.weights.of(nodes, guard)?,
            false => self.weights.compute(nodes, guard)?,
        };

        for used in arguments.iter().skip(2) {
            let (branch, used) = (&self.weights.branches[0], elements(used, rows)?);
            let (walker, mut places, mut neighbours) = (branch.hop.adjacency.load()?, vec![], vec![]);
            for (at, &node) in nodes.iter().enumerate().filter(|(at, _)| weights[*at] < i64::MAX) {
                walker.for_each_neighbour_by(node, used.value(row_at(at)), |neighbour| {
                    places.push(at);
                    neighbours.push(neighbour);
                });
            }
            places
                .into_iter()
                .zip(branch.far.of(&neighbours, guard)?)
                .for_each(|(at, weight)| weights[at] -= weight);
        }

        // Writing every row, and moving on only from those that are kept, spares a branch.
        let (mut parents, mut kept) = (vec![0; nodes.len()], 0);
        for at in 0..nodes.len() {
            (parents[kept], weights[kept]) = (row_at(at) as u32, weights[at]);
            kept += usize::from(weights[kept] > 0);
        }
        parents.truncate(kept);
        weights.truncate(kept);
        let Some(so_far) = arguments.get(1) else { return Expansion::of_elements(parents, []).alone() };
        if let ColumnarValue::Array(so_far) = so_far {
            let so_far = so_far.as_primitive::<Int64Type>().values();
            for (weight, &row) in weights.iter_mut().zip(&parents) {
                *weight = weight.saturating_mul(so_far[row as usize]);
            }
        }
        Expansion { parents: parents.into(), columns: vec![Arc::new(Int64Array::from(weights))] }.alone()
    }
}
