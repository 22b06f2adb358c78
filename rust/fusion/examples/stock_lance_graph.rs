//! Runs a query with stock lance-graph, with and without the plugin, and shows what each read.
//!
//! `cargo run --release --example stock_lance_graph [QUERY]`

use arrow::array::RecordBatch;
use datafusion::prelude::SessionContext;

mod common;

const ONE_HOP: &str = "MATCH (a:Clip {id: 7})-[:NEXT]->(b:Clip) RETURN b.id, b.blob_data";

#[tokio::main]
async fn main() -> common::Outcome<()> {
    let text = std::env::args().nth(1).unwrap_or(ONE_HOP.into());
    let clips = common::Clips::write().await?;
    let report = |name, (rows, share): (RecordBatch, f64)| {
        println!("{name}: {} rows, {:.2}% of the payload bytes read", rows.num_rows(), share * 100.0)
    };
    report("with the plugin", clips.query(common::with_plugin(), &text).await?);
    match clips.query(SessionContext::new(), &text).await {
        Ok(result) => report("without it", result),
        Err(error) => println!("without it: {error}"),
    }
    Ok(())
}
