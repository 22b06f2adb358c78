//! The text models' encoder and tokenizer.

use std::path::PathBuf;

use mmkg_encoder::{Design, Layer, Norm, Parameters};
use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// A weight and a bias.
type Affine = (PyBuffer<f32>, PyBuffer<f32>);

fn misshapen() -> PyErr {
    PyValueError::new_err("the arrays do not have the shapes that the encoder needs")
}

fn parameters(py: Python, (weight, bias): &Affine) -> PyResult<Parameters> {
    Ok(Parameters { weight: weight.to_vec(py)?, bias: bias.to_vec(py)? })
}

#[pyfunction]
#[pyo3(signature = (path, layers, last_norm, *, heads, norm_epsilon, keeps_norms, takes_last_token))]
pub fn write_encoder(
    path: PathBuf,
    layers: &Bound<PyAny>,
    last_norm: Affine,
    heads: usize,
    norm_epsilon: f32,
    keeps_norms: bool,
    takes_last_token: bool,
) -> PyResult<()> {
    let py = layers.py();
    let norm = |it: &Affine| Norm::new(parameters(py, it)?, norm_epsilon).ok_or_else(misshapen);
    let layer = |layer: PyResult<Bound<PyAny>>| {
        let [first, second, linears @ ..]: [Affine; 8] = layer?.extract()?;
        let linears = linears.iter().map(|it| parameters(py, it)).collect::<PyResult<Vec<_>>>()?;
        let (norms, linears) = ([norm(&first)?, norm(&second)?], linears.try_into().ok());
        py.allow_threads(|| Layer::new(norms, linears?)).ok_or_else(misshapen)
    };
    let (design, layers) = (Design { heads, keeps_norms, takes_last_token }, layers.try_iter()?.map(layer));
    let encoder = mmkg_encoder::Encoder::new(design, layers.collect::<PyResult<_>>()?, norm(&last_norm)?);
    Ok(encoder.ok_or_else(misshapen)?.save(&path)?)
}

#[pyclass(frozen)]
pub struct Encoder(mmkg_encoder::Encoder);

#[pymethods]
impl Encoder {
    #[new]
    fn open(py: Python, path: PathBuf) -> PyResult<Self> {
        Ok(Self(py.allow_threads(|| mmkg_encoder::Encoder::open(&path))?))
    }

    fn encode<'py>(
        &self,
        py: Python<'py>,
        texts: Vec<PyBuffer<f32>>,
        threads: usize,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let texts = texts.iter().map(|text| text.to_vec(py)).collect::<PyResult<Vec<_>>>()?;
        let texts = Vec::from_iter(texts.iter().map(Vec::as_slice));
        let vectors = py.allow_threads(|| mmkg_kernels::with_threads(threads, || self.0.encode(&texts)));
        Ok(PyBytes::new(
            py,
            arrow::datatypes::ToByteSlice::to_byte_slice(&vectors.ok_or_else(misshapen)?[..]),
        ))
    }
}

#[pyclass(frozen)]
pub struct Unigram(mmkg_encoder::Unigram);

#[pymethods]
impl Unigram {
    #[new]
    fn open(path: PathBuf) -> PyResult<Self> {
        Ok(Self(mmkg_encoder::Unigram::open(&path)?))
    }

    #[staticmethod]
    fn write(path: PathBuf, pieces: Vec<(String, u32, f32)>) -> PyResult<()> {
        Ok(mmkg_encoder::Unigram::save(&path, pieces)?)
    }

    fn split(&self, text: &str, most: usize) -> Vec<u32> {
        self.0.split(text, most)
    }
}
