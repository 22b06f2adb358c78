//! Functions of whole arrays, for the types that Arrow's kernels compute as Cypher does.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Datum, Int64Array, LargeBinaryArray, ListBuilder, Scalar, StringArray,
    StringBuilder,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::kernels::{length, numeric};
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::logical_expr::ColumnarValue;

use crate::guard::{Guard, array_bytes};
use crate::value::{Arithmetic, Kinds, Type, Value, exact_cast, time};

/// Gives `None` for a batch that it cannot compute, as on an overflow.
pub(crate) type Kernel = Box<dyn Fn(&[ColumnarValue]) -> Option<ArrayRef> + Send + Sync>;

/// A kernel of one argument.
pub(crate) fn unary(compute: impl Fn(&ArrayRef) -> Option<ArrayRef> + Send + Sync + 'static) -> Kernel {
    Box::new(move |arguments| compute(&arguments[0].to_array(1).ok()?))
}

fn is_clocked(ty: &Type) -> bool {
    matches!(ty, Type::LocalDateTime | Type::DateTime { .. } | Type::Duration)
}

/// Integers as they are, and times and durations as microseconds.
pub(crate) fn as_integers(array: &ArrayRef) -> datafusion::error::Result<Int64Array> {
    let exact = match array.data_type() {
        DataType::Duration(_) => exact_cast(array, &Type::Duration.arrow())?,
        time if time.is_temporal() => exact_cast(array, &Type::LocalDateTime.arrow())?,
        _ => array.clone(),
    };
    Ok(exact_cast(&exact, &DataType::Int64)?.as_primitive().clone())
}

pub(crate) fn arithmetic(operator: Arithmetic, left: &Type, right: &Type, result: &Type) -> Option<Kernel> {
    let is_plain = |ty: &Type| matches!(ty, Type::Int | Type::Float);
    let of_times = is_clocked(left) && is_clocked(right);
    let compute = match operator {
        Arithmetic::Divide if of_times => return None,
        _ if !(of_times || is_plain(left) && is_plain(right)) => return None,
        Arithmetic::Add => numeric::add,
        Arithmetic::Subtract => numeric::sub,
        Arithmetic::Multiply => numeric::mul,
        Arithmetic::Divide => numeric::div,
        Arithmetic::Remainder => numeric::rem,
        Arithmetic::Power => return None,
    };
    let result = result.clone();
    Some(Box::new(move |arguments| {
        let operand = |value: &ColumnarValue| -> Option<Box<dyn Datum>> {
            let array = value.to_array(1).ok()?;
            let array = match result {
                Type::Float => exact_cast(&array, &DataType::Float64).ok()?,
                _ => Arc::new(as_integers(&array).ok()?),
            };
            Some(if let ColumnarValue::Scalar(_) = value {
                Box::new(Scalar::new(array))
            } else {
                Box::new(array)
            })
        };
        let computed = compute(operand(&arguments[0])?.as_ref(), operand(&arguments[1])?.as_ref()).ok()?;
        if Kinds::INSTANT.covers(result.kinds()) {
            let micros = computed.as_primitive::<Int64Type>();
            let mut extremes = [min(micros), max(micros)].into_iter().flatten();
            extremes.try_for_each(|micros| time::check_range(&Value::DateTime(micros))).ok()?;
        }
        exact_cast(&computed, &result.arrow()).ok()
    }))
}

pub(crate) fn time_field(of: &Type, field: time::Field) -> Option<Kernel> {
    let compute = move |times: &ArrayRef| -> Option<ArrayRef> {
        let micros = as_integers(times).ok()?;
        Some(Arc::new(micros.try_unary::<_, Int64Type, ()>(|micros| field.of(micros).ok_or(())).ok()?))
    };
    is_clocked(of).then(|| unary(compute))
}

/// A function of one number that gives a float.
pub(crate) fn of_floats(numbers: &ArrayRef, compute: impl Fn(f64) -> f64) -> Option<ArrayRef> {
    let is_plain = numbers.data_type().is_integer() || numbers.data_type().is_floating();
    let floats = exact_cast(is_plain.then_some(numbers)?, &DataType::Float64).ok()?;
    Some(Arc::new(floats.as_primitive::<Float64Type>().unary::<_, Float64Type>(compute)))
}

