//! Turns an unnested `temporal_window` into a join with the table that its value comes from.
//!
//! ```text
//! Unnest: m                                          Projection: w.blob AS m
//!   Projection: temporal_window(n.blob, 5) AS m  =>    Join: n.asset_id = w.asset_id, in_window(...)
//!     Filter: n.id = 7                                   Filter: n.id = 7
//!       TableScan: n                                       TableScan: n
//!                                                        SubqueryAlias: w
//!                                                          TableScan: n
//! ```
//!
//! It runs before the optimizer, which drops the columns of `w` that nothing reads, and before
//! `lazy_scans`, which leaves its payloads unread until they are returned.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, NullEquality, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{
    Distinct, Expr, ExprSchemable, Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder, Operator,
    Projection, ScalarUDF, TableScan, Unnest, binary_expr, lit,
};
use datafusion::optimizer::AnalyzerRule;
use itertools::Itertools;

use crate::as_call;
use crate::functions::{InWindow, TemporalWindow};
use crate::late_fetch::named;
use crate::structs::without_structs;

#[derive(Debug)]
pub(crate) struct WindowJoins;

impl AnalyzerRule for WindowJoins {
    fn name(&self) -> &str {
        "window_joins"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut joins = 0;
        let rewrite = |plan: LogicalPlan| {
            let rewritten = match &plan {
                LogicalPlan::Unnest(unnest) => {
                    joined(unnest, &format!("window_{joins}"))?.inspect(|_| joins += 1)
                }
                LogicalPlan::Projection(projection) => merged(projection)?,
                _ => None,
            };
            match rewritten {
                Some(plan) => Ok(Transformed::yes(plan)),
                // A join keeps a column that cannot be null so, which an unnest does not.
                None if joins > 0 => plan.recompute_schema().map(Transformed::yes),
                None => Ok(Transformed::no(plan)),
            }
        };
        Ok(plan.transform_up_with_subqueries(rewrite)?.data)
    }
}

/// The column of a table whose values a plan's column holds.
struct Origin<'a> {
    scan: &'a TableScan,
    /// The side taken at each join, which tells two scans of one table apart.
    path: Vec<bool>,
    name: &'a str,
}

fn origin(plan: &LogicalPlan, at: usize) -> Option<Origin<'_>> {
    match plan {
        LogicalPlan::TableScan(scan) => {
            Some(Origin { scan, path: vec![], name: scan.projected_schema.field(at).name() })
        }
        LogicalPlan::Projection(Projection { expr, input, .. }) => origin(
            input,
            input.schema().maybe_index_of_column(expr[at].clone().unalias_nested().data.try_as_col()?)?,
        ),
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Distinct(Distinct::All(_)) => origin(plan.inputs()[0], at),
        LogicalPlan::Join(join)
            if matches!(
                join.join_type,
                JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full
            ) =>
        {
            let on_right = at.checked_sub(join.left.schema().fields().len());
            let mut found = on_right.map_or_else(|| origin(&join.left, at), |at| origin(&join.right, at))?;
            found.path.push(on_right.is_some());
            Some(found)
        }
        LogicalPlan::Union(union) => {
            union.inputs.iter().map(|input| origin(input, at)).reduce(|all, next| {
                let (mut all, next) = (all?, next?);
                all.path.extend(next.path);
                (all.scan.table_name == next.scan.table_name && all.name == next.name).then_some(all)
            })?
        }
        _ => None,
    }
}

