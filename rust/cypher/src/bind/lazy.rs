//! Expressions that a function evaluates itself, on only the rows that need them.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::logical_expr::{ColumnarValue, Expr};
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;

use super::{Binder, Typed};
use crate::error::Result;
use crate::expressions::{batch_of, column, compile, repeat};
use crate::guard::Guard;
use crate::value::Type;

/// Compiled expressions, over the columns that they use.
pub(super) struct Lazy {
    schema: SchemaRef,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    guard: Arc<Guard>,
}

/// The rows of a batch that are still undecided.
pub(super) struct Undecided {
    pub batch: RecordBatch,
    /// Each one's place in the whole batch.
    pub rows: Vec<usize>,
}

impl Undecided {
    pub fn only(&self, keep: &BooleanArray) -> Result<Self> {
        let rows = self.rows.iter().zip(keep).filter(|it| it.1 == Some(true)).map(|it| *it.0).collect();
        Ok(Self { batch: filter_record_batch(&self.batch, keep)?, rows })
    }
}

impl Lazy {
    /// All rows, given the values of the captured columns and then of the local ones.
    pub fn rows(&self, columns: &[ColumnarValue], rows: usize) -> Result<Undecided> {
        let columns = columns.iter().take(self.schema.fields().len()).cloned();
        Ok(Undecided {
            batch: batch_of(&self.schema, columns, rows, &self.guard)?,
            rows: (0..rows).collect(),
        })
    }

    pub fn evaluate(&self, number: usize, rows: &Undecided) -> Result<ArrayRef> {
        Ok(repeat(&self.exprs[number].evaluate(&rows.batch)?, rows.rows.len(), &self.guard)?)
    }
}

impl Binder<'_> {
    /// Compiles `parts`, and gives the arguments that a call must pass to them. `locals` are columns
    /// that the function makes itself.
    pub(super) fn lazy(&self, parts: &[Typed], locals: &[&Typed]) -> Result<(Lazy, Vec<Typed>)> {
        let used = parts.iter().flat_map(|part| part.expr.column_refs()).map(|it| &it.name).sorted().dedup();
        let captured = used.filter(|name| !locals.iter().any(|local| local.field().name() == *name));
        let mut arguments: Vec<_> =
            captured.map(|name| Typed::new(column(name), Type::Any, self.columns[name].clone())).collect();
        let schema = Arc::new(Schema::new(
            arguments.iter().chain(locals.iter().copied()).map(Typed::field).collect_vec(),
        ));
        let exprs = parts
            .iter()
            .map(|part| compile(&self.context.compiler.optimize(part.expr.clone(), &schema)?, &schema))
            .try_collect()?;
        arguments.push(Self::traits_of(parts)?);
        Ok((Lazy { schema, exprs, guard: self.context.run.guard.clone() }, arguments))
    }

    /// An unused argument that passes the cost and volatility of hidden expressions to their call.
    pub(super) fn traits_of(parts: &[Typed]) -> Result<Typed> {
        let placeholder: Expr = Typed::null().expr;
        Typed::derived(parts.to_vec(), Type::Null, Type::Null.arrow(), |_, _| placeholder)
    }
}
