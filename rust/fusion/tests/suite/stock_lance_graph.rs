use datafusion::prelude::SessionContext;

use crate::common::{CLIPS, Clips, Outcome, with_plugin};
use crate::rows::{PAYLOAD_BYTES, clips_with_gaps, is_about, sorted_rows};

/// Each query, the rows that it returns, and the payloads that it must read.
const QUERIES: [(&str, usize, usize); 8] = [
    ("MATCH (a:Clip {id: 7})-[:NEXT]->(b:Clip) RETURN b.blob_data", 1, 1),
    ("MATCH (a:Clip {id: 7})-[:NEXT]->(b:Clip) RETURN a.blob_data, b.id, b.blob_data", 1, 2),
    ("MATCH (a:Clip {id: 7})-[:NEXT*1..3]->(b:Clip) RETURN b.id, b.blob_data", 3, 3),
    ("MATCH (a:Clip) RETURN a.blob_data ORDER BY a.id DESC LIMIT 2", 2, 2),
    ("MATCH (a:Clip) WHERE a.id > 397 RETURN DISTINCT a.blob_data", 2, 2),
    ("MATCH (a:Clip) RETURN a.blob_data LIMIT 1", 1, 1),
    ("MATCH (a:Clip) WHERE a.id > 18 AND a.id < 23 RETURN a.id, a.blob_data", 4, 2),
    ("MATCH (a:Clip) WHERE a.id > 19 AND a.id < 22 RETURN a.id, a.blob_data", 2, 0),
];

#[tokio::test(flavor = "multi_thread")]
async fn only_returned_payloads_are_read_and_the_rows_are_the_same() -> Outcome<()> {
    let rows = clips_with_gaps()?;
    let (plain, blobs) = (Clips::write(&rows, false).await?, Clips::write(&rows, true).await?);
    for (text, count, payloads) in QUERIES {
        let expected = sorted_rows(&[plain.query(SessionContext::new(), text).await?.0])?;
        assert_eq!(expected.len(), count, "{text}");
        for clips in [&plain, &blobs] {
            let (rows, bytes) = clips.query(with_plugin(), text).await?;
            assert!(sorted_rows(&[rows])? == expected, "{text} gave other rows");
            assert!(is_about(bytes, payloads), "{text} read {bytes} bytes");
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_condition_on_a_blob_tests_its_bytes() -> Outcome<()> {
    let clips = Clips::write(&clips_with_gaps()?, true).await?;
    let text = "MATCH (a:Clip) WHERE a.blob_data IS NULL AND a.id < 30 RETURN a.id LIMIT 2";
    assert_eq!(sorted_rows(&[clips.query(with_plugin(), text).await?.0])?, [[Some("20".into())]]);
    Ok(())
}

#[tokio::test]
async fn without_the_plugin_a_hop_reads_every_payload() -> Outcome<()> {
    let clips = Clips::write(&clips_with_gaps()?, false).await?;
    let (_, bytes) = clips.query(SessionContext::new(), QUERIES[0].0).await?;
    assert!(bytes as usize >= (CLIPS as usize - 2) * PAYLOAD_BYTES, "read {bytes} bytes");
    Ok(())
}
