//! Durations in months, whose length depends on the time that they are added to.

use arrow::datatypes::IntervalMonthDayNano;
use chrono::{Datelike, Months, NaiveDateTime};
use serde::{Deserialize, Serialize};

use super::Value;
use super::time::DAY;
use crate::error::{Error, Result};

/// So many calendar months, and then a fixed length of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Period {
    /// Whole months.
    pub months: i32,
    /// Microseconds.
    pub micros: i64,
}

pub(super) fn out_of_range() -> Error {
    Error::new("the duration is out of range")
}

impl Period {
    /// A duration of either kind.
    pub(crate) fn of(value: &Value) -> Option<Self> {
        match *value {
            Value::Period(period) => Some(period),
            Value::Duration(micros) => Some(Self { months: 0, micros }),
            _ => None,
        }
    }

    /// The whole months from one time to another.
    pub(crate) fn between(from: NaiveDateTime, to: NaiveDateTime) -> Self {
        let months = (to.year() - from.year()) * 12 + to.month() as i32 - from.month() as i32;
        let rest = (to.day(), to.time()).cmp(&(from.day(), from.time())) as i32;
        Self { months: if rest == -months.signum() { months + rest } else { months }, micros: 0 }
    }

    pub(crate) fn plus(self, other: Self) -> Result<Self> {
        let sum = self.months.checked_add(other.months).zip(self.micros.checked_add(other.micros));
        sum.map(|(months, micros)| Self { months, micros }).ok_or_else(out_of_range)
    }

    pub(crate) fn times(self, factor: i64) -> Result<Self> {
        let months = i64::from(self.months).checked_mul(factor).and_then(|it| it.try_into().ok());
        let product = months.zip(self.micros.checked_mul(factor));
        product.map(|(months, micros)| Self { months, micros }).ok_or_else(out_of_range)
    }

    /// The same day and hour, its months later. A day that the month lacks becomes its last.
    pub(crate) fn months_after(self, time: NaiveDateTime) -> Result<NaiveDateTime> {
        let add = if self.months < 0 {
            NaiveDateTime::checked_sub_months
        } else {
            NaiveDateTime::checked_add_months
        };
        add(time, Months::new(self.months.unsigned_abs())).ok_or_else(out_of_range)
    }

    pub(crate) fn interval(self) -> IntervalMonthDayNano {
        IntervalMonthDayNano::new(self.months, (self.micros / DAY) as i32, self.micros % DAY * 1000)
    }
}
