//! A chain of clips in a Lance dataset, queried by stock lance-graph.

use std::error::Error;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Float32Type;
use datafusion::prelude::SessionContext;
use lance::Dataset;
use lance::datafusion::LanceTableProvider;
use lance_graph::{CypherQuery, GraphConfig};
use rand::prelude::*;

pub type Outcome<T> = Result<T, Box<dyn Error>>;

const CLIPS: i64 = 400;
const PAYLOAD_BYTES: usize = 50_000;

/// Bytes that do not compress.
fn payload(id: i64) -> Vec<u8> {
    let mut bytes = vec![0; PAYLOAD_BYTES];
    StdRng::seed_from_u64(id as u64).fill_bytes(&mut bytes);
    bytes
}

pub struct Clips {
    dataset: Arc<Dataset>,
    _folder: tempfile::TempDir,
}

impl Clips {
    pub async fn write() -> Outcome<Self> {
        let embeddings = (0..CLIPS).map(|id| Some([Some(1.0), Some(id as f32)]));
        let clips = RecordBatch::try_from_iter([
            ("id", Arc::new(Int64Array::from_iter_values(0..CLIPS)) as ArrayRef),
            (
                "embedding",
                Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(embeddings, 2)),
            ),
            ("blob_data", Arc::new(LargeBinaryArray::from_iter_values((0..CLIPS).map(payload)))),
        ])?;
        let (folder, schema) = (tempfile::tempdir()?, clips.schema());
        let dataset = Dataset::write(
            RecordBatchIterator::new([Ok(clips)], schema),
            &*folder.path().to_string_lossy(),
            None,
        )
        .await?;
        Ok(Self { dataset: Arc::new(dataset), _folder: folder })
    }

    /// A query's rows, and the share of all payload bytes that it read.
    pub async fn query(&self, context: SessionContext, text: &str) -> Outcome<(RecordBatch, f64)> {
        let edges = RecordBatch::try_from_iter([
            ("src", Arc::new(Int64Array::from_iter_values(0..CLIPS - 1)) as ArrayRef),
            ("dst", Arc::new(Int64Array::from_iter_values(1..CLIPS))),
        ])?;
        context
            .register_table("clip", Arc::new(LanceTableProvider::new(self.dataset.clone(), false, false)))?;
        context.register_batch("next", edges)?;
        let config = GraphConfig::builder()
            .with_node_label("Clip", "id")
            .with_relationship("NEXT", "src", "dst")
            .build()?;

        let store = self.dataset.object_store();
        store.io_stats_incremental();
        let rows = CypherQuery::new(text)?.with_config(config).execute_with_context(context).await?;
        Ok((rows, store.io_stats_incremental().read_bytes as f64 / (CLIPS as usize * PAYLOAD_BYTES) as f64))
    }
}

/// A session with the plugin registered.
pub fn with_plugin() -> SessionContext {
    let context = SessionContext::new();
    mmkg_fusion::register(&context);
    context
}
