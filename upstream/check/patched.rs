//! The patches' own tests, and the patched lance-graph with our plugin beside our engine.

use std::sync::Arc;

use arrow::array::RecordBatch;
use common::{Clips, Outcome, edge_rows, with_plugin};
use mmkg_cypher::{ArrowSource, CypherQuery, Table};
use rows::{clips_with_gaps, is_about, sorted_rows};

#[rustfmt::skip]
#[path = "../../../lance-graph/crates/lance-graph/tests/test_session_functions.rs"]
mod own_tests;

#[path = "../../rust/fusion/examples/common/mod.rs"]
mod common;
#[path = "../../rust/fusion/tests/suite/rows.rs"]
mod rows;

/// Each query, the rows that it returns, and the payloads that it must read.
const QUERIES: [(&str, usize, usize); 8] = [
    ("MATCH (n:Clip) WHERE visual_similarity(n, [1.0, 0.0]) > 0.9999 RETURN n.id, n.blob_data", 3, 3),
    ("MATCH (n:Clip) RETURN n.id, n.blob_data ORDER BY visual_similarity(n, [0.0, 1.0]) DESC LIMIT 2", 2, 2),
    (
        "MATCH (n:Clip) WITH n ORDER BY visual_similarity(n, [0.6, 0.8]) DESC LIMIT 1
        UNWIND temporal_window(n, 2) AS m RETURN m.id, m.blob_data",
        6,
        6,
    ),
    ("MATCH (n:Clip {id: 20}) UNWIND temporal_window(n, 0.5) AS m RETURN m.id, m.blob_data", 2, 1),
    ("MATCH (n:Clip {id: 300}) UNWIND temporal_window(n, 2) AS m RETURN m.id, m.start_time", 3, 0),
    (
        "MATCH (n:Clip {id: 50}) UNWIND temporal_window(n, 9) AS m RETURN m.blob_data ORDER BY m.id LIMIT 1",
        1,
        1,
    ),
    (
        "MATCH (:Clip {id: 7})-[:NEXT*1..2]->(n:Clip) UNWIND temporal_window(n, 0) AS m RETURN n.id, m.id",
        4,
        0,
    ),
    ("MATCH (n:Clip) UNWIND temporal_window(n, 3) AS m RETURN n.asset_id, count(*), sum(m.id)", 4, 0),
];

fn our_rows(text: &str, clips: &RecordBatch) -> Outcome<Vec<RecordBatch>> {
    let table = |name: &str, rows: RecordBatch| {
        (name.to_string(), Arc::new(Table::new(Arc::new(ArrowSource::new(rows.schema(), vec![rows])), None)))
    };
    let config =
        stock::GraphConfig::builder().with_node_label("Clip", "id").with_relationship("NEXT", "src", "dst");
    let tables = vec![table("Clip", clips.clone()), table("NEXT", edge_rows()?)];
    Ok(CypherQuery::new(text)?.with_config(config.build()?).execute(tables)?.batches)
}

#[tokio::test(flavor = "multi_thread")]
async fn its_cypher_gives_our_rows_and_reads_only_their_payloads() -> Outcome<()> {
    let rows = clips_with_gaps()?;
    for is_blob_encoded in [false, true] {
        let clips = Clips::write(&rows, is_blob_encoded).await?;
        for (text, count, payloads) in QUERIES {
            let expected = sorted_rows(&our_rows(text, &rows)?)?;
            assert_eq!(expected.len(), count, "{text}");
            let (found, bytes) = clips.query(with_plugin(), text).await?;
            assert!(sorted_rows(&[found])? == expected, "{text} gave other rows");
            assert!(is_about(bytes, payloads), "{text} read {bytes} bytes");
        }
    }
    Ok(())
}
