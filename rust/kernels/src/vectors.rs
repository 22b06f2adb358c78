//! Any Arrow list of numbers, read as `f32` vectors.

use crate::Result;
use arrow::array::{Array, ArrayRef, AsArray, Float32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::error::ArrowError;

enum Layout {
    Fixed(usize),
    Offsets(Vec<usize>),
}

/// The rows of an array, each as a slice of `f32`.
pub struct Vectors {
    values: Float32Array,
    layout: Layout,
    nulls: Option<NullBuffer>,
    len: usize,
}

impl Vectors {
    /// Whether arrays of this type can be read as vectors.
    pub fn accepts(data_type: &DataType) -> bool {
        match data_type {
            DataType::FixedSizeList(item, _) | DataType::List(item) | DataType::LargeList(item) => {
                item.data_type().is_numeric() || item.data_type().is_null()
            }
            other => other.is_null(),
        }
    }

    /// Converts the numbers, unless they are `f32` already.
    pub fn new(array: &dyn Array) -> Result<Self> {
        let floats = |values: &ArrayRef| -> Result<Float32Array> {
            Ok(match values.as_primitive_opt::<Float64Type>() {
                // Arrow's own casts are lightly optimised, and every query vector takes this one.
                Some(doubles) => doubles.unary(|value| value as f32),
                None => cast(values, &DataType::Float32)?.as_primitive::<Float32Type>().clone(),
            })
        };
        let (values, layout) = match array.data_type() {
            other if !Self::accepts(other) => {
                return Err(ArrowError::InvalidArgumentError(format!("expected a vector, but got {other}")));
            }
            DataType::FixedSizeList(_, size) => {
                (floats(array.as_fixed_size_list().values())?, Layout::Fixed(*size as usize))
            }
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                (
                    floats(list.values())?,
                    Layout::Offsets(list.offsets().iter().map(|&at| at as usize).collect()),
                )
            }
            DataType::LargeList(_) => {
                let list = array.as_list::<i64>();
                (
                    floats(list.values())?,
                    Layout::Offsets(list.offsets().iter().map(|&at| at as usize).collect()),
                )
            }
            _ => (Float32Array::new_null(0), Layout::Fixed(0)),
        };
        Ok(Self { values, layout, nulls: array.logical_nulls(), len: array.len() })
    }

    /// The number of rows.
    pub fn count(&self) -> usize {
        self.len
    }

    /// The vector at a row, or `None` if it or any of its numbers is null.
    #[inline]
    pub fn get(&self, row: usize) -> Option<&[f32]> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        let (start, end) = match &self.layout {
            Layout::Fixed(size) => (row * size, (row + 1) * size),
            Layout::Offsets(offsets) => (offsets[row], offsets[row + 1]),
        };
        let gaps = self.values.nulls().filter(|nulls| nulls.null_count() > 0);
        let whole = gaps.is_none_or(|nulls| nulls.slice(start, end - start).null_count() == 0);
        whole.then(|| &self.values.values()[start..end])
    }
}
