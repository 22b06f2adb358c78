//! Errors, in both directions.

use datafusion::error::DataFusionError;
use mmkg_cypher::{Error, ErrorKind};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(lance_mmkg.errors, InternalError);
import_exception!(lance_mmkg.errors, QueryCancelledError);
import_exception!(lance_mmkg.errors, QueryError);
import_exception!(lance_mmkg.errors, QueryLimitError);
import_exception!(lance_mmkg.errors, QueryTimeoutError);
import_exception!(lance_mmkg.errors, UnreadableFileError);

/// An exception that Python raised inside the query, such as `KeyboardInterrupt`, comes out as it was.
pub fn to_python(py: Python, error: impl Into<Error>) -> PyErr {
    let error = error.into();
    if let Some(raised) = error.external().and_then(|it| it.downcast_ref::<PyErr>()) {
        return raised.clone_ref(py);
    }
    let exception = match error.kind() {
        ErrorKind::Query => QueryError::new_err(error.to_string()),
        ErrorKind::Internal => InternalError::new_err(error.to_string()),
        ErrorKind::Limit => QueryLimitError::new_err(error.to_string()),
        ErrorKind::Timeout => QueryTimeoutError::new_err(error.to_string()),
        ErrorKind::Unreadable => UnreadableFileError::new_err(error.to_string()),
    };
    let (line, column) = error.position().unzip();
    let placed = exception
        .value(py)
        .setattr("line", line)
        .and_then(|()| exception.value(py).setattr("column", column));
    placed.err().unwrap_or(exception)
}

/// A refusal by a library that has no position to give.
pub fn query_error(error: impl ToString) -> PyErr {
    QueryError::new_err(error.to_string())
}

/// A panic in such a library.
pub fn internal_error(error: impl ToString) -> PyErr {
    InternalError::new_err(error.to_string())
}

/// Calls back into Python from a running query.
pub fn in_python<T>(call: impl FnOnce(Python) -> PyResult<T>) -> datafusion::error::Result<T> {
    Python::with_gil(call).map_err(|error| DataFusionError::External(Box::new(error)))
}
