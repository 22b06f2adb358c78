//! Functions of lists, and those that also measure text and bytes.

use crate::guard::Guard;
use crate::value::Comparison;
use itertools::Itertools;

use super::{Function, arguments, check_count, only_argument};
use crate::bind::calls::strictly;
use crate::bind::{Binder, Typed, kernels};
use crate::error::{Error, Result, refuse};
use crate::expressions::Shape;
use crate::syntax::{Call, Expr, Kind, Subquery};
use crate::value::{Kinds, Type, Value};

const LIST: Kinds = Kinds::LIST;
const SIZED: Kinds = LIST.or(Kinds::TEXT).or(Kinds::BYTES);
const MAX_RANGE: i128 = 25_000_000;

fn length_of(value: &Value) -> Result<usize> {
    match value {
        Value::Text(text) => Ok(text.chars().count()),
        Value::Bytes(bytes) => Ok(bytes.len()),
        Value::Map(entries) => Ok(entries.len()),
        Value::Path(elements) => Ok(elements.len() / 2),
        other => other.list().map(<[_]>::len),
    }
}

fn size(binder: &mut Binder, call: &Call) -> Result<Typed> {
    if let [Expr { kind: Kind::Subquery(Subquery::Pattern, query), span }] = call.arguments.as_slice() {
        return binder.subquery(Subquery::Count, query, *span);
    }
    let value = only_argument(binder, call, SIZED.or(Kinds::PATH))?;
    let measure = |values: &[&Value]| Ok(Value::Int(length_of(values[0])? as i64));
    value.payload_size().map_or_else(
        || {
            let kernel = Some(kernels::unary(kernels::size));
            binder.vectorised(
                &call.name.text,
                vec![value.clone()],
                Type::Int,
                call.name.span,
                kernel,
                strictly(measure),
            )
        },
        Ok,
    )
}

fn range(values: &[&Value]) -> Result<Value> {
    let (first, last) = (i128::from(values[0].int()?), i128::from(values[1].int()?));
    let step = i128::from(values.get(2).map_or(Ok(1), |step| step.int())?);
    if step == 0 {
        refuse!("the step of range cannot be 0");
    }
    let count = if (last - first).signum() == -step.signum() { 0 } else { (last - first) / step + 1 };
    if count > MAX_RANGE {
        return Err(Error::limit(format!("range would have more than {MAX_RANGE} items")));
    }
    Guard::admit_current(count as usize * size_of::<Value>())?;
    Ok(Value::List((0..count).map(|at| Value::Int((first + at * step) as i64)).collect()))
}

fn reverse(values: &[&Value]) -> Result<Value> {
    Ok(match values[0] {
        Value::Text(text) => Value::Text(text.chars().rev().collect()),
        other => Value::List(other.list()?.iter().rev().cloned().collect()),
    })
}

fn coalesce(binder: &mut Binder, call: &Call) -> Result<Typed> {
    check_count(call, 1, 1000)?;
    let values = call.arguments.iter().map(|argument| binder.expression(argument)).try_collect()?;
    binder.coalesce(values, call.name.span)
}

fn exists(binder: &mut Binder, call: &Call) -> Result<Typed> {
    let value = only_argument(binder, call, Kinds::ANY)?;
    if matches!(call.arguments[0].kind, Kind::Subquery(Subquery::Pattern, _)) {
        Ok(value)
    } else {
        value.present()
    }
}

fn null_if(binder: &mut Binder, call: &Call) -> Result<Typed> {
    let [value, other] = &arguments(binder, call, &[Kinds::ANY; 2], 0)?[..] else { return Ok(Typed::null()) };
    if value.is_volatile {
        refuse!("nullIf would draw its random value twice; name the value with WITH");
    }
    let equal = binder.compare(Comparison::Equal, value.clone(), other.clone(), call.name.span)?;
    binder.first_where(vec![equal], vec![Typed::null(), value.clone()], call.name.span)
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function::custom("nullIf", null_if),
    Function::custom("size", size),
    Function::custom("length", size),
    Function::new(
        "isEmpty",
        &[SIZED.or(Kinds::MAP)],
        |_| Type::Bool,
        |it| Ok(Value::Bool(length_of(it[0])? == 0)),
    ),
    Function::new(
        "head",
        &[LIST],
        |types| types[0].item(),
        |it| Ok(it[0].list()?.first().cloned().unwrap_or_default()),
    )
    .shaped(Shape::Item),
    Function::new(
        "last",
        &[LIST],
        |types| types[0].item(),
        |it| Ok(it[0].list()?.last().cloned().unwrap_or_default()),
    ),
    Function::new(
        "tail",
        &[LIST],
        |types| types[0].clone(),
        |it| Ok(Value::List(it[0].list()?.iter().skip(1).cloned().collect())),
    ),
    Function::new("reverse", &[LIST.or(Kinds::TEXT)], |types| types[0].clone(), reverse),
    Function::with_optional("range", &[Kinds::INT; 3], 1, |_| Type::list(Type::Int), range),
    Function::custom("coalesce", coalesce),
    Function::custom("exists", exists),
];
