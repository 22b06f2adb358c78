//! Works out which rows a sort, a filter or a group needs of the rows beneath it, in terms of a score.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, Sort, SortExpr, lit};
use itertools::Itertools;
use mmkg_fusion::as_call;

use super::leading_items::{Uses, longer};
use crate::expressions::{Closure, Compare, Shape, lists_all, takes_first};
use crate::operators::{FlatMap, Goal, Keep, TopOfEach};
use crate::value::Comparison;

/// The rows that matter to a plan above.
#[derive(Clone, Debug)]
pub(super) struct Demand {
    pub goal: Goal,
    pub score: Expr,
    /// The number of rows or groups, or the threshold.
    pub limit: Expr,
    pub keys: Vec<Expr>,
    /// It holds only if these have a value wherever the score does.
    pub present: Vec<Expr>,
    /// Of rows with equal scores, those come first in which this is lowest.
    pub tie_breaker: Option<Expr>,
}

/// The innermost expression that sorts as this one does.
fn in_same_order(expr: &Expr) -> Expr {
    match Closure::shape_of(expr) {
        Some((Shape::KeepsOrder, [inner])) => in_same_order(inner),
        _ => expr.clone().unalias(),
    }
}

/// Each call of an aggregate with its output's name, but for those that only give back a key.
fn calls(aggregate: &Aggregate) -> Option<Vec<(AggregateFunction, &String)>> {
    let names = aggregate.schema.fields().iter().skip(aggregate.group_expr.len()).map(|field| field.name());
    let call = |(expr, name): (&Expr, _)| match expr.clone().unalias() {
        Expr::AggregateFunction(call) => Some((call, name)),
        _ => None,
    };
    let calls: Vec<_> = aggregate.aggr_expr.iter().zip(names).map(call).collect::<Option<_>>()?;
    Some(calls.into_iter().filter(|it| !takes_first(&it.0)).collect())
}

/// The sort that some rows last went through.
fn sort_beneath(plan: &LogicalPlan) -> Option<&Sort> {
    match plan {
        LogicalPlan::Projection(projection) => sort_beneath(&projection.input),
        LogicalPlan::Sort(sort) => Some(sort).filter(|sort| sort.fetch.is_none()),
        _ => None,
    }
}

impl Demand {
    fn new(keep: Keep, wants_highest: bool, score: &Expr, limit: Expr) -> Self {
        Self {
            goal: Goal { keep, wants_highest, needs_ties: true },
            score: score.clone(),
            limit,
            keys: vec![],
            present: vec![],
            tie_breaker: None,
        }
    }

    /// The first `count` rows in the order of a sort key.
    fn of_order(key: &SortExpr, count: Expr) -> Option<Self> {
        // Rows with no score are dropped, so they must be the ones that sort last.
        (!key.nulls_first).then(|| Self::new(Keep::Rows, !key.asc, &key.expr, count))
    }

    /// The first rows of a sort that has a limit.
    pub fn of_sort(sort: &Sort) -> Option<Self> {
        let demand = Self::of_order(&sort.expr[0], lit(sort.fetch? as i64))?;
        let tie_breaker = sort.expr.get(1).filter(|key| key.asc).map(|key| in_same_order(&key.expr));
        Some(Self { goal: Goal { needs_ties: sort.expr.len() > 1, ..demand.goal }, tie_breaker, ..demand })
    }

    /// The first rows for each outer row of a subquery.
    pub fn of_each(node: &FlatMap, top: &TopOfEach) -> Option<Self> {
        let ([owner, key, ..], order) = (&node.arguments[..], top.order[0]) else { return None };
        let key = SortExpr::new(key.clone(), !order.descending, order.nulls_first);
        Some(Self { keys: vec![owner.clone()], ..Self::of_order(&key, lit(top.count as i64))? })
    }

