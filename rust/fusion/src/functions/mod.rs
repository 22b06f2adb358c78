//! Scalar functions. Those in [`udfs`] need nothing but their arguments; the rest are built for a
//! graph's tables.

use std::sync::{Arc, LazyLock};

use datafusion::logical_expr::{Expr, ScalarUDF, ScalarUDFImpl};

mod closure;
mod compare;
mod in_list;
mod property;
mod similarity;
mod temporal_window;
mod vector_distance;
mod vector_similarity;
mod visual_similarity;

pub use closure::{Closure, one_value_or_all};
pub use compare::{Compare, Comparison, compare_int_with_float, narrowed};
pub use in_list::InList;
pub use property::Property;
pub use similarity::Similarity;
pub(crate) use similarity::{Formula, StoredSimilarity};
pub use temporal_window::temporal_window;

/// The functions that any session can register. Cypher finds them here by name.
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
