//! The functions, each in a file of its name.

use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarUDF, ScalarUDFImpl};

mod similarity;
mod temporal_window;
mod vector_distance;
mod vector_similarity;
mod visual_similarity;

pub use similarity::{Formula, Similarity};
pub(crate) use temporal_window::{InWindow, TemporalWindow};
pub use temporal_window::{microseconds, span};

/// The similarity functions. Cypher finds them here by name.
pub fn udfs() -> &'static [Arc<ScalarUDF>] {
    static UDFS: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
        let udfs: Vec<ScalarUDF> = vec![
            visual_similarity::udf(),
            vector_distance::udf(),
            vector_similarity::udf(),
            vector_similarity::plain(),
            vector_similarity::cosine(),
            vector_similarity::euclidean(),
        ];
        udfs.into_iter().map(Arc::new).collect()
    });
    &UDFS
}

/// The function and arguments of a call to a `T`.
pub fn as_call<T: ScalarUDFImpl + 'static>(expr: &Expr) -> Option<(&T, &[Expr])> {
    match expr {
        Expr::Alias(alias) => as_call(&alias.expr),
        Expr::ScalarFunction(call) => Some((call.func.inner().as_any().downcast_ref()?, &call.args)),
        _ => None,
    }
}

/// Runs `compute(rows)` on one row where every argument is a scalar, and gives a scalar.
pub fn one_value_or_all(
    arguments: &[ColumnarValue],
    rows: usize,
    compute: impl FnOnce(usize) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    if arguments.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
        return ScalarValue::try_from_array(&compute(1)?, 0).map(ColumnarValue::Scalar);
    }
    compute(rows).map(ColumnarValue::Array)
}