    /// The rows on one side of a constant.
    pub fn of_condition(condition: &Expr) -> Option<Self> {
        let (compare, [left, right]) = as_call::<Compare>(condition)? else { return None };
        let left_is_higher = match compare.comparison {
            Comparison::Greater | Comparison::GreaterOrEqual => true,
            Comparison::Less | Comparison::LessOrEqual => false,
            Comparison::Equal | Comparison::NotEqual => return None,
        };
        let mut sides = [(left, right, left_is_higher), (right, left, !left_is_higher)].into_iter();
        let (score, limit, wants_highest) =
            sides.find(|it| !it.1.any_column_refs() && !it.1.is_volatile())?;
        Some(Self::new(Keep::Passing, wants_highest, score, limit.clone()))
    }

    /// The best row of each group, if an aggregate takes only a `max` or only a `min`.
    pub fn of_extreme(aggregate: &Aggregate) -> Option<(Self, &String)> {
        let (call, name) = calls(aggregate)?.into_iter().exactly_one().ok()?;
        let wants_highest = ["min", "max"].iter().position(|it| *it == call.func.name())? == 1;
        let demand = Self::new(Keep::Rows, wants_highest, &call.params.args[0], lit(1i64));
        Some((Self { keys: aggregate.group_expr.clone(), ..demand }, name))
    }

    /// The first rows of each group, if an aggregate only lists sorted rows and only those are read.
    pub fn of_lists(aggregate: &Aggregate, uses: &Uses) -> Option<Self> {
        let (sort, calls) = (sort_beneath(&aggregate.input)?, calls(aggregate)?);
        let counts = calls.iter().map(|(call, name)| uses.leading_items(name).filter(|_| lists_all(call)));
        let count = counts.reduce(|a, b| longer(a?, b?))??;
        let mut demand = Self {
            keys: aggregate.group_expr.clone(),
            // A list skips nulls, and would then reach further down.
            present: calls.iter().map(|it| it.0.params.args[0].clone()).collect(),
            ..Self::new(Keep::Rows, true, &lit(0), count)
        };
        let mut plan = aggregate.input.as_ref();
        while let LogicalPlan::Projection(projection) = plan {
            (demand, plan) = (demand.beneath(projection).ok()??, &projection.input);
        }
        // A sort key that has one value in a group does not order it.
        let key = sort.expr.iter().find(|key| !demand.is_key(&key.expr, &sort.input))?;
        Some(Self { keys: demand.keys, present: demand.present, ..Self::of_order(key, demand.limit)? })
    }

    /// Whether a column of `plan` has one value in each group.
    fn is_key(&self, column: &Expr, plan: &LogicalPlan) -> bool {
        let LogicalPlan::Projection(projection) = plan else { return self.keys.contains(column) };
        let beneath = Self { score: column.clone(), ..self.clone() }.beneath(projection);
        beneath.ok().flatten().is_some_and(|it| it.keys.iter().any(|key| in_same_order(key) == it.score))
    }

    /// The same in terms of a projection's input, unless it depends on chance.
    pub fn beneath(self, projection: &Projection) -> Result<Option<Self>> {
        let source = |part: Expr| {
            let place = part.try_as_col().and_then(|it| projection.schema.maybe_index_of_column(it));
            Ok(place
                .map_or(Transformed::no(part), |at| Transformed::yes(projection.expr[at].clone().unalias())))
        };
        let inlined = |expr: Expr| expr.transform_up(source).map(|it| it.data);
        let demand = Self {
            score: in_same_order(&inlined(self.score)?),
            keys: self.keys.into_iter().map(inlined).try_collect()?,
            present: self.present.into_iter().map(inlined).try_collect()?,
            tie_breaker: self.tie_breaker.map(inlined).transpose()?.as_ref().map(in_same_order),
            ..self
        };
        let is_random = demand.keys.iter().chain([&demand.score]).any(Expr::is_volatile);
        Ok((!is_random).then_some(demand))
    }
}
