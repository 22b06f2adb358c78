//! What the functions of nodes' times share.

use std::sync::Arc;

use datafusion::logical_expr as df;

use super::check_count;
use crate::bind::{Binder, Typed};
use crate::error::{Error, Result, refuse};
use crate::expressions::{Compare, Timed, Timing};
use crate::storage::GraphTable;
use crate::syntax::{Binary, Call, Expr, Kind, Span};
use crate::value::{Comparison, Kinds, TableSet, Type, Value, time};

/// Those of some nodes' tables that have times. Fails if none does.
pub(super) fn timed_tables(
    binder: &Binder,
    tables: &TableSet,
    user: &str,
    span: Span,
) -> Result<Vec<Arc<GraphTable>>> {
    let all = tables.iter().map(|&table| binder.context.catalog.tables[table].clone());
    let timed: Vec<_> = all.filter(|table| table.data.column("start_time").is_some()).collect();
    if timed.is_empty() && !tables.is_empty() {
        refuse!(at span, "{user} needs a node with a `start_time`, and this one has none");
    }
    Ok(timed)
}

/// The place among `names` and the value of an argument such as `gap=5`, which parses as a comparison.
/// An argument with no name is the first.
pub(super) fn option<'e>(argument: &'e Expr, names: &[&str]) -> Result<(usize, &'e Expr)> {
    let Kind::Binary(Binary::Compare(Comparison::Equal), name, value) = &argument.kind else {
        return Ok((0, argument));
    };
    let Kind::Variable(text) = &name.kind else { refuse!(at name.span, "expected {}=", names.join("= or ")) };
    let known = names.iter().position(|it| it.eq_ignore_ascii_case(text));
    known.map(|at| (at, value.as_ref())).ok_or_else(|| Error::unknown("option", text, names).at(name.span))
}

/// A number or a duration as a float of seconds, which must not be negative.
pub(super) fn seconds(binder: &mut Binder, expr: &Expr, user: &'static str) -> Result<Typed> {
    let read = move |values: &[&Value]| {
        let seconds = if let Value::Duration(micros) = values[0] {
            time::seconds(*micros)
        } else {
            values[0].number()?
        };
        if seconds >= 0.0 {
            Ok(Value::Float(seconds))
        } else {
            refuse!("{user} needs zero or more seconds, but got {seconds}")
        }
    };
    let value = binder.expression(expr)?.expect(Kinds::NUMBER.or(Kinds::DURATION), user, expr.span)?;
    match &expr.kind {
        Kind::Literal(literal) if !literal.is_null() => {
            Typed::literal(&read(&[literal]).map_err(|error| error.at(expr.span))?)
        }
        _ => binder.strict("seconds", vec![value], Type::Float, expr.span, read),
    }
}

/// A function of the times of two nodes.
pub(super) fn of_two_nodes(binder: &mut Binder, call: &Call, timing: Timing, ty: Type) -> Result<Typed> {
    check_count(call, 2, 2)?;
    let (mut nodes, mut tables) = (vec![], TableSet::new());
    for argument in &call.arguments {
        let node = binder.expression(argument)?;
        let node = binder.as_element(node, Kinds::NODE, &call.name.text, argument.span)?;
        tables.extend(
            timed_tables(binder, &node.tables(), &call.name.text, argument.span)?.iter().map(|it| it.number),
        );
        nodes.push(node);
    }
    let tables = timed_tables(binder, &tables, &call.name.text, call.name.span)?;
    Typed::derived(nodes, ty.clone(), ty.arrow(), |nodes, _| Timed::call(timing, &tables, nodes))
}

/// The two nodes of such a call, from which the conditions that it implies are made.
pub(super) struct Pair<'e>(&'e Timed, &'e [df::Expr]);

impl<'e> Pair<'e> {
    pub fn of(expr: &'e df::Expr, timing: Timing) -> Option<Self> {
        Timed::of(expr, timing).map(|(timed, nodes)| Self(timed, nodes))
    }

    pub fn read(&self, timing: Timing, node: usize) -> df::Expr {
        Timed::call(timing, &self.0.tables, vec![self.1[node].clone()])
    }

    /// It is the same whichever node comes first, so that it is joined on once.
    pub fn shares_asset(&self) -> df::Expr {
        let first = usize::from(self.1[0] > self.1[1]);
        let [a, b] = [first, 1 - first].map(|node| self.read(Timing::Asset, node));
        Compare::call(Comparison::Equal, true, [false; 2], a, b)
    }
}

pub(super) fn at_most(earlier: df::Expr, later: df::Expr) -> df::Expr {
    Compare::call(Comparison::LessOrEqual, true, [false; 2], earlier, later)
}
