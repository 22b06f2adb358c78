//! Making times and durations.

use super::{Function, arguments, only_argument};
use crate::bind::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::syntax::{Arithmetic, Call, Kind};
use crate::value::time::{self, DAY, SECOND, is_utc, to_instant, zone_not_kept};
use crate::value::{Kinds, Period, Type, Value, calculate};

const SPELLED: Kinds = Kinds::TEXT.or(Kinds::MAP);
const UTC: Type = Type::DateTime { in_utc: true };

fn are_in_utc(times: &[Typed]) -> bool {
    times.iter().all(|it| !matches!(it.ty, Type::DateTime { in_utc: false } | Type::Any))
}

fn date(micros: i64) -> Value {
    Value::Date(micros.div_euclid(DAY) as i32)
}

/// With no argument it is now, which is one time for the whole query.
fn instant(binder: &mut Binder, call: &Call, ty: Type, value: fn(i64) -> Value) -> Result<Typed> {
    let (arguments, run) =
        (arguments(binder, call, &[SPELLED.or(Kinds::INSTANT)], 1)?, binder.context.run.clone());
    let zones_are_utc = are_in_utc(&arguments);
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

/// A function whose result would depend on the zones of its times, and so takes only UTC.
fn on_calendar(
    binder: &mut Binder,
    call: &Call,
    parameters: &[Kinds],
    optional: usize,
    ty: Type,
    body: impl Fn(&[&Value]) -> Result<Value> + Send + Sync + 'static,
) -> Result<Typed> {
    let arguments = arguments(binder, call, parameters, optional)?;
    let zones_are_utc = are_in_utc(&arguments);
    binder.strict(&call.name.text, arguments, ty, call.name.span, move |values| {
        let is_zoned = values.iter().any(|value| matches!(value, Value::DateTime(_)));
        if is_zoned && !zones_are_utc { Err(zone_not_kept()) } else { body(values) }
    })
}

fn truncate(binder: &mut Binder, call: &Call, ty: Type, value: fn(i64) -> Value) -> Result<Typed> {
    let run = binder.context.run.clone();
    on_calendar(binder, call, &[Kinds::TEXT, Kinds::INSTANT], 1, ty, move |values| {
        let time = time::calendar(values.get(1).unwrap_or(&&Value::DateTime(run.now())))?;
        time::truncated(values[0].text()?, time).map(value)
    })
}

fn time_of_day(binder: &mut Binder, call: &Call) -> Result<Typed> {
    let (run, kinds) = (binder.context.run.clone(), SPELLED.or(Kinds::INSTANT).or(Kinds::LOCAL_TIME));
    on_calendar(binder, call, &[kinds], 1, Type::LocalTime, move |values| {
        time::to_time_of_day(values.first().unwrap_or(&&Value::DateTime(run.now()))).map(Value::LocalTime)
    })
}

/// Whether it has months decides its type, and so must show in the query's text.
fn duration(binder: &mut Binder, call: &Call) -> Result<Typed> {
    let given = only_argument(binder, call, SPELLED.or(Kinds::LENGTH))?;
    let has_months = match (&given.ty, &call.arguments[0].kind) {
        (Type::Map(fields), _) => fields.iter().any(|it| time::is_calendar_unit(&it.0)),
        (_, Kind::Literal(text)) => time::to_period(text).is_ok_and(|it| it.months != 0),
        (ty, _) => *ty == Type::Period,
    };
    let ty = if has_months { Type::Period } else { Type::Duration };
    binder.strict("duration", vec![given], ty, call.name.span, move |values| {
        match time::to_period(values[0])? {
            period if has_months => Ok(Value::Period(period)),
            Period { months: 0, micros } => Ok(Value::Duration(micros)),
            _ => refuse!("months cannot come from computed text; write duration({{months: n}})"),
        }
    })
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function::custom("date", |binder, call| instant(binder, call, Type::Date, date)),
    Function::custom("date.truncate", |binder, call| truncate(binder, call, Type::Date, date)),
    Function::custom("datetime.truncate", |binder, call| truncate(binder, call, UTC, Value::DateTime)),
    Function::custom("localdatetime.truncate", |binder, call| {
        truncate(binder, call, Type::LocalDateTime, Value::LocalDateTime)
    }),
    Function::new(
        "datetime.fromEpoch",
        &[Kinds::INT; 2],
        |_| UTC,
        |it| Ok(Value::DateTime(it[0].int()?.saturating_mul(SECOND).saturating_add(it[1].int()? / 1000))),
    ),
    Function::new(
        "datetime.fromEpochMillis",
        &[Kinds::INT],
        |_| UTC,
        |it| Ok(Value::DateTime(it[0].int()?.saturating_mul(1000))),
    ),
    Function::custom("localtime", time_of_day),
    Function::custom("time", time_of_day),
    Function::custom("datetime", |binder, call| instant(binder, call, UTC, Value::DateTime)),
    Function::custom("localdatetime", |binder, call| {
        instant(binder, call, Type::LocalDateTime, Value::LocalDateTime)
    }),
    Function::custom("timestamp", |binder, call| {
        instant(binder, call, Type::Int, |micros| Value::Int(micros.div_euclid(1000)))
    }),
    Function::custom("duration", duration),
    Function::custom("duration.inMonths", |binder, call| {
        on_calendar(binder, call, &[Kinds::INSTANT; 2], 0, Type::Period, |it| {
            Ok(Value::Period(Period::between(time::calendar(it[0])?, time::calendar(it[1])?)))
        })
    }),
    Function::new(
        "duration.inDays",
        &[Kinds::INSTANT; 2],
        |_| Type::Duration,
        |it| Ok(Value::Duration(to_instant(it[1])?.saturating_sub(to_instant(it[0])?) / DAY * DAY)),
    ),
    Function::new(
        "duration.between",
        &[Kinds::INSTANT.or(Kinds::LOCAL_TIME); 2],
        |_| Type::Duration,
        |it| calculate(Arithmetic::Subtract, it[1], it[0]),
    ),
    Function::new(
        "duration.inSeconds",
        &[Kinds::INSTANT.or(Kinds::LOCAL_TIME); 2],
        |_| Type::Duration,
        |it| calculate(Arithmetic::Subtract, it[1], it[0]),
    ),
];
