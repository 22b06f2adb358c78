//! `+ - * / % ^` on numbers, text, lists and times.

use arrow::datatypes::i256;

use super::time::{self, DAY};
use super::{Kinds, Period, Type, Value, decimal};
use crate::error::{Error, Result, refuse};
use Arithmetic::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

impl Arithmetic {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
            Self::Power => "^",
        }
    }
}

fn mismatch(operator: Arithmetic, left: Kinds, right: Kinds) -> Error {
    let hint = match Kinds::TIME.covers(left) && Kinds::NUMBER.covers(right) {
        true => "; write a length of time as duration({seconds: 5})",
        false => "",
    };
    Error::new(format!("`{}` does not apply to {left} and {right}{hint}", operator.symbol()))
}

/// The type of what [`calculate`] gives.
pub fn result_type(operator: Arithmetic, left: &Type, right: &Type) -> Result<Type> {
    use Type::*;
    let is_instant = |ty: &Type| Kinds::INSTANT.covers(ty.kinds());
    let scale = |ty: &Type| if let Decimal(scale) = ty { *scale } else { 0 };
    Ok(match (operator, left, right) {
        (_, Null, _) | (_, _, Null) => Null,
        (_, Any, _) | (_, _, Any) => Any,
        (Add, List(a), List(b)) => Type::list(a.clone().unify(b)),
        (Add, List(items), item) | (Add, item, List(items)) => Type::list(items.clone().unify(item)),
        (Add, Text, Text | Int | Float | Decimal(_)) | (Add, Int | Float | Decimal(_), Text) => Text,
        (Add | Subtract | Multiply | Divide | Remainder, Int, Int) => Int,
        (Add | Subtract | Remainder, Int | Decimal(_), Int | Decimal(_)) => {
            Decimal(scale(left).max(scale(right)))
        }
        (Multiply, Int | Decimal(_), Int | Decimal(_)) => {
            Decimal(decimal::Decimal::new(0, scale(left) + scale(right))?.scale())
        }
        (_, Int | Float | Decimal(_), Int | Float | Decimal(_)) => Float,
        (Add | Subtract, Duration, Duration)
        | (Multiply | Divide, Duration, Int | Float)
        | (Multiply, Int | Float, Duration) => Duration,
        (Add | Subtract, instant, Duration) | (Add, Duration, instant) if is_instant(instant) => {
            instant.clone()
        }
        (Subtract, a, b) if is_instant(a) && is_instant(b) => Duration,
        (Subtract, LocalTime, LocalTime) => Duration,
        (Add | Subtract, LocalTime, Duration) | (Add, Duration, LocalTime) => LocalTime,
        (Divide, Duration, Duration) => Float,
        (Add | Subtract, Period | Duration, Period | Duration)
        | (Multiply, Period, Int)
        | (Multiply, Int, Period) => Period,
        (Add | Subtract, DateTime { in_utc: false }, Period) | (Add, Period, DateTime { in_utc: false }) => {
            return Err(time::zone_not_kept());
        }
        (Add | Subtract, instant, Period) | (Add, Period, instant) if is_instant(instant) => instant.clone(),
        _ => return Err(mismatch(operator, left.kinds(), right.kinds())),
    })
}

