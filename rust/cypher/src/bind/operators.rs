//! Comparison, arithmetic, text tests and IN.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Datum, Scalar};
use arrow::compute::kernels::comparison as like;
use arrow::compute::{cast, is_not_null, not};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{self as df, ColumnarValue};
use mmkg_fusion::functions::{Closure, Compare, Comparison, InList};
use parking_lot::Mutex;
use regex::Regex;

use super::{Binder, Typed};
use crate::error::{Error, Result, refuse};
use crate::syntax::{Arithmetic, Expr, Span, TextTest};
use crate::value::{Kinds, Type, Value, calculate, result_type, time};

/// Within each of these, Arrow's kernels compare as Cypher does.
const FAMILIES: [Kinds; 6] =
    [Kinds::NUMBER, Kinds::TEXT, Kinds::BOOL, Kinds::BYTES, Kinds::INSTANT, Kinds::DURATION];

impl Typed {
    pub fn negated(self) -> Result<Self> {
        Self::of_arrays("not", vec![self], Type::Bool, |arrays| Ok(Arc::new(not(arrays[0].as_boolean())?)))
    }

    pub fn present(self) -> Result<Self> {
        let value = self.payload_size().unwrap_or(self);
        Self::of_arrays("is_not_null", vec![value], Type::Bool, |arrays| {
            Ok(Arc::new(is_not_null(&arrays[0])?))
        })
    }

    /// The length of a stored payload, which its location gives without a read.
    pub fn payload_size(&self) -> Option<Self> {
        let (property, element) =
            self.as_payload().map(|(property, element)| (property.clone(), element.clone()))?;
        let sizes = move |arguments: &[ColumnarValue], rows| {
            Ok(property.payload_sizes(arguments[0].to_array(rows)?.as_primitive())?.into())
        };
        let expr =
            Closure::call("payload_size", vec![element], DataType::Int64, df::Volatility::Stable, sizes);
        Some(Self { expr, ty: Type::Int, arrow: DataType::Int64, ..self.clone() })
    }

    fn binary(self, other: Self, build: impl FnOnce(df::Expr, df::Expr) -> df::Expr) -> Result<Self> {
        Self::derived(vec![self, other], Type::Bool, DataType::Boolean, |mut both, _| {
            let right = both.swap_remove(1);
            build(both.swap_remove(0), right)
        })
    }
}

/// Whether both are integers, both text, or both the same kind of element.
fn are_keys(left: &Type, right: &Type) -> bool {
    left.kinds() == right.kinds() && matches!(left, Type::Int | Type::Text | Type::Node(_) | Type::Edge(_))
}

