//! `visual_similarity(a, b)`: the cosine of two embeddings. A struct stands for its `embedding`.
//!
//! Our Cypher also takes text and image bytes here, and turns them into embeddings first.

use datafusion::logical_expr::ScalarUDF;

use super::{Formula, Similarity};

pub(super) fn udf() -> ScalarUDF {
    Similarity::new("visual_similarity", &[("cosine", Formula::COSINE)]).taking_nodes().into()
}
