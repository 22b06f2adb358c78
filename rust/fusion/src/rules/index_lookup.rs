//! Replaces scans by lookups in resident indexes.
//!
//! ```text
//! Filter: get[id](n) = $id          =>   IndexLookup: Frame by get[id] of $id AS n
//!   Scan: Frame AS n
//!
//! Join: b = to                      =>   Keep: Frame of to AS b
//!   Join: a = from                         Hop: NEXT of a AS edge, to
//!     <rows>                                 <rows>
//!     <view of every NEXT edge>
//!   <view of every Frame>
//! ```

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Filter, Join, JoinType, LogicalPlan};

use crate::functions::{Compare, Comparison, InList, Property, as_call};
use crate::operators::{FlatMap, Hop, Lookup, Member, Operator, Scan};

pub(super) fn rewrite(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    plan.transform_up(|plan| {
        let better = match &plan {
            LogicalPlan::Filter(filter) => by_key(filter),
            LogicalPlan::Join(join) => by_element(join),
            _ => None,
        };
        Ok(better.transpose()?.map_or(Transformed::no(plan), Transformed::yes))
    })
}

fn by_key(filter: &Filter) -> Option<Result<LogicalPlan>> {
    let (node, Scan(set)) = FlatMap::running(&filter.input)?;
    let orders = match (as_call::<Compare>(&filter.predicate), as_call::<InList>(&filter.predicate)) {
        (Some((it, [a, b])), _) if it.comparison == Comparison::Equal && it.keyed => vec![(a, b), (b, a)],
        (_, Some((_, [value, list]))) => vec![(value, list)],
        _ => return None,
    };
    let is_scanned = |column: &datafusion::common::Column| &column.name == node.added[0].name();
    orders.into_iter().find_map(|(stored, key)| {
        let (property, [Expr::Column(element)]) = as_call::<Property>(stored)? else { return None };
        // The key is worked out once for each input row, before there is a node.
        if !is_scanned(element) || key.column_refs().into_iter().any(is_scanned) || key.is_volatile() {
            return None;
        }
        let lookup = Arc::new(Lookup { set: set.clone(), property: property.clone() });
        Some(FlatMap::plan(node.input.as_ref().clone(), lookup, vec![key.clone()], node.added.clone()))
    })
}

fn by_element(join: &Join) -> Option<Result<LogicalPlan>> {
    let ([(bound, Expr::Column(key))], None, JoinType::Inner) =
        (join.on.as_slice(), &join.filter, join.join_type)
    else {
        return None;
    };
    let columns: Vec<Field> =
        join.right.schema().fields().iter().map(|field| field.as_ref().clone()).collect();
    if &key.name != columns[0].name() {
        return None;
    }
    let view = under_renames(&join.right);
    let (scan, hop) = match FlatMap::running::<Hop>(view) {
        Some((hop, _)) => (hop.input.as_ref(), Some(hop.operator.clone())),
        None => (view, None),
    };
    let (scan, Scan(set)) = FlatMap::running(scan)?;
    if !matches!(scan.input.as_ref(), LogicalPlan::EmptyRelation(_)) {
        return None;
    }
    let member: Arc<dyn Operator> = Arc::new(Member(set.clone()));
    let kept = FlatMap::plan(join.left.as_ref().clone(), member, vec![bound.clone()], columns[..1].to_vec());
    Some(match hop {
        Some(hop) => kept.and_then(|kept| {
            FlatMap::plan(kept, hop, vec![Expr::Column(key.clone())], columns[1..].to_vec())
        }),
        None => kept,
    })
}

/// The plan beneath any nodes that only rename its columns.
fn under_renames(plan: &LogicalPlan) -> &LogicalPlan {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => under_renames(&alias.input),
        LogicalPlan::Projection(projection) => {
            let columns = projection.input.schema().columns().into_iter().map(Expr::Column);
            let renames = projection.expr.iter().map(|expr| expr.clone().unalias()).eq(columns);
            if renames { under_renames(&projection.input) } else { plan }
        }
        _ => plan,
    }
}
