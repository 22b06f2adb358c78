//! Between Arrow arrays and [`Value`]s.

use std::sync::Arc;

use crate::guard::array_bytes;
use crate::value::exact_cast;
use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use itertools::Itertools;

use super::{Decimal, Kinds, Type, Value, time};
use crate::error::{Error, Result, refuse};

fn primitives<T: ArrowPrimitiveType>(array: &dyn Array, value: impl Fn(T::Native) -> Value) -> Vec<Value> {
    array.as_primitive::<T>().iter().map(|it| it.map_or(Value::Null, &value)).collect()
}

/// The values of an array that holds `ty` in any Arrow type.
pub fn decode(array: &dyn Array, ty: &Type) -> Result<Vec<Value>> {
    let to = |data_type: &DataType| exact_cast(array, data_type);
    let or_null = Option::unwrap_or_default;
    Ok(match (ty, array.data_type()) {
        (Type::Null, _) => vec![Value::Null; array.len()],
        (_, DataType::Dictionary(_, values)) => decode(&to(values)?, ty)?,
        (Type::Opaque(data_type), _) => {
            refuse!("Cypher cannot compute with values of Arrow type {data_type}")
        }
        (Type::Bool, _) => array.as_boolean().iter().map(Value::from).collect(),
        (Type::Int, _) => primitives::<Int64Type>(&to(&ty.arrow())?, Value::Int),
        (Type::Float, _) => primitives::<Float64Type>(&to(&ty.arrow())?, Value::Float),
        (Type::Decimal(scale), _) => {
            primitives::<Decimal128Type>(&to(&ty.arrow())?, |it| Value::Decimal(Decimal::stored(it, *scale)))
        }
        (Type::Date, _) => primitives::<Date32Type>(&to(&ty.arrow())?, Value::Date),
        (Type::Duration, _) => primitives::<DurationMicrosecondType>(&to(&ty.arrow())?, Value::Duration),
        (Type::LocalTime, _) => primitives::<Time64MicrosecondType>(&to(&ty.arrow())?, Value::LocalTime),
        (Type::LocalDateTime | Type::DateTime { .. }, _) => {
            let value = if *ty == Type::LocalDateTime { Value::LocalDateTime } else { Value::DateTime };
            primitives::<TimestampMicrosecondType>(&to(&Type::LocalDateTime.arrow())?, value)
        }
        (Type::Node(_), _) => primitives::<UInt64Type>(array, Value::Node),
        (Type::Edge(_), _) => primitives::<UInt64Type>(array, Value::Edge),
        (Type::Text, _) => to(&DataType::LargeUtf8)?
            .as_string::<i64>()
            .iter()
            .map(|it| or_null(it.map(|it| Value::Text(it.into()))))
            .collect(),
        (Type::Bytes | Type::BinaryId, _) => to(&DataType::LargeBinary)?
            .as_binary::<i64>()
            .iter()
            .map(|it| or_null(it.map(|it| Value::Bytes(it.into()))))
            .collect(),
        (
            Type::List(item),
            DataType::List(field) | DataType::LargeList(field) | DataType::FixedSizeList(field, _),
        ) => decode_lists(to(&DataType::LargeList(field.clone()))?.as_list(), item)?,
        (Type::Map(fields), DataType::Struct(_)) => decode_structs(array.as_struct(), fields)?,
        _ => {
            let read = |bytes| rmp_serde::from_slice(bytes).map_err(Error::internal);
            array.as_binary::<i64>().iter().map(|it| it.map_or(Ok(Value::Null), read)).try_collect()?
        }
    })
}

/// Roughly the bytes that [`decode`] takes for an array.
pub fn decoded_bytes(array: &dyn Array) -> usize {
    let items =
        |values: &ArrayRef, first: usize, last: usize| decoded_bytes(&values.slice(first, last - first));
    array.len() * size_of::<Value>()
        + match array.data_type() {
            DataType::List(_) => {
                let (values, offsets) = (array.as_list::<i32>().values(), array.as_list::<i32>().offsets());
                items(values, offsets[0] as usize, offsets[array.len()] as usize)
            }
            DataType::FixedSizeList(..) => decoded_bytes(array.as_fixed_size_list().values()),
            DataType::Struct(_) => array.as_struct().columns().iter().map(|it| decoded_bytes(it)).sum(),
            plain if plain.is_primitive() => 0,
            _ => array_bytes(array),
        }
}

fn decode_lists(lists: &LargeListArray, item: &Type) -> Result<Vec<Value>> {
    let (first, last) = (lists.offsets()[0] as usize, lists.offsets()[lists.len()] as usize);
    let mut items = decode(&lists.values().slice(first, last - first), item)?.into_iter();
    let list = |row| {
        let list = items.by_ref().take(lists.value_length(row) as usize).collect();
        if lists.is_null(row) { Value::Null } else { Value::List(list) }
    };
    Ok((0..lists.len()).map(list).collect())
}