/// Floats without their fractions, if all fit in an integer.
pub(crate) fn truncated(numbers: &ArrayRef) -> Option<ArrayRef> {
    let floats = cast(numbers.data_type().is_floating().then_some(numbers)?, &DataType::Float64).ok()?;
    let whole = |float: f64| if float.abs() < 9e18 { Ok(float as i64) } else { Err(()) };
    Some(Arc::new(floats.as_primitive::<Float64Type>().try_unary::<_, Int64Type, ()>(whole).ok()?))
}

pub(crate) fn trimmed(texts: &ArrayRef) -> Option<ArrayRef> {
    Some(Arc::new(
        texts.as_string_opt::<i32>()?.iter().map(|text| text.map(str::trim)).collect::<StringArray>(),
    ))
}

/// Texts in parts, at one separator.
pub(crate) fn split(arguments: &[ColumnarValue]) -> Option<ArrayRef> {
    let [ColumnarValue::Array(texts), ColumnarValue::Scalar(separator)] = arguments else { return None };
    let separator = separator.try_as_str().flatten().filter(|it| !it.is_empty())?;
    // Each part takes an offset, so parts can be four times their text.
    Guard::admit_current(5 * array_bytes(texts)).ok()?;
    let mut lists = ListBuilder::new(StringBuilder::new());
    lists.extend(texts.as_string_opt::<i32>()?.iter().map(|text| Some(text?.split(separator).map(Some))));
    Some(Arc::new(lists.finish()))
}

/// The sort keys of lists of floats or of texts, as when rows are grouped by a vector or by labels.
pub(crate) fn list_keys(lists: &ArrayRef) -> Option<ArrayRef> {
    let lists = lists.as_list_opt::<i32>().filter(|it| it.null_count() + it.values().null_count() == 0)?;
    let (floats, texts) =
        (lists.values().as_primitive_opt::<Float64Type>(), lists.values().as_string_opt::<i32>());
    let [start, end] = Value::List(vec![]).sort_key().try_into().ok()?;
    let bytes = 3 * array_bytes(lists);
    Guard::admit_current(bytes + array_bytes(lists)).ok()?;
    let (mut keys, mut lengths) = (Vec::with_capacity(bytes), vec![]);
    for ends in lists.offsets().windows(2) {
        let before = keys.len();
        keys.push(start);
        let items = ends[0] as usize..ends[1] as usize;
        match floats {
            Some(floats) => Value::write_float_keys(&floats.values()[items], &mut keys),
            None => {
                for at in items {
                    Value::Text(texts?.value(at).into()).write_key(&mut keys);
                }
            }
        }
        keys.push(end);
        lengths.push(keys.len() - before);
    }
    cast(&LargeBinaryArray::new(OffsetBuffer::from_lengths(lengths), keys.into(), None), &Type::Bytes.arrow())
        .ok()
}

/// The offsets and bytes of some texts, if all are ASCII.
fn ascii(texts: &ArrayRef) -> Option<(OffsetBuffer<i32>, &[u8])> {
    fn of<O: arrow::array::OffsetSizeTrait>(
        texts: &arrow::array::GenericStringArray<O>,
    ) -> Option<(OffsetBuffer<i32>, &[u8])> {
        let (first, last) = (texts.value_offsets()[0], texts.value_offsets()[texts.len()]);
        let bytes = &texts.value_data()[first.as_usize()..last.as_usize()];
        let offsets = texts.value_offsets().iter().map(|&offset| (offset - first).as_usize() as i32);
        (bytes.is_ascii() && i32::try_from(bytes.len()).is_ok())
            .then(|| (OffsetBuffer::new(offsets.collect()), bytes))
    }
    texts.as_string_opt::<i32>().map_or_else(|| of(texts.as_string_opt::<i64>()?), of)
}

/// Changes the case of texts.
pub(crate) fn recased(texts: &ArrayRef, recase: fn(&[u8]) -> Vec<u8>) -> Option<ArrayRef> {
    let (offsets, bytes) = ascii(texts)?;
    Some(Arc::new(StringArray::try_new(offsets, recase(bytes).into(), texts.nulls().cloned()).ok()?))
}

/// The characters of texts, or the items of lists.
pub(crate) fn size(values: &ArrayRef) -> Option<ArrayRef> {
    let is_list = matches!(
        values.data_type(),
        DataType::List(_) | DataType::LargeList(_) | DataType::FixedSizeList(..)
    );
    (is_list || ascii(values).is_some())
        .then(|| cast(&length::length(values).ok()?, &DataType::Int64).ok())?
}
