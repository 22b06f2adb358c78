//! A DataFusion plugin for multimodal graphs: vector similarity, time windows and lazy payloads.
//!
//! [`register`] adds the similarity functions and the lazy-payload rules to any session:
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
//!
//! The modules hold what a graph engine needs on top: [`table`]s with resident indexes, the
//! [`operators`] that walk them, and the [`rules`] that bring those into a plan.

use std::sync::Arc;

use datafusion::prelude::SessionContext;

pub mod adjacency;
pub mod element;
mod exact_cast;
mod executable;
mod fork_safe;
pub mod functions;
mod guard;
mod kernels;
pub mod lance;
pub mod operators;
pub mod rules;
pub mod table;

pub use exact_cast::exact_cast;
pub use executable::Executable;
pub use fork_safe::ForkSafeMutex;
pub use guard::{Guard, Interrupt, Limits, Meter, TimedOut};
pub use kernels::Vectors;

/// Registers the similarity functions, and the rules that read a Lance table's payloads only for
/// the rows that a plan returns.
pub fn register(context: &SessionContext) {
    for udf in functions::udfs() {
        context.register_udf(udf.as_ref().clone());
    }
    context.add_optimizer_rule(Arc::new(lance::LAZY_SCANS));
    context.add_optimizer_rule(Arc::new(rules::LATE_FETCH));
}
