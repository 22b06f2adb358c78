//! Running queries.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, ArrayData, AsArray, RecordBatchIterator, make_array};
use arrow::datatypes::Float32Type;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use arrow_pyarrow::{FromPyArrow, ToPyArrow};
use mmkg_cypher::Limits;
use mmkg_cypher::{self as core, Condition, Content, Embedder, GraphSchema, Label, Options, Relationship};
use parking_lot::Mutex;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::GILOnceCell;
use pyo3::types::{PyBytes, PyList, PyMapping};

use crate::errors::{QueryCancelledError, QueryError, in_python, to_python};
use crate::parameters::convert;
use crate::search::PythonSearch;
use crate::table::Table;

type LabelRow = (String, String, String, Option<Condition>);

#[derive(FromPyObject)]
struct RelationshipMapping {
    name: String,
    table: String,
    source_field: String,
    target_field: String,
    source_label: Option<String>,
    target_label: Option<String>,
    only: Option<Condition>,
    #[pyo3(default)]
    ends: Vec<[String; 2]>,
    #[pyo3(default)]
    is_implied: bool,
}

pub struct PythonEmbedder(pub Py<PyAny>);

impl Embedder for PythonEmbedder {
    fn embed(&self, content: Content) -> datafusion::error::Result<Vec<Vec<f32>>> {
        in_python(|py| {
            let items = match content {
                Content::Texts(texts) => PyList::new(py, texts)?,
                Content::Images(images) => {
                    PyList::new(py, images.iter().map(|image| PyBytes::new(py, image)))?
                }
            };
            let vectors = make_array(ArrayData::from_pyarrow_bound(&self.0.bind(py).call1((items,))?)?);
            let floats = |vector: Option<Arc<dyn Array>>| {
                Some(vector?.as_primitive_opt::<Float32Type>()?.values().to_vec())
            };
            let vectors =
                vectors.as_fixed_size_list_opt().and_then(|vectors| vectors.iter().map(floats).collect());
            vectors
                .ok_or_else(|| QueryError::new_err("the model must give one float32 vector for each input"))
        })
    }
}

fn check_cancelled(event: Option<&Bound<PyAny>>) -> PyResult<()> {
    match event {
        Some(event) if event.call_method0(intern!(event.py(), "is_set"))?.is_truthy()? => {
            Err(QueryCancelledError::new_err("the query was cancelled"))
        }
        _ => Ok(()),
    }
}

fn options(
    timeout: Option<f64>,
    memory_limit: Option<i64>,
    disabled_rules: Vec<String>,
    cancel: Option<Bound<PyAny>>,
) -> PyResult<Options> {
    check_cancelled(cancel.as_ref())?;
    let cancel = cancel.map(Bound::unbind);
    let interrupt = move || {
        in_python(|py| {
            py.check_signals().and_then(|()| check_cancelled(cancel.as_ref().map(|it| it.bind(py))))
        })
    };
    let bad = |name| QueryError::new_err(format!("{name} must be a finite number, zero or more"));
    let limits = Limits {
        timeout: timeout.map(Duration::try_from_secs_f64).transpose().map_err(|_| bad("timeout"))?,
        memory: memory_limit
            .map_or(Ok(Limits::default().memory), usize::try_from)
            .map_err(|_| bad("memory_limit"))?,
        interrupt: Some(Arc::new(interrupt)),
    };
    Ok(Options { limits, disabled_rules })
}

/// As `IntoPyArrow`, which would import pyarrow and look up its reader on every call.
fn into_table(py: Python, rows: core::Rows) -> PyResult<Py<PyAny>> {
    static IMPORT: GILOnceCell<Py<PyAny>> = GILOnceCell::new();
    let import = IMPORT.get_or_try_init(py, || {
        py.import("pyarrow")?.getattr("RecordBatchReader")?.getattr("_import_from_c").map(Bound::unbind)
    })?;
    let batches = RecordBatchIterator::new(rows.batches.into_iter().map(Ok), rows.schema);
    let mut stream = FFI_ArrowArrayStream::new(Box::new(batches));
    import.call1(py, (&raw mut stream as usize,))?.call_method0(py, intern!(py, "read_all"))
}

#[pyclass(frozen, module = "lance_mmkg._native")]
pub struct Graph(core::Graph);