fn decode_structs(structs: &StructArray, fields: &[(String, Type)]) -> Result<Vec<Value>> {
    let mut maps = vec![vec![]; structs.len()];
    for ((key, ty), column) in fields.iter().zip(structs.columns()) {
        maps.iter_mut().zip(decode(column, ty)?).for_each(|(map, value)| map.push((key.clone(), value)));
    }
    Ok(maps
        .into_iter()
        .enumerate()
        .map(|(row, map)| if structs.is_null(row) { Value::Null } else { Value::Map(map) })
        .collect())
}

/// Values of type `ty`, as an array of [`Type::arrow`].
pub fn encode(values: &[&Value], ty: &Type) -> Result<ArrayRef> {
    if let Some(stray) = values.iter().find(|value| !ty.kinds().admits(value.kind())) {
        return Err(stray.unexpected(ty.kinds()));
    }
    if Kinds::INSTANT.covers(ty.kinds()) {
        values.iter().try_for_each(|value| time::check_range(value))?;
    }
    macro_rules! collect {
        ($array:ty, $pattern:pat => $native:expr) => {
            values
                .iter()
                .map(|value| if let $pattern = value { Some($native) } else { None })
                .collect::<$array>()
        };
    }
    Ok(match ty {
        Type::Null | Type::Bool => Arc::new(collect!(BooleanArray, Value::Bool(it) => *it)),
        Type::Int => Arc::new(collect!(Int64Array, Value::Int(it) => *it)),
        Type::Float => Arc::new(collect!(Float64Array, Value::Float(it) => *it)),
        Type::Text => {
            fits_offsets(values.iter().map(|value| value.text().map_or(0, str::len)).sum())?;
            Arc::new(collect!(StringArray, Value::Text(it) => it))
        }
        Type::Bytes => Arc::new(collect!(LargeBinaryArray, Value::Bytes(it) => it)),
        Type::BinaryId => exact_cast(&encode(values, &Type::Bytes)?, &ty.arrow())?,
        Type::Decimal(scale) => {
            let digits = values.iter().map(|value| value.exact().map(|it| it.digits_at(*scale)).transpose());
            Arc::new(digits.collect::<Result<Decimal128Array>>()?.with_data_type(ty.arrow()))
        }
        Type::Date => Arc::new(collect!(Date32Array, Value::Date(it) => *it)),
        Type::LocalDateTime => Arc::new(collect!(TimestampMicrosecondArray, Value::LocalDateTime(it) => *it)),
        Type::DateTime { .. } => {
            Arc::new(collect!(TimestampMicrosecondArray, Value::DateTime(it) => *it).with_timezone("UTC"))
        }
        Type::Duration => Arc::new(collect!(DurationMicrosecondArray, Value::Duration(it) => *it)),
        Type::LocalTime => Arc::new(collect!(Time64MicrosecondArray, Value::LocalTime(it) => *it)),
        Type::Node(_) | Type::Edge(_) => {
            Arc::new(collect!(UInt64Array, Value::Node(it) | Value::Edge(it) => *it))
        }
        Type::List(item) => {
            let lists =
                values.iter().map(|value| if let Value::List(items) = value { Some(items) } else { None });
            let items = encode(&lists.clone().flatten().flatten().collect::<Vec<_>>(), item)?;
            list_of(items, lists.map(|list| list.map(Vec::len)))?
        }
        Type::Period | Type::Map(_) | Type::Path { .. } | Type::Any => {
            let write = |value| rmp_serde::to_vec(value).map_err(Error::internal);
            Arc::new(
                values
                    .iter()
                    .map(|value| (!value.is_null()).then(|| write(value)).transpose())
                    .collect::<Result<LargeBinaryArray>>()?,
            )
        }
        Type::Opaque(data_type) => new_null_array(data_type, values.len()),
    })
}

/// Cuts `items` into lists of the given lengths. `None` is a null list.
pub fn list_of(items: ArrayRef, lengths: impl Iterator<Item = Option<usize>>) -> Result<ArrayRef> {
    fits_offsets(items.len())?;
    let (lengths, valid): (Vec<_>, Vec<_>) =
        lengths.map(|length| (length.unwrap_or(0), length.is_some())).unzip();
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths(lengths),
        items,
        Some(NullBuffer::from(valid)),
    )?))
}

fn fits_offsets(length: usize) -> Result<()> {
    i32::try_from(length)
        .map(drop)
        .map_err(|_| Error::limit("a batch of computed text or lists is larger than 2 GiB"))
}
