//! Small batches, for expressions that read a payload for every row.

use std::fmt;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;

use super::{Expansion, Expansions, Operator, Scheduling};
use crate::guard::Guard;

const ROWS: usize = 64;

/// Passes rows on a few at a time, which bounds the payloads in memory and lets a LIMIT stop early.
#[derive(Debug)]
pub struct Rebatch;

impl fmt::Display for Rebatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rebatch: {ROWS} rows")
    }
}

impl Operator for Rebatch {
    fn scheduling(&self) -> Scheduling {
        Scheduling::OnDemand
    }

    fn expand(&self, _: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        Ok(Box::new((0..rows).step_by(ROWS).map(move |start| {
            let parents = (start..rows.min(start + ROWS)).map(|row| row as u32);
            Ok(Expansion::of_elements(parents.collect(), []))
        })))
    }
}
