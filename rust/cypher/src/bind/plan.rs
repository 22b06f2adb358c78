//! The steps by which a frame's plan grows.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use super::query_graph::{MatchGraph, Predicate};
use super::{Binder, Origin, Typed};
use crate::error::{Error, Result, refuse};
use crate::expressions::column;
use crate::operators::{Estimate, Executable, Filter, FlatMap, Operator, Rebatch, one_row};
use crate::syntax::{Name, is_hidden};
use crate::value::Type;

/// Plans are built and run recursively, one level for each step.
const MAX_STEPS: usize = 500;

impl Typed {
    /// The name and type of a generated column.
    pub(super) fn field(&self) -> Field {
        Field::new(self.expr.try_as_col().map_or("", |column| column.name()), self.arrow.clone(), true)
    }
}

impl Binder<'_> {
    /// A name that is new, and that reads well in a printed plan.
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
        let name = self.fresh_name(hint);
        if let Some(set) = self.node_set(value) {
            self.node_sets.insert(name.clone(), set.clone());
        }
        value.in_column(self.declare(name, value.ty.clone(), value.arrow.clone()).expr)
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

    /// The frame's plan, after which no more patterns or conditions can join its query graph.
    pub(super) fn plan(&mut self) -> Result<&mut LogicalPlan> {
        if let Some(graph) = self.frame.graph.take() {
            self.frame.plan = MatchGraph::plan(std::mem::replace(&mut self.frame.plan, one_row()), graph)?;
        }
        Ok(&mut self.frame.plan)
    }

    /// About how many rows the frame has so far.
    pub(super) fn estimated_rows(&self) -> Result<f64> {
        let plan = match &self.frame.graph {
            Some(graph) => MatchGraph::plan(self.frame.plan.clone(), graph.clone())?,
            None => self.frame.plan.clone(),
        };
        Ok(self.context.compiler.estimate(&plan)?)
    }

    /// Whether a value reads a node or an edge that the planner is still free to find in any order.
    pub(super) fn is_unplanned(&self, value: &Typed) -> bool {
        let columns = value.expr.column_refs();
        let mut fields = self.frame.graph.iter().flat_map(|graph| graph.fields());
        fields.any(|field| columns.iter().any(|column| column.name == *field.name()))
    }

    fn count_step(&mut self) -> Result<()> {
        self.operators += 1;
        self.check_size(0)?;
        Ok(self.context.run.guard.check()?)
    }

    pub(super) fn grow(
        &mut self,
        step: impl FnOnce(LogicalPlan) -> datafusion::error::Result<LogicalPlan>,
    ) -> Result<()> {
        self.count_step()?;
        self.frame.plan = step(std::mem::replace(self.plan()?, one_row()))?;
        Ok(())
    }

    pub(super) fn rebatch(&mut self) -> Result<()> {
        self.flat_map(Arc::new(Rebatch), vec![], &[], Estimate::of_fanout(1.0))
    }

    fn rebatch_for<'t>(&mut self, values: impl IntoIterator<Item = &'t Typed>) -> Result<()> {
        if values.into_iter().any(|value| value.reads_payload && !value.is_bare_payload()) {
            self.rebatch()?;
        }
        Ok(())
    }

    /// Leaves it to the planner where a condition is tested, unless it must see only whole matches.
    pub(super) fn filter(&mut self, condition: Typed) -> Result<()> {
        match self.frame.graph.as_mut().filter(|_| !condition.waits_for_matches()) {
            Some(graph) => {
                graph.predicates.push(Predicate {
                    expr: condition.expr,
                    is_costly: condition.is_costly,
                    is_implied: false,
                });
                self.count_step()
            }
            None => {
                let cost = if condition.is_costly { 50.0 } else { 5.0 };
                self.flat_map(
                    Arc::new(Filter),
                    vec![condition],
                    &[],
                    Estimate { cost, ..Estimate::of_fanout(0.5) },
                )
            }
        }
    }

    pub(super) fn flat_map(
        &mut self,
        operator: Arc<dyn Operator>,
        arguments: Vec<Typed>,
        added: &[&Typed],
        estimate: Estimate,
    ) -> Result<()> {
        self.rebatch_for(&arguments)?;
        let arguments = arguments.into_iter().map(|argument| argument.expr).collect();
        let added = added.iter().map(|column| column.field()).collect();
        self.grow(|plan| FlatMap::plan(plan, operator, arguments, added, estimate))
    }

    /// Replaces the plan's columns by `kept` and the given (column, value) pairs.
    pub(super) fn project(&mut self, mut kept: Vec<Expr>, assigned: Vec<(Typed, Typed)>) -> Result<()> {
        self.rebatch_for(assigned.iter().map(|it| &it.1))?;
        for (column, value) in assigned {
            kept.push(value.expr.alias(column.field().name()));
        }
        self.grow(|plan| Projection::try_new(kept, Arc::new(plan)).map(LogicalPlan::Projection))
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
            let kept = self.plan()?.schema().columns().into_iter().map(Expr::Column).collect();
            self.project(kept, assigned)?;
        }
        Ok(stored)
    }

    pub(super) fn store_one(&mut self, hint: &str, value: Typed) -> Result<Typed> {
        Ok(self.store(vec![(hint, value)], |_| true)?.swap_remove(0))
    }

    pub(super) fn lookup(&self, variable: &str) -> Option<&Typed> {
        self.frame.scope.iter().find(|it| it.0 == variable).map(|it| &it.1)
    }

    /// Fails if a variable is taken.
    pub(super) fn check_new(&self, variable: &Name) -> Result<()> {
        if self.lookup(&variable.text).is_some() {
            refuse!(at variable.span, "`{}` is already defined", variable.text);
        }
        Ok(())
    }

    pub(super) fn define(&mut self, variable: &str, value: Typed) {
        self.frame.scope.retain(|it| it.0 != variable);
        self.frame.scope.push((variable.into(), value));
    }

    pub(super) fn compile(&mut self) -> Result<Arc<dyn Executable>> {
        let plan = std::mem::replace(self.plan()?, one_row());
        Ok(self.context.compiler.compile(plan)?)
    }
}
