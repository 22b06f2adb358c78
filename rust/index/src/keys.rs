//! The values that can name a row, whatever Arrow type holds them.

use arrow::array::*;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, TimeUnit};
use arrow::error::ArrowError;

use crate::Result;
use crate::text_keys::TextKeys;

/// A value that can name a row. Whole numbers, and times, are equal whatever their Arrow type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key<'a> {
    /// A whole number, or a time in nanoseconds.
    Whole(i128),
    /// The bits of a float that is not whole.
    Fraction(u64),
    /// Text.
    Text(&'a str),
    /// A binary id.
    Bytes(&'a [u8]),
}

/// An array read as [`Key`]s.
#[derive(Debug)]
pub struct Keys(Encoding);

#[derive(Debug)]
enum Encoding {
    Signed(Int64Array),
    Unsigned(UInt64Array),
    /// Times or durations, and the nanoseconds in their unit.
    Time(Int64Array, i64),
    Float(Float64Array),
    Text(StringArray),
    LargeText(LargeStringArray),
    Bytes(LargeBinaryArray),
    Stored(Box<TextKeys>),
}

impl Keys {
    /// Fails for a type that cannot hold ids.
    pub fn new(array: &dyn Array) -> Result<Self> {
        Encoding::new(array).map(Self)
    }

    pub(crate) fn from_stored(keys: TextKeys) -> Self {
        Self(Encoding::Stored(Box::new(keys)))
    }

    #[inline]
    pub(crate) fn as_stored(&self) -> Option<&TextKeys> {
        if let Encoding::Stored(keys) = &self.0 { Some(keys) } else { None }
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.0.array().map(Array::len).or(self.as_stored().map(TextKeys::count)).unwrap_or(0)
    }

    /// The key at a row, or `None` for a null or a NaN.
    #[inline]
    pub fn get(&self, row: usize) -> Option<Key<'_>> {
        self.0.get(row)
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.0.array().and_then(|array| array.to_data().get_slice_memory_size().ok()).unwrap_or(0)
    }
}

impl Encoding {
    fn new(array: &dyn Array) -> Result<Self> {
        let to = |data_type| cast(array, &data_type);
        Ok(match array.data_type() {
            DataType::UInt64 => Self::Unsigned(array.as_primitive().clone()),
            DataType::Utf8 => Self::Text(array.as_string().clone()),
            DataType::LargeUtf8 | DataType::Utf8View => {
                Self::LargeText(to(DataType::LargeUtf8)?.as_string().clone())
            }
            DataType::Binary | DataType::LargeBinary | DataType::FixedSizeBinary(_) => {
                Self::Bytes(to(DataType::LargeBinary)?.as_binary().clone())
            }
            DataType::Dictionary(_, values) => return Self::new(&to(values.as_ref().clone())?),
            float if float.is_floating() => Self::Float(to(DataType::Float64)?.as_primitive().clone()),
            DataType::Null | DataType::Boolean | DataType::Decimal128(_, 0) => {
                Self::Signed(whole_numbers(array)?)
            }
            whole if whole.is_integer() => Self::Signed(whole_numbers(array)?),
            DataType::Date32 => Self::Time(whole_numbers(array)?, 86_400 * nanoseconds(TimeUnit::Second)),
            DataType::Date64 => Self::Time(whole_numbers(array)?, nanoseconds(TimeUnit::Millisecond)),
            DataType::Time32(unit) => Self::Time(whole_numbers(&to(DataType::Int32)?)?, nanoseconds(*unit)),
            DataType::Timestamp(unit, _) | DataType::Duration(unit) | DataType::Time64(unit) => {
                Self::Time(whole_numbers(array)?, nanoseconds(*unit))
            }
            other => {
                return Err(ArrowError::InvalidArgumentError(format!(
                    "a column of type {other} cannot hold ids"
                )));
            }
        })
    }

    fn array(&self) -> Option<&dyn Array> {
        Some(match self {
            Self::Signed(array) | Self::Time(array, _) => array,
            Self::Unsigned(array) => array,
            Self::Float(array) => array,
            Self::Text(array) => array,
            Self::LargeText(array) => array,
            Self::Bytes(array) => array,
            Self::Stored(_) => return None,
        })
    }

    #[inline]
    fn get(&self, at: usize) -> Option<Key<'_>> {
        match self {
            Self::Signed(array) => array.is_valid(at).then(|| Key::Whole(array.value(at).into())),
            Self::Unsigned(array) => array.is_valid(at).then(|| Key::Whole(array.value(at).into())),
            Self::Time(array, unit) => {
                array.is_valid(at).then(|| Key::Whole(i128::from(array.value(at)) * i128::from(*unit)))
            }
            Self::Text(array) => array.is_valid(at).then(|| Key::Text(array.value(at))),
            Self::LargeText(array) => array.is_valid(at).then(|| Key::Text(array.value(at))),
            Self::Bytes(array) => array.is_valid(at).then(|| Key::Bytes(array.value(at))),
            Self::Stored(keys) => keys.get(at),
            // pandas turns a column of whole ids into floats as soon as one is missing.
            Self::Float(array) => match array.value(at) {
                value if array.is_null(at) || value.is_nan() => None,
                value if value.fract() == 0.0 && value.abs() < 1e30 => Some(Key::Whole(value as i128)),
                value => Some(Key::Fraction(value.to_bits())),
            },
        }
    }
}

fn nanoseconds(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

fn whole_numbers(array: &dyn Array) -> Result<Int64Array> {
    Ok(cast_with_options(array, &DataType::Int64, &CastOptions { safe: false, ..Default::default() })?
        .as_primitive()
        .clone())
}
