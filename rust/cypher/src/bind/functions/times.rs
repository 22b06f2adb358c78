//! Making times and durations.

use super::{Function, arguments};
use crate::bind::{Binder, Typed};
use crate::error::Result;
use crate::syntax::{Arithmetic, Call, Kind};
use crate::value::time::{DAY, is_utc, to_duration, to_instant, zone_not_kept};
use crate::value::{Kinds, Type, Value, calculate};

const SPELLED: Kinds = Kinds::TEXT.or(Kinds::MAP);

/// With no argument it is now, which is one time for the whole query.
fn instant(binder: &mut Binder, call: &Call, ty: Type, value: fn(i64) -> Value) -> Result<Typed> {
    let (arguments, run) =
        (arguments(binder, call, &[SPELLED.or(Kinds::INSTANT)], 1)?, binder.context.run.clone());
    let zones_are_utc =
        arguments.iter().all(|it| !matches!(it.ty, Type::DateTime { in_utc: false } | Type::Any));
    let reads_calendar = Kinds::DATE.or(Kinds::LOCAL_DATETIME).covers(ty.kinds());
    let ty = match (ty, call.arguments.first().map(|it| &it.kind)) {
        (Type::DateTime { .. }, Some(Kind::Literal(Value::Text(text)))) => {
            Type::DateTime { in_utc: is_utc(text) }
        }
        (Type::DateTime { .. }, _) => {
            Type::DateTime { in_utc: zones_are_utc && arguments.iter().all(|it| it.ty != Type::Text) }
        }
        (other, _) => other,
    };
    binder.strict(&call.name.text, arguments, ty, call.name.span, move |values| match values.first() {
        None => Ok(value(run.now())),
        Some(Value::DateTime(_)) if reads_calendar && !zones_are_utc => Err(zone_not_kept()),
        Some(given @ Value::Text(text)) if reads_calendar && !is_utc(text) => {
            to_instant(given).and(Err(zone_not_kept()))
        }
        Some(given) => to_instant(given).map(value),
    })
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function::custom("date", |binder, call| {
        instant(binder, call, Type::Date, |micros| Value::Date(micros.div_euclid(DAY) as i32))
    }),
    Function::custom("datetime", |binder, call| {
        instant(binder, call, Type::DateTime { in_utc: true }, Value::DateTime)
    }),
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
