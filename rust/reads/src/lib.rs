//! Lance's asynchronous reads, for functions that cannot await them.
//!
//! A future is compiled in the crate that polls it, and Lance's are very large. So they are polled
//! here, in a crate that is not optimised, and nothing public is generic or `async`.

use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use futures::{StreamExt, TryStreamExt, stream};
use lance::datatypes::Schema;
use lance::{Dataset, Result};
use tokio::runtime::Runtime;

/// Each blob that is being read holds a file open.
const BLOBS_AT_ONCE: usize = 16;

/// Some columns of the rows at some offsets.
pub fn take(dataset: Arc<Dataset>, offsets: Vec<u64>, columns: Schema) -> Result<RecordBatch> {
    wait(async move { dataset.take(&offsets, columns).await })
}

/// Some columns of the rows that have some ids.
pub fn take_rows(dataset: Arc<Dataset>, row_ids: Vec<u64>, columns: Schema) -> Result<RecordBatch> {
    wait(async move { dataset.take_rows(&row_ids, columns).await })
}

/// The bytes of a blob-encoded column, for the rows that have some ids.
pub fn take_blobs(dataset: Arc<Dataset>, row_ids: Vec<u64>, column: String) -> Result<Vec<Buffer>> {
    wait(async move {
        let files = if row_ids.is_empty() { vec![] } else { dataset.take_blobs(&row_ids, column).await? };
        let reads: Vec<_> = files.into_iter().map(|file| async move { file.read().await }).collect();
        stream::iter(reads).buffered(BLOBS_AT_ONCE).map_ok(Buffer::from).try_collect().await
    })
}

/// The read runs on a runtime of its own, so the caller may be inside another.
fn wait<T: Send + 'static>(read: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);
    let runtime =
        RUNTIME.as_ref().map_err(|error| std::io::Error::other(format!("cannot start threads: {error}")))?;
    pollster::block_on(runtime.spawn(read))?
}
