//! Times one hop in stock lance-graph, with and without the plugin, and shows the bytes that it read.
//!
//! `cargo run --release --example stock_lance_graph`

use std::time::Instant;

use arrow::array::AsArray;
use common::{Clips, Outcome, clip_rows, payload, with_plugin};
use datafusion::prelude::SessionContext;

mod common;

const RUNS: i64 = 5;

/// The median milliseconds of a hop to one clip's payload, and the megabytes that the hop read.
async fn measure(clips: &Clips, session: fn() -> SessionContext, size: usize) -> Outcome<(f64, f64)> {
    let mut runs = vec![];
    for id in 0..RUNS {
        let text = format!("MATCH (a:Clip {{id: {id}}})-[:NEXT]->(b:Clip) RETURN b.blob_data");
        let (context, started) = (session(), Instant::now());
        let (rows, bytes) = clips.query(context, &text).await?;
        runs.push((started.elapsed(), bytes));
        if !rows.column(0).as_binary::<i64>().iter().eq([Some(&payload(id + 1, size)[..])]) {
            return Err(format!("{text} gave other bytes").into());
        }
    }
    runs.sort();
    let (time, bytes) = runs[runs.len() / 2];
    Ok((time.as_secs_f64() * 1e3, bytes as f64 / 1e6))
}

#[tokio::main]
async fn main() -> Outcome<()> {
    println!(
        "| Payload | Stock, ms | MB read | With the plugin, ms | MB read | Faster by | Blob-encoded, ms | MB read |"
    );
    println!("{}|", "|---".repeat(8));
    for (name, size) in [("50 kB", 50_000), ("500 kB", 500_000), ("5 MB", 5_000_000)] {
        let rows = clip_rows(|id| Some(payload(id, size)))?;
        let plain = Clips::write(&rows, false).await?;
        let (stock, stock_read) = measure(&plain, SessionContext::new, size).await?;
        let (lazy, lazy_read) = measure(&plain, with_plugin, size).await?;
        let (blob, blob_read) = measure(&Clips::write(&rows, true).await?, with_plugin, size).await?;
        println!(
            "| {name} | {stock:.0} | {stock_read:.0} | {lazy:.0} | {lazy_read:.2} | {:.1}x | {blob:.0} | {blob_read:.2} |",
            stock / lazy
        );
    }
    Ok(())
}
