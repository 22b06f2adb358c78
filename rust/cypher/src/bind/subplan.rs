//! Binding a plan that runs for the rows of another.

use std::sync::Arc;

use arrow::datatypes::DataType;
use itertools::Itertools;

use super::aggregation::aggregates_in;
use super::{Binder, Frame, Typed};
use crate::error::Result;
use crate::operators::{Estimate, OuterRows, Subplan};
use crate::syntax::{Clause, Query, Span};
use crate::value::Type;

/// The outer rows that a subplan runs for at a time.
#[derive(Clone, Copy)]
pub(super) enum Batching {
    /// One, as aggregates and unordered limits need.
    RowByRow,
    /// Any number. The planner expects about so many in all.
    Rows(f64),
}

/// What a subquery takes from outside.
#[derive(Clone)]
pub(super) struct Imports {
    /// How many outer rows the first import is expected to bring.
    rows: f64,
    /// Whether it stays visible after a WITH.
    pub is_kept: bool,
    passed: Vec<(String, Typed)>,
    constants: Vec<(String, Typed)>,
    /// Where it runs for many outer rows at once, the column of their numbers. `passed` are then columns too.
    pub owner: Option<Typed>,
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
        batching: Batching,
        body: impl FnOnce(&mut Self) -> Result<Vec<Typed>>,
    ) -> Result<Nested> {
        let used = self.frame.scope.iter().filter(|it| self.context.statement.mentions(span, &it.0));
        let (constants, passed): (Vec<_>, Vec<_>) = used.cloned().partition(|it| it.1.is_constant());
        let (row_by_row, rows) =
            if let Batching::Rows(rows) = batching { (false, rows) } else { (true, 1.0) };
        let imports =
            Imports { rows, is_kept: true, passed: [given, passed].concat(), constants, owner: None };
        let mut arguments: Vec<_> = imports.passed.iter().map(|it| it.1.clone()).collect();
        let passed = arguments.len();

        let inner =
            Frame { imports: Some(imports), ungrouped: self.frame.ungrouped.clone(), ..Frame::default() };
        let outer = std::mem::replace(&mut self.frame, inner);
        let volatile_before = std::mem::take(&mut self.saw_volatile);
        let number = self.import()?.filter(|_| !row_by_row);
        if let (Some(imports), Some(_)) = (&mut self.frame.imports, &number) {
            imports.passed = self.frame.scope.iter().filter(|it| !it.1.is_constant()).cloned().collect();
            imports.owner = number.clone();
        }
        let values = body(self)?;
        arguments.push(Typed {
            is_volatile: self.saw_volatile,
            is_costly: true,
            ..Self::traits_of(&values)?
        });
        self.saw_volatile |= volatile_before;
        let mut outputs =
            self.select(number.into_iter().chain(values).map(|value| ("out", value)).collect())?;
        outputs.drain(..usize::from(!row_by_row));
        let executable = self.compile()?;
        self.frame = outer;

        let subplan = Subplan {
            executable,
            passed,
            row_by_row,
            outputs: outputs.iter().map(|output| output.arrow.clone()).collect(),
            guard: self.context.run.guard.clone(),
        };
        Ok(Nested { subplan, arguments, outputs })
    }

    pub(super) fn keeps_imports(&self) -> bool {
        self.frame.imports.as_ref().is_none_or(|imports| imports.is_kept)
    }

    /// How a query is run for the frame's rows.
    pub(super) fn batching(&self, query: &Query) -> Result<Batching> {
        let keeps_rows_apart = |clause: &Clause| match clause {
            Clause::With(it) | Clause::Return(it) => {
                let has_aggregates = it.items.iter().any(|item| !aggregates_in(&item.0).is_empty());
                let is_whole = it.order.is_empty() && it.skip.is_none() && it.limit.is_none();
                !(it.distinct || has_aggregates) && (is_whole || !it.order.is_empty() && it.limit.is_some())
            }
            _ => true,
        };
        Ok(match query.parts.as_slice() {
            [only] if only.iter().all(keeps_rows_apart) => Batching::Rows(self.estimated_rows()?),
            _ => Batching::RowByRow,
        })
    }

    /// Brings a subquery's imports into scope, unless shadowed. Gives the outer row's number.
    pub(super) fn import(&mut self) -> Result<Option<Typed>> {
        let Some(Imports { rows, is_kept: true, passed, constants, owner }) = self.frame.imports.clone()
        else {
            return Ok(None);
        };
        let (number, columns) = match owner {
            Some(number) => (number, passed),
            None => {
                let number = self.declare(self.fresh_name("row"), Type::Int, DataType::UInt32);
                let columns = passed
                    .into_iter()
                    .map(|(name, value)| (name.clone(), self.fresh_like(&name, &value)))
                    .collect_vec();
                let added = [&number].into_iter().chain(columns.iter().map(|it| &it.1)).collect_vec();
                self.flat_map(Arc::new(OuterRows), vec![], &added, Estimate::of_fanout(rows))?;
                self.frame.imports.iter_mut().for_each(|imports| imports.rows = 1.0);
                (number, columns)
            }
        };
        for (name, value) in columns.into_iter().chain(constants) {
            if self.lookup(&name).is_none() {
                self.define(&name, value);
            }
        }
        Ok(Some(number))
    }
}
