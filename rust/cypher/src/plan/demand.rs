//! Walks a plan from its root, so that each query graph is planned knowing what is wanted of it:
//! which columns are read, and whether a row may stand for several.

use std::sync::Arc;

use ahash::AHashSet;
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, Limit, LogicalPlan, Projection, Sort, Union};
use itertools::Itertools;

use super::emit::Emitter;
use super::problem::Problem;
use super::{Rule, Rules, grouping, search};
use crate::bind::MatchGraph;
use crate::expressions::is_weight;
use crate::operators::{Compiler, FlatMap};

pub(crate) type Names = AHashSet<String>;

pub(crate) fn with_columns_of<'a>(mut names: Names, exprs: impl IntoIterator<Item = &'a Expr>) -> Names {
    names.extend(exprs.into_iter().flat_map(Expr::column_refs).map(|column| column.name.clone()));
    names
}

/// A plan, and its column that says how many rows each row stands for, if any does for more than one.
pub(super) struct Weighted {
    pub plan: LogicalPlan,
    pub weight: Option<Expr>,
}

pub(super) struct Planner<'a> {
    pub rules: Rules,
    pub compiler: &'a dyn Compiler,
    made_columns: usize,
}

impl<'a> Planner<'a> {
    pub fn new(rules: Rules, compiler: &'a dyn Compiler) -> Self {
        Self { rules, compiler, made_columns: 0 }
    }

    /// A name that no other column has.
    pub fn fresh_name(&mut self, hint: &str) -> String {
        self.made_columns += 1;
        format!("#{hint}_{}", self.made_columns)
    }

    /// Plans for every column and every row.
    pub fn whole(&mut self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let all = plan.schema().fields().iter().map(|field| field.name().clone()).collect();
        Ok(self.plan(plan, all, false)?.plan)
    }

    fn exact(&mut self, plan: &LogicalPlan, needed: Names) -> Result<Arc<LogicalPlan>> {
        Ok(Arc::new(self.plan(plan, needed, false)?.plan))
    }

    fn plan(&mut self, plan: &LogicalPlan, needed: Names, takes_weights: bool) -> Result<Weighted> {
        let plan = match plan {
            LogicalPlan::EmptyRelation(_) => plan.clone(),
            LogicalPlan::Projection(projection) => {
                return self.projection(projection, &needed, takes_weights);
            }
            LogicalPlan::Limit(limit) => {
                LogicalPlan::Limit(Limit { input: self.exact(&limit.input, needed)?, ..limit.clone() })
            }
            LogicalPlan::Sort(sort) => {
                let needed = with_columns_of(needed, sort.expr.iter().map(|key| &key.expr));
                LogicalPlan::Sort(Sort { input: self.exact(&sort.input, needed)?, ..sort.clone() })
            }
            LogicalPlan::Union(union) => {
                let inputs =
                    union.inputs.iter().map(|input| self.whole(input).map(Arc::new)).try_collect()?;
                LogicalPlan::Union(Union { inputs, schema: union.schema.clone() })
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate)?,
            other => return self.extension(other, needed, takes_weights),
        };
        Ok(Weighted { plan, weight: None })
    }

    fn aggregate(&mut self, aggregate: &Aggregate) -> Result<LogicalPlan> {
        let Aggregate { input, group_expr, aggr_expr, schema, .. } = aggregate;
        let input = self.exact(input, with_columns_of(Names::new(), group_expr.iter().chain(aggr_expr)))?;
        let aggregate =
            Aggregate::try_new_with_schema(input, group_expr.clone(), aggr_expr.clone(), schema.clone())?;
        let by_element =
            self.rules.allow(Rule::GroupByElement).then(|| grouping::by_element(&aggregate)).transpose()?;
        Ok(LogicalPlan::Aggregate(by_element.flatten().unwrap_or(aggregate)))
    }

    fn projection(
        &mut self,
        projection: &Projection,
        needed: &Names,
        takes_weights: bool,
    ) -> Result<Weighted> {
        let reads_weight = |expr: &Expr| expr.exists(|part| Ok(is_weight(part))).unwrap_or(false);
        let consumes_weights = projection.expr.iter().any(reads_weight);
        let outputs = projection.expr.iter().zip(projection.schema.fields());
        let mut exprs =
            outputs.filter(|(_, field)| needed.contains(field.name())).map(|it| it.0.clone()).collect_vec();
        let takes_weights = (takes_weights || consumes_weights) && !exprs.iter().any(Expr::is_volatile);
        let Weighted { plan, mut weight } =
            self.plan(&projection.input, with_columns_of(Names::new(), &exprs), takes_weights)?;
        match weight.take_if(|_| consumes_weights) {
            Some(weight) => {
                let replace = |part| {
                    Ok(if is_weight(&part) {
                        Transformed::yes(weight.clone())
                    } else {
                        Transformed::no(part)
                    })
                };
                exprs = exprs
                    .into_iter()
                    .map(|expr| expr.transform_up(replace).map(|it| it.data))
                    .try_collect()?;
            }
            None => exprs.extend(weight.clone()),
        }
        Ok(Weighted { plan: LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(plan))?), weight })
    }

    fn extension(&mut self, plan: &LogicalPlan, needed: Names, takes_weights: bool) -> Result<Weighted> {
        if let Some(node) = FlatMap::of(plan) {
            let takes_weights = takes_weights && !node.arguments.iter().any(Expr::is_volatile);
            let Weighted { plan, weight } =
                self.plan(&node.input, with_columns_of(needed, &node.arguments), takes_weights)?;
            let plan = FlatMap::plan(
                plan,
                node.operator.clone(),
                node.arguments.clone(),
                node.added.clone(),
                node.estimate,
            )?;
            return Ok(Weighted { plan, weight });
        }
        let node =
            MatchGraph::of(plan).ok_or_else(|| internal_datafusion_err!("cannot plan {}", plan.display()))?;
        let mut from_input = with_columns_of(needed.clone(), node.graph.predicates.iter().map(|it| &it.expr));
        from_input
            .extend(node.graph.nodes.iter().filter(|node| node.is_given).map(|node| node.column.clone()));
        let input = self.plan(&node.input, from_input, takes_weights)?;
        let mut problem =
            Problem::new(node, &input.plan, Some(&needed).filter(|_| takes_weights), self.rules)?;
        let order = search::best(&mut problem)?;
        Emitter::new(self, &problem, &needed, input).finish(&order)
    }
}
