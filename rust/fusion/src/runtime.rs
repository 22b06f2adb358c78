//! Lance's asynchronous reads, from a function that cannot await them.

use std::future::Future;
use std::sync::LazyLock;

use datafusion::error::{DataFusionError, Result};
use tokio::runtime::Runtime;

/// Waits for a read. It runs on a runtime of its own, so the caller may be inside another.
pub fn wait<T: Send + 'static>(read: impl Future<Output = lance::Result<T>> + Send + 'static) -> Result<T> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);
    let runtime = RUNTIME
        .as_ref()
        .map_err(|error| DataFusionError::Execution(format!("cannot start threads: {error}")))?;
    Ok(pollster::block_on(runtime.spawn(read))
        .map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??)
}
