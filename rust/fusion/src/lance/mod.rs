//! For Rust programs that hold a `lance::Dataset`, as users of stock lance-graph do.

use std::future::Future;
use std::sync::LazyLock;

use datafusion::error::{DataFusionError, Result};
use tokio::runtime::Runtime;

mod lazy_scans;
mod source;

pub(crate) use lazy_scans::{LAZY_SCANS, TakeRows};
pub use source::LanceSource;

/// Waits for a read. It runs on a runtime of its own, so the caller may be inside another.
fn wait<T: Send + 'static>(read: impl Future<Output = ::lance::Result<T>> + Send + 'static) -> Result<T> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);
    let runtime = RUNTIME
        .as_ref()
        .map_err(|error| DataFusionError::Execution(format!("cannot start threads: {error}")))?;
    Ok(pollster::block_on(runtime.spawn(read))
        .map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??)
}
