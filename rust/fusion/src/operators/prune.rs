//! Drops the rows whose similarity provably cannot matter, before it is computed exactly.

use std::fmt;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use parking_lot::Mutex;

use super::{Expansion, Expansions, Operator, elements};
use crate::Guard;
use crate::functions::{Formula, Property};
use crate::kernels::{Contest, Vectors};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Goal {
    /// The rows with the k highest cosines.
    Top(usize),
    /// The rows whose result passes the third argument, on the side of higher cosines.
    Threshold,
}

/// Keeps every row that may meet its goal. Its arguments are the element and the query.
#[derive(Debug)]
pub(crate) struct Prune {
    property: Property,
    formula: Formula,
    goal: Goal,
    /// Earlier batches raise the floor for later ones.
    contest: Mutex<Option<Contest>>,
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
        Self { property, formula, goal, contest: Mutex::default() }
    }

    fn start_contest(&self, arguments: &[ColumnarValue]) -> Result<Contest> {
        let Goal::Top(places) = self.goal else {
            let threshold = cast(&arguments[2].to_array(1)?, &DataType::Float64)?;
            let threshold =
                threshold.as_primitive::<Float64Type>().iter().next().flatten().unwrap_or(f64::NAN);
            // Every function of a cosine is linear in it.
            let (zero, one) = ((self.formula.finish)(0.0), (self.formula.finish)(1.0));
            return Ok(Contest::above(((threshold - zero) / (one - zero)) as f32));
        };
        Ok(Contest::for_top(places))
    }

    /// The rows to keep, or `None` where nothing can be ruled out.
    fn candidates(&self, arguments: &[ColumnarValue], rows: usize) -> Result<Option<Vec<u32>>> {
        if arguments[1..].iter().any(|argument| matches!(argument, ColumnarValue::Array(_))) {
            return Ok(None);
        }
        let queries = Vectors::new(&arguments[1].to_array(1)?)?;
        let Some(query) = queries.get(0) else { return Ok(None) };
        let mut contest = self.contest.lock();
        let contest = match &mut *contest {
            Some(contest) => contest,
            empty => empty.insert(self.start_contest(arguments)?),
        };
        for share in self.property.shares(&elements(&arguments[0], rows)?) {
            share
                .table
                .compete((share.column, &share.rows), query, contest, |place| share.position(place))?;
        }
        Ok(contest.take_survivors())
    }
}

impl Operator for Prune {
    fn for_one_run(&self) -> Option<Arc<dyn Operator>> {
        Some(Arc::new(Self::new(self.property.clone(), self.formula, self.goal)))
    }

    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let kept = self.candidates(arguments, rows)?.unwrap_or_else(|| (0..rows as u32).collect());
        Expansion::of_elements(kept, []).alone()
    }
}
