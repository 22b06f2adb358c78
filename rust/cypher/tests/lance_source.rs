//! A graph over a `lance::Dataset`.

use std::sync::Arc;

use arrow::array::*;
use lance::Dataset;
use lance_graph::GraphConfig;
use mmkg_cypher::{CypherQuery, LanceSource, Table};

#[tokio::test]
async fn rows_are_numbered_past_deleted_ones() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let rows = RecordBatch::try_from_iter([
        ("id", Arc::new(StringArray::from(vec!["a", "b", "c"])) as ArrayRef),
        ("blob", Arc::new(LargeBinaryArray::from_iter_values(["1", "22", "333"]))),
    ])?;
    let schema = rows.schema();
    let mut dataset =
        Dataset::write(RecordBatchIterator::new([Ok(rows)], schema), &*folder.path().to_string_lossy(), None)
            .await?;
    dataset.delete("id = 'b'").await?;
    let table = Table::new(Arc::new(LanceSource::new(Arc::new(dataset)).await?), None);

    let rows = CypherQuery::new("UNWIND ['c', 'b', 'a', 'c'] AS id MATCH (n:N {id: id}) RETURN n.blob")?
        .with_config(GraphConfig::builder().with_node_label("N", "id").build()?)
        .execute(vec![("N".into(), Arc::new(table))])?;
    let payloads = rows.batches.iter().flat_map(|batch| batch.column(0).as_binary::<i64>().iter().flatten());
    assert_eq!(payloads.collect::<Vec<_>>(), [&b"333"[..], b"1", b"333"]);
    Ok(())
}
