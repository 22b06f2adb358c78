//! A DataFusion plugin for multimodal graphs: vector similarity, time windows and lazy payloads.
//!
//! [`register`] adds all three to any session:
//!
//! ```
//! use datafusion::prelude::SessionContext;
//!
//! # #[tokio::main] async fn main() -> datafusion::error::Result<()> {
//! let context = SessionContext::new();
//! mmkg_fusion::register(&context);
//! let rows = context.sql("SELECT visual_similarity([1, 0], [1, 0])").await?.count().await?;
//! assert_eq!(rows, 1);
//! # Ok(()) }
//! ```

use std::sync::Arc;

use datafusion::prelude::SessionContext;

mod functions;
mod late_fetch;
mod lazy_scans;
mod rule;
mod structs;
mod take_rows;
mod window_joins;

pub use functions::{Formula, Similarity, as_call, microseconds, one_value_or_all, span, udfs};
pub use late_fetch::LateFetch;

/// Registers the similarity functions, `temporal_window`, and the rules that read a Lance table's
/// payloads, plain or blob-encoded, only for the rows that a plan returns.
pub fn register(context: &SessionContext) {
    register_functions(context);
    context.add_optimizer_rule(Arc::new(lazy_scans::LAZY_SCANS));
    context.add_optimizer_rule(Arc::new(lazy_scans::LATE_FETCH));
}

/// The same for a session with no Lance tables. A program that calls only this does not link Lance's reader.
pub fn register_functions(context: &SessionContext) {
    for udf in udfs() {
        context.register_udf(udf.as_ref().clone());
    }
    context.register_udf(functions::TemporalWindow::new().into());
    context.add_analyzer_rule(Arc::new(window_joins::WindowJoins));
}
