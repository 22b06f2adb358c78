use arrow::array::AsArray;
use arrow::datatypes::Float32Type;

use crate::common::{Outcome, with_plugin};

async fn value_of(call: &str) -> Outcome<Option<f32>> {
    let batches = with_plugin().sql(&format!("SELECT {call}")).await?.collect().await?;
    Ok(batches[0].column(0).as_primitive::<Float32Type>().iter().next().flatten())
}

#[tokio::test]
async fn the_similarity_functions_run_in_sql() -> Outcome<()> {
    let cases = [
        ("visual_similarity([3, 4], [1, 0])", Some(0.6)),
        ("visual_similarity([0, 0], [1, 0])", None),
        ("visual_similarity(NULL, [1, 0])", None),
        ("visual_similarity({id: 1, embedding: [3, 4]}, [1, 0])", Some(0.6)),
        ("vector_distance([3.0, 4.0], [0.0, 0.0], 'l2')", Some(5.0)),
        ("vector_similarity([3, 4], [1, 2], 'dot')", Some(11.0)),
        ("\"vector.similarity.cosine\"([0, 1], [1, 0])", Some(0.5)),
    ];
    for (call, expected) in cases {
        assert_eq!(value_of(call).await?, expected, "{call}");
    }
    Ok(())
}

#[tokio::test]
async fn a_wrong_argument_is_named() {
    let cases = [
        ("visual_similarity([1, 0], [1, 0, 0])", "dimension"),
        ("visual_similarity('a', [1, 0])", "lists of numbers"),
        ("vector_distance([1], [1], 'taxicab')", "cosine, l2, dot"),
    ];
    for (call, cause) in cases {
        let message = value_of(call).await.unwrap_err().to_string();
        assert!(message.contains(cause), "{call}: {message}");
    }
}