fn joined(unnest: &Unnest, alias: &str) -> Result<Option<LogicalPlan>> {
    let (LogicalPlan::Projection(Projection { expr: outputs, input, .. }), [(at, list)], []) =
        (unnest.input.as_ref(), unnest.list_type_columns.as_slice(), unnest.struct_type_columns.as_slice())
    else {
        return Ok(None);
    };
    let (Some((_, [value, reaches @ ..])), 1) = (as_call::<TemporalWindow>(&outputs[*at]), list.depth) else {
        return Ok(None);
    };

    let columns = input.schema().columns();
    let origin_of = |column: &Column| origin(input, input.schema().maybe_index_of_column(column)?);
    let origins: Option<Vec<_>> = value.column_refs().into_iter().map(origin_of).collect();
    let one_row = origins.as_ref().filter(|all| all.iter().map(|it| &it.path).all_equal());
    let Some(row) = one_row.and_then(|all| all.first()) else {
        return plan_err!("temporal_window needs a node, or columns of one table's row, but got {value}");
    };
    let table = &row.scan.table_name;
    let other = |name: &str| Expr::Column(Column::new(Some(alias), name));
    // A column in the window's own row and in the other, if the table has it.
    let both = |name: &str| -> Result<Option<(Expr, Expr)>> {
        let schema = row.scan.source.schema();
        let Some(field) = schema.fields().iter().find(|it| it.name().eq_ignore_ascii_case(name)) else {
            return Ok(None);
        };
        let is_own = |column: &&Column| {
            origin_of(column).is_some_and(|it| it.path == row.path && it.name == field.name())
        };
        let own = columns.iter().find(is_own).ok_or_else(|| {
            plan_datafusion_err!(
                "temporal_window needs the {name} of {table}, which an earlier step left out"
            )
        })?;
        Ok(Some((Expr::Column(own.clone()), other(field.name()))))
    };
    let (Some(starts), Some(ids)) = (both("start_time")?, both("id")?) else {
        return plan_err!("temporal_window needs the columns id and start_time, but {table} lacks one");
    };
    let ends = both("end_time")?.unwrap_or((lit(ScalarValue::Null), lit(ScalarValue::Null)));
    let differ = binary_expr(ids.0, Operator::IsDistinctFrom, ids.1);
    let times = [starts.0, ends.0, starts.1, ends.1, differ];
    let reaches = reaches.iter().cycle().take(2).cloned();
    let is_near = ScalarUDF::from(InWindow::new()).call(times.into_iter().chain(reaches).collect());

    // Rows with no asset share a clock. The optimizer would carry NullEqualsNull to other joins.
    let mut same_asset = vec![];
    if let Some((own, other)) = both("asset_id")? {
        let none = lit(ScalarValue::new_default(&own.get_type(input.schema())?)?);
        let known = |asset: &Expr| coalesce(vec![asset.clone(), none.clone()]);
        same_asset = vec![(known(&own), known(&other)), (own.is_null(), other.is_null())];
    }

    let others =
        LogicalPlanBuilder::scan(table.clone(), row.scan.source.clone(), None)?.alias(alias)?.build()?;
    let join = Join::try_new(
        input.clone(),
        Arc::new(others),
        same_asset,
        Some(is_near),
        JoinType::Inner,
        JoinConstraint::On,
        NullEquality::NullEqualsNothing,
    )?;
    let in_other_row = |part: Expr| {
        let moved = part.try_as_col().and_then(origin_of).map(|it| other(it.name));
        Ok(moved.map_or(Transformed::no(part), Transformed::yes))
    };
    let mut outputs = outputs.clone();
    outputs[*at] = value.clone().transform_up(in_other_row)?.data;
    projected(outputs, unnest.schema.columns(), Arc::new(LogicalPlan::Join(join))).map(Some)
}

/// A projection that stood on the unnest, made one with the join's. A field that it takes from a
/// node is then a plain column, and the node's other fields need never be read.
fn merged(outer: &Projection) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Projection(inner) = outer.input.as_ref() else { return Ok(None) };
    let is_window = |filter: &Expr| as_call::<InWindow>(filter).is_some();
    if !matches!(inner.input.as_ref(), LogicalPlan::Join(Join { filter: Some(filter), .. }) if is_window(filter))
        || inner.expr.iter().any(Expr::is_volatile)
    {
        return Ok(None);
    }
    let defined = |part: Expr| {
        let at = part.try_as_col().and_then(|column| inner.schema.maybe_index_of_column(column));
        Ok(at.map_or(Transformed::no(part), |at| {
            Transformed::yes(inner.expr[at].clone().unalias_nested().data)
        }))
    };
    let outputs = outer.expr.iter().map(|expr| without_structs(expr.clone().transform_up(defined)?.data));
    projected(outputs.try_collect()?, outer.schema.columns(), inner.input.clone()).map(Some)
}

fn projected(outputs: Vec<Expr>, names: Vec<Column>, input: Arc<LogicalPlan>) -> Result<LogicalPlan> {
    let named = outputs.into_iter().zip(names).map(|(expr, name)| named(expr.unalias(), name));
    Projection::try_new(named.collect(), input).map(LogicalPlan::Projection)
}
