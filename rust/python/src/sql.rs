//! SQL over Arrow tables.

use std::time::Duration;

use arrow_pyarrow::ToPyArrow;
use mmkg_sql::Session;
use pyo3::prelude::*;

use crate::errors::{internal_error, query_error};
use crate::table::read_stream;

const BETWEEN_SIGNAL_CHECKS: Duration = Duration::from_millis(50);

#[pyclass(frozen, module = "lance_mmkg._native")]
pub struct SqlSession(Session);

#[pymethods]
impl SqlSession {
    #[new]
    fn new(tables: Vec<(String, Bound<PyAny>)>) -> PyResult<Self> {
        let read = |(name, rows)| read_stream(&rows).map(|(schema, batches)| (name, schema, batches));
        Session::new(tables.into_iter().map(read).collect::<PyResult<_>>()?).map(Self).map_err(query_error)
    }

    fn execute(&self, py: Python, sql: &str) -> PyResult<Py<PyAny>> {
        let mut running = self.0.start(sql)?;
        loop {
            match py.allow_threads(|| running.wait(BETWEEN_SIGNAL_CHECKS)) {
                Some(ended) => return ended.map_err(internal_error)?.map_err(query_error)?.to_pyarrow(py),
                None => py.check_signals()?,
            }
        }
    }
}
