//! Parsing without running.

use mmkg_cypher::Statement;
use pyo3::prelude::*;

use crate::errors::to_python;

#[pyclass(frozen, module = "lance_mmkg._native")]
pub struct Parsed(Statement);

#[pymethods]
impl Parsed {
    #[new]
    fn new(py: Python, text: &str) -> PyResult<Self> {
        Statement::parse(text).map(Self).map_err(|error| to_python(py, error))
    }

    #[getter]
    fn labels(&self) -> Vec<String> {
        self.0.names.labels.clone()
    }

    #[getter]
    fn relationship_types(&self) -> Vec<String> {
        self.0.names.relationship_types.clone()
    }

    #[getter]
    fn variables(&self) -> Vec<String> {
        self.0.names.variables.clone()
    }

    #[getter]
    fn parameters(&self) -> Vec<String> {
        self.0.names.parameters.clone()
    }

    #[getter]
    fn ast(&self) -> String {
        self.0.tree()
    }

    #[getter]
    fn returns_each_row(&self) -> bool {
        self.0.returns_each_row()
    }

    #[getter]
    fn return_start(&self) -> Option<usize> {
        self.0.return_start().map(|start| self.0.text[..start].chars().count())
    }
}
