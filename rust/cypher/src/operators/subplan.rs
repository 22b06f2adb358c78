//! A plan that runs for the rows of another. OPTIONAL MATCH, CALL, EXISTS, COUNT, COLLECT and
//! comprehensions are all built on it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Int64Type, SchemaRef, UInt32Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlan};
use itertools::Itertools;

use super::{Expansion, Expansions, Operator, Scheduling};
use crate::expressions::{repeat, repeated_list};
use crate::guard::{Guard, array_bytes};

/// A constant text is repeated for each outer row, so a long one is given fewer rows at a time.
const RUN_BYTES: usize = 16 << 20;

pub type RecordBatches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A plan that is ready to run, any number of times and on any thread.
pub trait Executable: fmt::Debug + Send + Sync {
    /// What a printed plan calls it.
    fn name(&self) -> &str;

    /// Starts a run, in which [`OuterRows`] is given `outer`. Batches are computed as they are asked for.
    fn run(&self, outer: Arc<[ColumnarValue]>) -> RecordBatches;
}

/// The later stages, for an earlier one that makes a plan of its own.
pub trait Compiler {
    fn compile(&self, plan: LogicalPlan) -> Result<Arc<dyn Executable>>;

    /// An expression that gives the same, for a step that will compile and evaluate it itself.
    fn optimize(&self, expr: Expr, input: &SchemaRef) -> Result<Expr>;

    /// About how many rows a plan gives.
    fn estimate(&self, plan: &LogicalPlan) -> Result<f64>;
}

/// Adds the rows of the outer plan, numbered in the first column. They are its arguments.
#[derive(Debug)]
pub struct OuterRows;

impl fmt::Display for OuterRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OuterRows")
    }
}

impl Operator for OuterRows {
    fn scheduling(&self) -> Scheduling {
        Scheduling::Serial
    }

    /// Either the input is one row, or the outer rows are.
    fn expand(&self, outer: &[ColumnarValue], rows: usize, guard: &Arc<Guard>) -> Result<Expansions> {
        let parents: Vec<_> =
            if rows == 1 { vec![0; outer[0].to_array(1)?.len()] } else { (0..rows as u32).collect() };
        let column = |value: &ColumnarValue| match value {
            ColumnarValue::Array(column) if rows == 1 => Ok(column.clone()),
            value => match ScalarValue::try_from_array(&value.to_array(1)?, 0)? {
                ScalarValue::List(list) => Ok(repeated_list(list, parents.len())),
                constant => repeat(&constant.into(), parents.len(), guard),
            },
        };
        let columns = outer.iter().map(column).collect::<Result<_>>()?;
        Expansion { parents: parents.into(), columns }.alone()
    }
}

/// A plan whose columns are the outer row's number, unless `row_by_row`, and then `outputs`.
#[derive(Debug)]
pub struct Subplan {
    pub executable: Arc<dyn Executable>,
    /// How many arguments go to [`OuterRows`].
    pub passed: usize,
    /// Runs for one outer row at a time, as aggregates and limits need.
    pub row_by_row: bool,
    pub outputs: Vec<DataType>,
    pub guard: Arc<Guard>,
}

/// What a subplan gave: the number of rows for each outer row, and those rows, in order.
pub struct Matches {
    pub counts: Vec<usize>,
    pub columns: Vec<ArrayRef>,
}

/// So many rows of an argument.
pub(super) fn sliced(value: &ColumnarValue, first: usize, rows: usize) -> ColumnarValue {
    match value {
        ColumnarValue::Array(column) => column.slice(first, rows).into(),
        constant => constant.clone(),
    }
}

impl Subplan {
    /// Calls `take(outer row of each row, outputs)` for each batch. A run ends early once `take`
    /// has said of so many outer rows, in all, that they need no more.
    fn for_each_batch(
        &self,
        arguments: &[ColumnarValue],
        rows: usize,
        mut take: impl FnMut(&[u32], &[ArrayRef]) -> Result<usize>,
    ) -> Result<()> {
        let passed = &arguments[..self.passed];
        let repeated = passed.iter().map(|value| match value {
            ColumnarValue::Scalar(ScalarValue::List(_)) | ColumnarValue::Array(_) => 0,
            ColumnarValue::Scalar(constant) => constant.size(),
        });
        let most = if self.row_by_row { 1 } else { (RUN_BYTES / repeated.sum::<usize>().max(1)).max(1) };
        for first in (0..rows).step_by(most) {
            let mut open = most.min(rows - first);
            let part = |value| sliced(value, first, open);
            let numbers: ArrayRef =
                Arc::new(UInt32Array::from_iter_values(first as u32..(first + open) as u32));
            for batch in
                self.executable.run([numbers.into()].into_iter().chain(passed.iter().map(part)).collect())
            {
                let batch = batch?;
                self.guard.check()?;
                open -= match batch.columns().split_at(usize::from(!self.row_by_row)) {
                    ([numbers], outputs) => take(numbers.as_primitive::<UInt32Type>().values(), outputs)?,
                    (_, outputs) => take(&vec![first as u32; batch.num_rows()], outputs)?,
                };
                if open == 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    /// For each outer row, the sum of the only output, which is a weight. With `stop_at_first`, a
    /// run ends once every outer row has a match.
    pub fn count(&self, arguments: &[ColumnarValue], rows: usize, stop_at_first: bool) -> Result<Vec<i64>> {
        let mut counts = vec![0i64; rows];
        self.for_each_batch(arguments, rows, |numbers, outputs| {
            let mut first_matches = 0;
            for (&row, &weight) in numbers.iter().zip(outputs[0].as_primitive::<Int64Type>().values()) {
                first_matches += usize::from(counts[row as usize] == 0);
                counts[row as usize] = counts[row as usize].saturating_add(weight);
            }
            Ok(if stop_at_first { first_matches } else { 0 })
        })?;
        Ok(counts)
    }

    pub fn collect(&self, arguments: &[ColumnarValue], rows: usize) -> Result<Matches> {
        let (mut counts, mut chunks, mut bytes) = (vec![0; rows], vec![], 0);
        self.for_each_batch(arguments, rows, |numbers, outputs| {
            numbers.iter().for_each(|&row| counts[row as usize] += 1);
            bytes += outputs.iter().map(|column| array_bytes(column)).sum::<usize>();
            chunks.push(outputs.to_vec());
            self.guard.admit(2 * bytes).map(|()| 0)
        })?;
        let column = |(at, arrow): (usize, _)| match chunks.is_empty() {
            true => Ok(new_empty_array(arrow)),
            false => concat(&chunks.iter().map(|chunk: &Vec<ArrayRef>| chunk[at].as_ref()).collect_vec()),
        };
        Ok(Matches { counts, columns: self.outputs.iter().enumerate().map(column).try_collect()? })
    }
}
