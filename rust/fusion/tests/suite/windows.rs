use itertools::Itertools;

use crate::common::{Clips, Outcome, with_plugin};
use crate::rows::{clips_with_gaps, is_about, sorted_rows};

async fn rows_of(clips: &Clips, sql: &str) -> Outcome<Vec<Vec<Option<String>>>> {
    sorted_rows(&clips.added_to(with_plugin())?.sql(sql).await?.collect().await?)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_window_has_the_other_rows_of_its_asset_that_are_within_reach() -> Outcome<()> {
    let clips = Clips::write(&clips_with_gaps()?, true).await?;
    let cases = [
        ("1.5", "clip WHERE id = 50", "48 49 51 52"),
        ("2, NULL", "clip WHERE id = 50", "47 48 49"),
        ("NULL, 0", "clip WHERE id = 50", "51"),
        ("1", "clip WHERE id = 100", "101 102"),
        ("0", "clip WHERE id IN (350, 352)", "349 351 351 353"),
        ("0", "(SELECT * FROM clip ORDER BY id DESC LIMIT 1) last", "398"),
        ("0", "next JOIN clip ON dst = id WHERE src = 49", "49 51"),
        ("0", "clip WHERE id < 0", ""),
    ];
    for (reach, from, expected) in cases {
        let sql = format!("SELECT unnest(temporal_window(id, {reach})) FROM {from}");
        assert_eq!(rows_of(&clips, &sql).await?.into_iter().flatten().flatten().join(" "), expected, "{sql}");
    }
    let counted = "SELECT count(near) FROM (SELECT unnest(temporal_window(id, 0)) AS near FROM clip)";
    assert_eq!(rows_of(&clips, counted).await?, [[Some("792".into())]]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_window_reads_only_its_own_payloads() -> Outcome<()> {
    for is_blob_encoded in [false, true] {
        let clips = Clips::write(&clips_with_gaps()?, is_blob_encoded).await?;
        let expected = rows_of(&clips, "SELECT blob_data FROM clip WHERE id IN (49, 51)").await?;
        clips.bytes_read();
        let rows =
            rows_of(&clips, "SELECT unnest(temporal_window(blob_data, 0)) FROM clip WHERE id = 50").await?;
        assert!(rows == expected && is_about(clips.bytes_read(), 2));
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_window_that_cannot_be_answered_says_why() -> Outcome<()> {
    let clips = Clips::write(&clips_with_gaps()?, true).await?;
    let cases = [
        ("temporal_window(id, 1) FROM clip", "alone in UNWIND or unnest()"),
        ("unnest(temporal_window(id)) FROM clip", "a value and then seconds"),
        ("unnest(temporal_window(id, -1)) FROM clip", "zero or more"),
        ("unnest(temporal_window(src, 1)) FROM next", "next lacks one"),
        ("unnest(temporal_window(id, 1)) FROM (SELECT id FROM clip) c", "an earlier step left out"),
        ("unnest(temporal_window(a.id + b.id, 1)) FROM clip a, clip b", "one table's row"),
    ];
    for (sql, cause) in cases {
        let message = rows_of(&clips, &format!("SELECT {sql}")).await.unwrap_err().to_string();
        assert!(message.contains(cause), "{sql}: {message}");
    }
    Ok(())
}
