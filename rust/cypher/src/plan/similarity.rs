//! Makes similarity to stored vectors cheap.
//!
//! ```text
//! Sort: s DESC, fetch=1                      Sort: s DESC, fetch=1
//!   Projection: similarity(n, $q) AS s   =>    Projection: similarity_in_place(n) AS s
//!     Scan: Frame AS n                           SimilarityScan: highest rows among Frame AS n
//! ```
//!
//! The new step only drops rows that cannot win, and what is above it is left as it was, so the answer
//! stays exact. A bare cosine gets a `SimilarityScan`, a search's score over a scan an `EvidenceScan`, and
//! any other score that has bounds a `Prune`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use itertools::Itertools;
use mmkg_fusion::{Similarity, as_call};
use mmkg_kernels::Measure;

use super::demanded_rows::Demand;
use super::leading_items::Uses;
use super::{Rule, Rules, estimated_rows};
use crate::expressions::{
    Captured, Closure, Interval, Property, Queries, Shape, StoredEvidence, StoredSimilarity,
    decided_by_bounds, scored_in_place,
};
use crate::operators::{
    Estimate, EvidenceScan, Filter, FlatMap, Goal, Keep, Operator, Prune, Ranking, Scan, Scheduling, Search,
    SimilarityScan, TopOfEach, one_row,
};

/// The work of bounding one row's score, in the planner's units.
const BOUND_COST: f64 = 10.0;

fn compares_vectors(expr: &Expr) -> bool {
    expr.exists(|part| Ok(as_call::<Similarity>(part).is_some())).unwrap_or(false)
}

pub(super) fn scan(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !plan.exists(|plan| Ok(plan.expressions().iter().any(compares_vectors)))? {
        return Ok(Transformed::no(plan));
    }
    let uses = Uses::of(&plan)?;
    let pruned = plan.transform_down(|plan| {
        let demand = match &plan {
            LogicalPlan::Sort(sort) => Demand::of_sort(sort),
            LogicalPlan::Aggregate(aggregate) => {
                if let Some(demand) = Demand::of_lists(aggregate, &uses) {
                    return beneath_sort(plan, demand);
                }
                Demand::of_extreme(aggregate).map(|it| it.0)
            }
            other => match FlatMap::running::<TopOfEach>(other) {
                Some((node, top)) => Demand::of_each(node, top),
                None => {
                    FlatMap::running::<Filter>(other).and_then(|it| Demand::of_condition(&it.0.arguments[0]))
                }
            },
        };
        match demand {
            Some(demand) => meet_in_input(plan, demand),
            None => Ok(Transformed::no(plan)),
        }
    })?;
    rewrite_expressions(pruned.data, with_bounds)
}

fn with_bounds(expr: Expr, input: &DFSchema) -> Result<Expr> {
    let decided = |part: Expr| {
        Ok(match decided_by_bounds(&part, input)? {
            Some(decided) => Transformed::new(decided, true, TreeNodeRecursion::Jump),
            None => Transformed::no(part),
        })
    };
    Ok(expr.transform_down(decided)?.data)
}

/// What both rules make of an expression that is not part of a plan's tree, such as a branch of a CASE.
pub(crate) fn optimize_expression(mut expr: Expr, input: &DFSchema, rules: Rules) -> Result<Expr> {
    if !compares_vectors(&expr) {
        return Ok(expr);
    }
    if rules.allow(Rule::SimilarityScan) {
        expr = with_bounds(expr, input)?;
    }
    if rules.allow(Rule::ScoreInPlace) { scored_in_place(&expr, input) } else { Ok(expr) }
}

pub(super) fn score_in_place(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    rewrite_expressions(plan, |expr, input| scored_in_place(&expr, input))
}

fn rewrite_expressions(
    plan: LogicalPlan,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Expr>,
) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up(|plan| {
        let Some(input) = plan.inputs().first().map(|input| Arc::clone(input.schema())) else {
            return Ok(Transformed::no(plan));
        };
        plan.map_expressions(|expr| match compares_vectors(&expr) {
            true => rewrite(expr, &input).map(Transformed::yes),
            false => Ok(Transformed::no(expr)),
        })
    })
}

/// Meets a demand on the input of the first sort beneath a plan.
fn beneath_sort(plan: LogicalPlan, demand: Demand) -> Result<Transformed<LogicalPlan>> {
    match plan {
        LogicalPlan::Sort(_) => meet_in_input(plan, demand),
        other => other.map_children(|input| beneath_sort(input, demand.clone())),
    }
}

fn meet_in_input(plan: LogicalPlan, demand: Demand) -> Result<Transformed<LogicalPlan>> {
    plan.map_children(|input| meet(input, demand.clone()))
}

