//! The plugin's UDFs on plain Arrow arrays, for engines that cannot link ours.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, make_array};
use arrow::datatypes::Field;
use arrow_pyarrow::{PyArrowType, ToPyArrow};
use datafusion::common::{ScalarValue, exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use pyo3::prelude::*;

use crate::errors::to_python;

fn invoke(name: &str, arrays: Vec<ArrayRef>) -> Result<ArrayRef> {
    let udf = mmkg_fusion::udfs().iter().find(|udf| udf.name() == name);
    let udf = udf.ok_or_else(|| exec_datafusion_err!("unknown function `{name}`"))?;
    let number_rows = arrays.iter().map(|array| array.len()).find(|&rows| rows != 1).unwrap_or(1);
    let types: Vec<_> = arrays.iter().map(|array| array.data_type().clone()).collect();
    let field = |data_type| Arc::new(Field::new("", data_type, true));
    let return_field = field(udf.return_type(&types)?);
    let argument = |array: ArrayRef| match array.len() {
        1 => ScalarValue::try_from_array(&array, 0).map(ColumnarValue::Scalar),
        rows if rows == number_rows => Ok(ColumnarValue::Array(array)),
        rows => exec_err!("{name} was given arguments of {rows} and {number_rows} rows"),
    };
    let args = arrays.into_iter().map(argument).collect::<Result<_>>()?;
    let arg_fields = types.into_iter().map(field).collect();
    udf.invoke_with_args(ScalarFunctionArgs {
        args,
        arg_fields,
        number_rows,
        return_field,
        config_options: Arc::default(),
    })?
    .into_array(number_rows)
}

#[pyfunction]
pub fn call_function(py: Python, name: &str, arguments: Vec<PyArrowType<ArrayData>>) -> PyResult<Py<PyAny>> {
    let arrays = arguments.into_iter().map(|argument| make_array(argument.0)).collect();
    py.allow_threads(|| invoke(name, arrays)).map_err(|error| to_python(py, error))?.to_data().to_pyarrow(py)
}
