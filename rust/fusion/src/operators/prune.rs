//! Drops the rows whose similarity provably cannot matter, before it is computed exactly.

use std::collections::BinaryHeap;
use std::fmt;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;

use super::{Expansion, Expansions, Operator, elements};
use crate::Guard;
use crate::functions::{Formula, Property};
use crate::kernels::{Bounds, Vectors};

#[derive(Debug)]
pub(crate) enum Goal {
    /// The rows with the k highest cosines.
    Top(usize),
    /// The rows whose result passes the third argument, on the side of higher cosines.
    Threshold,
}

/// Keeps every row that may meet its goal. Its arguments are the element and the query.
#[derive(Debug)]
pub(crate) struct Prune {
    pub property: Property,
    pub formula: Formula,
    pub goal: Goal,
}

impl fmt::Display for Prune {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.goal {
            Goal::Top(k) => write!(f, "SimilarityScan: top {k}"),
            Goal::Threshold => f.write_str("SimilarityScan: threshold"),
        }
    }
}

/// The k-th highest lower bound, which k rows are sure to reach.
fn floor_of_top(bounds: &[Bounds], k: usize) -> Option<f32> {
    // Cosines shifted to be positive order as their bits do.
    let mut best = BinaryHeap::with_capacity(k.min(bounds.len()) + 1);
    let mut floor = f32::NEG_INFINITY;
    for bound in bounds {
        if bound.low > floor {
            best.push(std::cmp::Reverse((bound.low.max(-2.0) + 4.0).to_bits()));
            if best.len() > k {
                best.pop();
            }
            if best.len() == k {
                floor = best.peek().map_or(floor, |lowest| f32::from_bits(lowest.0) - 4.0);
            }
        }
    }
    (best.len() == k).then_some(floor)
}

impl Prune {
    /// The rows to keep, or `None` where nothing can be ruled out.
    fn candidates(&self, arguments: &[ColumnarValue], rows: usize) -> Result<Option<Vec<u32>>> {
        if arguments[1..].iter().any(|argument| matches!(argument, ColumnarValue::Array(_)))
            || matches!(self.goal, Goal::Top(k) if rows <= k)
        {
            return Ok(None);
        }
        let queries = Vectors::new(&arguments[1].to_array(1)?)?;
        let Some(query) = queries.get(0) else { return Ok(None) };
        let bounds = self.property.per_element(
            &elements(&arguments[0], rows)?,
            Bounds::around(f64::NAN),
            |share| share.table.cosine_bounds(share.column, &share.rows, query),
        )?;
        let floor = match self.goal {
            Goal::Top(k) => floor_of_top(&bounds, k),
            Goal::Threshold => {
                let threshold = arrow::compute::cast(&arguments[2].to_array(1)?, &DataType::Float64)?;
                // Every function of a cosine is linear in it.
                let (zero, one) = ((self.formula.finish)(0.0), (self.formula.finish)(1.0));
                let threshold = threshold.as_primitive::<Float64Type>().iter().next().flatten();
                threshold.map(|threshold| ((threshold - zero) / (one - zero)) as f32)
            }
        };
        Ok(floor.map(|floor| (0..rows as u32).filter(|&row| bounds[row as usize].high >= floor).collect()))
    }
}

impl Operator for Prune {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let kept = self.candidates(arguments, rows)?.unwrap_or_else(|| (0..rows as u32).collect());
        Expansion::of_elements(kept, []).alone()
    }
}
