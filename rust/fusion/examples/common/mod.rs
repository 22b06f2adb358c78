//! A chain of clips in a Lance dataset, queried by lance-graph.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Float32Type, Schema};
use datafusion::prelude::SessionContext;
use lance::Dataset;
use lance::datafusion::LanceTableProvider;
use lance_graph::{CypherQuery, GraphConfig};

pub type Outcome<T> = Result<T, Box<dyn Error>>;

pub const CLIPS: i64 = 400;

/// Bytes that do not compress. `rand` is not optimised here, and would take minutes over gigabytes.
pub fn payload(id: i64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    let mut state = id as u64;
    bytes.fill_with(|| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    });
    bytes
}

/// Clips of a second, a hundred to an asset. Those of the last hundred have no asset.
pub fn clip_rows(payload: impl Fn(i64) -> Option<Vec<u8>>) -> Outcome<RecordBatch> {
    let embeddings = (0..CLIPS).map(|id| Some([Some((id as f32).cos()), Some((id as f32).sin())]));
    let seconds =
        |late: f64| Arc::new(Float64Array::from_iter_values((0..CLIPS).map(|id| (id % 100) as f64 + late)));
    let assets = (0..CLIPS).map(|id| (id < CLIPS - 100).then_some(id / 100));
    Ok(RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..CLIPS)) as ArrayRef),
        ("asset_id", Arc::new(Int64Array::from_iter(assets))),
        ("start_time", seconds(0.0)),
        ("end_time", seconds(1.0)),
        ("embedding", Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(embeddings, 2))),
        ("blob_data", Arc::new(LargeBinaryArray::from_iter((0..CLIPS).map(payload)))),
    ])?)
}

/// From each clip to the next.
pub fn edge_rows() -> Outcome<RecordBatch> {
    Ok(RecordBatch::try_from_iter([
        ("src", Arc::new(Int64Array::from_iter_values(0..CLIPS - 1)) as ArrayRef),
        ("dst", Arc::new(Int64Array::from_iter_values(1..CLIPS))),
    ])?)
}

pub struct Clips {
    dataset: Arc<Dataset>,
    _folder: tempfile::TempDir,
}

impl Clips {
    pub async fn write(rows: &RecordBatch, is_blob_encoded: bool) -> Outcome<Self> {
        let encoding = is_blob_encoded.then(|| ("lance-encoding:blob".to_string(), "true".to_string()));
        let encoded = |field: &Arc<Field>| match field.data_type() {
            DataType::LargeBinary => {
                field.as_ref().clone().with_metadata(HashMap::from_iter(encoding.clone()))
            }
            _ => field.as_ref().clone(),
        };
        let schema = Arc::new(Schema::new(rows.schema().fields().iter().map(encoded).collect::<Vec<_>>()));
        let batches = [RecordBatch::try_new(schema.clone(), rows.columns().to_vec())];
        let folder = tempfile::tempdir()?;
        let dataset = Dataset::write(
            RecordBatchIterator::new(batches, schema),
            &*folder.path().to_string_lossy(),
            None,
        )
        .await?;
        Ok(Self { dataset: Arc::new(dataset), _folder: folder })
    }

    /// The session, with the tables `clip` and `next`.
    pub fn added_to(&self, context: SessionContext) -> Outcome<SessionContext> {
        context
            .register_table("clip", Arc::new(LanceTableProvider::new(self.dataset.clone(), false, false)))?;
        context.register_batch("next", edge_rows()?)?;
        Ok(context)
    }

    /// The bytes read since this was last asked.
    pub fn bytes_read(&self) -> u64 {
        self.dataset.object_store().io_stats_incremental().read_bytes
    }

    /// A Cypher query's rows, and the bytes that it read.
    pub async fn query(&self, context: SessionContext, text: &str) -> Outcome<(RecordBatch, u64)> {
        let config = GraphConfig::builder()
            .with_node_label("Clip", "id")
            .with_relationship("NEXT", "src", "dst")
            .build()?;
        self.bytes_read();
        let rows =
            CypherQuery::new(text)?.with_config(config).execute_with_context(self.added_to(context)?).await?;
        Ok((rows, self.bytes_read()))
    }
}

/// A session with the plugin registered.
pub fn with_plugin() -> SessionContext {
    let context = SessionContext::new();
    mmkg_fusion::register(&context);
    context
}
