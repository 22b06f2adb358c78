//! `lance_mmkg._native`. Each binding converts its arguments, releases the GIL and calls the core.

use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;

mod encoder;
mod errors;
mod functions;
mod graph;
mod parameters;
mod parsed;
mod search;
mod sql;
mod table;
mod tokens;

#[pyfunction]
fn set_resident_budget(size: usize) -> usize {
    mmkg_cypher::set_resident_budget(size)
}

#[pyfunction]
fn resident_budget() -> usize {
    mmkg_cypher::resident_budget()
}

#[pyfunction]
fn resident_bytes() -> usize {
    mmkg_cypher::resident_bytes()
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    mmkg_cypher::locate_panics();
    if cfg!(debug_assertions) {
        let (py, message) = (module.py(), c"lance-mmkg was built with the dev profile, so it is slow");
        PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), message, 1)?;
    }
    module.add("RULES", mmkg_cypher::RULES)?;
    module.add_class::<encoder::Encoder>()?;
    module.add_class::<encoder::Unigram>()?;
    module.add_class::<table::Table>()?;
    module.add_class::<graph::Graph>()?;
    module.add_class::<graph::Batches>()?;
    module.add_class::<parsed::Parsed>()?;
    module.add_class::<sql::SqlSession>()?;
    module.add_function(wrap_pyfunction!(encoder::write_encoder, module)?)?;
    module.add_function(wrap_pyfunction!(functions::call_function, module)?)?;
    module.add_function(wrap_pyfunction!(tokens::tokenize, module)?)?;
    module.add_function(wrap_pyfunction!(set_resident_budget, module)?)?;
    module.add_function(wrap_pyfunction!(resident_budget, module)?)?;
    module.add_function(wrap_pyfunction!(resident_bytes, module)?)
}
