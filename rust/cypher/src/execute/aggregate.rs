//! Grouping, on DataFusion's hash aggregate. Each morsel is aggregated on its own, and the partial
//! results are merged in order.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::{self as df, Expr};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use itertools::Itertools;

use super::Execution;
use super::bridge::Overflow;
use super::pipeline::{Pipeline, Sink, deferred};
use super::report::Report;
use crate::expressions::{batch_of, collects, compile};
use crate::operators::RecordBatches;
use crate::plan::keys_are_distinct;

type Keys = Vec<(Arc<dyn PhysicalExpr>, String)>;

pub(super) struct Aggregate {
    pub input: Arc<Pipeline>,
    functions: Vec<Arc<AggregateFunctionExpr>>,
    /// The input columns that the keys read. A partial result is grouped by these.
    columns: Keys,
    /// Turns a partial result into the keys and then the states.
    to_keys: Vec<Arc<dyn PhysicalExpr>>,
    keyed_schema: SchemaRef,
    keys: Keys,
    /// Whether the keys are not those columns themselves.
    computes_keys: bool,
    merges_early: bool,
    /// A list is kept in memory, since merging spilled parts of it would lose its order.
    may_spill: bool,
}

fn by_position(fields: &[Field]) -> Keys {
    let key =
        |(at, field): (usize, &Field)| (Arc::new(Column::new(field.name(), at)) as _, field.name().clone());
    fields.iter().enumerate().map(key).collect()
}

impl Aggregate {
    pub fn new(aggregate: &df::Aggregate, input: Pipeline) -> Result<Self> {
        let outputs =
            aggregate.schema.fields().iter().map(|it| it.as_ref().clone().with_nullable(true)).collect_vec();
        let (key_fields, result_fields) = outputs.split_at(aggregate.group_expr.len());
        let (mut functions, mut states) = (vec![], vec![]);
        for (expr, field) in aggregate.aggr_expr.iter().zip(result_fields) {
            let Expr::AggregateFunction(call) = expr.clone().unalias() else {
                return internal_err!("{expr} is no aggregate");
            };
            // The input's lists are not held once, so its columns are read as they are.
            let columns = call.params.args.iter().flat_map(Expr::column_refs);
            let arguments = columns
                .map(|it| Column::new_with_schema(&it.name, &input.schema).map(|it| Arc::new(it) as _));
            let builder = AggregateExprBuilder::new(call.func, arguments.try_collect()?);
            let function = builder.schema(input.schema.clone()).alias(field.name()).build()?;
            states.extend(function.state_fields()?.iter().map(|it| it.as_ref().clone().with_nullable(true)));
            functions.push(Arc::new(function));
        }
        let read =
            aggregate.group_expr.iter().flat_map(|key| key.column_refs().into_iter().sorted()).unique();
        let read: Vec<_> = read.map(|it| input.schema.index_of(&it.name)).try_collect()?;
        let read_fields = read.iter().map(|&at| input.schema.field(at).clone()).collect_vec();
        let partial_fields = [read_fields, states.clone()].concat();
        let partial_schema = Arc::new(Schema::new(partial_fields.clone()));
        let mut to_keys: Vec<_> =
            aggregate.group_expr.iter().map(|key| compile(key, &partial_schema)).try_collect()?;
        to_keys.extend(by_position(&partial_fields).into_iter().skip(read.len()).map(|it| it.0));
        let name = |at: usize| input.schema.field(at).name().clone();
        Ok(Self {
            functions,
            columns: read.iter().map(|&at| (Arc::new(Column::new(&name(at), at)) as _, name(at))).collect(),
            to_keys,
            keyed_schema: Arc::new(Schema::new([key_fields, &states].concat())),
            keys: by_position(key_fields),
            computes_keys: aggregate.group_expr.iter().any(|key| key.try_as_col().is_none()),
            merges_early: !keys_are_distinct(aggregate)?,
            may_spill: !aggregate.aggr_expr.iter().any(collects),
            input: Arc::new(input),
        })
    }

    fn stage(
        &self,
        mode: AggregateMode,
        rows: RecordBatches,
        execution: &Execution,
    ) -> Result<RecordBatches> {
        let (schema, keys) = match mode {
            AggregateMode::Final => (&self.keyed_schema, &self.keys),
            _ => (&self.input.schema, &self.columns),
        };
        let overflow = match mode {
            _ if !self.may_spill => Overflow::Fail,
            AggregateMode::Partial => Overflow::HandOn,
            _ => Overflow::Spill,
        };
        execution.settings.contexts.run(rows, schema, overflow, |rows| {
            let (keys, filters) =
                (PhysicalGroupBy::new_single(keys.clone()), vec![None; self.functions.len()]);
            Ok(Arc::new(AggregateExec::try_new(
                mode,
                keys,
                self.functions.clone(),
                filters,
                rows,
                self.input.schema.clone(),
            )?))
        })
    }

    fn partial(self: &Arc<Self>, rows: RecordBatches, execution: &Execution) -> RecordBatches {
        let (aggregate, execution) = (self.clone(), execution.clone());
        deferred(move || {
            let partial = aggregate.stage(AggregateMode::Partial, rows, &execution)?;
            Ok(Box::new(partial.map(move |batch| {
                let batch = batch?;
                let values: Vec<_> =
                    aggregate.to_keys.iter().map(|expr| expr.evaluate(&batch)).try_collect()?;
                batch_of(&aggregate.keyed_schema, values, batch.num_rows(), &execution.settings.guard)
            })))
        })
    }

    pub fn run(self: &Arc<Self>, report: &Arc<Report>, execution: &Execution) -> Result<RecordBatches> {
        let (aggregate, own, partial_report) = (self.clone(), execution.clone(), report.clone());
        let partial: Sink = Arc::new(move |rows| match own.settings.is_profiled {
            true => partial_report.measure(rows, false, |rows| aggregate.partial(rows, &own)),
            false => aggregate.partial(rows, &own),
        });
        let (rows, is_partial) =
            self.input.start(execution, Some(partial.clone()).filter(|_| self.merges_early))?;
        let (mode, rows) = match (is_partial, self.computes_keys) {
            (true, _) => (AggregateMode::Final, rows),
            (false, true) => (AggregateMode::Final, partial(rows)),
            (false, false) => (AggregateMode::Single, rows),
        };
        let finish = |rows| super::step::started(self.stage(mode, rows, execution));
        Ok(if execution.settings.is_profiled { report.measure(rows, true, finish) } else { finish(rows) })
    }
}