impl Binder<'_> {
    pub(super) fn compare(
        &self,
        comparison: Comparison,
        left: Typed,
        right: Typed,
        span: Span,
    ) -> Result<Typed> {
        let (left, right) =
            (self.to_match(left.clone(), &right.ty, span)?, self.to_match(right, &left.ty, span)?);
        let kinds = left.ty.kinds().or(right.ty.kinds());
        let alike = left.ty != Type::Null
            && right.ty != Type::Null
            && FAMILIES.iter().any(|family| family.covers(kinds));
        let keys = are_keys(&left.ty, &right.ty);
        let is_plain_number = |it: &Typed| it.arrow.is_integer() || it.arrow.is_floating();
        let keyed = keys
            || (is_plain_number(&left) && is_plain_number(&right))
            || (left.arrow.is_temporal() && left.arrow == right.arrow);
        if alike || (keys && matches!(comparison, Comparison::Equal | Comparison::NotEqual)) {
            return left.binary(right, |left, right| Compare::call(comparison, keyed && alike, left, right));
        }
        self.of_values(comparison.symbol(), vec![left, right], Type::Bool, span, move |values| {
            Ok(values[0].compare(comparison, values[1]).into())
        })
    }

    /// Text that is compared with a time is read as one, as in lance-graph. A number never can be,
    /// and saying so beats matching nothing.
    fn to_match(&self, value: Typed, other: &Type, span: Span) -> Result<Typed> {
        let is_instant = Kinds::INSTANT.covers(other.kinds());
        match value.ty {
            Type::Text if is_instant => {
                self.strict("to_time", vec![value], Type::LocalDateTime, span, |it| {
                    time::to_instant(it[0]).map(Value::LocalDateTime)
                })
            }
            Type::Int | Type::Float | Type::Duration if is_instant => {
                refuse!(
                    "cannot compare a time with {}; use its .epochSeconds, or localdatetime({{epochSeconds: 5}})",
                    value.ty.kinds()
                )
            }
            Type::Int | Type::Float if *other == Type::Duration => {
                refuse!(
                    "cannot compare a duration with a number; use its .seconds, or duration({{seconds: 5}})"
                )
            }
            _ => Ok(value),
        }
    }

    pub(super) fn arithmetic(
        &self,
        operator: Arithmetic,
        left: Typed,
        right: Typed,
        span: Span,
    ) -> Result<Typed> {
        let ty = result_type(operator, &left.ty, &right.ty)?;
        self.of_values(operator.symbol(), vec![left, right], ty, span, move |values| {
            calculate(operator, values[0], values[1])
        })
    }

    pub(super) fn negate(&mut self, operand: &Expr) -> Result<Typed> {
        let value =
            self.expression(operand)?.expect(Kinds::NUMBER.or(Kinds::DURATION), "`-`", operand.span)?;
        self.arithmetic(Arithmetic::Multiply, value, Typed::literal(&Value::Int(-1))?, operand.span)
    }

    pub(super) fn contains(&self, value: Typed, list: Typed, span: Span) -> Result<Typed> {
        let (list, item) = (list.clone().expect(Kinds::LIST, "IN", span)?, list.ty.item());
        if are_keys(&value.ty, &item) {
            let list = self.coerce(list, &Type::list(item), span)?;
            return value.binary(list, InList::call);
        }
        let reads_times = Kinds::INSTANT.covers(value.ty.kinds());
        self.of_values("in", vec![value, list], Type::Bool, span, move |values| {
            if values[1].is_null() {
                return Ok(Value::Null);
            }
            let mut verdict = Some(false);
            for item in values[1].list()? {
                let equal = match item {
                    Value::Text(_) if reads_times => {
                        values[0].equals(&Value::LocalDateTime(time::to_instant(item)?))
                    }
                    _ => values[0].equals(item),
                };
                match equal {
                    Some(true) => return Ok(Value::Bool(true)),
                    Some(false) => {}
                    None => verdict = None,
                }
            }
            Ok(verdict.into())
        })
    }

    /// A test on anything but text is null.
    pub(super) fn text_test(&self, test: TextTest, left: Typed, right: Typed, span: Span) -> Result<Typed> {
        let text = |value: Typed| match value.ty {
            Type::Text => Ok(value),
            _ => self.of_values("text", vec![value], Type::Text, span, |it| {
                Ok(if it[0].text().is_ok() { it[0].clone() } else { Value::Null })
            }),
        };
        let (arguments, name) = (vec![text(left)?, text(right)?], format!("{test:?}"));
        let kernel: fn(&dyn Datum, &dyn Datum) -> Result<BooleanArray, _> = match test {
            TextTest::StartsWith => like::starts_with,
            TextTest::EndsWith => like::ends_with,
            TextTest::Contains => like::contains,
            TextTest::Like => like::like,
            TextTest::ILike => like::ilike,
            TextTest::Matches => return self.strict(&name, arguments, Type::Bool, span, whole_match()),
        };
        Typed::computed(&name, arguments, (Type::Bool, DataType::Boolean), move |arguments, rows| {
            let wide = |array: ArrayRef| cast(&array, &DataType::LargeUtf8);
            let (texts, patterns) = (wide(arguments[0].to_array(rows)?)?, wide(arguments[1].to_array(1)?)?);
            Ok(Arc::new(if patterns.len() == rows {
                kernel(&texts, &patterns)
            } else {
                kernel(&texts, &Scalar::new(patterns))
            }?))
        })
    }
}

/// `=~`, which remembers the last pattern that it compiled.
fn whole_match() -> impl Fn(&[&Value]) -> Result<Value> + Send + Sync {
    let last: Mutex<Option<(String, Regex)>> = Mutex::default();
    move |values| {
        let (text, pattern) = (values[0].text()?, values[1].text()?);
        let mut last = last.lock();
        let (_, regex) = match last.take().filter(|it| it.0 == pattern) {
            Some(same) => last.insert(same),
            None => {
                let compiled = Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")));
                let cause = |error: regex::Error| {
                    error.to_string().lines().last().unwrap_or_default().replace("error: ", "")
                };
                last.insert((
                    pattern.into(),
                    compiled
                        .map_err(|error| Error::new(format!("bad regular expression: {}", cause(error))))?,
                ))
            }
        };
        Ok(Value::Bool(regex.is_match(text)))
    }
}
