//! Finds the lists of which only the first few items are read, as in `collect(f)[..10]`.

use ahash::AHashMap;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use crate::expressions::{Closure, Shape};

/// One use of a column.
enum Use {
    /// Its first so many items are read.
    Leading(Expr),
    /// It is passed on under another name.
    Renamed(String),
    Whole,
}

/// Every use of each column of a plan. No two columns have one name.
pub(super) struct Uses(AHashMap<String, Vec<Use>>);

fn whole_number(expr: &Expr) -> Option<i64> {
    if let Some(&ScalarValue::Int64(number)) = expr.as_literal() {
        number.filter(|&it| it >= 0)
    } else {
        None
    }
}

/// A list's column, and a count of its items past which `expr` reads none. A negative count means all.
fn leading(expr: &Expr) -> Option<(&String, Expr)> {
    let (list, count) = match Closure::shape_of(expr)? {
        (Shape::Slice, [list, from, to]) if !to.any_column_refs() && !to.is_volatile() => {
            (list, whole_number(from).map(|_| to.clone())?)
        }
        (Shape::Item, [list, index]) => (list, lit(whole_number(index)?.saturating_add(1))),
        (Shape::Item, [list]) => (list, lit(1i64)),
        _ => return None,
    };
    Some((&list.try_as_col()?.name, count))
}

/// A count that is at least both of two, if there is one to be had.
pub(super) fn longer(a: Expr, b: Expr) -> Option<Expr> {
    if a == b { Some(a) } else { Some(lit(whole_number(&a)?.max(whole_number(&b)?))) }
}

impl Uses {
    pub fn of(root: &LogicalPlan) -> Result<Self> {
        let mut uses = Self(AHashMap::new());
        uses.add_outputs(root);
        root.apply(|plan| {
            if let LogicalPlan::Union(union) = plan {
                union.inputs.iter().for_each(|input| uses.add_outputs(input));
            }
            let is_projection = matches!(plan, LogicalPlan::Projection(_));
            plan.apply_expressions(|expr| match (expr, expr.clone().unalias()) {
                (Expr::Column(_), _) if is_projection => Ok(TreeNodeRecursion::Continue),
                (Expr::Alias(alias), Expr::Column(column)) if is_projection => {
                    uses.add(&column.name, Use::Renamed(alias.name.clone()));
                    Ok(TreeNodeRecursion::Continue)
                }
                _ => expr.apply(|part| Ok(uses.visit(part))),
            })
        })?;
        Ok(uses)
    }

    fn add(&mut self, column: &str, how: Use) {
        self.0.entry(column.into()).or_default().push(how);
    }

    fn add_outputs(&mut self, plan: &LogicalPlan) {
        plan.schema().fields().iter().for_each(|field| self.add(field.name(), Use::Whole));
    }

    fn visit(&mut self, part: &Expr) -> TreeNodeRecursion {
        if let Some((list, count)) = leading(part) {
            self.add(list, Use::Leading(count));
            return TreeNodeRecursion::Jump;
        }
        part.try_as_col().iter().for_each(|column| self.add(&column.name, Use::Whole));
        TreeNodeRecursion::Continue
    }

    /// How many of a list's first items are read, unless it is read in some other way too.
    pub fn leading_items(&self, column: &str) -> Option<Expr> {
        let counts = self.0.get(column)?.iter().map(|how| match how {
            Use::Leading(count) => Some(count.clone()),
            Use::Renamed(name) if name != column => self.leading_items(name),
            _ => None,
        });
        counts.reduce(|a, b| longer(a?, b?))?
    }
}
