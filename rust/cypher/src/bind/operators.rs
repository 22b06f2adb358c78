//! Comparison, arithmetic, text tests and IN.

use std::sync::Arc;

use crate::expressions::{Closure, Compare, InList, Shape, Slope};
use crate::guard::Guard;
use crate::value::Comparison;
use arrow::array::{ArrayRef, AsArray, BooleanArray, Datum, Scalar};
use arrow::compute::kernels::comparison as like;
use arrow::compute::{cast, concat, is_not_null, not};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{self as df, ColumnarValue};
use parking_lot::Mutex;
use regex::Regex;

use super::seconds::met;
use super::{Binder, Origin, Typed, kernels};
use crate::error::{Error, Result};
use crate::syntax::{Arithmetic, Expr, Span, TextTest};
use crate::value::{Kinds, Type, Value, calculate, result_type, time};

/// Within each of these, Arrow's kernels compare as Cypher does.
const FAMILIES: [Kinds; 7] = [
    Kinds::INT.or(Kinds::FLOAT),
    Kinds::TEXT,
    Kinds::BOOL,
    Kinds::BYTES,
    Kinds::INSTANT,
    Kinds::DURATION,
    Kinds::LOCAL_TIME,
];

/// The times that text can stand for.
const SPELLED_TIMES: Kinds = Kinds::INSTANT.or(Kinds::LOCAL_TIME);

/// Rows that a text test takes between checks of the guard, when each has its own pattern to compile.
const PATTERN_ROWS: usize = 256;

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
    left.kinds() == right.kinds()
        && matches!(left, Type::Int | Type::Text | Type::BinaryId | Type::Node(_) | Type::Edge(_))
}

/// The refusal of a test on stored values that their types keep from ever holding.
fn never_equal(left: &Type, right: &Type) -> Error {
    if let Some((left, right)) = left.clashing_entries(right) {
        return never_equal(left, right);
    }
    let kinds = left.kinds().or(right.kinds());
    let remedy = match () {
        () if kinds.admits(Kinds::PERIOD) => {
            "; months have no fixed length, so add them to a time and compare that"
        }
        () if kinds.admits(Kinds::LOCAL_TIME) => {
            "; write a time of day as '09:30:00', or take one with localtime(x)"
        }
        () if kinds.admits(Kinds::INSTANT) && kinds.admits(Kinds::NUMBER.or(Kinds::DURATION)) => {
            "; write a time as text, such as '1970-01-01T00:00:25' for 25 seconds after the epoch"
        }
        () if kinds.admits(Kinds::DURATION) => "; write a length of time as duration({seconds: 5})",
        () if kinds.admits(Kinds::TEXT) && kinds.admits(Kinds::NUMBER) => {
            "; convert one, as with toInteger or toString"
        }
        () => "",
    };
    match (left, right) {
        (Type::List(left), Type::List(right)) => never_equal(left, right),
        _ => Error::new(format!("cannot compare {} with {}{remedy}", left.kinds(), right.kinds())),
    }
}

/// Whether each side holds `float32` values that the other's floats must be rounded to meet.
fn narrow_sides(left: &Typed, right: &Typed) -> [bool; 2] {
    [left, right].map(|side| side.origin == Origin::Float32)
}

/// Text as a time that can be compared with one of `kinds`.
fn read_time(text: &Value, kinds: Kinds) -> Result<Value> {
    match kinds {
        Kinds::LOCAL_TIME => time::to_time_of_day(text).map(Value::LocalTime),
        _ => time::to_instant(text).map(Value::LocalDateTime),
    }
}

fn compare_values(comparison: Comparison, narrow: [bool; 2], left: &Value, right: &Value) -> Option<bool> {
    match narrow {
        [true, false] => left.compare(comparison, &right.narrowed_to(left)),
        [false, true] => left.narrowed_to(right).compare(comparison, right),
        _ => left.compare(comparison, right),
    }
}

/// How arithmetic on floats follows its operands.
fn shape_of(operator: Arithmetic, left: &Typed, right: &Typed) -> Shape {
    use Slope::{Either, Falls, Rises};
    let is_positive = |operand: &Typed| match operand.expr.as_literal() {
        Some(ScalarValue::Float64(Some(number))) => *number > 0.0,
        Some(ScalarValue::Int64(Some(number))) => *number > 0,
        _ => false,
    };
    let of_floats =
        matches!((&left.ty, &right.ty), (Type::Float, Type::Float | Type::Int) | (Type::Int, Type::Float));
    Shape::Monotone(match operator {
        _ if !of_floats => return Shape::Opaque,
        Arithmetic::Add => &[Rises, Rises],
        Arithmetic::Subtract => &[Rises, Falls],
        Arithmetic::Multiply if is_positive(left) || is_positive(right) => &[Rises, Rises],
        Arithmetic::Multiply => &[Either, Either],
        Arithmetic::Divide if is_positive(right) => &[Rises],
        Arithmetic::Divide => &[Either],
        Arithmetic::Remainder | Arithmetic::Power => return Shape::Opaque,
    })
}

