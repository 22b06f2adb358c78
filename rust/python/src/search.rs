//! A graph's search models, which are written in Python.

use std::sync::Arc;

use datafusion::error::Result;
use mmkg_cypher::{Criteria, Evidence, Judge, Prior, Search, Value};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::errors::in_python;
use crate::graph::PythonEmbedder;
use crate::table::Table;

#[derive(FromPyObject)]
pub struct PythonSearch<'py> {
    stored: Option<(String, PyRef<'py, Table>)>,
    dimension: usize,
    is_monolingual: bool,
    embed_queries: Py<PyAny>,
    embed_passages: Py<PyAny>,
    criteria: Py<PyAny>,
    understands: Py<PyAny>,
}

impl From<PythonSearch<'_>> for Search {
    fn from(given: PythonSearch) -> Self {
        Self {
            stored: given.stored.map(|(nodes, vectors)| (nodes, vectors.0.clone())),
            dimension: given.dimension,
            is_monolingual: given.is_monolingual,
            query_model: Arc::new(PythonEmbedder(given.embed_queries)),
            passage_model: Arc::new(PythonEmbedder(given.embed_passages)),
            judge: Arc::new(PythonJudge { criteria: given.criteria, understands: given.understands }),
        }
    }
}

#[derive(FromPyObject)]
struct PythonCriteria {
    vector: Option<PyBuffer<f32>>,
    slope: f64,
    even: f64,
    keywords: String,
    keyword_weight: f64,
    phrase: String,
    linked: Option<PyBuffer<u64>>,
    priors: [[(f64, f64); 2]; 2],
}

struct PythonJudge {
    criteria: Py<PyAny>,
    understands: Py<PyAny>,
}

impl Judge for PythonJudge {
    fn criteria(&self, evidence: Evidence, query: &Value, has_text: bool) -> Result<Criteria> {
        in_python(|py| {
            let query = match query {
                Value::Text(text) => text.as_str().into_pyobject(py)?.into_any(),
                Value::Bytes(bytes) => PyBytes::new(py, bytes).into_any(),
                _ => return Err(PyTypeError::new_err("expected a text or a picture")),
            };
            let arguments = (query, evidence == Evidence::Visual, has_text);
            let given: PythonCriteria = self.criteria.bind(py).call1(arguments)?.extract()?;
            Ok(Criteria {
                vector: given.vector.map(|it| it.to_vec(py)).transpose()?,
                slope: given.slope,
                even: given.even,
                keywords: given.keywords,
                keyword_weight: given.keyword_weight,
                phrase: given.phrase,
                linked: given.linked.map_or(Ok(vec![]), |it| it.to_vec(py))?,
                priors: given.priors.map(|priors| priors.map(|(shift, floor)| Prior { shift, floor })),
            })
        })
    }

    fn understands(&self, texts: Vec<&str>) -> Result<Vec<bool>> {
        in_python(|py| self.understands.bind(py).call1((texts,))?.extract())
    }
}
