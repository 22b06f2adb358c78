//! Reading, writing and taking apart times and durations.

use std::sync::LazyLock;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, Timelike, Utc};
use regex::Regex;

use super::period::out_of_range;
use super::{Kinds, Period, Value};
use crate::error::{Error, Result, refuse};

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;

/// The units that have no fixed length, in months.
const CALENDAR_UNITS: [(&str, i32); 3] = [("years", 12), ("quarters", 3), ("months", 1)];

/// What is left of a duration in one unit, once a larger one is taken out.
const REMAINDERS: [(&str, Field); 4] = [
    ("minutesOfHour", Field::Remainder(60 * SECOND, 60)),
    ("secondsOfMinute", Field::Remainder(SECOND, 60)),
    ("millisecondsOfSecond", Field::Remainder(1000, 1000)),
    ("microsecondsOfSecond", Field::Remainder(1, SECOND)),
];

/// The other units of a duration, in microseconds.
const UNITS: [(&str, i64); 7] = [
    ("weeks", 7 * DAY),
    ("days", DAY),
    ("hours", 3600 * SECOND),
    ("minutes", 60 * SECOND),
    ("seconds", SECOND),
    ("milliseconds", 1000),
    ("microseconds", 1),
];

type Part = fn(NaiveDateTime) -> i64;

/// The first eight also build a time from a map.
const PARTS: [(&str, Part); 14] = [
    ("year", |it| it.year().into()),
    ("month", |it| it.month().into()),
    ("day", |it| it.day().into()),
    ("hour", |it| it.hour().into()),
    ("minute", |it| it.minute().into()),
    ("second", |it| it.second().into()),
    ("millisecond", |it| (it.nanosecond() / 1_000_000).into()),
    ("microsecond", |it| (it.nanosecond() / 1000).into()),
    ("quarter", |it| it.quarter().into()),
    ("week", |it| it.iso_week().week().into()),
    ("dayOfWeek", |it| it.weekday().number_from_monday().into()),
    ("ordinalDay", |it| it.ordinal().into()),
    ("epochSeconds", |it| it.and_utc().timestamp()),
    ("epochMillis", |it| it.and_utc().timestamp_millis()),
];

/// Those that a time of day has.
const CLOCK_PARTS: std::ops::Range<usize> = 3..8;

fn find<T: Copy>(what: &str, name: &str, known: &[(&str, T)]) -> Result<T> {
    let found = known.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
    found.map(|it| it.1).ok_or_else(|| Error::unknown(what, name, known.iter().map(|it| it.0)))
}

/// Microseconds from the epoch. A local time counts as UTC, and a date as its midnight.
pub fn instant(value: &Value) -> Option<i64> {
    match value {
        Value::LocalDateTime(micros) | Value::DateTime(micros) => Some(*micros),
        Value::Date(days) => Some(i64::from(*days).saturating_mul(DAY)),
        _ => None,
    }
}

pub fn calendar(value: &Value) -> Result<NaiveDateTime> {
    let micros = instant(value).ok_or_else(|| value.unexpected(Kinds::INSTANT))?;
    DateTime::from_timestamp_micros(micros)
        .map(|it| it.naive_utc())
        .ok_or_else(|| Error::new("the time is out of range"))
}

/// A time of the same kind as `model`.
pub fn like(model: &Value, time: NaiveDateTime) -> Value {
    let micros = time.and_utc().timestamp_micros();
    match model {
        Value::Date(_) => Value::Date(micros.div_euclid(DAY) as i32),
        Value::DateTime(_) => Value::DateTime(micros),
        _ => Value::LocalDateTime(micros),
    }
}

/// Python's datetimes, which results become, end at the years 1 and 9999.
pub fn check_range(value: &Value) -> Result<()> {
    const YEARS_1_TO_9999: std::ops::Range<i64> = -719_162 * DAY..2_932_897 * DAY;
    if instant(value).is_some_and(|micros| !YEARS_1_TO_9999.contains(&micros)) {
        refuse!("the time lies outside the years 1 to 9999");
    }
    Ok(())
}

