//! A plan that runs for the rows of another. OPTIONAL MATCH, EXISTS, COUNT, COLLECT and
//! comprehensions are all built on it.

use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt32Array, new_empty_array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, UInt32Type};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::ColumnarValue;
use itertools::Itertools;
use mmkg_fusion::operators::{Expansion, Expansions, Operator};
use mmkg_fusion::table::array_bytes;
use mmkg_fusion::{Executable, Guard};
use parking_lot::Mutex;

use super::{Binder, Frame, Typed};
use crate::error::Result;
use crate::syntax::Span;
use crate::value::Type;

/// A constant list is repeated for each outer row, so a long one is given fewer rows at a time.
const RUN_BYTES: usize = 16 << 20;

/// The leaf of a subplan: the outer rows, numbered in its first column.
#[derive(Debug, Default)]
struct OuterRows(Mutex<Vec<ArrayRef>>);

impl fmt::Display for OuterRows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OuterRows")
    }
}

impl Operator for OuterRows {
    /// Either the input is one row, or the outer rows are.
    fn expand(&self, _: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> DataFusionResult<Expansions> {
        let columns = self.0.lock().clone();
        if rows == 1 {
            return Expansion { parents: vec![0; columns[0].len()].into(), columns }.alone();
        }
        let first = UInt32Array::from(vec![0; rows]);
        let columns = columns.iter().map(|column| take(column, &first, None)).try_collect()?;
        Expansion { parents: (0..rows as u32).collect(), columns }.alone()
    }
}

/// What a subquery takes from outside. It stays visible after a WITH.
#[derive(Clone)]
pub(super) struct Imports {
    rows: Arc<OuterRows>,
    passed: Vec<(String, Typed)>,
    constants: Vec<(String, Typed)>,
}

#[derive(Debug)]
pub(super) struct Subplan {
    pub name: String,
    executable: Arc<Executable>,
    outer: Arc<OuterRows>,
    passed: usize,
    /// Runs for one outer row at a time, as aggregates and limits need.
    row_by_row: bool,
    outputs: Vec<DataType>,
    guard: Arc<Guard>,
}

/// What a subplan gave: the number of rows for each outer row, and those rows, in order.
pub(super) struct Matches {
    pub counts: Vec<usize>,
    pub columns: Vec<ArrayRef>,
}

impl Subplan {
    /// With `first_only`, a run stops once every outer row has a match.
    pub fn run(&self, arguments: &[ColumnarValue], rows: usize, first_only: bool) -> Result<Matches> {
        let passed = &arguments[..self.passed];
        let repeated =
            passed.iter().map(|it| if let ColumnarValue::Scalar(value) = it { value.size() } else { 0 });
        let (mut counts, mut chunks, mut bytes) = (vec![0; rows], vec![], 0);
        let most = if self.row_by_row { 1 } else { (RUN_BYTES / repeated.sum::<usize>().max(1)).max(1) };
        for first in (0..rows).step_by(most) {
            let step = most.min(rows - first);
            let part = |value: &ColumnarValue| match value {
                ColumnarValue::Array(column) => Ok(column.slice(first, step)),
                constant => constant.to_array(step),
            };
            let numbers: ArrayRef = Arc::new(UInt32Array::from_iter_values(0..step as u32));
            *self.outer.0.lock() = [Ok(numbers)].into_iter().chain(passed.iter().map(part)).try_collect()?;
            for batch in self.executable.run()? {
                let batch = batch?;
                self.guard.check()?;
                let (numbers, outputs) = batch.columns().split_at(usize::from(!self.row_by_row));
                match numbers {
                    [numbers] => numbers
                        .as_primitive::<UInt32Type>()
                        .values()
                        .iter()
                        .for_each(|&row| counts[first + row as usize] += 1),
                    _ => counts[first] += batch.num_rows(),
                }
                if first_only && counts[first..first + step].iter().all(|&count| count > 0) {
                    break;
                }
                if !outputs.is_empty() {
                    bytes += outputs.iter().map(|column| array_bytes(column)).sum::<usize>();
                    self.guard.admit(2 * bytes)?;
                    chunks.push(outputs.to_vec());
                }
            }
        }
        self.outer.0.lock().clear();
        let column = |(at, arrow)| match chunks.is_empty() {
            true => Ok(new_empty_array(arrow)),
            false => concat(
                &chunks.iter().map(|chunk: &Vec<ArrayRef>| AsRef::as_ref(&chunk[at as usize])).collect_vec(),
            ),
        };
        Ok(Matches { counts, columns: (0u32..).zip(&self.outputs).map(column).try_collect()? })
    }
}

/// A compiled subplan, the arguments that a call must pass it, and its output columns.
pub(super) struct Nested {
    pub subplan: Subplan,
    pub arguments: Vec<Typed>,
    pub outputs: Vec<Typed>,
}

impl Binder<'_> {
    /// Binds `body` in a frame of its own, which sees `given` and the variables that `span` uses.
    pub(super) fn nested(
        &mut self,
        span: Span,
        given: Vec<(String, Typed)>,
        row_by_row: bool,
        body: impl FnOnce(&mut Self) -> Result<Vec<Typed>>,
    ) -> Result<Nested> {
        let used = self.frame.scope.iter().filter(|it| self.context.statement.mentions(span, &it.0));
        let (constants, passed): (Vec<_>, Vec<_>) = used.cloned().partition(|it| it.1.is_constant());
        let imports = Imports { rows: Arc::default(), passed: [given, passed].concat(), constants };
        let mut arguments: Vec<_> = imports.passed.iter().map(|it| it.1.clone()).collect();
        let (outer_rows, passed) = (imports.rows.clone(), arguments.len());

        let inner =
            Frame { imports: Some(imports), ungrouped: self.frame.ungrouped.clone(), ..Frame::default() };
        let outer = std::mem::replace(&mut self.frame, inner);
        let volatile_before = std::mem::take(&mut self.saw_volatile);
        let number = self.import()?.filter(|_| !row_by_row);
        let values = body(self)?;
        arguments.push(Typed { is_volatile: self.saw_volatile, ..Self::traits_of(&values)? });
        self.saw_volatile |= volatile_before;
        let mut outputs =
            self.select(number.into_iter().chain(values).map(|value| ("out", value)).collect())?;
        outputs.drain(..usize::from(!row_by_row));
        let executable = self.compile()?;
        self.frame = outer;

        self.subplans.push(executable.clone());
        let subplan = Subplan {
            name: format!("subplan_{}", self.subplans.len()),
            executable,
            outer: outer_rows,
            passed,
            row_by_row,
            outputs: outputs.iter().map(|output| output.arrow.clone()).collect(),
            guard: self.context.run.guard.clone(),
        };
        Ok(Nested { subplan, arguments, outputs })
    }

    /// Brings a subquery's imports into scope, unless shadowed. Gives the outer row's number.
    pub(super) fn import(&mut self) -> Result<Option<Typed>> {
        let Some(Imports { rows, passed, constants }) = self.frame.imports.clone() else { return Ok(None) };
        let number = self.declare(self.fresh_name("row"), Type::Int, DataType::UInt32);
        let columns: Vec<_> =
            passed.into_iter().map(|(name, value)| (self.fresh_like(&name, &value), name)).collect();
        self.flat_map(
            rows,
            vec![],
            &[&number].into_iter().chain(columns.iter().map(|it| &it.0)).collect_vec(),
        )?;
        for (name, value) in columns.into_iter().map(|(column, name)| (name, column)).chain(constants) {
            if self.lookup(&name).is_none() {
                self.define(&name, value);
            }
        }
        Ok(Some(number))
    }
}
