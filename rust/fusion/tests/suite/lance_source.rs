use std::sync::Arc;

use arrow::array::*;
use lance::Dataset;
use mmkg_fusion::lance::LanceSource;
use mmkg_fusion::table::{Key, Table};

use crate::common::Outcome;

#[tokio::test]
async fn rows_are_numbered_past_deleted_ones() -> Outcome<()> {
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

    let mut found = vec![];
    table.key_lookup(0)?.for_each_row(Key::Text("c"), |row| found.push(row));
    assert_eq!(found, [1]);
    let payloads = table.gather_payloads(1, &[1, 0, 1])?;
    assert_eq!(payloads.as_binary::<i64>().iter().flatten().collect::<Vec<_>>(), [&b"333"[..], b"1", b"333"]);
    Ok(())
}