/// The refusal of a calendar field, date or local time that would depend on a zone.
pub fn zone_not_kept() -> Error {
    Error::new(
        "a time's zone is not kept, so only one in UTC has calendar fields and months; compare it with another time",
    )
}

/// Whether text names a time with no zone, or in UTC.
pub fn is_utc(text: &str) -> bool {
    let clock = text.get("2026-01-31T".len()..).unwrap_or_default();
    let zone = clock.trim_start_matches(|it: char| it.is_ascii_digit() || it == ':' || it == '.').trim();
    ["", "Z", "z", "UTC", "+00:00", "-00:00", "+0000", "+00"].contains(&zone)
}

/// Whether a field is the same in every zone.
pub fn ignores_zone(field: &str) -> bool {
    field.to_lowercase().starts_with("epoch")
}

pub fn seconds(micros: i64) -> f64 {
    micros as f64 / SECOND as f64
}

pub fn rounded(micros: f64) -> Result<i64> {
    if micros.abs() < i64::MAX as f64 { Ok(micros.round() as i64) } else { Err(out_of_range()) }
}

/// A field of a time or a duration.
#[derive(Clone, Copy)]
pub enum Field {
    Calendar(Part),
    /// The whole length, in units of so many microseconds.
    Length(i64),
    /// The same, less any multiple of the second number.
    Remainder(i64, i64),
    /// The months, in units of so many.
    Months(i32),
}

impl Field {
    /// Its value for so many microseconds, unless they are out of the calendar's range.
    #[inline]
    pub fn of(self, micros: i64) -> Option<i64> {
        match self {
            Self::Calendar(part) => DateTime::from_timestamp_micros(micros).map(|it| part(it.naive_utc())),
            Self::Length(unit) => Some(micros / unit),
            Self::Remainder(unit, most) => Some(micros / unit % most),
            Self::Months(_) => None,
        }
    }
}

/// A field such as `.hour` of a time, or `.seconds` of a duration.
pub fn field(name: &str, of: Kinds) -> Result<Field> {
    let is_named = |units: &[&str]| units.iter().any(|unit| unit.eq_ignore_ascii_case(name));
    if !Kinds::LENGTH.covers(of) {
        if is_named(&UNITS.map(|it| it.0)) {
            refuse!(
                "only a duration has `{name}`; subtract another time, or for a media time use toFloat, which gives seconds"
            );
        }
        let parts = if of == Kinds::LOCAL_TIME { &PARTS[CLOCK_PARTS] } else { &PARTS };
        return find("field of a time", name, parts).map(Field::Calendar);
    }
    if of == Kinds::DURATION && is_named(&CALENDAR_UNITS.map(|it| it.0)) {
        refuse!("a fixed length of time has no `{name}`; use duration.inMonths(from, to).{name}");
    }
    let lengths = UNITS.map(|(name, unit)| (name, Field::Length(unit)));
    let months = CALENDAR_UNITS.map(|(name, unit)| (name, Field::Months(unit)));
    find("unit of a duration", name, &[&lengths[..], &months, &REMAINDERS].concat())
}

/// The named field of a time or a duration.
pub fn part(value: &Value, name: &str) -> Result<Value> {
    let micros = match (value, field(name, value.kind())?) {
        (Value::Period(period), Field::Months(unit)) => return Ok(Value::Int((period.months / unit).into())),
        (
            &(Value::Period(Period { micros, .. }) | Value::Duration(micros) | Value::LocalTime(micros)),
            field,
        ) => field.of(micros),
        (other, field) => field.of(instant(other).ok_or_else(|| other.unexpected(Kinds::INSTANT))?),
    };
    micros.map(Value::Int).ok_or_else(|| Error::new("the time is out of range"))
}

