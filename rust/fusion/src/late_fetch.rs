//! Moves payload fetches as far up a plan as they can go.
//!
//! ```text
//! Projection: b                             Projection: fetch(b) AS b
//!   Limit: 1                          =>      Limit: 1
//!     Sort: t                                   Sort: t
//!       Projection: fetch(n) AS b, t              Projection: n AS b, t
//! ```
//!
//! On the way up, a payload's column keeps its name and holds the row's address. An expression that
//! needs the bytes fetches them itself. Nodes that are not listed here, such as aggregates, get the
//! real bytes, since two addresses can hold equal payloads.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, Projection, ScalarUDF, Union};
use itertools::Itertools;

/// The rewrite, with what it must be told of a host's plans.
#[derive(Clone, Copy, Debug)]
pub struct LateFetch {
    /// Whether a call reads a payload, given its row's address as its only argument.
    pub is_fetch: fn(&Expr) -> bool,
    /// Whether an extension node gives its input's columns as they are, before any of its own.
    pub passes_columns_on: fn(&LogicalPlan) -> bool,
}

/// A plan, and for each of its columns that holds addresses, the function that fetches them.
struct Deferred {
    plan: LogicalPlan,
    fetches: Vec<Option<Arc<ScalarUDF>>>,
}

impl LateFetch {
    /// Gives a plan of the same schema and rows.
    pub fn rewrite(self, plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        let fetches = |plan: &LogicalPlan| {
            Ok(
                matches!(plan, LogicalPlan::Projection(it) if it.expr.iter().any(|it| self.as_fetch(it).is_some())),
            )
        };
        if plan.exists(fetches)? {
            self.resolved(plan).map(Transformed::yes)
        } else {
            Ok(Transformed::no(plan))
        }
    }

    fn as_fetch(self, expr: &Expr) -> Option<(&Arc<ScalarUDF>, &Expr)> {
        match expr {
            Expr::Alias(alias) => self.as_fetch(&alias.expr),
            Expr::ScalarFunction(call) if (self.is_fetch)(expr) => Some((&call.func, &call.args[0])),
            _ => None,
        }
    }

    /// The plan with its original schema.
    fn resolved(self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match plan {
            LogicalPlan::Projection(projection) => Ok(self.project(projection, false)?.plan),
            other => resolve(self.defer(other)?),
        }
    }

    fn defer(self, plan: LogicalPlan) -> Result<Deferred> {
        let passes_columns_on = match &plan {
            LogicalPlan::Filter(_)
            | LogicalPlan::Sort(_)
            | LogicalPlan::Limit(_)
            | LogicalPlan::SubqueryAlias(_) => true,
            LogicalPlan::Join(join) => {
                matches!(join.join_type, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full)
            }
            other => (self.passes_columns_on)(other),
        };
        match plan {
            LogicalPlan::Projection(projection) => self.project(projection, true),
            LogicalPlan::Union(union) => self.unite(union),
            plan if passes_columns_on => self.pass_through(plan),
            plan => {
                Ok(holding_bytes(plan.map_children(|input| self.resolved(input).map(Transformed::yes))?.data))
            }
        }
    }

    fn pass_through(self, plan: LogicalPlan) -> Result<Deferred> {
        let mut inputs = DFSchema::empty();
        let mut fetches = vec![];
        let plan = plan.map_children(|input| {
            let input = self.defer(input)?;
            inputs = inputs.join(input.plan.schema())?;
            fetches.extend(input.fetches);
            Ok(Transformed::yes(input.plan))
        })?;
        let mut plan = plan.data;
        if fetches.iter().any(Option::is_some) {
            plan = plan
                .map_expressions(|expr| fetch_within(expr, &inputs, &fetches))?
                .data
                .recompute_schema()?;
        }
        fetches.resize(plan.schema().fields().len(), None);
        Ok(Deferred { plan, fetches })
    }

    fn project(self, projection: Projection, may_defer: bool) -> Result<Deferred> {
        let input = self.defer(Arc::unwrap_or_clone(projection.input))?;
        let schema = input.plan.schema();
        let (mut exprs, mut fetches) = (vec![], vec![]);
        for (expr, output) in projection.expr.into_iter().zip(projection.schema.columns()) {
            let expr = fetch_within(expr, schema, &input.fetches)?.data;
            let (expr, fetch) = match self.as_fetch(&expr) {
                Some((fetch, address)) if may_defer => (address.clone(), Some(fetch.clone())),
                _ => (expr.unalias(), None),
            };
            exprs.push(named(expr, output));
            fetches.push(fetch);
        }
        Ok(Deferred {
            plan: LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input.plan))?),
            fetches,
        })
    }

    fn unite(self, union: Union) -> Result<Deferred> {
        let inputs: Vec<_> =
            union.inputs.into_iter().map(|input| self.defer(Arc::unwrap_or_clone(input))).try_collect()?;
        // An address means nothing once the rows of different tables are mixed.
        if !inputs.iter().map(|input| &input.fetches).all_equal() {
            let inputs = inputs.into_iter().map(|input| resolve(input).map(Arc::new)).try_collect()?;
            return Ok(holding_bytes(LogicalPlan::Union(Union { inputs, schema: union.schema })));
        }
        let fetches = inputs[0].fetches.clone();
        let fields = union.schema.iter().zip(inputs[0].plan.schema().fields()).zip(&fetches);
        let fields = fields.map(|(((table, field), address), fetch)| match fetch {
            Some(_) => (
                table.cloned(),
                Arc::new(
                    field.as_ref().clone().with_data_type(address.data_type().clone()).with_nullable(true),
                ),
            ),
            None => (table.cloned(), field.clone()),
        });
        let schema =
            Arc::new(DFSchema::new_with_metadata(fields.collect(), union.schema.metadata().clone())?);
        let inputs = inputs.into_iter().map(|input| Arc::new(input.plan)).collect();
        Ok(Deferred { plan: LogicalPlan::Union(Union { inputs, schema }), fetches })
    }
}

fn resolve(Deferred { plan, fetches }: Deferred) -> Result<LogicalPlan> {
    if fetches.iter().all(Option::is_none) {
        return Ok(plan);
    }
    let columns = plan.schema().columns().into_iter().zip(fetches).map(|(column, fetch)| match fetch {
        Some(fetch) => named(fetch.call(vec![Expr::Column(column.clone())]), column),
        None => Expr::Column(column),
    });
    Projection::try_new(columns.collect(), Arc::new(plan)).map(LogicalPlan::Projection)
}

fn holding_bytes(plan: LogicalPlan) -> Deferred {
    Deferred { fetches: vec![None; plan.schema().fields().len()], plan }
}

fn fetch_within(
    expr: Expr,
    input: &DFSchema,
    fetches: &[Option<Arc<ScalarUDF>>],
) -> Result<Transformed<Expr>> {
    expr.transform_up(|expr| {
        let fetch = match &expr {
            Expr::Column(column) => input.maybe_index_of_column(column).and_then(|at| fetches[at].as_ref()),
            _ => None,
        };
        Ok(match fetch {
            Some(fetch) => Transformed::yes(fetch.call(vec![expr])),
            None => Transformed::no(expr),
        })
    })
}

pub(crate) fn named(expr: Expr, name: Column) -> Expr {
    if matches!(&expr, Expr::Column(own) if *own == name) {
        expr
    } else {
        expr.alias_qualified(name.relation, name.name)
    }
}