pub fn calculate(operator: Arithmetic, left: &Value, right: &Value) -> Result<Value> {
    use Value::*;
    Ok(match (operator, left, right) {
        (_, Null, _) | (_, _, Null) => Null,
        (Add | Subtract | Multiply | Divide | Remainder, Int(a), Int(b)) => Int(whole(operator, *a, *b)?),
        (_, Int(_) | Float(_) | Decimal(_), Int(_) | Float(_) | Decimal(_)) => {
            match (operator, left.exact().zip(right.exact())) {
                (Add, Some((a, b))) => Decimal(a.aligned(b, i256::checked_add)?),
                (Subtract, Some((a, b))) => Decimal(a.aligned(b, i256::checked_sub)?),
                (Multiply, Some((a, b))) => Decimal(a.times(b)?),
                (Divide | Remainder, Some((_, b))) if b == 0.into() => refuse!("division by zero"),
                (Remainder, Some((a, b))) => Decimal(a.aligned(b, i256::checked_rem)?),
                _ => Float(fractional(operator, left.number()?, right.number()?)),
            }
        }
        (Add, List(a), List(b)) => List([a.as_slice(), b].concat()),
        (Add, List(items), item) => List(items.iter().chain([item]).cloned().collect()),
        (Add, item, List(items)) => List([item].into_iter().chain(items).cloned().collect()),
        (Add, Text(_), Text(_) | Int(_) | Float(_) | Decimal(_))
        | (Add, Int(_) | Float(_) | Decimal(_), Text(_)) => Text(left.to_text()? + &right.to_text()?),
        (Add | Subtract, Duration(a), Duration(b)) | (Multiply | Divide, Duration(a), Int(b)) => {
            Duration(whole(operator, *a, *b)?)
        }
        (Multiply | Divide, Duration(a), Float(b)) => {
            Duration(time::rounded(fractional(operator, *a as f64, *b))?)
        }
        (Multiply, Int(_) | Float(_), Duration(_) | Period(_))
        | (Add, Duration(_) | Period(_), Date(_) | LocalDateTime(_) | DateTime(_) | LocalTime(_))
        | (Add, Duration(_), Period(_)) => return calculate(operator, right, left),
        (Divide, Duration(a), Duration(b)) => Float(*a as f64 / *b as f64),
        (Subtract, LocalTime(a), LocalTime(b)) => Duration(a - b),
        (Add | Subtract, LocalTime(a), Duration(b)) => {
            LocalTime(whole(operator, *a, b % DAY)?.rem_euclid(DAY))
        }
        (Multiply, Period(a), Int(b)) => Period(a.times(*b)?),
        (Add | Subtract, Period(_), _) | (Add | Subtract, _, Period(_)) => {
            with_months(operator, left, right)?
        }
        (Add | Subtract, LocalDateTime(a), Duration(b)) => LocalDateTime(whole(operator, *a, *b)?),
        (Add | Subtract, DateTime(a), Duration(b)) => DateTime(whole(operator, *a, *b)?),
        (Add | Subtract, Date(a), Duration(b)) => {
            Date(whole(operator, (*a).into(), b / DAY)?.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
        }
        _ => match (operator, time::instant(left), time::instant(right)) {
            (Subtract, Some(a), Some(b)) => Duration(whole(operator, a, b)?),
            _ => return Err(mismatch(operator, left.kind(), right.kind())),
        },
    })
}

/// A sum or a difference in which one side has months.
fn with_months(operator: Arithmetic, left: &Value, right: &Value) -> Result<Value> {
    let mismatch = || mismatch(operator, left.kind(), right.kind());
    let added = Period::of(right).ok_or_else(mismatch)?.times(if operator == Add { 1 } else { -1 })?;
    if let Some(own) = Period::of(left) {
        return own.plus(added).map(Value::Period);
    }
    let moved = added.months_after(time::calendar(left).map_err(|_| mismatch())?)?;
    calculate(Add, &time::like(left, moved), &Value::Duration(added.micros))
}

fn whole(operator: Arithmetic, a: i64, b: i64) -> Result<i64> {
    let result = match operator {
        Divide | Remainder if b == 0 => refuse!("division by zero"),
        Add => a.checked_add(b),
        Subtract => a.checked_sub(b),
        Multiply => a.checked_mul(b),
        Divide => a.checked_div(b),
        Remainder => Some(a.wrapping_rem(b)),
        Power => None,
    };
    result
        .ok_or_else(|| Error::new(format!("{a} {} {b} does not fit in a 64-bit integer", operator.symbol())))
}

fn fractional(operator: Arithmetic, a: f64, b: f64) -> f64 {
    match operator {
        Add => a + b,
        Subtract => a - b,
        Multiply => a * b,
        Divide => a / b,
        Remainder => a % b,
        Power => a.powf(b),
    }
}
