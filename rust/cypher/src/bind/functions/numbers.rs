//! Functions of numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, StringArray};
use arrow::datatypes::Int64Type;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ColumnarValue;

use super::{Function, check_count};
use crate::bind::{Binder, Typed, kernels};
use crate::error::{Error, Result, refuse};
use crate::expressions::Shape;
use crate::syntax::Call;
use crate::value::{Kinds, Type, Value};

const NUMBER: Kinds = Kinds::NUMBER;

fn float(_: &[Type]) -> Type {
    Type::Float
}

macro_rules! of_float {
    ($name:literal, $compute:expr) => {
        Function::new($name, &[NUMBER], float, |it| Ok(Value::Float($compute(it[0].number()?))))
            .with_kernel(|numbers| kernels::of_floats(numbers, $compute))
    };
}

fn abs(values: &[&Value]) -> Result<Value> {
    match values[0] {
        Value::Int(whole) => whole
            .checked_abs()
            .map(Value::Int)
            .ok_or_else(|| Error::new("abs does not fit in a 64-bit integer")),
        Value::Decimal(decimal) => Ok(Value::Decimal(decimal.abs())),
        other => Ok(Value::Float(other.number()?.abs())),
    }
}

fn half_up(number: f64) -> f64 {
    if number - number.floor() >= 0.5 { number.ceil() } else { number.floor() }
}

fn rounding(mode: &str) -> Result<fn(f64) -> f64> {
    Ok(match mode {
        "UP" => |it| it.abs().ceil().copysign(it),
        "DOWN" => f64::trunc,
        "CEILING" => f64::ceil,
        "FLOOR" => f64::floor,
        "HALF_UP" => f64::round,
        "HALF_DOWN" => |it| half_up(-it.abs()).copysign(it),
        "HALF_EVEN" => f64::round_ties_even,
        _ => refuse!(
            "a rounding mode is UP, DOWN, CEILING, FLOOR, HALF_UP, HALF_DOWN or HALF_EVEN, but got {mode:?}"
        ),
    })
}

/// As Neo4j: with no mode a tie goes up, or with a precision, away from zero.
fn round(values: &[&Value]) -> Result<Value> {
    let (number, digits) =
        (values[0].number()?, values.get(1).map_or(Ok(0), |digits| digits.int())?.clamp(-400, 400));
    let whole = match values.get(2) {
        Some(mode) => rounding(mode.text()?)?,
        None if digits == 0 => half_up,
        None => f64::round,
    };
    if digits == 0 {
        return Ok(Value::Float(whole(number) + 0.0));
    }
    Ok(Value::Float(round_to(number, digits, whole)))
}

fn round_to(number: f64, digits: i64, whole: fn(f64) -> f64) -> f64 {
    // Far from a tie and from a whole number, the error of a product cannot change the result.
    let unit = 10f64.powi(digits as i32);
    let doubled = 2.0 * number * unit;
    if (1..=15).contains(&digits) && doubled.abs() < 1e9 && (doubled - doubled.round()).abs() > 1e-5 {
        return whole(doubled / 2.0) / unit;
    }
    // Shifting the decimal form rounds 1.005 as it is written, and not as it is stored.
    let shifted =
        |number: f64, by: i64| format!("{number}e{by}").parse().ok().filter(|it: &f64| it.is_finite());
    shifted(number, digits).and_then(|it| shifted(whole(it), -digits)).unwrap_or(number)
}

fn round_all(arguments: &[ColumnarValue]) -> Option<ArrayRef> {
    let [numbers, ColumnarValue::Scalar(ScalarValue::Int64(Some(digits @ 1..=15)))] = arguments else {
        return None;
    };
    kernels::of_floats(&numbers.to_array(1).ok()?, |it| round_to(it, *digits, f64::round))
}

/// A function that draws a new value for each row.
fn random(binder: &mut Binder, call: &Call, ty: Type, draw: fn(usize) -> ArrayRef) -> Result<Typed> {
    check_count(call, 0, 0)?;
    binder.saw_volatile = true;
    let volatile = vec![Typed { is_volatile: true, ..Typed::null() }];
    Typed::computed(&call.name.text, volatile, (ty.clone(), ty.arrow()), move |_, rows| Ok(draw(rows)))
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("abs", &[NUMBER], |types| types[0].clone(), abs).with_kernel(|numbers| {
        match numbers.as_primitive_opt::<Int64Type>() {
            Some(whole) => {
                Some(Arc::new(whole.try_unary::<_, Int64Type, ()>(|it| it.checked_abs().ok_or(())).ok()?))
            }
            None => numbers.data_type().is_floating().then(|| kernels::of_floats(numbers, f64::abs))?,
        }
    }),
    Function::new(
        "sign",
        &[NUMBER],
        |_| Type::Int,
        |it| Ok(Value::Int(it[0].number()?.partial_cmp(&0.0).map_or(0, |order| order as i64))),
    ),
    Function::with_optional("round", &[NUMBER, Kinds::INT, Kinds::TEXT], 2, float, round)
        .with_general_kernel(round_all)
        .shaped(Shape::RISING),
    Function::new("isNaN", &[NUMBER], |_| Type::Bool, |it| Ok(Value::Bool(it[0].number()?.is_nan()))),
    Function::new("atan2", &[NUMBER, NUMBER], float, |it| {
        Ok(Value::Float(it[0].number()?.atan2(it[1].number()?)))
    }),
    Function::new("pi", &[], float, |_| Ok(Value::Float(std::f64::consts::PI))),
    Function::new("e", &[], float, |_| Ok(Value::Float(std::f64::consts::E))),
    Function::custom("rand", |binder, call| {
        random(binder, call, Type::Float, |rows| {
            Arc::new(Float64Array::from_iter_values((0..rows).map(|_| rand::random())))
        })
    }),
    Function::custom("randomUUID", |binder, call| {
        random(binder, call, Type::Text, |rows| {
            Arc::new(StringArray::from_iter_values((0..rows).map(|_| uuid::Uuid::new_v4().to_string())))
        })
    }),
    of_float!("ceil", f64::ceil),
    of_float!("floor", f64::floor),
    of_float!("sqrt", f64::sqrt),
    of_float!("exp", f64::exp).shaped(Shape::RISING),
    of_float!("log", f64::ln),
    of_float!("log10", f64::log10),
    of_float!("sin", f64::sin),
    of_float!("cos", f64::cos),
    of_float!("tan", f64::tan),
    of_float!("cot", |it: f64| it.tan().recip()),
    of_float!("haversin", |it: f64| (1.0 - it.cos()) / 2.0),
    of_float!("sinh", f64::sinh),
    of_float!("cosh", f64::cosh),
    of_float!("tanh", f64::tanh),
    of_float!("asin", f64::asin),
    of_float!("acos", f64::acos),
    of_float!("atan", f64::atan),
    of_float!("degrees", f64::to_degrees),
    of_float!("radians", f64::to_radians),
];
