//! `temporal_window(n, seconds=s)`, or with `before=` and `after=`: the nodes near `n` in time.

use crate::expressions::temporal_window;
use crate::value::Comparison;

use super::{Function, check_count};
use crate::bind::{Binder, Typed};
use crate::error::{Error, Result, refuse};
use crate::syntax::{Binary, Call, Expr, Kind};
use crate::value::{Kinds, Type, Value, time};

const NAME: &str = "temporal_window";
/// Each option, and the sides (before, after) that it sets.
const OPTIONS: [(&str, &[usize]); 3] = [("seconds", &[0, 1]), ("before", &[0]), ("after", &[1])];

pub(super) const FUNCTIONS: &[Function] = &[Function::custom(NAME, bind)];

/// `before=5` parses as a comparison, and is read here as a named argument.
fn option(argument: &Expr) -> Result<(&'static [usize], &Expr)> {
    let Kind::Binary(Binary::Compare(Comparison::Equal), name, value) = &argument.kind else {
        return Ok((OPTIONS[0].1, argument));
    };
    let Kind::Variable(text) = &name.kind else {
        refuse!(at name.span, "expected seconds=, before= or after=")
    };
    let known = OPTIONS.iter().find(|it| it.0.eq_ignore_ascii_case(text));
    known
        .map(|it| (it.1, value.as_ref()))
        .ok_or_else(|| Error::unknown("option", text, OPTIONS.map(|it| it.0)).at(name.span))
}

fn seconds(binder: &mut Binder, expr: &Expr) -> Result<Typed> {
    let read = |values: &[&Value]| {
        let seconds = if let Value::Duration(micros) = values[0] {
            *micros as f64 / time::SECOND as f64
        } else {
            values[0].number()?
        };
        if seconds >= 0.0 {
            Ok(Value::Float(seconds))
        } else {
            refuse!("{NAME} needs zero or more seconds, but got {seconds}")
        }
    };
    let value = binder.expression(expr)?.expect(Kinds::NUMBER.or(Kinds::DURATION), NAME, expr.span)?;
    match &expr.kind {
        Kind::Literal(literal) if !literal.is_null() => {
            Typed::literal(&read(&[literal]).map_err(|error| error.at(expr.span))?)
        }
        _ => binder.strict("seconds", vec![value], Type::Float, expr.span, read),
    }
}

fn bind(binder: &mut Binder, call: &Call) -> Result<Typed> {
    check_count(call, 2, 3)?;
    let node = binder.expression(&call.arguments[0])?;
    let node = binder.as_element(node, Kinds::NODE, NAME, call.arguments[0].span)?;
    let tables = node.tables().into_iter().map(|table| binder.context.catalog.tables[table].clone());
    let timed: Vec<_> = tables.filter(|table| table.data.column("start_time").is_some()).collect();
    if timed.is_empty() && !node.tables().is_empty() {
        refuse!(at call.arguments[0].span, "{NAME} needs a node with a `start_time`, and this one has none");
    }
    let mut sides = [None, None];
    for argument in &call.arguments[1..] {
        let (set, value) = option(argument)?;
        let value = seconds(binder, value)?;
        if set.iter().any(|&side| sides[side].replace(value.clone()).is_some()) {
            refuse!(at argument.span, "give seconds= alone, or before= and after= once each");
        }
    }
    let ty = Type::list(Type::Node(timed.iter().map(|table| table.number).collect()));
    let parts = [node.clone()].into_iter().chain(sides.iter().flatten().cloned()).collect();
    let ([before, after], guard) =
        (sides.map(|side| side.map(|it| it.expr)), binder.context.run.guard.clone());
    let window = |_, _| temporal_window(timed, guard, node.expr, before, after);
    Ok(Typed { is_costly: true, ..Typed::derived(parts, ty.clone(), ty.arrow(), window)? })
}
