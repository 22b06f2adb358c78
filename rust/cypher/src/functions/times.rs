//! Making times and durations.

use super::{Function, arguments};
use crate::bind::{Binder, Typed};
use crate::error::Result;
use crate::syntax::{Arithmetic, Call};
use crate::value::time::{DAY, to_duration, to_instant};
use crate::value::{Kinds, Type, Value, calculate};

const SPELLED: Kinds = Kinds::TEXT.or(Kinds::MAP);

/// With no argument it is now, which is one time for the whole query.
fn instant(binder: &mut Binder, call: &Call, ty: Type, value: fn(i64) -> Value) -> Result<Typed> {
    let (arguments, run) =
        (arguments(binder, call, &[SPELLED.or(Kinds::INSTANT)], 1)?, binder.context.run.clone());
    binder.strict(&call.name.text, arguments, ty, call.name.span, move |values| {
        values.first().map_or_else(|| Ok(run.now()), |given| to_instant(given)).map(value)
    })
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function::custom("date", |binder, call| {
        instant(binder, call, Type::Date, |micros| Value::Date(micros.div_euclid(DAY) as i32))
    }),
    Function::custom("datetime", |binder, call| instant(binder, call, Type::DateTime, Value::DateTime)),
    Function::custom("localdatetime", |binder, call| {
        instant(binder, call, Type::LocalDateTime, Value::LocalDateTime)
    }),
    Function::custom("timestamp", |binder, call| {
        instant(binder, call, Type::Int, |micros| Value::Int(micros.div_euclid(1000)))
    }),
    Function::new(
        "duration",
        &[SPELLED.or(Kinds::DURATION)],
        |_| Type::Duration,
        |it| to_duration(it[0]).map(Value::Duration),
    ),
    Function::new(
        "duration.between",
        &[Kinds::INSTANT; 2],
        |_| Type::Duration,
        |it| calculate(Arithmetic::Subtract, it[1], it[0]),
    ),
    Function::new(
        "duration.inSeconds",
        &[Kinds::INSTANT; 2],
        |_| Type::Duration,
        |it| calculate(Arithmetic::Subtract, it[1], it[0]),
    ),
];
