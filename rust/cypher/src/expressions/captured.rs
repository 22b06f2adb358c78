//! The columns of expressions that an operator or a function evaluates itself, on the rows it picks.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::{partition, take};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr};
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

use super::{batch_of, column, compile, is_repeated};
use crate::guard::Guard;

#[derive(Clone, Debug)]
pub struct Captured(pub SchemaRef);

impl Captured {
    /// The columns of `input` that some expressions read.
    pub fn new<'a>(exprs: impl IntoIterator<Item = &'a Expr>, input: &DFSchema) -> Result<Self> {
        let names = exprs.into_iter().flat_map(Expr::column_refs).map(|it| &it.name).sorted().dedup();
        let field = |name: &String| Ok(input.field_with_unqualified_name(name)?.clone().with_nullable(true));
        Ok(Self(Arc::new(Schema::new(names.map(field).collect::<Result<Vec<_>>>()?))))
    }

    /// What its owner must be passed.
    pub fn arguments(&self) -> Vec<Expr> {
        self.0.fields().iter().map(|field| column(field.name())).collect()
    }

    pub fn compile(&self, expr: &Expr) -> Result<Arc<dyn PhysicalExpr>> {
        compile(expr, &self.0)
    }

    /// The places in a batch of the columns that an expression reads.
    pub fn places(&self, expr: &Expr) -> Result<Vec<usize>> {
        Ok(expr.column_refs().into_iter().map(|it| self.0.index_of(&it.name)).try_collect()?)
    }

    /// Those arguments' values, to evaluate on.
    pub fn batch(&self, arguments: &[ColumnarValue], rows: usize) -> Result<RecordBatch> {
        let values = arguments.iter().take(self.0.fields().len()).cloned();
        batch_of(&self.0, values, rows, &Guard::current().unwrap_or_default())
    }
}

/// Some rows of a batch, which may have no columns.
pub fn rows_of(batch: &RecordBatch, rows: impl IntoIterator<Item = usize>) -> Result<RecordBatch> {
    let rows = UInt32Array::from_iter_values(rows.into_iter().map(|row| row as u32));
    let columns: Vec<_> =
        batch.columns().iter().map(|it| take(it, &rows, None).map(Into::into)).try_collect()?;
    Captured(batch.schema()).batch(&columns, rows.len())
}

/// Divides rows into runs, within each of which some columns do not change.
pub fn runs(columns: impl IntoIterator<Item = ArrayRef>, rows: usize) -> Result<Vec<Range<usize>>> {
    let columns = columns.into_iter().filter(|column| !is_repeated(column)).collect_vec();
    Ok(if columns.is_empty() {
        std::iter::once(0..rows).collect()
    } else if columns.iter().any(|column| column.data_type().is_nested()) {
        (0..rows).map(|row| row..row + 1).collect()
    } else {
        partition(&columns)?.ranges()
    })
}
