//! Casts that refuse to lose anything.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use datafusion::common::exec_err;
use datafusion::error::Result;

fn is_nanoseconds(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Duration(TimeUnit::Nanosecond)
    )
}

/// Arrow's cast, but an overflow or dropped nanoseconds are errors.
pub fn exact_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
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
