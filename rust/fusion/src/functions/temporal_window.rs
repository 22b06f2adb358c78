//! `temporal_window(value, seconds)` and `temporal_window(value, before, after)`: what `value` is in
//! each of the other rows of the same table and asset that lie near this one in time.
//!
//! A scalar function cannot see other rows, so `window_joins` turns the call into a join.

use std::any::Any;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use datafusion::common::{exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};
use itertools::Itertools;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct TemporalWindow(Signature);

impl TemporalWindow {
    pub fn new() -> Self {
        Self(Signature::variadic_any(Volatility::Stable))
    }
}

impl ScalarUDFImpl for TemporalWindow {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        "temporal_window"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let is_reach =
            |it: &DataType| it.is_numeric() || matches!(it, DataType::Duration(_) | DataType::Null);
        match types {
            [value, reaches @ ..] if matches!(reaches.len(), 1 | 2) && reaches.iter().all(is_reach) => {
                Ok(DataType::new_list(value.clone(), true))
            }
            _ => plan_err!(
                "temporal_window takes a value and then seconds, or seconds before and after, but got ({})",
                types.iter().format(", ")
            ),
        }
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        exec_err!("temporal_window gives rows, so it must stand alone in UNWIND or unnest()")
    }
}

/// Whether one row lies in another's window. Its arguments are the start and end of the window's own
/// row, those of the other row, whether the two are different rows, and the reach before and after.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct InWindow(Signature);

impl InWindow {
    pub fn new() -> Self {
        Self(Signature::any(7, Volatility::Immutable))
    }
}

impl ScalarUDFImpl for InWindow {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        "in_window"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays: Vec<_> = call.args.iter().map(|it| it.to_array(call.number_rows)).try_collect()?;
        let times: Vec<_> = [0, 1, 2, 3, 5, 6].iter().map(|&at| microseconds(&arrays[at])).try_collect()?;
        for (reach, given) in times[4..].iter().zip(&arrays[5..]) {
            if reach.null_count() > given.logical_null_count() || reach.iter().flatten().any(|it| it < 0) {
                return exec_err!("temporal_window needs a finite number of seconds, zero or more");
            }
        }
        let holds = |row: usize| {
            let time = |column: usize| times[column].is_valid(row).then(|| times[column].value(row));
            let ((start, end), (other_start, other_end)) = (span(time(0), time(1))?, span(time(2), time(3))?);
            Some(match other_start < start {
                true => other_end >= start.saturating_sub(time(4)?),
                false => arrays[4].as_boolean().value(row) && other_start <= end.saturating_add(time(5)?),
            })
        };
        Ok(ColumnarValue::Array(Arc::new((0..call.number_rows).map(holds).collect::<BooleanArray>())))
    }
}

/// A row's start and end. With no end after its start it is an instant, and with no start it has no time.
#[inline]
pub fn span(start: Option<i64>, end: Option<i64>) -> Option<(i64, i64)> {
    start.map(|start| (start, end.unwrap_or(start).max(start)))
}

/// Timestamps, durations or numbers of seconds, as microseconds.
pub fn microseconds(times: &ArrayRef) -> Result<Int64Array> {
    let exact = match times.data_type() {
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 | DataType::Null => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        DataType::Duration(_) => DataType::Duration(TimeUnit::Microsecond),
        number if number.is_numeric() => {
            let seconds = cast(times, &DataType::Float64)?;
            let to_micros = |seconds: f64| seconds.is_finite().then(|| (seconds * 1e6).round() as i64);
            return Ok(seconds.as_primitive::<Float64Type>().unary_opt(to_micros));
        }
        other => {
            return exec_err!(
                "start_time and end_time must be timestamps, durations or seconds, not {other}"
            );
        }
    };
    Ok(cast(&cast(times, &exact)?, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}
