//! The steps by which a frame's plan grows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::Column;
use datafusion::logical_expr::{ColumnarValue, Expr, Filter, LogicalPlan, Projection, Volatility};
use mmkg_fusion::Executable;
use mmkg_fusion::functions::Closure;
use mmkg_fusion::operators::{FlatMap, Operator, Rebatch, one_row};

use super::{Binder, Origin, Typed};
use crate::error::{Error, Result};
use crate::syntax::is_hidden;
use crate::value::Type;

/// Plans are built and run recursively, one level for each step.
const MAX_STEPS: usize = 500;

pub(super) fn column(name: impl Into<String>) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

impl Typed {
    /// The name and type of a generated column.
    pub(super) fn field(&self) -> Field {
        Field::new(self.expr.try_as_col().map_or("", |column| column.name()), self.arrow.clone(), true)
    }
}

impl Binder<'_> {
    /// A name that is new, and that lance-graph's planner leaves as it is.
    pub(super) fn fresh_name(&self, hint: &str) -> String {
        let plain: String = hint
            .chars()
            .map(|it| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase() } else { '_' })
            .take(24)
            .collect();
        let readable = !is_hidden(hint) && plain.starts_with(|it: char| it.is_ascii_lowercase());
        format!("{}_{}", if readable { plain.trim_end_matches('_') } else { "x" }, self.columns.len())
    }

    pub(super) fn declare(&mut self, name: String, ty: Type, arrow: DataType) -> Typed {
        self.columns.insert(name.clone(), arrow.clone());
        Typed { origin: Origin::Table, ..Typed::new(column(name), ty, arrow) }
    }

    pub(super) fn fresh(&mut self, hint: &str, ty: Type) -> Typed {
        self.declare(self.fresh_name(hint), ty.clone(), ty.arrow())
    }

    /// A new column of the same kind as `value`.
    pub(super) fn fresh_like(&mut self, hint: &str, value: &Typed) -> Typed {
        value.in_column(self.declare(self.fresh_name(hint), value.ty.clone(), value.arrow.clone()).expr)
    }

    /// Fails unless the plan has room for `more` steps.
    pub(super) fn check_size(&self, more: usize) -> Result<()> {
        if self.operators + more > MAX_STEPS {
            return Err(Error::limit(format!(
                "the query's clauses, patterns and conditions take more than {MAX_STEPS} steps"
            )));
        }
        Ok(())
    }

    pub(super) fn grow(
        &mut self,
        step: impl FnOnce(LogicalPlan) -> datafusion::error::Result<LogicalPlan>,
    ) -> Result<()> {
        self.operators += 1;
        self.check_size(0)?;
        self.context.run.guard.check()?;
        self.frame.plan = step(std::mem::replace(&mut self.frame.plan, one_row()))?;
        Ok(())
    }

    pub(super) fn rebatch(&mut self) -> Result<()> {
        self.grow(|plan| FlatMap::plan(plan, Arc::new(Rebatch), vec![], vec![]))
    }

    fn rebatch_for<'t>(&mut self, values: impl IntoIterator<Item = &'t Typed>) -> Result<()> {
        if values.into_iter().any(|value| value.reads_payload && !value.is_bare_payload()) {
            self.rebatch()?;
        }
        Ok(())
    }

    pub(super) fn filter(&mut self, predicate: Typed) -> Result<()> {
        self.rebatch_for([&predicate])?;
        self.grow(|plan| Filter::try_new(predicate.expr, Arc::new(plan)).map(LogicalPlan::Filter))
    }

    pub(super) fn flat_map(
        &mut self,
        operator: Arc<dyn Operator>,
        arguments: Vec<Typed>,
        added: &[&Typed],
    ) -> Result<()> {
        self.rebatch_for(&arguments)?;
        let arguments = arguments.into_iter().map(|argument| argument.expr).collect();
        self.grow(|plan| {
            FlatMap::plan(plan, operator, arguments, added.iter().map(|column| column.field()).collect())
        })
    }

    /// Replaces the plan's columns by `kept` and the given (column, value) pairs.
    pub(super) fn project(&mut self, mut kept: Vec<Expr>, assigned: Vec<(Typed, Typed)>) -> Result<()> {
        self.rebatch_for(assigned.iter().map(|it| &it.1))?;
        for (column, value) in assigned {
            kept.push(self.guarded(value).alias(column.field().name()));
        }
        self.grow(|plan| Projection::try_new(kept, Arc::new(plan)).map(LogicalPlan::Projection))
    }

    /// A projection repeats a constant for every row, so a large one is counted first.
    fn guarded(&self, value: Typed) -> Expr {
        if value.arrow.is_primitive() || !value.is_constant() {
            return value.expr;
        }
        let guard = self.context.run.guard.clone();
        let repeat = move |arguments: &[ColumnarValue], rows| Ok(guard.repeat(&arguments[0], rows)?.into());
        Closure::call("repeat", vec![value.expr], value.arrow, Volatility::Stable, repeat)
    }

    /// Makes the values the plan's only columns.
    pub(super) fn select(&mut self, values: Vec<(&str, Typed)>) -> Result<Vec<Typed>> {
        let assigned: Vec<_> =
            values.into_iter().map(|(hint, value)| (self.fresh_like(hint, &value), value)).collect();
        let columns = assigned.iter().map(|it| it.0.clone()).collect();
        self.project(vec![], assigned).map(|()| columns)
    }

    /// Computes the values that `wanted` picks into new columns, and gives every value back.
    /// Columns that nothing uses are dropped when the plan is compiled.
    pub(super) fn store(
        &mut self,
        values: Vec<(&str, Typed)>,
        wanted: impl Fn(&Typed) -> bool,
    ) -> Result<Vec<Typed>> {
        let (mut stored, mut assigned) = (vec![], vec![]);
        for (hint, value) in values {
            if value.is_column() || !wanted(&value) {
                stored.push(value);
            } else {
                let column = self.fresh_like(hint, &value);
                stored.push(column.clone());
                assigned.push((column, value));
            }
        }
        if !assigned.is_empty() {
            self.project(
                self.frame.plan.schema().columns().into_iter().map(Expr::Column).collect(),
                assigned,
            )?;
        }
        Ok(stored)
    }

    pub(super) fn store_one(&mut self, hint: &str, value: Typed) -> Result<Typed> {
        Ok(self.store(vec![(hint, value)], |_| true)?.swap_remove(0))
    }

    pub(super) fn lookup(&self, variable: &str) -> Option<&Typed> {
        self.frame.scope.iter().find(|it| it.0 == variable).map(|it| &it.1)
    }

    pub(super) fn define(&mut self, variable: &str, value: Typed) {
        self.frame.scope.retain(|it| it.0 != variable);
        self.frame.scope.push((variable.into(), value));
    }

    pub(super) fn compile(&mut self) -> Result<Arc<Executable>> {
        let plan = std::mem::replace(&mut self.frame.plan, one_row());
        let plan =
            self.context.rules.iter().try_fold(plan, |plan, rule| (rule.rewrite)(plan).map(|it| it.data))?;
        Ok(Arc::new(Executable::new(plan, self.context.run.guard.clone(), self.task.clone())?))
    }
}
