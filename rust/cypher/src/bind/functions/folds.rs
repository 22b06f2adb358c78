//! Aggregates of known types, on DataFusion's accumulators.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::{binary, cast};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};

use crate::bind::kernels::as_integers;
use crate::bind::{Binder, Typed};
use crate::error::{Error, Result};
use crate::expressions::{Accumulator, Shape};
use crate::syntax::Span;
use crate::value::Type;

/// Integers are added up in 128 bits, so that only a result can overflow.
const WIDE: DataType = DataType::Decimal128(38, 0);

/// The arguments of an aggregate.
pub(crate) struct Operands {
    pub values: Vec<Typed>,
    /// How many rows each row stands for.
    pub weight: Typed,
    pub span: Span,
}

type Finish = dyn FnOnce(&Binder, Vec<Typed>) -> Result<Typed>;

/// An aggregate, as values to accumulate and a function of what they come to.
pub(crate) struct Fold {
    pub inputs: Vec<(Accumulator, Typed)>,
    pub finish: Box<Finish>,
    /// Whether it stays right when a row stands for several.
    pub takes_weights: bool,
}

/// A fold whose result is a function of the accumulated arrays.
fn fold(
    inputs: Vec<(Accumulator, Typed)>,
    returns: Type,
    span: Span,
    finish: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<Option<Fold>> {
    let finish = move |_: &Binder, accumulated| {
        Typed::of_arrays("result", accumulated, returns, move |arrays| {
            finish(arrays).map_err(|error| error.at(span))
        })
    };
    Ok(Some(Fold { inputs, finish: Box::new(finish), takes_weights: true }))
}

/// The weight of each row that has a value. Only its presence is read, even of a payload.
fn counted(operands: &Operands) -> Result<(Accumulator, Typed)> {
    let arguments = vec![operands.values[0].clone().present()?, operands.weight.clone()];
    let counted = Typed::computed("counted", arguments, (Type::Int, WIDE), |arguments, rows| {
        let (present, weights) = (arguments[0].to_array(1)?, arguments[1].to_array(rows)?);
        let nulls = match present.as_boolean() {
            present if present.false_count() == 0 => None,
            present if present.len() == rows => Some(NullBuffer::new(present.values().clone())),
            _ => Some(NullBuffer::new_null(rows)),
        };
        let weights = weights.as_primitive::<Int64Type>().values().iter().map(|&weight| i128::from(weight));
        Ok(Arc::new(Decimal128Array::new(weights.collect::<Vec<_>>().into(), nulls).with_data_type(WIDE)))
    })?;
    Ok((Accumulator::Sum, counted))
}

/// Each value times its row's weight, if it is an integer, a duration or a float.
fn weighted(binder: &Binder, operands: &Operands) -> Result<Option<(Accumulator, Typed)>> {
    let value = &operands.values[0];
    let arrow = match value.ty {
        Type::Int | Type::Duration => WIDE,
        Type::Float => DataType::Float64,
        _ => return Ok(None),
    };
    let arguments = vec![binder.coerce(value.clone(), &value.ty, operands.span)?, operands.weight.clone()];
    let weighted = Typed::computed("weighted", arguments, (value.ty.clone(), arrow), |arguments, rows| {
        let (values, weights) = (arguments[0].to_array(rows)?, arguments[1].to_array(rows)?);
        let weights = weights.as_primitive::<Int64Type>();
        if weights.values().contains(&i64::MAX) {
            return Err(overflow());
        }
        Ok(match values.as_primitive_opt::<Float64Type>() {
            Some(floats) => {
                Arc::new(binary::<_, _, _, Float64Type>(floats, weights, |it, weight| it * weight as f64)?)
            }
            None => {
                let times = |value: i64, weight: i64| i128::from(value) * i128::from(weight);
                Arc::new(
                    binary::<_, _, _, Decimal128Type>(&as_integers(&values)?, weights, times)?
                        .with_data_type(WIDE),
                )
            }
        })
    })?;
    Ok(Some((Accumulator::Sum, weighted)))
}

fn overflow() -> Error {
    Error::new("the total does not fit in a 64-bit integer")
}

/// Totals as 64-bit integers, of which the greatest is `most`. That of no values is zero.
fn narrowed(totals: &ArrayRef, most: i64) -> Result<Int64Array> {
    let narrow = |total: Option<i128>| i64::try_from(total.unwrap_or(0)).ok().filter(|&total| total <= most);
    let totals: Option<Vec<_>> = totals.as_primitive::<Decimal128Type>().iter().map(narrow).collect();
    totals.map(Int64Array::from).ok_or_else(overflow)
}

pub(super) fn count(_: &Binder, operands: &Operands) -> Result<Option<Fold>> {
    // A weight of `i64::MAX` stands for any more than that.
    fold(vec![counted(operands)?], Type::Int, operands.span, |totals| {
        Ok(Arc::new(narrowed(&totals[0], i64::MAX - 1)?))
    })
}

pub(super) fn sum(binder: &Binder, operands: &Operands) -> Result<Option<Fold>> {
    let Some(input) = weighted(binder, operands)? else { return Ok(None) };
    let ty = operands.values[0].ty.clone();
    fold(vec![input], ty.clone(), operands.span, move |totals| {
        match totals[0].as_primitive_opt::<Float64Type>() {
            Some(floats) => {
                Ok(Arc::new(Float64Array::from_iter_values(floats.iter().map(Option::unwrap_or_default))))
            }
            None => Ok(cast(&narrowed(&totals[0], i64::MAX)?, &ty.arrow())?),
        }
    })
}

pub(super) fn mean(binder: &Binder, operands: &Operands) -> Result<Option<Fold>> {
    let Some(input) = weighted(binder, operands)? else { return Ok(None) };
    let ty = if operands.values[0].ty == Type::Duration { Type::Duration } else { Type::Float };
    fold(vec![input, counted(operands)?], ty.clone(), operands.span, move |totals| {
        let counts = totals[1].as_primitive::<Decimal128Type>();
        Ok(match (totals[0].as_primitive_opt::<Decimal128Type>(), &ty) {
            (Some(sums), Type::Duration) => cast(
                &binary::<_, _, _, Int64Type>(sums, counts, |sum, count| (sum / count.max(1)) as i64)?,
                &ty.arrow(),
            )?,
            (Some(sums), _) => Arc::new(binary::<_, _, _, Float64Type>(sums, counts, |sum, count| {
                sum as f64 / count as f64
            })?),
            (None, _) => {
                let sums = totals[0].as_primitive::<Float64Type>();
                Arc::new(binary::<_, _, _, Float64Type>(sums, counts, |sum, count| sum / count as f64)?)
            }
        })
    })
}

pub(super) fn extreme(
    binder: &Binder,
    operands: &Operands,
    accumulator: Accumulator,
) -> Result<Option<Fold>> {
    let (value, span) = (operands.values[0].clone(), operands.span);
    match value.ty.clone() {
        // DataFusion's own order of floats mishandles NaN and the infinities, so they go as integers.
        Type::Float => {
            let flipped = |bits: i64| if bits < 0 { bits ^ i64::MAX } else { bits };
            let in_order = Typed::of_arrays(
                "ordered",
                vec![binder.as_key(binder.coerce(value, &Type::Float, span)?, span)?],
                Type::Int,
                move |floats| {
                    Ok(Arc::new(
                        floats[0]
                            .as_primitive::<Float64Type>()
                            .unary::<_, Int64Type>(|it| flipped(it.to_bits() as i64)),
                    ))
                },
            )?;
            let restore = move |bits: &[ArrayRef]| {
                let float = |bits| f64::from_bits(flipped(bits) as u64);
                Ok(Arc::new(bits[0].as_primitive::<Int64Type>().unary::<_, Float64Type>(float)) as ArrayRef)
            };
            let finish = Box::new(move |_: &Binder, best| {
                Ok(Typed::of_arrays("result", best, Type::Float, restore)?.shaped(Shape::KeepsOrder))
            });
            let inputs = vec![(accumulator, in_order.shaped(Shape::KeepsOrder))];
            Ok(Some(Fold { inputs, finish, takes_weights: true }))
        }
        ty @ (Type::Int
        | Type::Text
        | Type::Date
        | Type::LocalDateTime
        | Type::DateTime { .. }
        | Type::Duration) => {
            fold(vec![(accumulator, binder.coerce(value, &ty, span)?)], ty, span, |best| Ok(best[0].clone()))
        }
        _ => Ok(None),
    }
}

pub(super) fn collect(binder: &Binder, operands: &Operands) -> Result<Option<Fold>> {
    let value = binder.coerce(operands.values[0].clone(), &operands.values[0].ty, operands.span)?;
    let finish = Box::new(|_: &Binder, mut lists: Vec<Typed>| Ok(lists.swap_remove(0)));
    Ok(Some(Fold { inputs: vec![(Accumulator::Collect(None), value)], finish, takes_weights: false }))
}
