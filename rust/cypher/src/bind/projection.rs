//! WITH and RETURN, with their ORDER BY, SKIP and LIMIT.

use std::ops::Range;
use std::sync::Arc;

use arrow::compute::SortOptions;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, Sort, SortExpr};
use itertools::Itertools;

use super::clauses::Item;
use super::{Binder, Typed};
use crate::error::{Error, Result, refuse};
use crate::operators::{Estimate, FlatMap, LimitEach, TopOfEach};
use crate::syntax::{Expr, Name, Projection, is_hidden};
use crate::value::{Value, decode};

/// A larger limit is served by a full sort, since a top-k heap reserves its room up front.
const MAX_TOP_K: usize = 100_000;
/// A constant of at most this many terms stays an expression, so that rules can see it.
const INLINED_TERMS: usize = 16;
const MAX_COLUMNS: usize = 1000;

impl Binder<'_> {
    pub(super) fn with(&mut self, projection: &Projection) -> Result<()> {
        let items = self.projection(projection, true)?;
        let values = items.iter().map(|item| (item.name.as_str(), item.value.clone())).collect();
        let values = self.store(values, |value| !value.is_constant() || value.terms > INLINED_TERMS)?;
        self.frame.scope = items.into_iter().map(|item| item.name).zip(values).collect();
        self.import().map(drop)
    }

    /// The items stay expressions until the caller stores them, which is after the limit.
    pub(super) fn projection(&mut self, projection: &Projection, needs_aliases: bool) -> Result<Vec<Item>> {
        let written = self.with_star(projection, needs_aliases)?;
        if written.len() > MAX_COLUMNS {
            return Err(
                Error::limit(format!("a clause returns more than {MAX_COLUMNS} columns")).at(projection.span)
            );
        }
        let names = self.names(&written, needs_aliases)?;
        let written: Vec<_> = names.into_iter().zip(written.iter().map(|it| &it.0)).collect();
        let items = self.items(projection, &written)?;
        items.iter().for_each(|item| self.define(&item.name, item.value.clone()));

        let skip = projection.skip.as_ref().map(|it| self.row_count(it, "SKIP")).transpose()?;
        let limit = projection.limit.as_ref().map(|it| self.row_count(it, "LIMIT")).transpose()?;
        let (keys, wanted) =
            (self.sort_keys(&projection.order)?, limit.map(|limit| limit + skip.unwrap_or(0)));
        match (self.frame.imports.as_ref().and_then(|imports| imports.owner.clone()), wanted) {
            (Some(owner), Some(wanted)) => self.first_of_each(owner, keys, skip.unwrap_or(0)..wanted)?,
            _ => {
                self.sort(keys, wanted.filter(|wanted| (1..=MAX_TOP_K).contains(wanted)))?;
                if skip.is_some() || limit.is_some() {
                    self.grow(|plan| {
                        LogicalPlanBuilder::from(plan).limit(skip.unwrap_or(0), limit)?.build()
                    })?;
                }
            }
        }
        if let Some(condition) = &projection.filter {
            self.where_clause(condition)?;
        }
        self.frame.grouped.clear();
        self.frame.ungrouped.clear();
        Ok(items)
    }

    fn with_star(&self, projection: &Projection, may_be_empty: bool) -> Result<Vec<(Expr, Option<Name>)>> {
        let visible =
            self.frame.scope.iter().map(|it| &it.0).filter(|name| projection.star && !is_hidden(name));
        let variables = visible
            .sorted()
            .map(|name| (Name { text: name.clone(), span: projection.span }.to_variable(), None));
        let items: Vec<_> = variables.chain(projection.items.iter().cloned()).collect();
        if items.is_empty() && !may_be_empty {
            refuse!(at projection.span, "RETURN * has no variables to return");
        }
        Ok(items)
    }

    /// Binds items with no aggregate or DISTINCT. A random one is drawn now, and only once.
    pub(super) fn plain_items(&mut self, written: &[(String, &Expr)]) -> Result<Vec<Item>> {
        let values = written
            .iter()
            .map(|(name, expr)| Ok((name.as_str(), self.expression(expr)?)))
            .collect::<Result<_>>()?;
        let values = self.store(values, |value| value.is_volatile)?;
        Ok(written
            .iter()
            .zip(values)
            .map(|((name, expr), value)| Item { name: name.clone(), value, span: expr.span })
            .collect())
    }

    /// The keys that differ between rows, as columns.
    fn sort_keys(&mut self, order: &[(Expr, bool)]) -> Result<Vec<SortExpr>> {
        let (mut keys, mut descending) = (vec![], vec![]);
        for (expr, descends) in order {
            let value = self.expression(expr)?;
            let key = self.as_key(value, expr.span)?;
            if !key.is_constant() {
                keys.push(("key", key));
                descending.push(*descends);
            }
        }
        let sort_key = |(key, descends): (Typed, bool)| {
            SortExpr::new(key.expr, !descends, descends && !key.is_similarity)
        };
        Ok(self.store(keys, |_| true)?.into_iter().zip(descending).map(sort_key).collect())
    }

    fn sort(&mut self, expr: Vec<SortExpr>, fetch: Option<usize>) -> Result<()> {
        if expr.is_empty() {
            return Ok(());
        }
        self.grow(|plan| Ok(LogicalPlan::Sort(Sort { expr, input: Arc::new(plan), fetch })))
    }

    /// Keeps, for each outer row of a subquery, the rows at some places in an order.
    fn first_of_each(&mut self, owner: Typed, keys: Vec<SortExpr>, places: Range<usize>) -> Result<()> {
        if !keys.is_empty() {
            let order =
                keys.iter().map(|key| SortOptions { descending: !key.asc, nulls_first: key.nulls_first });
            let top = Arc::new(TopOfEach { count: places.end, order: order.collect() });
            let keys = [vec![SortExpr::new(owner.expr.clone(), true, false)], keys].concat();
            let arguments = keys.iter().map(|key| key.expr.clone()).collect();
            self.grow(|plan| {
                FlatMap::plan(
                    plan,
                    top,
                    arguments,
                    vec![],
                    Estimate { cost: 10.0, ..Estimate::of_fanout(0.5) },
                )
            })?;
            self.sort(keys, None)?;
        }
        self.flat_map(Arc::new(LimitEach::new(places)), vec![owner], &[], Estimate::of_fanout(0.5))
    }

    /// Evaluates a SKIP or LIMIT now. The plan is then good only for the parameters that it read.
    fn row_count(&mut self, expr: &Expr, clause: &str) -> Result<usize> {
        let was_pinning = std::mem::replace(&mut self.pinning, true);
        let outer = std::mem::take(&mut self.frame);
        let count = self.expression(expr)?;
        (self.frame, self.pinning) = (outer, was_pinning);
        if count.is_volatile {
            refuse!(at expr.span, "{clause} needs a constant");
        }
        let (lazy, _) = self.lazy(std::slice::from_ref(&count), &[])?;
        match decode(&lazy.evaluate(0, &lazy.rows(&[], 1)?)?, &count.ty)?[0] {
            Value::Int(count) if count >= 0 => Ok((count as usize).min(usize::MAX / 4)),
            ref other => {
                refuse!(at expr.span, "{clause} needs a whole number, zero or more, but got {}", other.to_text().unwrap_or(other.kind().to_string()))
            }
        }
    }
}
