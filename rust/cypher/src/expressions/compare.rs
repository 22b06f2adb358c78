//! Comparison of plain values. Unlike SQL's here, NaN equals nothing and integers compare exactly
//! with floats.

use std::any::Any;
use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, Int64Array, PrimitiveArray, Scalar};
use arrow::compute::kernels::cmp;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float32Type, Float64Type, Int64Type, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use mmkg_fusion::one_value_or_all;
use mmkg_index::{Key, Keys};

use crate::value::{Comparison, compare_int_with_float, exact_cast, is_nanoseconds, narrowed};

/// Compares two integers or floats, texts, times, booleans, byte strings or elements.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Compare {
    pub comparison: Comparison,
    /// Whether equal values are also equal as index keys.
    pub keyed: bool,
    /// Whether each side was stored as `float32`.
    pub narrow: [bool; 2],
    signature: Signature,
}

impl Compare {
    /// `keyed` says that equal values of the two sides make equal index keys.
    pub fn call(comparison: Comparison, keyed: bool, narrow: [bool; 2], left: Expr, right: Expr) -> Expr {
        ScalarUDF::from(Self {
            comparison,
            keyed,
            narrow,
            signature: Signature::any(2, Volatility::Immutable),
        })
        .call(vec![left, right])
    }

    fn natively(&self, left: &dyn Datum, right: &dyn Datum) -> Result<BooleanArray> {
        Ok(match self.comparison {
            Comparison::Equal => cmp::eq(left, right),
            Comparison::NotEqual => cmp::neq(left, right),
            Comparison::Less => cmp::lt(left, right),
            Comparison::LessOrEqual => cmp::lt_eq(left, right),
            Comparison::Greater => cmp::gt(left, right),
            Comparison::GreaterOrEqual => cmp::gt_eq(left, right),
        }?)
    }

    /// Floats against one float, with the operator chosen outside the loop.
    fn against_float(&self, floats: &ArrayRef, other: f64) -> Result<BooleanArray> {
        let rounded = if self.narrow[0] { narrowed(other, 0.0) } else { other };
        if let Some(narrow) = floats.as_primitive_opt::<Float32Type>() {
            return Ok(self.against(narrow, |it| (it.into(), rounded)));
        }
        let pair = |float: f64| (float, if f64::from(float as f32) == float { rounded } else { other });
        Ok(self.against(exact_cast(floats, &DataType::Float64)?.as_primitive::<Float64Type>(), pair))
    }

    fn against<T: ArrowPrimitiveType>(
        &self,
        values: &PrimitiveArray<T>,
        pair: impl Fn(T::Native) -> (f64, f64),
    ) -> BooleanArray {
        fn by<V>(pair: impl Fn(V) -> (f64, f64), holds: impl Fn(&f64, &f64) -> bool) -> impl Fn(V) -> bool {
            move |value| {
                let (left, right) = pair(value);
                holds(&left, &right)
            }
        }
        match self.comparison {
            Comparison::Equal => BooleanArray::from_unary(values, by(pair, f64::eq)),
            Comparison::NotEqual => BooleanArray::from_unary(values, by(pair, f64::ne)),
            Comparison::Less => BooleanArray::from_unary(values, by(pair, f64::lt)),
            Comparison::LessOrEqual => BooleanArray::from_unary(values, by(pair, f64::le)),
            Comparison::Greater => BooleanArray::from_unary(values, by(pair, f64::gt)),
            Comparison::GreaterOrEqual => BooleanArray::from_unary(values, by(pair, f64::ge)),
        }
    }

