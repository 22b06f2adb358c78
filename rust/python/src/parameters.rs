//! Python objects as Cypher values.

use mmkg_cypher::Value;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::*;

use crate::errors::{QueryError, QueryLimitError};

const MAX_DEPTH: usize = 50;
const HAS_NANOSECONDS: &str = "has nanoseconds, and times are held to the microsecond; round it";
const EPOCH_ORDINAL: i32 = 719_163;

pub fn convert(parameters: &Bound<PyAny>) -> PyResult<Vec<(String, Value)>> {
    let entry = |(name, object): (String, Bound<PyAny>)| {
        Ok((name.clone(), Parameter(&name).value(&object, MAX_DEPTH)?))
    };
    match parameters.downcast::<PyDict>() {
        Ok(dict) => dict.iter().map(|(name, object)| entry((name.extract()?, object))).collect(),
        Err(_) => {
            parameters.downcast::<PyMapping>()?.items()?.iter().map(|item| entry(item.extract()?)).collect()
        }
    }
}

/// Carries the parameter's name, for errors.
struct Parameter<'a>(&'a str);

impl Parameter<'_> {
    fn refusal(&self, reason: impl std::fmt::Display) -> PyErr {
        QueryError::new_err(format!("parameter ${} {reason}", self.0))
    }

    fn value(&self, object: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
        let Some(depth) = depth.checked_sub(1) else {
            return Err(QueryLimitError::new_err(format!(
                "parameter ${} nests more than {MAX_DEPTH} deep",
                self.0
            )));
        };
        let py = object.py();
        Ok(if object.is_none() {
            Value::Null
        } else if object.is_instance_of::<PyFloat>() {
            Value::Float(object.extract()?)
        } else if object.is_instance_of::<PyString>() {
            Value::Text(object.extract().map_err(|_| self.refusal("is not valid Unicode"))?)
        } else if object.is_instance_of::<PyBool>() {
            Value::Bool(object.extract()?)
        } else if object.is_instance_of::<PyInt>() {
            Value::Int(
                object
                    .extract()
                    .map_err(|_| self.refusal("holds an integer that does not fit in 64 bits"))?,
            )
        } else if let Ok(bytes) = object.downcast::<PyBytes>() {
            Value::Bytes(bytes.as_bytes().into())
        } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
            self.list(object, depth)?
        } else if let Ok(dict) = object.downcast::<PyDict>() {
            let key =
                |key: Bound<PyAny>| key.extract().map_err(|_| self.refusal("has a key that is not text"));
            Value::Map(
                dict.iter()
                    .map(|(name, item)| Ok((key(name)?, self.value(&item, depth)?)))
                    .collect::<PyResult<_>>()?,
            )
        } else if let Some(dtype) = object.getattr_opt(intern!(py, "dtype"))? {
            self.array(object, &dtype, depth)?
        } else {
            self.rarer(object, depth)?
        })
    }

    fn list(&self, items: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
        items.try_iter()?.map(|item| self.value(&item?, depth)).collect::<PyResult<_>>().map(Value::List)
    }

    /// A numpy array or scalar, or anything else with a `dtype`.
    fn array(&self, array: &Bound<PyAny>, dtype: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
        let py = array.py();
        let code: String =
            dtype.getattr_opt(intern!(py, "str"))?.and_then(|code| code.extract().ok()).unwrap_or_default();
        let is_vector = || {
            array.getattr(intern!(py, "ndim")).and_then(|it| it.extract::<usize>()).is_ok_and(|it| it == 1)
        };
        // A query vector is read as one block, not as hundreds of Python floats.
        if code == "<f4" && is_vector() && !array.hasattr(intern!(py, "mask"))? {
            let bytes = array.call_method0(intern!(py, "tobytes"))?;
            let floats = bytes.downcast::<PyBytes>()?.as_bytes().as_chunks().0.iter();
            return Ok(Value::List(floats.map(|it| Value::Float(f32::from_le_bytes(*it).into())).collect()));
        }
        // At finer units than this, `tolist` gives bare integers.
        let array = match code.get(1..2) {
            Some(kind @ ("M" | "m")) => {
                let rounded = array.call_method1("astype", (format!("{kind}8[us]"),))?;
                let options = [("equal_nan", true)].into_py_dict(py)?;
                if !py
                    .import("numpy")?
                    .call_method("array_equal", (array, &rounded), Some(&options))?
                    .is_truthy()?
                {
                    return Err(self.refusal(HAS_NANOSECONDS));
                }
                rounded
            }
            _ => array.clone(),
        };
        self.value(&array.call_method0(if array.hasattr("tolist")? { "tolist" } else { "to_list" })?, depth)
    }

    fn rarer(&self, object: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
        let py = object.py();
        let is_a = |module: &str, class: &str| object.is_instance(&py.import(module)?.getattr(class)?);
        Ok(if is_a("datetime", "datetime")? {
            let zoned =
                !object.call_method0("utcoffset").map_err(|_| self.refusal("is not a time"))?.is_none();
            let zone = zoned.then(|| py.import("datetime")?.getattr("UTC")).transpose()?;
            let epoch = py.import("datetime")?.getattr("datetime")?.call1((1970, 1, 1, 0, 0, 0, 0, zone))?;
            (if zoned { Value::DateTime } else { Value::LocalDateTime })(
                self.microseconds(&object.sub(epoch)?)?,
            )
        } else if is_a("datetime", "date")? {
            Value::Date(object.call_method0("toordinal")?.extract::<i32>()? - EPOCH_ORDINAL)
        } else if is_a("datetime", "time")? {
            if !object.getattr("tzinfo")?.is_none() {
                return Err(self.refusal("is a time of day with a zone; give it without one"));
            }
            let part = |name| object.getattr(name)?.extract::<i64>();
            let seconds = (part("hour")? * 60 + part("minute")?) * 60 + part("second")?;
            Value::LocalTime(seconds * 1_000_000 + part("microsecond")?)
        } else if is_a("datetime", "timedelta")? {
            Value::Duration(self.microseconds(object)?)
        } else if is_a("uuid", "UUID")? {
            Value::Bytes(object.getattr("bytes")?.extract()?)
        } else if is_a("decimal", "Decimal")? {
            let written: String = object.call_method1("__format__", ("f",))?.extract()?;
            Value::Decimal(
                written.parse().map_err(|_| self.refusal("is not a decimal of at most 38 digits"))?,
            )
        } else if is_a("builtins", "bytearray")?
            || is_a("builtins", "memoryview")?
            || is_a("pyarrow", "Buffer")?
        {
            self.value(&py.get_type::<PyBytes>().call1((object,))?, depth)?
        } else if is_a("pyarrow", "Scalar")? {
            self.value(&object.call_method0("as_py")?, depth)?
        } else if object.hasattr("to_pylist")? {
            self.value(&object.call_method0("to_pylist")?, depth)?
        } else if is_a("collections.abc", "Set")? || is_a("builtins", "range")? {
            self.list(object, depth)?
        } else {
            return Err(self.refusal(format_args!(
                "holds a {}, which Cypher has no type for",
                object.get_type().name()?
            )));
        })
    }

    fn microseconds(&self, delta: &Bound<PyAny>) -> PyResult<i64> {
        // Only pandas has this field.
        if delta.getattr_opt("nanoseconds")?.map_or(Ok(false), |it| it.is_truthy())? {
            return Err(self.refusal(HAS_NANOSECONDS));
        }
        let part = |name| delta.getattr(name)?.extract::<i64>().map(i128::from);
        let total = (part("days")? * 86_400 + part("seconds")?) * 1_000_000 + part("microseconds")?;
        total.try_into().map_err(|_| self.refusal("is out of range"))
    }
}
