//! From a planned tree to pipelines. Columns that nothing above needs are left out.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{internal_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, SkipType};
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use itertools::Itertools;

use super::aggregate::Aggregate;
use super::pipeline::{Pipeline, Source};
use super::report::Report;
use super::step::Step;
use crate::expressions::compile;
use crate::operators::{Estimate, FlatMap};
use crate::plan::{Names, estimated_rows, projection_cost, with_columns_of};

pub(super) fn whole(plan: &LogicalPlan) -> Result<Pipeline> {
    lower(plan, &plan.schema().fields().iter().map(|field| field.name().clone()).collect(), false)
}

fn schema_of<'f>(fields: impl IntoIterator<Item = &'f Field>) -> SchemaRef {
    Arc::new(Schema::new(fields.into_iter().map(|field| field.clone().with_nullable(true)).collect_vec()))
}

fn lower(plan: &LogicalPlan, needed: &Names, is_drained: bool) -> Result<Pipeline> {
    let own_fields = || plan.schema().fields().iter().map(AsRef::as_ref);
    let (source, schema) = match plan {
        LogicalPlan::EmptyRelation(_) => (Source::OneRow, schema_of([])),
        LogicalPlan::Projection(projection) => {
            let outputs =
                projection.expr.iter().zip(own_fields()).filter(|(_, field)| needed.contains(field.name()));
            let (exprs, fields): (Vec<_>, Vec<_>) =
                outputs.map(|(expr, field)| (expr.clone(), field)).unzip();
            let input = lower(&projection.input, &with_columns_of(Names::new(), &exprs), is_drained)?;
            let estimate = Estimate { cost: projection_cost(&exprs), ..Estimate::of_fanout(1.0) };
            return with_step(input, plan, &exprs, None, schema_of(fields), estimate);
        }
        LogicalPlan::Limit(limit) => {
            let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
                (limit.get_skip_type()?, limit.get_fetch_type()?)
            else {
                return internal_err!("a limit is not a constant");
            };
            let input = Arc::new(lower(&limit.input, needed, is_drained && fetch.is_none())?);
            (Source::Limit { input: input.clone(), skip, fetch }, input.schema.clone())
        }
        LogicalPlan::Union(union) => {
            let inputs: Vec<_> =
                union.inputs.iter().map(|it| lower(it, needed, is_drained).map(Arc::new)).try_collect()?;
            let schema = inputs[0].schema.clone();
            (Source::Union(inputs), schema)
        }
        LogicalPlan::Sort(sort) => {
            let input = lower(
                &sort.input,
                &with_columns_of(needed.clone(), sort.expr.iter().map(|key| &key.expr)),
                true,
            )?;
            let mut keys = vec![];
            for key in &sort.expr {
                let options = SortOptions { descending: !key.asc, nulls_first: key.nulls_first };
                keys.push(PhysicalSortExpr::new(compile(&key.expr, &input.schema)?, options));
            }
            let keys = LexOrdering::new(keys).ok_or_else(|| internal_datafusion_err!("a sort has no key"))?;
            let schema = input.schema.clone();
            (Source::Sort { input: Arc::new(input), keys, fetch: sort.fetch }, schema)
        }
        LogicalPlan::Aggregate(aggregate) => {
            let read = with_columns_of(Names::new(), aggregate.group_expr.iter().chain(&aggregate.aggr_expr));
            let aggregate = Aggregate::new(aggregate, lower(&aggregate.input, &read, true)?)?;
            (Source::Aggregate(Arc::new(aggregate)), schema_of(own_fields()))
        }
        other => {
            let node = FlatMap::of(other)
                .ok_or_else(|| internal_datafusion_err!("cannot run {}", other.display()))?;
            let input = lower(&node.input, &with_columns_of(needed.clone(), &node.arguments), is_drained)?;
            let kept =
                input.schema.fields().iter().positions(|field| needed.contains(field.name())).collect_vec();
            let schema = schema_of(kept.iter().map(|&at| input.schema.field(at)).chain(&node.added));
            return with_step(
                input,
                plan,
                &node.arguments,
                Some((node.operator.clone(), kept)),
                schema,
                node.estimate,
            );
        }
    };
    Ok(Pipeline {
        source,
        source_report: Report::new(plan, estimated_rows(plan)?),
        steps: vec![],
        schema,
        is_drained,
    })
}

fn with_step(
    mut pipeline: Pipeline,
    node: &LogicalPlan,
    exprs: &[Expr],
    operator: Option<(Arc<dyn crate::operators::Operator>, Vec<usize>)>,
    schema: SchemaRef,
    estimate: Estimate,
) -> Result<Pipeline> {
    let exprs = exprs.iter().map(|expr| compile(expr, &pipeline.schema)).try_collect()?;
    let report = Report::new(node, pipeline.estimated_rows() * estimate.fanout);
    pipeline.steps.push(Arc::new(Step { exprs, operator, schema: schema.clone(), estimate, report }));
    Ok(Pipeline { schema, ..pipeline })
}