#[pymethods]
impl Graph {
    #[new]
    #[pyo3(signature = (tables, labels, relationships, embed=None, absent=vec![], is_media=false))]
    fn new(
        tables: Bound<PyMapping>,
        labels: Vec<LabelRow>,
        relationships: Vec<RelationshipMapping>,
        embed: Option<Py<PyAny>>,
        absent: Vec<String>,
        is_media: bool,
    ) -> PyResult<Self> {
        let named: Vec<(String, PyRef<Table>)> = tables.items()?.extract()?;
        let relationship = |it: RelationshipMapping| Relationship {
            name: it.name,
            table: it.table,
            columns: [it.source_field, it.target_field],
            labels: [it.source_label, it.target_label],
            only: it.only,
            ends: it.ends,
            is_implied: it.is_implied,
        };
        let schema = GraphSchema {
            tables: named.into_iter().map(|(name, table)| (name, table.0.clone())).collect(),
            labels: labels
                .into_iter()
                .map(|(name, table, id_column, only)| Label { name, table, id_column, only })
                .collect(),
            relationships: relationships.into_iter().map(relationship).collect(),
            absent,
            is_media,
        };
        let embedder = embed.map(|embed| Arc::new(PythonEmbedder(embed)) as Arc<dyn Embedder>);
        core::Graph::new(schema, embedder).map(Self).map_err(|error| to_python(tables.py(), error))
    }

    fn with_search(&self, search: PythonSearch) -> Self {
        Self(self.0.with_search(search.into()))
    }

    #[pyo3(signature = (text, parameters, timeout=None, memory_limit=None, disabled_rules=vec![], cancel=None))]
    fn execute(
        &self,
        text: &str,
        parameters: Bound<PyAny>,
        timeout: Option<f64>,
        memory_limit: Option<i64>,
        disabled_rules: Vec<String>,
        cancel: Option<Bound<PyAny>>,
    ) -> PyResult<Py<PyAny>> {
        let (py, values, options) =
            (parameters.py(), convert(&parameters)?, options(timeout, memory_limit, disabled_rules, cancel)?);
        let rows = py
            .allow_threads(|| self.0.execute(text, &values, &options))
            .map_err(|error| to_python(py, error))?;
        into_table(py, rows)
    }

    #[pyo3(signature = (text, parameters, timeout=None, memory_limit=None, disabled_rules=vec![], cancel=None))]
    fn stream(
        &self,
        text: &str,
        parameters: Bound<PyAny>,
        timeout: Option<f64>,
        memory_limit: Option<i64>,
        disabled_rules: Vec<String>,
        cancel: Option<Bound<PyAny>>,
    ) -> PyResult<Batches> {
        let (py, values, options) =
            (parameters.py(), convert(&parameters)?, options(timeout, memory_limit, disabled_rules, cancel)?);
        let batches = py
            .allow_threads(|| self.0.stream(text, &values, &options))
            .map_err(|error| to_python(py, error))?;
        Ok(Batches { schema: batches.schema().to_pyarrow(py)?, batches: Mutex::new(batches) })
    }

    #[pyo3(signature = (text, parameters, disabled_rules=vec![]))]
    fn explain(&self, text: &str, parameters: Bound<PyAny>, disabled_rules: Vec<String>) -> PyResult<String> {
        let (py, values, options) =
            (parameters.py(), convert(&parameters)?, options(None, None, disabled_rules, None)?);
        py.allow_threads(|| self.0.explain(text, &values, &options)).map_err(|error| to_python(py, error))
    }

    #[pyo3(signature = (text, parameters, timeout=None, memory_limit=None, disabled_rules=vec![], cancel=None))]
    fn profile(
        &self,
        text: &str,
        parameters: Bound<PyAny>,
        timeout: Option<f64>,
        memory_limit: Option<i64>,
        disabled_rules: Vec<String>,
        cancel: Option<Bound<PyAny>>,
    ) -> PyResult<String> {
        let (py, values, options) =
            (parameters.py(), convert(&parameters)?, options(timeout, memory_limit, disabled_rules, cancel)?);
        py.allow_threads(|| self.0.profile(text, &values, &options)).map_err(|error| to_python(py, error))
    }

    fn to_sql(&self, text: &str, parameters: Bound<PyAny>) -> PyResult<String> {
        let (py, values) = (parameters.py(), convert(&parameters)?);
        py.allow_threads(|| self.0.to_sql(text, &values)).map_err(|error| to_python(py, error))
    }
}

#[pyclass(frozen, module = "lance_mmkg._native")]
pub struct Batches {
    #[pyo3(get)]
    schema: Py<PyAny>,
    batches: Mutex<core::Batches>,
}

#[pymethods]
impl Batches {
    fn __iter__(this: PyRef<Self>) -> PyRef<Self> {
        this
    }

    fn __next__(&self, py: Python) -> PyResult<Option<Py<PyAny>>> {
        let batch = py
            .allow_threads(|| self.batches.lock().next())
            .transpose()
            .map_err(|error| to_python(py, error))?;
        batch.map(|batch| batch.to_pyarrow(py)).transpose()
    }
}
