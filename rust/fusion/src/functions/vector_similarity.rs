//! `vector_similarity` as lance-graph defines it, and the `vector.similarity` family.

use datafusion::logical_expr::ScalarUDF;

use super::{Formula, Similarity};
use mmkg_kernels::Measure;

pub(super) fn udf() -> ScalarUDF {
    const METRICS: &[(&str, Formula)] = &[
        ("cosine", Formula::COSINE),
        ("l2", Formula { measure: Measure::SquaredDistance, finish: |squared| 1.0 / (1.0 + squared.sqrt()) }),
        ("dot", Formula { measure: Measure::Dot, finish: |dot| dot }),
    ];
    Similarity::new("vector_similarity", METRICS).into()
}

/// The plain cosine.
pub(super) fn plain() -> ScalarUDF {
    Similarity::new("vector.similarity", &[("cosine", Formula::COSINE)]).into()
}

/// As Neo4j: (1 + cos) / 2.
pub(super) fn cosine() -> ScalarUDF {
    const FORMULA: Formula = Formula { measure: Measure::Cosine, finish: |cosine| (1.0 + cosine) / 2.0 };
    Similarity::new("vector.similarity.cosine", &[("cosine", FORMULA)]).into()
}

/// As Neo4j: 1 / (1 + d²).
pub(super) fn euclidean() -> ScalarUDF {
    const FORMULA: Formula =
        Formula { measure: Measure::SquaredDistance, finish: |squared| 1.0 / (1.0 + squared) };
    Similarity::new("vector.similarity.euclidean", &[("l2", FORMULA)]).into()
}
