//! On a media graph, a number that meets a media time or a duration means seconds.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use mmkg_fusion::as_call;

use super::{Binder, Typed};
use crate::error::Result;
use crate::expressions::{Property, whole_microseconds};
use crate::syntax::{Arithmetic, Span};
use crate::value::time::{SECOND, seconds};
use crate::value::{Kinds, Type, Value};

const MEDIA_TIMES: [&str; 2] = ["start_time", "end_time"];
const TIMED: Kinds = Kinds::LOCAL_DATETIME.or(Kinds::DURATION);

/// Rounded as a stored time is. What is out of range lies beyond every time.
fn micros(seconds: f64) -> Option<i64> {
    (!seconds.is_nan()).then(|| (seconds * SECOND as f64).round() as i64)
}

/// The type that each of two operands must be read as, if any. No operator is a comparison.
fn readings(operator: Option<Arithmetic>, kinds: [Kinds; 2]) -> [Option<Type>; 2] {
    use Arithmetic::{Add, Divide, Multiply, Subtract};
    use Type::{Duration, Float, LocalDateTime};
    let family = |kinds: Kinds| match kinds {
        Kinds::LOCAL_DATETIME => LocalDateTime,
        Kinds::DURATION => Duration,
        _ if Kinds::NUMBER.covers(kinds) => Float,
        _ => Type::Any,
    };
    match (operator, kinds.map(family)) {
        (_, [Type::Any, _] | [_, Type::Any] | [Float, Float]) => [None, None],
        (None, [LocalDateTime, Float | Duration]) => [None, Some(LocalDateTime)],
        (None | Some(Subtract), [Float | Duration, LocalDateTime]) => [Some(LocalDateTime), None],
        (None | Some(Add | Subtract), [_, Float]) => [None, Some(Duration)],
        (None | Some(Add | Subtract), [Float, _]) => [Some(Duration), None],
        (None | Some(Add | Subtract), _)
        | (Some(Multiply | Divide), [Duration, Float])
        | (Some(Multiply), [Float, Duration]) => [None, None],
        (_, families) => families.map(|family| (family != Float).then_some(Float)),
    }
}

/// A number, a media time or a duration as another of those. A float counts seconds.
fn recast(value: &Value, to: &Type) -> Value {
    let micros = match value {
        Value::LocalDateTime(micros) | Value::Duration(micros) => Some(*micros),
        other => other.number().ok().and_then(micros),
    };
    micros.map_or(Value::Null, |micros| match to {
        Type::LocalDateTime => Value::LocalDateTime(micros),
        Type::Duration => Value::Duration(micros),
        _ => Value::Float(seconds(micros)),
    })
}

/// [`Binder::meet`] for values whose types were not known, on a graph that `is_media`.
pub(super) fn met(is_media: bool, operator: Option<Arithmetic>, values: [&Value; 2]) -> [Cow<'_, Value>; 2] {
    let types = if is_media { readings(operator, values.map(Value::kind)) } else { [None, None] };
    [0, 1].map(|side| {
        types[side].as_ref().map_or(Cow::Borrowed(values[side]), |to| Cow::Owned(recast(values[side], to)))
    })
}

impl Typed {
    /// As [`recast`].
    pub(super) fn recast(self, to: &Type) -> Result<Self> {
        let arrow = to.arrow();
        Self::of_arrays("seconds", vec![self], to.clone(), move |arrays| {
            let micros: Int64Array = match arrays[0].data_type().is_temporal() {
                true => whole_microseconds(&arrays[0])?,
                false => {
                    cast(&arrays[0], &DataType::Float64)?.as_primitive::<Float64Type>().unary_opt(micros)
                }
            };
            Ok(if arrow.is_floating() {
                Arc::new(micros.unary::<_, Float64Type>(seconds))
            } else {
                cast(&micros, &arrow)?
            })
        })
    }
}

impl Binder<'_> {
    pub(super) fn is_media(&self) -> bool {
        self.context.catalog.schema.is_media
    }

    /// Whether a value is a duration or a media time, and no other stored time.
    pub(super) fn counts_seconds(&self, value: &Typed) -> bool {
        let is_media_time = |(property, _): (&Property, _)| {
            property
                .columns
                .iter()
                .all(|(table, at)| MEDIA_TIMES.contains(&table.data.fields()[*at].name().as_str()))
        };
        self.is_media()
            && (value.ty == Type::Duration
                || value.ty == Type::LocalDateTime && as_call(&value.expr).is_none_or(is_media_time))
    }

    /// The two operands of an operator, or of a comparison, in the types that it takes.
    pub(super) fn meet(
        &self,
        operator: Option<Arithmetic>,
        left: Typed,
        right: Typed,
    ) -> Result<(Typed, Typed)> {
        let is_apt = |it: &Typed| self.counts_seconds(it) || Kinds::NUMBER.covers(it.ty.kinds());
        let is_length = |it: &Typed| operator.is_none() && it.ty == Type::Duration && it.is_constant();
        let types = match readings(operator, [&left, &right].map(|it| it.ty.kinds())) {
            _ if !is_apt(&left) || !is_apt(&right) => [None, None],
            // The number stays as it is, for a join to recognise.
            [Some(Type::Duration), None] if is_length(&right) => [None, Some(Type::Float)],
            [None, Some(Type::Duration)] if is_length(&left) => [Some(Type::Float), None],
            types => types,
        };
        let read = |value: Typed, to: &Option<Type>| to.iter().try_fold(value, Typed::recast);
        Ok((read(left, &types[0])?, read(right, &types[1])?))
    }

    /// Alternatives, as of a CASE, with their numbers in the type of a time among them.
    pub(super) fn meet_all(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        let Some(ty) = values.iter().find(|it| self.counts_seconds(it)).map(|it| it.ty.clone()) else {
            return Ok(values);
        };
        values
            .into_iter()
            .map(|it| if Kinds::NUMBER.covers(it.ty.kinds()) { it.recast(&ty) } else { Ok(it) })
            .collect()
    }

    /// An argument as seconds, if it is a time and the function `takes` floats but no such time.
    pub(super) fn seconds_where_due(&self, value: Typed, takes: Kinds, span: Span) -> Result<Typed> {
        match value.ty {
            _ if !self.is_media() || !takes.admits(Kinds::FLOAT) || takes.covers(TIMED) => Ok(value),
            Type::Any => self.strict("seconds", vec![value], Type::Any, span, move |values| {
                let is_due = TIMED.covers(values[0].kind()) && !takes.admits(values[0].kind());
                Ok(if is_due { recast(values[0], &Type::Float) } else { values[0].clone() })
            }),
            _ if self.counts_seconds(&value) && !takes.admits(value.ty.kinds()) => value.recast(&Type::Float),
            _ => Ok(value),
        }
    }
}
