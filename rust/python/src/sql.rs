//! lance-graph's `SqlQuery`, in a session that has the plugin.

use std::sync::Arc;
use std::time::Duration;

use arrow_pyarrow::ToPyArrow;
use datafusion::common::TableReference;
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;
use lance_graph::SqlQuery;
use pyo3::prelude::*;
use tokio::runtime::Builder;
use tokio::time::timeout;

use crate::errors::{internal_error, query_error};
use crate::table::read_stream;

const BETWEEN_SIGNAL_CHECKS: Duration = Duration::from_millis(50);
/// DataFusion's SQL planner is not optimised here, so its frames are large.
const STACK_BYTES: usize = 32 << 20;

#[pyclass(frozen, module = "lance_mmkg._native")]
pub struct SqlSession(SessionContext);

#[pymethods]
impl SqlSession {
    #[new]
    fn new(tables: Vec<(String, Bound<PyAny>)>) -> PyResult<Self> {
        let context = SessionContext::new();
        mmkg_fusion::register(&context);
        for (name, rows) in tables {
            let (schema, batches) = read_stream(&rows)?;
            let table = MemTable::try_new(schema, vec![batches]).map_err(query_error)?;
            context.register_table(TableReference::bare(name), Arc::new(table)).map_err(query_error)?;
        }
        Ok(Self(context))
    }

    fn execute(&self, py: Python, sql: &str) -> PyResult<Py<PyAny>> {
        // Threads that were kept between calls would be missing in a forked process.
        let runtime = Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
        let (query, context) = (SqlQuery::new(sql), self.0.clone());
        let mut running = runtime.spawn(async move { query.execute_with_context(context).await });
        let outcome = loop {
            let wait = async { timeout(BETWEEN_SIGNAL_CHECKS, &mut running).await };
            match py.allow_threads(|| runtime.block_on(wait)) {
                Ok(ended) => break ended.map_err(internal_error).and_then(|rows| rows.map_err(query_error)),
                Err(_) => {
                    if let Err(interrupt) = py.check_signals() {
                        break Err(interrupt);
                    }
                }
            }
        };
        runtime.shutdown_background();
        outcome?.to_pyarrow(py)
    }
}
