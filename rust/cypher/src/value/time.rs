//! Reading, writing and taking apart times and durations.

use std::sync::LazyLock;

use arrow::compute::kernels::cast_utils::string_to_datetime;
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Timelike, Utc};
use regex::Regex;

use super::{Kinds, Value};
use crate::error::{Error, Result, refuse};

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;

/// The units of a duration, in microseconds. Months have no fixed length, so there are none.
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

fn calendar(value: &Value) -> Result<NaiveDateTime> {
    let micros = instant(value).ok_or_else(|| value.unexpected(Kinds::INSTANT))?;
    DateTime::from_timestamp_micros(micros)
        .map(|it| it.naive_utc())
        .ok_or_else(|| Error::new("the time is out of range"))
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
        "a time's zone is not kept, so only one in UTC has calendar fields; compare it, or use .epochSeconds",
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

pub fn rounded(micros: f64) -> Result<i64> {
    if micros.abs() < i64::MAX as f64 {
        Ok(micros.round() as i64)
    } else {
        refuse!("the duration is out of range")
    }
}

/// A field of a time or a duration.
#[derive(Clone, Copy)]
pub enum Field {
    Calendar(Part),
    /// The whole length, in units of so many microseconds.
    Length(i64),
}

impl Field {
    /// Its value for so many microseconds, unless they are out of the calendar's range.
    #[inline]
    pub fn of(self, micros: i64) -> Option<i64> {
        match self {
            Self::Calendar(part) => DateTime::from_timestamp_micros(micros).map(|it| part(it.naive_utc())),
            Self::Length(unit) => Some(micros / unit),
        }
    }
}

/// A field such as `.hour` of a time, or `.seconds` of a duration.
pub fn field(name: &str, of_duration: bool) -> Result<Field> {
    match of_duration {
        true => find("unit of a duration", name, &UNITS).map(Field::Length),
        false => find("field of a time", name, &PARTS).map(Field::Calendar),
    }
}

/// The named field of a time or a duration.
pub fn part(value: &Value, name: &str) -> Result<Value> {
    let (micros, of_duration) = match value {
        Value::Duration(micros) => (*micros, true),
        other => (instant(other).ok_or_else(|| other.unexpected(Kinds::INSTANT))?, false),
    };
    field(name, of_duration)?.of(micros).map(Value::Int).ok_or_else(|| Error::new("the time is out of range"))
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

/// The microseconds of ISO 8601 text such as 'PT1M30S', or of a map such as `{seconds: 90}`.
pub fn to_duration(value: &Value) -> Result<i64> {
    static ISO: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let amount = |unit| format!(r"(?:([-+]?[0-9]+(?:\.[0-9]+)?){unit})?");
        let [w, d, h, m, s] = ["W", "D", "H", "M", "S"].map(amount);
        Regex::new(&format!("^(?i)(-)?P{w}{d}(?:T{h}{m}{s})?$")).ok()
    });
    let mut total: i128 = 0;
    match value {
        Value::Duration(micros) => total = (*micros).into(),
        Value::Map(entries) => {
            for (key, amount) in entries {
                total += i128::from(scaled(amount, find("unit of a duration", key, &UNITS)?)?);
            }
        }
        other => {
            let text = other.text()?;
            let found = ISO
                .as_ref()
                .and_then(|iso| iso.captures(text))
                .filter(|_| text.contains(|it: char| it.is_ascii_digit()));
            let Some(found) = found else {
                refuse!("{text:?} is not a duration such as 'PT1M30S'; months and years have no fixed length")
            };
            for (amount, (_, unit)) in found.iter().skip(2).zip(UNITS) {
                total += i128::from(rounded(
                    amount.and_then(|it| it.as_str().parse().ok()).unwrap_or(0.0) * unit as f64,
                )?);
            }
            total *= if found.get(1).is_some() { -1 } else { 1 };
        }
    }
    i64::try_from(total).or_else(|_| rounded(f64::INFINITY))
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
        Value::Date(_) => calendar(value)?.date().to_string(),
        Value::DateTime(_) => format!("{:?}Z", calendar(value)?),
        _ => format!("{:?}", calendar(value)?),
    })
}
