//! A UDF made from a closure, for functions whose argument types are settled before planning.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use mmkg_fusion::as_call;

use super::Shape;

type Body = dyn Fn(&[ColumnarValue], usize) -> Result<ColumnarValue> + Send + Sync;

#[derive(Clone)]
pub struct Closure {
    name: String,
    signature: Signature,
    returns: DataType,
    body: Arc<Body>,
    shape: Shape,
}

impl Closure {
    /// A call of `body(arguments, rows)`. It is never run on no rows, so it cannot fail on them.
    pub fn call(
        name: impl Into<String>,
        arguments: Vec<Expr>,
        returns: DataType,
        volatility: Volatility,
        body: impl Fn(&[ColumnarValue], usize) -> Result<ColumnarValue> + Send + Sync + 'static,
    ) -> Expr {
        let signature = if arguments.is_empty() {
            Signature::nullary(volatility)
        } else {
            Signature::variadic_any(volatility)
        };
        let closure =
            Self { name: name.into(), signature, returns, body: Arc::new(body), shape: Shape::Opaque };
        ScalarUDF::from(closure).call(arguments)
    }

    /// The same call of a closure, of which the planner may assume `shape`.
    pub fn shaped(call: Expr, shape: Shape) -> Expr {
        match (as_call::<Self>(&call).map(|it| Self { shape, ..it.0.clone() }), call) {
            (Some(closure), Expr::ScalarFunction(call)) => ScalarUDF::from(closure).call(call.args),
            (_, other) => other,
        }
    }

    /// The shape and the arguments of a call.
    pub fn shape_of(expr: &Expr) -> Option<(Shape, &[Expr])> {
        as_call::<Self>(expr).map(|(closure, arguments)| (closure.shape, arguments))
    }
}

impl fmt::Debug for Closure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Closure {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Closure {}

impl Hash for Closure {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Closure {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        &self.name
    }

    // The default spells out every argument at every level, which is quadratic in depth.
    fn schema_name(&self, _: &[Expr]) -> Result<String> {
        Ok(self.name.clone())
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&self.returns)));
        }
        (self.body)(&call.args, call.number_rows)
    }
}
