//! `vector_distance(a, b, metric)`, as lance-graph defines it.

use datafusion::logical_expr::ScalarUDF;

use super::{Formula, Similarity};
use mmkg_kernels::Measure;

const METRICS: &[(&str, Formula)] = &[
    ("cosine", Formula { measure: Measure::Cosine, finish: |cosine| 1.0 - cosine }),
    ("l2", Formula { measure: Measure::SquaredDistance, finish: f64::sqrt }),
    ("dot", Formula { measure: Measure::Dot, finish: |dot| -dot }),
];

pub(super) fn udf() -> ScalarUDF {
    Similarity::new("vector_distance", METRICS).into()
}
