//! From a logical graph plan to DataFusion's operators.
//!
//! DataFusion's own planner would repartition, which costs a small query more than its work, and
//! drop the sorts of inner clauses, whose order Cypher keeps. So every operator here has one
//! partition and keeps its order. Columns that nothing above needs are left out.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, NullEquality, internal_datafusion_err, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{Aggregate, Expr, FetchType, Join, LogicalPlan, SkipType};
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr, create_physical_expr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use itertools::Itertools;

use super::rerun::RerunExec;
use crate::Guard;
use crate::operators::{FlatMap, FlatMapExec};

type Physical = Arc<dyn ExecutionPlan>;
type Names = HashSet<String>;

pub(super) fn lower(plan: &LogicalPlan, guard: &Arc<Guard>) -> Result<Physical> {
    let all = plan.schema().fields().iter().map(|field| field.name().clone()).collect();
    Lowering { guard, properties: ExecutionProps::new() }.node(plan, &all)
}

struct Lowering<'a> {
    guard: &'a Arc<Guard>,
    properties: ExecutionProps,
}

fn with_columns_of<'a>(mut names: Names, exprs: impl IntoIterator<Item = &'a Expr>) -> Names {
    names.extend(exprs.into_iter().flat_map(Expr::column_refs).map(|column| column.name.clone()));
    names
}

impl Lowering<'_> {
    fn node(&self, plan: &LogicalPlan, needed: &Names) -> Result<Physical> {
        Ok(match plan {
            LogicalPlan::EmptyRelation(_) => Arc::new(PlaceholderRowExec::new(Arc::new(Schema::empty()))),
            LogicalPlan::SubqueryAlias(alias) => self.node(&alias.input, needed)?,
            LogicalPlan::Projection(projection) => {
                let outputs =
                    projection.expr.iter().zip(projection.schema.fields().iter().map(|field| field.name()));
                let outputs: Vec<_> = outputs.filter(|(_, name)| needed.contains(*name)).collect();
                let input = self
                    .node(&projection.input, &with_columns_of(Names::new(), outputs.iter().map(|it| it.0)))?;
                let passes_on =
                    |(expr, name): &(&Expr, &String)| expr.try_as_col().is_some_and(|it| it.name == **name);
                let schema = input.schema();
                if outputs.iter().all(passes_on)
                    && outputs.iter().map(|it| it.1).eq(schema.fields().iter().map(|it| it.name()))
                {
                    return Ok(input);
                }
                let exprs = self.exprs(outputs.iter().map(|it| it.0), &input)?;
                let names = outputs.iter().map(|it| it.1.clone());
                Arc::new(ProjectionExec::try_new(exprs.into_iter().zip(names).collect::<Vec<_>>(), input)?)
            }
            LogicalPlan::Filter(filter) => {
                let input =
                    self.node(&filter.input, &with_columns_of(needed.clone(), [&filter.predicate]))?;
                Arc::new(FilterExec::try_new(self.exprs([&filter.predicate], &input)?.swap_remove(0), input)?)
            }
            LogicalPlan::Sort(sort) => {
                let keys = || sort.expr.iter().map(|key| &key.expr);
                let input = self.node(&sort.input, &with_columns_of(needed.clone(), keys()))?;
                let ordering = self.exprs(keys(), &input)?.into_iter().zip(&sort.expr).map(|(expr, key)| {
                    PhysicalSortExpr::new(
                        expr,
                        SortOptions { descending: !key.asc, nulls_first: key.nulls_first },
                    )
                });
                let ordering = LexOrdering::new(ordering)
                    .ok_or_else(|| internal_datafusion_err!("a sort has no key"))?;
                RerunExec::around(Arc::new(SortExec::new(ordering, input).with_fetch(sort.fetch)))
            }
            LogicalPlan::Limit(limit) => match (limit.get_skip_type()?, limit.get_fetch_type()?) {
                (SkipType::Literal(skip), FetchType::Literal(fetch)) => {
                    Arc::new(GlobalLimitExec::new(self.node(&limit.input, needed)?, skip, fetch))
                }
                _ => return internal_err!("a limit is not a constant"),
            },
            LogicalPlan::Union(union) => {
                let inputs = union.inputs.iter().map(|input| self.node(input, needed)).try_collect()?;
                RerunExec::around(Arc::new(UnionExec::new(inputs)))
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate)?,
            LogicalPlan::Join(join) => self.join(join, needed)?,
            other => {
                let node = FlatMap::of(other)
                    .ok_or_else(|| internal_datafusion_err!("cannot run {}", other.display()))?;
                let input = self.node(&node.input, &with_columns_of(needed.clone(), &node.arguments))?;
                let kept =
                    input.schema().fields().iter().positions(|field| needed.contains(field.name())).collect();
                let arguments = self.exprs(&node.arguments, &input)?;
                Arc::new(FlatMapExec::new(node, input, arguments, kept, self.guard.clone()))
            }
        })
    }

    fn aggregate(&self, aggregate: &Aggregate) -> Result<Physical> {
        let needed = with_columns_of(Names::new(), aggregate.group_expr.iter().chain(&aggregate.aggr_expr));
        let input = self.node(&aggregate.input, &needed)?;
        let mut names = aggregate.schema.fields().iter().map(|field| field.name().clone());
        let keys = self.exprs(&aggregate.group_expr, &input)?.into_iter().zip(names.by_ref()).collect();
        let mut functions = vec![];
        for (expr, name) in aggregate.aggr_expr.iter().zip(names) {
            let Expr::AggregateFunction(call) = expr.clone().unalias() else {
                return internal_err!("{expr} is no aggregate");
            };
            let builder = AggregateExprBuilder::new(call.func, self.exprs(&call.params.args, &input)?);
            functions.push(Arc::new(builder.schema(input.schema()).alias(name).build()?));
        }
        let (filters, schema) = (vec![None; functions.len()], input.schema());
        let keys = PhysicalGroupBy::new_single(keys);
        Ok(Arc::new(AggregateExec::try_new(AggregateMode::Single, keys, functions, filters, input, schema)?))
    }

    /// Builds on the right side and probes with the left, whose order is thus kept.
    fn join(&self, join: &Join, needed: &Names) -> Result<Physical> {
        let needed = with_columns_of(needed.clone(), join.on.iter().flat_map(|(left, right)| [left, right]));
        let (probe, build) = (self.node(&join.left, &needed)?, self.node(&join.right, &needed)?);
        let build_keys = self.exprs(join.on.iter().map(|pair| &pair.1), &build)?;
        let on =
            build_keys.into_iter().zip(self.exprs(join.on.iter().map(|pair| &pair.0), &probe)?).collect();
        let (kind, nulls) = (join.join_type.swap(), NullEquality::NullEqualsNothing);
        let join =
            HashJoinExec::try_new(build, probe, on, None, &kind, None, PartitionMode::CollectLeft, nulls)?;
        Ok(RerunExec::around(Arc::new(join)))
    }

    fn exprs<'e>(
        &self,
        exprs: impl IntoIterator<Item = &'e Expr>,
        input: &Physical,
    ) -> Result<Vec<Arc<dyn PhysicalExpr>>> {
        let schema = DFSchema::try_from(input.schema())?;
        let unqualify = |expr| match expr {
            Expr::Column(column) => Ok(Transformed::yes(Expr::Column(Column::new_unqualified(column.name)))),
            other => Ok(Transformed::no(other)),
        };
        let lower = |expr: &Expr| {
            create_physical_expr(&expr.clone().transform_up(unqualify)?.data, &schema, &self.properties)
        };
        exprs.into_iter().map(lower).collect()
    }
}
