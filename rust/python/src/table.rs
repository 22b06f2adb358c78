//! Tables over Arrow streams, and over sources written in Python.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchReader, UInt64Array, make_array,
};
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ffi_stream::ArrowArrayStreamReader;
use arrow_pyarrow::{FromPyArrow, ToPyArrow};
use datafusion::common::exec_err;
use datafusion::error::Result;
use mmkg_cypher::{
    self as core, ArrowSource, FileKind, Locations, RemoteFile, Source, Stored, StoredFile, StoredHop,
    TierContents,
};
use pyo3::exceptions::{PyKeyboardInterrupt, PyValueError};
use pyo3::prelude::*;

use crate::errors::{in_python, to_python};

pub fn read_stream(stream: &Bound<PyAny>) -> PyResult<(SchemaRef, Vec<RecordBatch>)> {
    let reader = ArrowArrayStreamReader::from_pyarrow_bound(stream)?;
    let schema = reader.schema();
    Ok((
        schema,
        reader.collect::<std::result::Result<_, _>>().map_err(|error| to_python(stream.py(), error))?,
    ))
}

#[derive(Debug)]
struct PythonSource {
    source: Py<PyAny>,
    schema: SchemaRef,
    rows: usize,
}

impl PythonSource {
    fn name(&self, column: usize) -> &str {
        self.schema.field(column).name()
    }

    fn chunks(table: &Bound<PyAny>) -> PyResult<Vec<ArrayRef>> {
        Ok(read_stream(table)?.1.iter().flat_map(|batch| batch.columns().first().cloned()).collect())
    }
}

impl Source for PythonSource {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn num_rows(&self) -> usize {
        self.rows
    }

    fn scan(&self, column: usize, rows: Range<usize>) -> Result<Vec<ArrayRef>> {
        in_python(|py| {
            Self::chunks(
                &self.source.bind(py).call_method1("scan", (self.name(column), rows.start, rows.len()))?,
            )
        })
    }

    fn take(&self, column: usize, rows: &UInt64Array) -> Result<Vec<ArrayRef>> {
        in_python(|py| {
            Self::chunks(
                &self
                    .source
                    .bind(py)
                    .call_method1("take", (self.name(column), rows.to_data().to_pyarrow(py)?))?,
            )
        })
    }

    fn locate(&self, column: usize, rows: Range<usize>) -> Result<Option<Locations>> {
        let found = in_python(|py| {
            let found =
                self.source.bind(py).call_method1("locate", (self.name(column), rows.start, rows.len()))?;
            let found: Option<(Vec<PathBuf>, Bound<PyAny>)> = found.extract()?;
            found.map(|(paths, table)| Ok((paths, read_stream(&table)?))).transpose()
        })?;
        let Some((paths, (schema, batches))) = found else { return Ok(None) };
        let table = concat_batches(&schema, &batches)?;
        let column = |name| table.column_by_name(name).filter(|column| column.len() == rows.len());
        let typed = || {
            let (position, size) = (
                column("position")?.as_primitive_opt()?.clone(),
                column("size")?.as_primitive_opt()?.clone(),
            );
            Some(Locations { paths, file: column("file")?.as_primitive_opt()?.clone(), position, size })
        };
        typed().map_or_else(|| exec_err!("a source located payloads in the wrong form"), |it| Ok(Some(it)))
    }
}

#[derive(Debug)]
struct PythonRemoteFile {
    fetch: Arc<Py<PyAny>>,
    path: PathBuf,
}

impl RemoteFile for PythonRemoteFile {
    fn fetch(&self) -> Option<PathBuf> {
        Python::with_gil(|py| {
            let fetched = self.fetch.call1(py, (self.path.as_os_str(),)).and_then(|copy| copy.extract(py));
            fetched.unwrap_or_else(|error| {
                if error.is_instance_of::<PyKeyboardInterrupt>(py) {
                    // SAFETY: it only notes the signal again, for the query's next check.
                    unsafe { pyo3::ffi::PyErr_SetInterrupt() };
                } else {
                    error.write_unraisable(py, None);
                }
                None
            })
        })
    }
}

#[derive(FromPyObject)]
struct PythonFile {
    kind: String,
    start: usize,
    end: usize,
    path: PathBuf,
}

#[derive(FromPyObject)]
struct PythonStored {
    name: String,
    folder: PathBuf,
    deleted: Vec<[usize; 2]>,
    files: Vec<PythonFile>,
    fetch: Option<Py<PyAny>>,
}