/// `plan` with a step that drops the rows that are not demanded, beneath where their score is computed.
fn meet(plan: LogicalPlan, demand: Demand) -> Result<Transformed<LogicalPlan>> {
    let passed_down = match &plan {
        LogicalPlan::Projection(projection) => demand.beneath(projection)?,
        LogicalPlan::Aggregate(aggregate) if demand.score.try_as_col().is_some() => {
            let is_ranked = |(best, name): &(Demand, &String)| {
                (demand.goal.keep, best.goal.wants_highest) == (Keep::Rows, demand.goal.wants_highest)
                    && demand.score.try_as_col().is_some_and(|it| it.name == **name)
                    && demand.keys.is_empty()
                    && demand.present.is_empty()
                    && !best.keys.is_empty()
            };
            let of_groups = |(best, _): (Demand, _)| Demand {
                goal: Goal { keep: Keep::Groups, ..best.goal },
                limit: demand.limit.clone(),
                ..best
            };
            Demand::of_extreme(aggregate).filter(is_ranked).map(of_groups)
        }
        // The best rows of those that pass a threshold on the same score are the best rows that pass it.
        _ if demand.goal.keep != Keep::Passing
            && FlatMap::running::<Filter>(&plan)
                .and_then(|it| Demand::of_condition(&it.0.arguments[0]))
                .is_some_and(|it| {
                    (&it.score, it.goal.wants_highest) == (&demand.score, demand.goal.wants_highest)
                }) =>
        {
            Some(demand)
        }
        _ => return Ok(with_step(&plan, &demand)?.map_or(Transformed::no(plan), Transformed::yes)),
    };
    match passed_down {
        Some(demand) => meet_in_input(plan, demand),
        None => Ok(Transformed::no(plan)),
    }
}

/// Whether a value cannot be null in a row that has a score.
fn is_present(value: &Expr, demand: &Demand, input: &DFSchema) -> Result<bool> {
    let call = StoredSimilarity::of(&demand.score, input);
    let is_scored = |element: &Expr| call.as_ref().is_some_and(|call| call.element == element);
    Ok(match (Closure::shape_of(value), as_call::<Property>(value), &call) {
        _ if *value == demand.score || is_scored(value) => true,
        (Some((Shape::NeverNull, _)), ..) => true,
        (Some((Shape::KeepsOrder, [inner])), ..) => is_present(inner, demand, input)?,
        (_, Some((property, [element])), Some(call)) if is_scored(element) => {
            property.is_never_null_beside(call.property)?
        }
        _ => false,
    })
}

fn with_step(input: &LogicalPlan, demand: &Demand) -> Result<Option<LogicalPlan>> {
    for value in &demand.present {
        if !is_present(value, demand, input.schema())? {
            return Ok(None);
        }
    }
    if let Some(plan) = evidence_scan(input, demand) {
        return plan.map(Some);
    }
    let cosine = StoredSimilarity::of(&demand.score, input.schema())
        .filter(|it| it.formula.measure == Measure::Cosine);
    let is_of_pairs = |call: &StoredSimilarity| as_call::<Property>(call.query).is_some();
    let scanned = cosine.as_ref().and_then(|call| scan_of(input, call.element, call.query, demand));
    match (cosine, demand.goal.keep) {
        // Each query's best row is found anyway, for the aggregate above.
        (Some(_), Keep::Groups) if scanned.is_some() => Ok(None),
        (Some(call), Keep::Rows | Keep::Passing)
            if scanned.is_some() || demand.keys.is_empty() && !is_of_pairs(&call) =>
        {
            similarity_scan(input, scanned, &call, demand).map(Some)
        }
        (Some(call), Keep::Groups) if !is_of_pairs(&call) => {
            similarity_scan(input, None, &call, demand).map(Some)
        }
        (_, Keep::Passing) => Ok(None),
        _ => prune(input, demand),
    }
}

/// The scan at the root of `input`, if it gives the scored nodes and nothing else depends on them.
fn scan_of<'a>(
    input: &'a LogicalPlan,
    element: &Expr,
    query: &Expr,
    demand: &Demand,
) -> Option<(&'a FlatMap, &'a Scan)> {
    let (node, scan) = FlatMap::running::<Scan>(input)?;
    let scanned = element.try_as_col().filter(|column| column.name == *node.added[0].name())?;
    demand
        .keys
        .iter()
        .chain([query])
        .all(|expr| !expr.column_refs().contains(scanned))
        .then_some((node, scan))
}

/// About how many rows a step leaves, of each `rows` that it ranks.
fn kept(demand: &Demand, rows: f64) -> f64 {
    let count = demand.limit.as_literal().and_then(|it| i64::try_from(it.clone()).ok());
    count
        .filter(|_| demand.goal.keep == Keep::Rows)
        .map_or(rows / 100.0, |count| rows.min(2.0 * count as f64))
}