    fn fractions(&self, left: &ArrayRef, right: &ArrayRef) -> Result<BooleanArray> {
        let is_int = |side: &ArrayRef| side.data_type() == &DataType::Int64;
        let floats =
            |side| exact_cast(side, &DataType::Float64).map(|it| it.as_primitive::<Float64Type>().clone());
        let holds = |order| self.comparison.holds(order);
        Ok(if is_int(left) {
            BooleanArray::from_binary(left.as_primitive::<Int64Type>(), &floats(right)?, |a, b| {
                holds(compare_int_with_float(a, b))
            })
        } else if is_int(right) {
            let order = |a, b| compare_int_with_float(b, a).map(Ordering::reverse);
            BooleanArray::from_binary(&floats(left)?, right.as_primitive::<Int64Type>(), |a, b| {
                holds(order(a, b))
            })
        } else {
            BooleanArray::from_binary(&floats(left)?, &floats(right)?, |a, b| {
                holds(match self.narrow {
                    [true, false] => a.partial_cmp(&narrowed(b, a)),
                    [false, true] => narrowed(a, b).partial_cmp(&b),
                    _ => a.partial_cmp(&b),
                })
            })
        })
    }
}

/// Times or durations in any unit as whole microseconds, which keeps their order.
pub fn whole_microseconds(array: &ArrayRef) -> Result<Int64Array> {
    if let DataType::Timestamp(TimeUnit::Microsecond, _) | DataType::Duration(TimeUnit::Microsecond) =
        array.data_type()
    {
        return Ok(array.to_data().into_builder().data_type(DataType::Int64).build()?.into());
    }
    let times = Keys::new(array)?;
    let microseconds = |row| match times.get(row) {
        Some(Key::Whole(nanoseconds)) => match i64::try_from(nanoseconds) {
            Ok(nanoseconds) => nanoseconds / 1000,
            Err(_) => (nanoseconds / 1000).clamp(i64::MIN.into(), i64::MAX.into()) as i64,
        },
        _ => 0,
    };
    Ok(Int64Array::new((0..array.len()).map(microseconds).collect(), array.nulls().cloned()))
}

fn common_type(left: &DataType, right: &DataType) -> DataType {
    use DataType::*;
    let unit = if is_nanoseconds(left) || is_nanoseconds(right) {
        TimeUnit::Nanosecond
    } else {
        TimeUnit::Microsecond
    };
    match (left, right) {
        _ if left == right => left.clone(),
        (UInt64, _) | (_, UInt64) => Decimal128(20, 0),
        _ if left.is_integer() => Int64,
        (Utf8 | LargeUtf8 | Utf8View, _) => LargeUtf8,
        (Duration(_), _) => Duration(unit),
        (Time32(_) | Time64(_), _) => Time64(unit),
        _ if left.is_temporal() => Timestamp(unit, None),
        (Dictionary(_, values), other) => common_type(values, other),
        _ => LargeBinary,
    }
}

impl ScalarUDFImpl for Compare {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        self.comparison.symbol()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (left, right) = (&call.args[0], &call.args[1]);
        let types = [left.data_type(), right.data_type()];
        one_value_or_all(&call.args, call.number_rows, |rows| {
            if let (ColumnarValue::Array(floats), ColumnarValue::Scalar(ScalarValue::Float64(Some(other)))) =
                (left, right)
                && types[0].is_floating()
                && !self.narrow[1]
            {
                return Ok(Arc::new(self.against_float(floats, *other)?));
            }
            if types.iter().any(|side| side.is_floating()) {
                return Ok(Arc::new(self.fractions(&left.to_array(rows)?, &right.to_array(rows)?)?));
            }
            let common = common_type(&types[0], &types[1]);
            let datum = |side: &ColumnarValue| -> Result<Box<dyn Datum>> {
                Ok(match side {
                    ColumnarValue::Scalar(value) => {
                        Box::new(Scalar::new(exact_cast(&value.to_array()?, &common)?))
                    }
                    ColumnarValue::Array(array) => Box::new(exact_cast(array, &common)?),
                })
            };
            Ok(Arc::new(self.natively(datum(left)?.as_ref(), datum(right)?.as_ref())?))
        })
    }
}