impl Binder<'_> {
    pub(crate) fn compare(
        &self,
        comparison: Comparison,
        left: Typed,
        right: Typed,
        span: Span,
    ) -> Result<Typed> {
        let (left, right) = self.to_match_each_other(left, right, span)?;
        // openCypher makes this false, which for stored values would silently match nothing.
        let is_strict = |side: &Typed| side.origin != Origin::Query || Kinds::TIME.covers(side.ty.kinds());
        if !left.ty.may_equal(&right.ty) && (is_strict(&left) || is_strict(&right)) {
            return Err(never_equal(&left.ty, &right.ty).at(span));
        }
        let (kinds, narrow) = (left.ty.kinds().or(right.ty.kinds()), narrow_sides(&left, &right));
        if kinds == Kinds::PERIOD && !matches!(comparison, Comparison::Equal | Comparison::NotEqual) {
            return Err(never_equal(&left.ty, &right.ty).at(span));
        }
        let alike = left.ty != Type::Null
            && right.ty != Type::Null
            && FAMILIES.iter().any(|family| family.covers(kinds));
        let keys = are_keys(&left.ty, &right.ty);
        let is_plain_number = |it: &Typed| it.arrow.is_integer() || it.arrow.is_floating();
        let keyed = keys
            || kinds == Kinds::BOOL
            || (is_plain_number(&left) && is_plain_number(&right) && narrow[0] == narrow[1])
            || (left.arrow.is_temporal() && right.arrow.is_temporal())
            || Kinds::BYTES.covers(kinds) && !left.reads_payload && !right.reads_payload;
        if alike || (keys && matches!(comparison, Comparison::Equal | Comparison::NotEqual)) {
            return left.binary(right, |left, right| Compare::call(comparison, keyed, narrow, left, right));
        }
        let is_media = self.is_media();
        self.of_values(comparison.symbol(), vec![left, right], Type::Bool, span, move |values| {
            let [left, right] = met(is_media, None, [values[0], values[1]]);
            Ok(compare_values(comparison, narrow, &left, &right).into())
        })
    }

    pub(super) fn to_match_each_other(
        &self,
        left: Typed,
        right: Typed,
        span: Span,
    ) -> Result<(Typed, Typed)> {
        let (left, right) = self.meet(None, left, right)?;
        Ok((self.to_match(left.clone(), &right, span)?, self.to_match(right, &left, span)?))
    }

    /// Text that is compared with a time is read as one, as in lance-graph. A float that is compared
    /// with a `float16` is rounded to one.
    fn to_match(&self, value: Typed, other: &Typed, span: Span) -> Result<Typed> {
        match value.ty {
            Type::Float | Type::Any | Type::List(_) if other.arrow == DataType::Float16 => {
                let ty = value.ty.clone();
                self.strict("to_float16", vec![value], ty, span, |it| Ok(it[0].halved()))
            }
            Type::Text if SPELLED_TIMES.covers(other.ty.kinds()) => {
                let value = Typed { may_fail: value.may_fail || self.is_unplanned(&value), ..value };
                let (kinds, ty) = (
                    other.ty.kinds(),
                    if other.ty == Type::LocalTime { Type::LocalTime } else { Type::LocalDateTime },
                );
                self.strict("to_time", vec![value], ty, span, move |it| read_time(it[0], kinds))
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
        let ((left, right), is_media) = (self.meet(Some(operator), left, right)?, self.is_media());
        let ty = result_type(operator, &left.ty, &right.ty)?;
        let is_division = matches!(operator, Arithmetic::Divide | Arithmetic::Remainder) && ty != Type::Float;
        let may_fail = [(&left, false), (&right, is_division)].into_iter().any(|(operand, may_be_zero)| {
            (may_be_zero || operand.ty == Type::Any) && self.is_unplanned(operand)
        });
        let kernel = kernels::arithmetic(operator, &left.ty, &right.ty, &ty);
        let shape = shape_of(operator, &left, &right);
        let result =
            self.vectorised(operator.symbol(), vec![left, right], ty, span, kernel, move |values| {
                let [left, right] = met(is_media, Some(operator), [values[0], values[1]]);
                calculate(operator, &left, &right)
            })?;
        Ok(Typed { may_fail: result.may_fail || may_fail, ..result.shaped(shape) })
    }

    pub(super) fn negate(&mut self, operand: &Expr) -> Result<Typed> {
        let value = self.expression(operand)?.expect(Kinds::NUMBER.or(Kinds::LENGTH), "`-`", operand.span)?;
        self.arithmetic(Arithmetic::Multiply, value, Typed::literal(&Value::Int(-1))?, operand.span)
    }

    pub(super) fn contains(&self, value: Typed, list: Typed, span: Span) -> Result<Typed> {
        let (list, item) = (list.clone().expect(Kinds::LIST, "IN", span)?, list.ty.item());
        let list = self.to_match(list, &value, span)?;
        if are_keys(&value.ty, &item) {
            let list = self.coerce(list, &Type::list(item), span)?;
            return value.binary(list, InList::call);
        }
        let (ty, kinds, narrow) = (value.ty.clone(), value.ty.kinds(), narrow_sides(&value, &list));
        let (reads_times, is_media) = (SPELLED_TIMES.covers(ty.kinds()), self.is_media());
        let reads_seconds = self.counts_seconds(&value);
        let is_strict = value.origin.max(list.origin) != Origin::Query || Kinds::TIME.covers(ty.kinds());
        let fits = move |ty: &Type, item: &Type| {
            ty.may_equal(item)
                || (reads_times && *item == Type::Text)
                || (reads_seconds && Kinds::NUMBER.covers(item.kinds()))
        };
        if is_strict && !fits(&ty, &item) {
            return Err(never_equal(&ty, &item).at(span));
        }
        // The types of a mixed list are known only from its values.
        let list = match is_strict && item == Type::Any && list.is_constant() {
            true => self.strict("comparable", vec![list.clone()], list.ty, span, move |values| {
                let types: Vec<_> =
                    values[0].list()?.iter().filter(|it| !it.is_null()).map(Type::of).collect();
                match types.first().filter(|_| !types.iter().any(|item| fits(&ty, item))) {
                    Some(item) => Err(never_equal(&ty, item)),
                    None => Ok(values[0].clone()),
                }
            })?,
            false => list,
        };
        self.of_values("in", vec![value, list], Type::Bool, span, move |values| {
            if values[1].is_null() {
                return Ok(Value::Null);
            }
            let mut verdict = Some(false);
            for item in values[1].list()? {
                let equal = match item {
                    Value::Text(_) if reads_times => values[0].equals(&read_time(item, kinds)?),
                    _ => {
                        let [value, item] = met(is_media, None, [values[0], item]);
                        compare_values(Comparison::Equal, narrow, &value, &item)
                    }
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

    /// A test on anything but text is null, or refused where it could hold of no stored value.
    pub(super) fn text_test(&self, test: TextTest, left: Typed, right: Typed, span: Span) -> Result<Typed> {
        let is_strict = left.origin.max(right.origin) != Origin::Query;
        let text = |value: Typed| match value.ty {
            Type::Text => Ok(value),
            ref other if is_strict && !other.may_equal(&Type::Text) => {
                Err(never_equal(other, &Type::Text).at(span))
            }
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
        let guard = self.context.run.guard.clone();
        Typed::computed(&name, arguments, (Type::Bool, DataType::Boolean), move |arguments, rows| {
            let wide = |array: ArrayRef| cast(&array, &DataType::LargeUtf8);
            let (texts, patterns) = (wide(arguments[0].to_array(1)?)?, wide(arguments[1].to_array(1)?)?);
            if patterns.len() == 1 {
                return Ok(Arc::new(kernel(&texts, &Scalar::new(patterns))?));
            }
            let mut parts = vec![];
            for first in (0..rows).step_by(PATTERN_ROWS) {
                guard.check()?;
                let part = |array: &ArrayRef| array.slice(first, PATTERN_ROWS.min(rows - first));
                parts.push(match texts.len() {
                    1 => kernel(&Scalar::new(&texts), &part(&patterns)),
                    _ => kernel(&part(&texts), &part(&patterns)),
                }?);
            }
            Ok(concat(&parts.iter().map(|part| part as _).collect::<Vec<_>>())?)
        })
    }
}

/// `=~`, which remembers the last pattern that it compiled.
fn whole_match() -> impl Fn(&[&Value]) -> Result<Value> + Send + Sync {
    let last: Mutex<Option<Arc<(String, Regex)>>> = Mutex::default();
    move |values| {
        let (text, pattern) = (values[0].text()?, values[1].text()?);
        let known = last.lock().clone().filter(|it| it.0 == pattern);
        let compiled = match known {
            Some(same) => same,
            None => {
                Guard::check_current()?;
                let regex = Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")));
                let regex = regex.map_err(|error| {
                    let cause = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                    Error::new(format!("bad regular expression: {cause}"))
                })?;
                last.lock().insert(Arc::new((pattern.into(), regex))).clone()
            }
        };
        Ok(Value::Bool(compiled.1.is_match(text)))
    }
}