impl PythonStored {
    fn convert(self) -> PyResult<Stored> {
        let fetch = self.fetch.map(Arc::new);
        let file = |file: &PythonFile| {
            let kind = match file.kind.as_str() {
                "tier" => FileKind::Tier,
                "codes" => FileKind::Codes,
                "payloads" => FileKind::Payloads,
                "words" => FileKind::Words,
                other => return Err(PyValueError::new_err(format!("no index file is of kind {other}"))),
            };
            let remote =
                fetch.clone().map(|fetch| Arc::new(PythonRemoteFile { fetch, path: file.path.clone() }) as _);
            Ok(StoredFile { kind, rows: file.start..file.end, path: self.folder.join(&file.path), remote })
        };
        let files = self.files.iter().map(file).collect::<PyResult<_>>()?;
        let deleted = self.deleted.into_iter().map(|[start, end]| start..end).collect();
        Ok(Stored { name: self.name, folder: self.folder, deleted, files })
    }
}

#[derive(FromPyObject)]
struct PythonHop(Vec<String>, [(String, Py<Table>, String); 2]);

impl PythonHop {
    fn convert(&self) -> StoredHop<'_> {
        let ends =
            self.1.each_ref().map(|(own, nodes, ids)| (own.clone(), nodes.get().0.as_ref(), ids.clone()));
        StoredHop { types: self.0.clone(), ends }
    }
}

#[pyclass(frozen, module = "lance_mmkg._native")]
pub struct Table(pub Arc<core::Table>);

#[pymethods]
impl Table {
    #[new]
    #[pyo3(signature = (source, previous=None, stored=None, edited=vec![]))]
    fn new(
        source: Bound<PyAny>,
        previous: Option<&Self>,
        stored: Option<PythonStored>,
        edited: Vec<String>,
    ) -> PyResult<Self> {
        let schema = Arc::new(Schema::from_pyarrow_bound(&source.getattr("schema")?)?);
        let source =
            PythonSource { rows: source.getattr("num_rows")?.extract()?, schema, source: source.unbind() };
        let stored = stored.map(PythonStored::convert).transpose()?.unwrap_or_default();
        let previous = previous.map(|table| table.0.as_ref());
        Ok(Self(Arc::new(core::Table::stored(Arc::new(source), stored, previous, &edited))))
    }

    #[pyo3(signature = (path, rows, keys, type_column, hops, owner=None))]
    fn write_tier(
        this: PyRef<Self>,
        path: PathBuf,
        rows: [usize; 2],
        keys: Vec<String>,
        type_column: Option<String>,
        hops: Vec<PythonHop>,
        owner: Option<(String, PyRef<Self>, String)>,
    ) -> PyResult<()> {
        let owner = owner.as_ref().map(|(own, nodes, ids)| (own.clone(), nodes.0.as_ref(), ids.clone()));
        let contents =
            TierContents { keys, type_column, hops: hops.iter().map(PythonHop::convert).collect(), owner };
        let (py, table) = (this.py(), &this.0);
        py.allow_threads(|| table.write_tier(&path, rows[0]..rows[1], &contents))
            .map_err(|error| to_python(py, error))
    }

    fn find(&self, column: &str, keys: Bound<PyAny>, nodes: Vec<PyRef<Self>>) -> PyResult<Vec<usize>> {
        let (py, keys) = (keys.py(), make_array(ArrayData::from_pyarrow_bound(&keys)?));
        let nodes: Vec<_> = nodes.iter().map(|nodes| nodes.0.as_ref()).collect();
        py.allow_threads(|| self.0.find(column, &keys, &nodes)).map_err(|error| to_python(py, error))
    }

    fn write_codes(&self, py: Python, path: PathBuf, rows: [usize; 2], column: &str) -> PyResult<()> {
        py.allow_threads(|| self.0.write_codes(&path, rows[0]..rows[1], column))
            .map_err(|error| to_python(py, error))
    }

    fn write_payloads(
        &self,
        py: Python,
        path: PathBuf,
        rows: [usize; 2],
        columns: Vec<String>,
    ) -> PyResult<()> {
        py.allow_threads(|| self.0.write_payloads(&path, rows[0]..rows[1], &columns))
            .map_err(|error| to_python(py, error))
    }

    fn write_words(&self, py: Python, path: PathBuf, rows: [usize; 2], column: &str) -> PyResult<()> {
        py.allow_threads(|| self.0.write_words(&path, rows[0]..rows[1], column))
            .map_err(|error| to_python(py, error))
    }

    #[staticmethod]
    fn from_arrow(stream: Bound<PyAny>) -> PyResult<Self> {
        let (schema, batches) = read_stream(&stream)?;
        Ok(Self(Arc::new(core::Table::new(Arc::new(ArrowSource::new(schema, batches)), None))))
    }
}
