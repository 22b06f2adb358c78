//! Casts that refuse to lose anything.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit};
use datafusion::common::exec_err;
use datafusion::error::Result;

pub fn is_nanoseconds(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Timestamp(TimeUnit::Nanosecond, _)
            | DataType::Duration(TimeUnit::Nanosecond)
            | DataType::Time64(TimeUnit::Nanosecond)
    )
}

/// Arrow's cast, but an overflow or dropped nanoseconds are errors.
pub fn exact_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array.slice(0, array.len()));
    }
    // Arrow's own casts are lightly optimised, and these two are under every computation.
    if let (Some(floats), DataType::Float64) = (array.as_primitive_opt::<Float32Type>(), to) {
        return Ok(Arc::new(floats.unary::<_, Float64Type>(f64::from)));
    }
    if let (Some(integers), DataType::Int64) = (array.as_primitive_opt::<Int32Type>(), to) {
        return Ok(Arc::new(integers.unary::<_, Int64Type>(i64::from)));
    }
    let strictly = |to| cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() });
    if is_nanoseconds(array.data_type()) && !is_nanoseconds(to) {
        let counts = strictly(&DataType::Int64)?;
        if counts.as_primitive::<Int64Type>().iter().flatten().any(|it| it % 1000 != 0) {
            return exec_err!(
                "times are computed in microseconds, and this one has nanoseconds; round the column first"
            );
        }
    }
    Ok(strictly(to)?)
}
