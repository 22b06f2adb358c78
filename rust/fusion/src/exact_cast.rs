//! Casts that refuse to lose anything.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Int64Type, TimeUnit};
use datafusion::common::exec_err;
use datafusion::error::Result;

/// Any two decimals of this many digits stay apart as floats.
const FLOAT_DIGITS: usize = 15;

fn is_nanoseconds(data_type: &DataType) -> bool {
    matches!(
        data_type,
        DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Duration(TimeUnit::Nanosecond)
    )
}

/// Arrow's cast, but an overflow, dropped nanoseconds or dropped decimal digits are errors.
pub fn exact_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let strictly = |to| cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() });
    match array.data_type() {
        from if is_nanoseconds(from) && !is_nanoseconds(to) => {
            let counts = strictly(&DataType::Int64)?;
            if counts.as_primitive::<Int64Type>().iter().flatten().any(|it| it % 1000 != 0) {
                return exec_err!(
                    "times are computed in microseconds, and this one has nanoseconds; round the column first"
                );
            }
        }
        DataType::Decimal128(precision, _) | DataType::Decimal256(precision, _)
            if to.is_floating() && *precision as usize > FLOAT_DIGITS =>
        {
            let digits =
                |text: &str| text.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
            if let Some(long) = strictly(&DataType::Utf8)?
                .as_string::<i32>()
                .iter()
                .flatten()
                .find(|it| digits(it) > FLOAT_DIGITS)
            {
                return exec_err!(
                    "decimals are computed as floats, and {long} has more digits than a float holds"
                );
            }
        }
        _ => {}
    }
    Ok(strictly(to)?)
}
