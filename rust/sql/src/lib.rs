//! lance-graph's `SqlQuery`, in a session that has the plugin's functions.
//!
//! DataFusion's planning futures are compiled where they are polled, so this crate is not optimised.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::TableReference;
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;
use lance_graph::SqlQuery;
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinError, JoinHandle};
use tokio::time::timeout;

/// DataFusion's SQL planner is not optimised either, so its frames are large.
const STACK_BYTES: usize = 32 << 20;

/// A query's rows, or why it was refused.
pub type Answer = lance_graph::Result<RecordBatch>;

/// Some tables in memory.
pub struct Session(SessionContext);

impl Session {
    /// Each table is a name, a schema and its rows.
    pub fn new(tables: Vec<(String, SchemaRef, Vec<RecordBatch>)>) -> datafusion::error::Result<Self> {
        let context = SessionContext::new();
        mmkg_fusion::register_functions(&context);
        for (name, schema, batches) in tables {
            let table = MemTable::try_new(schema, vec![batches])?;
            context.register_table(TableReference::bare(name), Arc::new(table))?;
        }
        Ok(Self(context))
    }

    /// Starts a query on threads of its own. Any that were kept would be missing in a forked process.
    pub fn start(&self, sql: &str) -> std::io::Result<Running> {
        let runtime = Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
        let (query, context) = (SqlQuery::new(sql), self.0.clone());
        let task = runtime.spawn(async move { query.execute_with_context(context).await });
        Ok(Running { runtime: Some(runtime), task })
    }
}

/// A query under way. Dropping it ends the query.
pub struct Running {
    runtime: Option<Runtime>,
    task: JoinHandle<Answer>,
}

impl Running {
    /// The answer, if it comes within this time. The error is a panic's.
    pub fn wait(&mut self, longest: Duration) -> Option<Result<Answer, JoinError>> {
        self.runtime.as_ref()?.block_on(async { timeout(longest, &mut self.task).await }).ok()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // A runtime's own drop would wait for the work in hand.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