/// The microseconds from midnight that text, a map of parts or another time names.
pub fn to_time_of_day(value: &Value) -> Result<i64> {
    let micros = match value {
        Value::LocalTime(micros) => *micros,
        Value::Text(text) => {
            let Ok(clock) = text.trim_end_matches('Z').parse::<NaiveTime>() else {
                refuse!("{text:?} is not a time of day such as '09:30:00'")
            };
            NaiveDate::default().and_time(clock).and_utc().timestamp_micros()
        }
        Value::Map(entries) => {
            entries.iter().try_for_each(|(key, _)| field(key, Kinds::LOCAL_TIME).map(drop))?;
            instant_from_parts(&[&[("year".into(), Value::Int(1970))], &entries[..]].concat())?
        }
        other => to_instant(other)?,
    };
    Ok(micros.rem_euclid(DAY))
}

/// The start of the year, month or other unit in which a time lies.
pub fn truncated(unit: &str, time: NaiveDateTime) -> Result<i64> {
    let months = CALENDAR_UNITS.map(|(name, unit)| (name, (unit as u32, DAY)));
    let units = months.into_iter().chain(UNITS.map(|(name, unit)| (name, (0, unit))));
    let units: Vec<_> = units.map(|(name, unit)| (name.trim_end_matches('s'), unit)).collect();
    let (months, length) = find("unit of time", unit, &units)?;
    let first_day = || time.with_day(1)?.with_month0(time.month0().checked_div(months)? * months);
    let micros = first_day().unwrap_or(time).and_utc().timestamp_micros();
    // Weeks start on Mondays, and the epoch was a Thursday.
    Ok(micros - (micros + 3 * DAY).rem_euclid(length))
}

/// The instant that text, a map of parts or another time names.
pub fn to_instant(value: &Value) -> Result<i64> {
    match value {
        Value::Text(text) => {
            let with_seconds =
                if text.len() == "2026-01-31T09:30".len() { format!("{text}:00") } else { text.clone() };
            let parsed = string_to_datetime(&Utc, &with_seconds).map(|it| it.timestamp_micros());
            parsed.map_err(|_| Error::new(format!("{text:?} is not a time such as '2026-01-31T09:30:00'")))
        }
        Value::Map(entries) => instant_from_parts(entries),
        other => instant(other).ok_or_else(|| other.unexpected(Kinds::INSTANT)),
    }
}

fn instant_from_parts(entries: &[(String, Value)]) -> Result<i64> {
    match entries {
        [(key, value)] if key.eq_ignore_ascii_case("epochSeconds") => return scaled(value, SECOND),
        [(key, value)] if key.eq_ignore_ascii_case("epochMillis") => return scaled(value, 1000),
        _ => {}
    }
    let places: Vec<_> = PARTS[..8].iter().map(|it| it.0).zip(0..).collect();
    let mut parts = [None, Some(1), Some(1), Some(0), Some(0), Some(0), Some(0), Some(0)];
    for (key, value) in entries {
        parts[find::<usize>("field of a time", key, &places)?] = u32::try_from(value.int()?).ok();
    }
    let build = || {
        let [year, month, day, hour, minute, second, milli, micro] = parts;
        let micro = milli?.checked_mul(1000)?.checked_add(micro?).filter(|&it| it < 1_000_000)?;
        NaiveDate::from_ymd_opt(year?.try_into().ok()?, month?, day?)?
            .and_hms_micro_opt(hour?, minute?, second?, micro)
    };
    build()
        .map(|it| it.and_utc().timestamp_micros())
        .ok_or_else(|| Error::new("these fields make no time; `year` is required"))
}

fn scaled(amount: &Value, unit: i64) -> Result<i64> {
    match amount {
        Value::Int(whole) => whole.checked_mul(unit).map_or_else(|| rounded(f64::INFINITY), Ok),
        other => rounded(other.number()? * unit as f64),
    }
}

