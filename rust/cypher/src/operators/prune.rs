//! Drops the rows whose similarity provably cannot matter, before it is computed exactly.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray, UInt32Array, UInt64Array};
use arrow::compute::{SortOptions, cast, sort_to_indices, take};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use parking_lot::Mutex;

use super::{Expansion, Expansions, Operator, Scheduling, elements};
use crate::expressions::Property;
use crate::guard::Guard;
use crate::storage::element;
use mmkg_fusion::Formula;
use mmkg_kernels::{Candidates, Vectors};

#[derive(Clone, Copy, Debug)]
pub enum Goal {
    /// The rows with the k highest cosines.
    Top(usize),
    /// The rows whose result passes the third argument, on the side of higher cosines.
    Threshold,
}

/// Keeps every row that may meet its goal. Its arguments are the element and the query.
#[derive(Debug)]
pub struct Prune {
    property: Property,
    formula: Formula,
    goal: Goal,
    /// Earlier batches raise the floor for later ones.
    candidates: Mutex<Option<Candidates>>,
}

impl fmt::Display for Prune {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.goal {
            Goal::Top(k) => write!(f, "SimilarityScan: top {k}"),
            Goal::Threshold => f.write_str("SimilarityScan: threshold"),
        }
    }
}

impl Prune {
    pub fn new(property: Property, formula: Formula, goal: Goal) -> Self {
        Self { property, formula, goal, candidates: Mutex::default() }
    }

    fn start(&self, arguments: &[ColumnarValue]) -> Result<Candidates> {
        let Goal::Top(places) = self.goal else {
            let threshold = cast(&arguments[2].to_array(1)?, &DataType::Float64)?;
            let threshold =
                threshold.as_primitive::<Float64Type>().iter().next().flatten().unwrap_or(f64::NAN);
            // Every function of a cosine is linear in it.
            let (zero, one) = ((self.formula.finish)(0.0), (self.formula.finish)(1.0));
            return Ok(Candidates::above(((threshold - zero) / (one - zero)) as f32));
        };
        Ok(Candidates::for_top(places))
    }

    /// The rows to keep, or `None` where nothing can be ruled out.
    fn remaining(&self, arguments: &[ColumnarValue], rows: usize, guard: &Guard) -> Result<Option<Vec<u32>>> {
        if arguments[1..].iter().any(|argument| matches!(argument, ColumnarValue::Array(_))) {
            return Ok(None);
        }
        let queries = Vectors::new(&arguments[1].to_array(1)?)?;
        let Some(query) = queries.get(0) else { return Ok(None) };
        let mut candidates = self.candidates.lock();
        let candidates = match &mut *candidates {
            Some(candidates) => candidates,
            empty => empty.insert(self.start(arguments)?),
        };
        let (elements, places) = in_order(elements(&arguments[0], rows)?)?;
        let elements = elements.values();
        for (table, column) in &self.property.columns {
            let [origin, end] = [0, 1].map(|next| element(table.number + next, 0));
            let [first, last] = [origin, end].map(|limit| elements.partition_point(|&it| it < limit));
            table.data.offer(*column, (&elements[first..last], origin), query, (candidates, first), guard)?;
        }
        let mut remaining = candidates.take_remaining();
        if let (Some(remaining), Some(places)) = (&mut remaining, places) {
            remaining.iter_mut().for_each(|it| *it = places.value(*it as usize));
            remaining.sort_unstable();
        }
        Ok(remaining)
    }
}

/// The elements that are not null, ascending, and where each stood if they had to be moved.
fn in_order(elements: UInt64Array) -> Result<(UInt64Array, Option<UInt32Array>)> {
    if elements.null_count() == 0 && elements.values().is_sorted() {
        return Ok((elements, None));
    }
    let nulls_last = SortOptions { descending: false, nulls_first: false };
    let places = sort_to_indices(&elements, Some(nulls_last), None)?;
    let places = places.slice(0, elements.len() - elements.null_count());
    Ok((take(&elements, &places, None)?.as_primitive().clone(), Some(places)))
}

impl Operator for Prune {
    fn scheduling(&self) -> Scheduling {
        Scheduling::Serial
    }

    fn for_one_run(&self) -> Option<Arc<dyn Operator>> {
        Some(Arc::new(Self::new(self.property.clone(), self.formula, self.goal)))
    }

    fn expand(&self, arguments: &[ColumnarValue], rows: usize, guard: &Arc<Guard>) -> Result<Expansions> {
        let kept = self.remaining(arguments, rows, guard)?.unwrap_or_else(|| (0..rows as u32).collect());
        Expansion::of_elements(kept, []).alone()
    }
}
