use arrow::array::RecordBatch;
use arrow::util::pretty::pretty_format_batches;
use datafusion::prelude::SessionContext;
use itertools::Itertools;

use crate::common::{Clips, Outcome, with_plugin};

fn sorted_lines(rows: RecordBatch) -> Outcome<Vec<String>> {
    Ok(pretty_format_batches(&[rows])?.to_string().lines().map(String::from).sorted().collect())
}

/// Each query, the rows that it returns, and the share of the payload bytes that it may read.
const QUERIES: [(&str, usize, f64); 6] = [
    ("MATCH (a:Clip {id: 7})-[:NEXT]->(b:Clip) RETURN b.blob_data", 1, 0.01),
    ("MATCH (a:Clip {id: 7})-[:NEXT]->(b:Clip) RETURN a.blob_data, b.id, b.blob_data", 1, 0.01),
    ("MATCH (a:Clip {id: 7})-[:NEXT*1..3]->(b:Clip) RETURN b.id, b.blob_data", 3, 0.03),
    ("MATCH (a:Clip) RETURN a.blob_data ORDER BY a.id DESC LIMIT 2", 2, 0.01),
    ("MATCH (a:Clip) WHERE a.id > 397 RETURN DISTINCT a.blob_data", 2, 0.01),
    ("MATCH (a:Clip) RETURN a.blob_data LIMIT 1", 1, 0.01),
];

#[tokio::test(flavor = "multi_thread")]
async fn only_returned_payloads_are_read_and_the_rows_are_the_same() -> Outcome<()> {
    let clips = Clips::write().await?;
    for (text, count, allowed) in QUERIES {
        let (rows, share) = clips.query(with_plugin(), text).await?;
        let (expected, _) = clips.query(SessionContext::new(), text).await?;
        assert_eq!(rows.num_rows(), count, "{text}");
        assert!(sorted_lines(rows)? == sorted_lines(expected)?, "{text} gave other rows");
        assert!(share > 0.0 && share < allowed, "{text} read {share} of the payload bytes");
    }
    Ok(())
}

#[tokio::test]
async fn without_the_plugin_a_hop_reads_every_payload() -> Outcome<()> {
    let (_, share) = Clips::write().await?.query(SessionContext::new(), QUERIES[0].0).await?;
    assert!(share > 0.99, "read {share} of the payload bytes");
    Ok(())
}