/// Whether a unit's length varies.
pub fn is_calendar_unit(unit: &str) -> bool {
    CALENDAR_UNITS.iter().any(|it| it.0.eq_ignore_ascii_case(unit))
}

/// The amount of each unit in ISO 8601 text such as 'PT1M30S'.
fn amounts(text: &str) -> Result<Vec<(String, Value)>> {
    static ISO: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let amount = |unit| format!(r"(?:([-+]?[0-9]+(?:\.[0-9]+)?){unit})?");
        let [y, m, w, d, h, s] = ["Y", "M", "W", "D", "H", "S"].map(amount);
        Regex::new(&format!("^(?i)(-)?P{y}{m}{w}{d}(?:T{h}{m}{s})?$")).ok()
    });
    let found = ISO.as_ref().and_then(|iso| iso.captures(text));
    let Some(found) = found.filter(|_| text.contains(|it: char| it.is_ascii_digit())) else {
        refuse!("{text:?} is not a duration such as 'PT1M30S'")
    };
    let sign = if found.get(1).is_some() { -1.0 } else { 1.0 };
    let units = ["years", "months"].into_iter().chain(UNITS.map(|it| it.0));
    let amount = |(amount, unit): (Option<regex::Match>, &str)| {
        Some((unit.into(), Value::Float(sign * amount?.as_str().parse::<f64>().ok()?)))
    };
    Ok(found.iter().skip(2).zip(units).filter_map(amount).collect())
}

/// The duration of ISO 8601 text, or of a map such as `{seconds: 90}`.
pub fn to_period(value: &Value) -> Result<Period> {
    let Value::Map(entries) = value else {
        return Period::of(value).map_or_else(|| to_period(&Value::Map(amounts(value.text()?)?)), Ok);
    };
    entries.iter().try_fold(Period::default(), |total, (unit, amount)| {
        if !is_calendar_unit(unit) {
            return total.plus(Period {
                months: 0,
                micros: scaled(amount, find("unit of a duration", unit, &UNITS)?)?,
            });
        }
        let months = amount.number()? * f64::from(find("unit of a duration", unit, &CALENDAR_UNITS)?);
        if months.fract() != 0.0 {
            refuse!("a duration takes whole months, since they have no fixed length; give the rest in days");
        }
        total.plus(Period { months: 1, micros: 0 }.times(months as i64)?)
    })
}

pub fn format(value: &Value) -> Result<String> {
    Ok(match value {
        Value::Duration(0) => "PT0S".into(),
        Value::Duration(micros) => {
            let (minutes, seconds) = (micros / (60 * SECOND), (micros % (60 * SECOND)) as f64 / 1e6);
            let amounts = [((minutes / 60) as f64, 'H'), ((minutes % 60) as f64, 'M'), (seconds, 'S')];
            amounts
                .iter()
                .filter(|it| it.0 != 0.0)
                .fold("PT".into(), |text, (amount, unit)| format!("{text}{amount}{unit}"))
        }
        Value::Period(Period { months: 0, micros }) => format(&Value::Duration(*micros))?,
        Value::Period(Period { months, micros }) => {
            let amounts = [((months / 12).into(), 'Y'), ((months % 12).into(), 'M'), (micros / DAY, 'D')];
            let days = amounts.iter().filter(|it| it.0 != 0).map(|(amount, unit)| format!("{amount}{unit}"));
            let clock = format(&Value::Duration(micros % DAY))?;
            format!("P{}{}", days.collect::<String>(), if micros % DAY == 0 { "" } else { &clock[1..] })
        }
        Value::LocalTime(micros) => calendar(&Value::DateTime(*micros))?.time().to_string(),
        Value::Date(_) => calendar(value)?.date().to_string(),
        Value::DateTime(_) => format!("{:?}Z", calendar(value)?),
        _ => format!("{:?}", calendar(value)?),
    })
}
