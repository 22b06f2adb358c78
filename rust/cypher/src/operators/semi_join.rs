//! A join under EXISTS, which stops at each row's first match.

use std::fmt;
use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

use super::filter::true_rows;
use super::{BATCH_ROWS, Expansion, Expansions, Join, Operator};
use crate::expressions::batch_of;
use crate::guard::Guard;

/// Keeps the input rows for which a match of `join` passes some conditions. The arguments are the
/// join's, and then the columns of the input that the conditions read.
#[derive(Debug)]
pub struct SemiJoin {
    pub join: Join,
    pub conditions: Vec<Arc<dyn PhysicalExpr>>,
    /// Those columns of the input, and then the build side's.
    pub schema: SchemaRef,
}

impl fmt::Display for SemiJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, to the first match", self.join)
    }
}

impl Operator for SemiJoin {
    fn prepare(&self, guard: &Arc<Guard>) -> Result<()> {
        self.join.prepare(guard)
    }

    /// Each round tests four times as many matches of the rows that are still undecided.
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, guard: &Arc<Guard>) -> Result<Expansions> {
        let (values, read) = arguments.split_at(self.join.shape.values());
        let probe = self.join.probe(values, rows, guard)?;
        let passing = |parents: Vec<u32>, matches: Vec<u32>| -> Result<Vec<u32>> {
            let parents = UInt32Array::from(parents);
            let own = read.iter().map(|value| match value {
                ColumnarValue::Array(column) => take(column, &parents, None).map(Into::into),
                constant => Ok(constant.clone()),
            });
            let own: Vec<_> = own.try_collect()?;
            let columns = own.into_iter().chain(probe.columns(matches)?.into_iter().map(Into::into));
            let (batch, mut passed) =
                (batch_of(&self.schema, columns, parents.len(), guard)?, vec![0; parents.len()]);
            for condition in &self.conditions {
                true_rows(&condition.evaluate(&batch)?, parents.len())?
                    .into_iter()
                    .for_each(|at| passed[at as usize] += 1);
            }
            Ok(passed
                .iter()
                .positions(|&count| count == self.conditions.len())
                .map(|at| parents.value(at))
                .collect())
        };

        let (mut is_kept, mut open) = (vec![false; rows], (0..rows).collect_vec());
        let (mut tested, mut wanted) = (0, 1);
        while !open.is_empty() {
            let (mut parents, mut matches) = (vec![], vec![]);
            let mut round = std::mem::take(&mut open).into_iter().peekable();
            while let Some(row) = round.next() {
                if let Some(found) = probe.matches(row) {
                    matches.extend(found.skip(tested).take(wanted));
                    open.extend((matches.len() - parents.len() == wanted).then_some(row));
                    parents.resize(matches.len(), row as u32);
                }
                if matches.len() >= BATCH_ROWS || round.peek().is_none() && !matches.is_empty() {
                    guard.check()?;
                    let kept = passing(std::mem::take(&mut parents), std::mem::take(&mut matches))?;
                    kept.into_iter().for_each(|row| is_kept[row as usize] = true);
                }
            }
            open.retain(|&row| !is_kept[row]);
            (tested, wanted) = (tested + wanted, 4 * wanted);
        }
        Expansion::of_elements((0..rows as u32).filter(|&row| is_kept[row as usize]).collect(), []).alone()
    }
}