fn similarity_scan(
    input: &LogicalPlan,
    scanned: Option<(&FlatMap, &Scan)>,
    call: &StoredSimilarity,
    demand: &Demand,
) -> Result<LogicalPlan> {
    let keys = if demand.goal.keep == Keep::Groups { &demand.keys[..] } else { &[] };
    let captured = Captured::new(keys.iter().chain([call.query]), input.schema())?;
    let mut arguments = [captured.arguments(), vec![demand.limit.clone()]].concat();
    let search = Search {
        property: call.property.clone(),
        formula: call.formula,
        queries: Queries::new(call.query, &captured)?,
        goal: demand.goal,
        keys: keys.iter().map(|key| captured.compile(key)).try_collect()?,
        among: scanned.map(|(_, scan)| scan.set.clone()),
        captured,
    };
    let operator = Arc::new(SimilarityScan::new(Arc::new(search)));
    let Some((node, _)) = scanned else {
        arguments.push(call.element.clone());
        return filtered(input, operator, arguments, demand);
    };
    in_place_of(node, operator, arguments, demand)
}

fn evidence_scan(input: &LogicalPlan, demand: &Demand) -> Option<Result<LogicalPlan>> {
    (demand.goal.wants_highest && demand.goal.keep != Keep::Groups).then_some(())?;
    let evidence = StoredEvidence::all_of(&demand.score, input.schema())?;
    let StoredEvidence { node: element, query, .. } = *evidence.first()?;
    let (node, scan) = scan_of(input, element, query, demand).filter(|_| !query.is_volatile())?;
    let is_likelihood = matches!(Closure::shape_of(&demand.score), Some((Shape::Likelihood, _)));
    // Of many equal nodes, the step gives the first.
    let needs_ties = demand.goal.needs_ties && demand.tie_breaker.as_ref() != Some(element);
    let operator =
        Arc::new(EvidenceScan::new(&scan.set, &evidence, Goal { needs_ties, ..demand.goal }, is_likelihood));
    Some(in_place_of(node, operator, vec![query.clone(), demand.limit.clone()], demand))
}

/// A step that gives only the demanded rows of a scan.
fn in_place_of(
    node: &FlatMap,
    operator: Arc<dyn Operator>,
    arguments: Vec<Expr>,
    demand: &Demand,
) -> Result<LogicalPlan> {
    let rows = node.estimate.fanout;
    let estimate = Estimate { fanout: kept(demand, rows), cost: BOUND_COST * rows, ..node.estimate };
    FlatMap::plan(LogicalPlan::clone(&node.input), operator, arguments, node.added.clone(), estimate)
}

fn prune(input: &LogicalPlan, demand: &Demand) -> Result<Option<LogicalPlan>> {
    let captured = Captured::new(demand.keys.iter().chain([&demand.score]), input.schema())?;
    let is_float = matches!(demand.score.get_type(input.schema())?, DataType::Float32 | DataType::Float64);
    let Some(score) = Interval::new(&demand.score, input.schema(), &captured)?.filter(|_| is_float) else {
        return Ok(None);
    };
    let keys = demand.keys.iter().map(|key| captured.compile(key)).try_collect()?;
    let arguments = [captured.arguments(), vec![demand.limit.clone()]].concat();
    let ranking = Arc::new(Ranking { captured, score, keys, goal: demand.goal });
    let step = |input: &LogicalPlan, scheduling| {
        filtered(input, Arc::new(Prune::new(ranking.clone(), scheduling)), arguments.clone(), demand)
    };
    // What each morsel leaves is then ranked together.
    let in_morsels = step(input, Scheduling::Parallel)?;
    if ranking.is_by_group() { Ok(in_morsels) } else { step(&in_morsels, Scheduling::Serial) }.map(Some)
}

fn filtered(
    input: &LogicalPlan,
    operator: Arc<dyn Operator>,
    arguments: Vec<Expr>,
    demand: &Demand,
) -> Result<LogicalPlan> {
    let rows = estimated_rows(input)?.max(1.0);
    let left = if demand.keys.is_empty() { kept(demand, rows) } else { rows / 20.0 };
    let input = match FlatMap::running::<Scan>(input) {
        // A step that sees every row at once finds the best first, and so leaves the fewest.
        Some((node, scan))
            if operator.scheduling() == Scheduling::Serial
                && matches!(*node.input, LogicalPlan::EmptyRelation(_)) =>
        {
            FlatMap::plan(one_row(), Arc::new(scan.whole()), vec![], node.added.clone(), node.estimate)?
        }
        _ => input.clone(),
    };
    FlatMap::plan(
        input,
        operator,
        arguments,
        vec![],
        Estimate { cost: BOUND_COST, ..Estimate::of_fanout(left / rows) },
    )
}
