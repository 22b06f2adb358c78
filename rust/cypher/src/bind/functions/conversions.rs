//! Conversions between types. Text that does not convert gives null.

use itertools::Itertools;

use super::{Function, only_argument};
use crate::bind::kernels;
use crate::error::{Result, refuse};
use crate::expressions::Shape;
use crate::value::{Kinds, Type, Value};

const SCALARS: Kinds = Kinds::NUMBER.or(Kinds::TEXT).or(Kinds::BOOL);

fn parse_float(text: &str) -> Option<f64> {
    // Rust also reads "inf" and "nan" in any case, which are words to Cypher.
    let is_word = text.ends_with(char::is_alphabetic) && !["NaN", "Infinity", "-Infinity"].contains(&text);
    text.parse().ok().filter(|_| !is_word)
}

fn truncated(float: f64) -> Result<Value> {
    match float {
        _ if float.is_nan() => Ok(Value::Null),
        _ if (i64::MIN as f64..i64::MAX as f64).contains(&float) => Ok(Value::Int(float as i64)),
        _ => refuse!("{float:e} does not fit in a 64-bit integer"),
    }
}

fn to_integer(values: &[&Value]) -> Result<Value> {
    match values[0] {
        Value::Int(_) => Ok(values[0].clone()),
        Value::Bool(truth) => Ok(Value::Int((*truth).into())),
        Value::Text(text) => text
            .trim()
            .parse()
            .map(Value::Int)
            .or_else(|_| parse_float(text.trim()).map_or(Ok(Value::Null), truncated)),
        Value::Decimal(decimal) => match decimal.truncated().try_into() {
            Ok(whole) => Ok(Value::Int(whole)),
            Err(_) => refuse!("{decimal} does not fit in a 64-bit integer"),
        },
        other => truncated(other.number()?),
    }
}

fn to_float(values: &[&Value]) -> Result<Value> {
    match values[0] {
        Value::Text(text) => Ok(parse_float(text.trim()).map_or(Value::Null, Value::Float)),
        Value::Decimal(decimal) => Ok(Value::Float(decimal.to_float())),
        other => other.number().map(Value::Float),
    }
}

fn to_boolean(values: &[&Value]) -> Result<Value> {
    match values[0] {
        Value::Bool(_) => Ok(values[0].clone()),
        Value::Int(whole) => Ok(Value::Bool(*whole != 0)),
        other => Ok(other.text()?.trim().to_lowercase().parse::<bool>().ok().into()),
    }
}

fn to_string(values: &[&Value]) -> Result<Value> {
    values[0].to_text().map(Value::Text)
}

/// The type of a value, as Neo4j writes it.
fn value_type(value: &Value) -> String {
    let name = match value {
        Value::Null => return "NULL".into(),
        Value::List(items) => {
            let has_nulls = items.iter().any(Value::is_null);
            let types = items.iter().filter(|item| !item.is_null()).map(value_type).unique().sorted();
            let types = types.map(|it| if has_nulls { it.trim_end_matches(" NOT NULL").into() } else { it });
            &format!(
                "LIST<{}>",
                types.pad_using(1, |_| if has_nulls { "NULL" } else { "NOTHING" }.into()).join(" | ")
            )
        }
        Value::Text(_) => "STRING",
        Value::Edge(_) => "RELATIONSHIP",
        Value::DateTime(_) => "ZONED DATETIME",
        Value::LocalTime(_) => "LOCAL TIME",
        Value::Period(_) => "DURATION",
        other => &other.kind().noun().to_uppercase(),
    };
    format!("{name} NOT NULL")
}

/// A conversion that gives null for what it does not take, and the same of each item of a list.
macro_rules! lenient {
    (one $name:literal, $ty:expr, $convert:expr) => {
        Function::new($name, &[Kinds::ANY], |_| $ty, |it| Ok($convert(it).unwrap_or_default()))
    };
    (each $name:literal, $ty:expr, $convert:expr) => {
        Function::new(
            $name,
            &[Kinds::LIST],
            |_| Type::list($ty),
            |it| {
                Ok(Value::List(
                    it[0].list()?.iter().map(|item| $convert(&[item]).unwrap_or_default()).collect(),
                ))
            },
        )
    };
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("toInteger", &[SCALARS], |_| Type::Int, to_integer).with_kernel(kernels::truncated),
    Function::new("toFloat", &[Kinds::NUMBER.or(Kinds::TEXT)], |_| Type::Float, to_float)
        .with_kernel(|numbers| kernels::of_floats(numbers, |float| float))
        .shaped(Shape::RISING),
    Function::new("toBoolean", &[Kinds::BOOL.or(Kinds::INT).or(Kinds::TEXT)], |_| Type::Bool, to_boolean),
    Function::new("toString", &[SCALARS.or(Kinds::TIME)], |_| Type::Text, to_string),
    Function::custom("valueType", |binder, call| {
        let value = only_argument(binder, call, Kinds::ANY)?;
        binder.of_values("valueType", vec![value], Type::Text, call.name.span, |it| {
            Ok(Value::Text(value_type(it[0])))
        })
    }),
    lenient!(one "toIntegerOrNull", Type::Int, to_integer),
    lenient!(one "toFloatOrNull", Type::Float, to_float),
    lenient!(one "toBooleanOrNull", Type::Bool, to_boolean),
    lenient!(one "toStringOrNull", Type::Text, to_string),
    lenient!(each "toIntegerList", Type::Int, to_integer),
    lenient!(each "toFloatList", Type::Float, to_float),
    lenient!(each "toBooleanList", Type::Bool, to_boolean),
    lenient!(each "toStringList", Type::Text, to_string),
];
