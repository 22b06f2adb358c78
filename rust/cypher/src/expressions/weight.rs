//! How many rows a row stands for.
//!
//! A count or a sum that multiplies by the weight lets the planner count the parts of a pattern
//! that nothing reads, and not list them. Until it does, the weight is one.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, ScalarUDFImpl, Volatility};
use mmkg_fusion::as_call;

use super::Closure;

const NAME: &str = "#weight";

pub fn weight() -> Expr {
    Closure::call(
        NAME,
        vec![],
        DataType::Int64,
        Volatility::Stable,
        |_, _| Ok(ScalarValue::from(1i64).into()),
    )
}

pub fn is_weight(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(_))
        && as_call::<Closure>(expr).is_some_and(|(call, _)| call.name() == NAME)
}
