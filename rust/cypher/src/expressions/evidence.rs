//! The calls that `relevance` is made of, as the planner recognises them.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use mmkg_fusion::{as_call, one_value_or_all};

use super::{Closure, Property, Shape, StoredSimilarity};
use crate::search::Scale;
use crate::value::{Type, decode};

/// [`Scale::lines`]. Its arguments are the node and the query.
pub struct Lines {
    pub scale: Arc<Scale>,
    pub query_type: Type,
    signature: Signature,
}

/// One kind of evidence, whose cosine is with a stored vector.
pub struct StoredEvidence<'a> {
    pub lines: &'a Lines,
    pub vectors: &'a Property,
    pub node: &'a Expr,
    pub query: &'a Expr,
}

impl<'a> StoredEvidence<'a> {
    /// Those that a score is made of, if it is one of them or their [`Shape::Likelihood`].
    pub fn all_of(score: &'a Expr, input: &DFSchema) -> Option<Vec<Self>> {
        let is_absent = |part: &Expr| part.as_literal().is_some_and(|it| it.is_null());
        match Closure::shape_of(score)? {
            (Shape::Likelihood, parts) => {
                parts.iter().filter(|it| !is_absent(it)).map(|it| Self::of(it, input)).collect()
            }
            _ => Some(vec![Self::of(score, input)?]),
        }
    }

    fn of(expr: &'a Expr, input: &DFSchema) -> Option<Self> {
        let (_, [cosine, lines]) = Closure::shape_of(expr)? else { return None };
        let (lines, [node, query]) = as_call::<Lines>(lines)? else { return None };
        Some(Self { lines, vectors: StoredSimilarity::of(cosine, input)?.property, node, query })
    }
}

impl Lines {
    pub fn call(scale: Scale, query_type: Type, arguments: Vec<Expr>, volatility: Volatility) -> Expr {
        let signature = Signature::any(2, volatility);
        ScalarUDF::from(Self { scale: Arc::new(scale), query_type, signature }).call(arguments)
    }
}

impl fmt::Debug for Lines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl PartialEq for Lines {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.scale, &other.scale)
    }
}

impl Eq for Lines {}

impl Hash for Lines {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.scale).hash(state);
    }
}

impl ScalarUDFImpl for Lines {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        "scale"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(Scale::arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        one_value_or_all(&call.args, call.number_rows, |rows| {
            let queries =
                if rows == 0 { vec![] } else { decode(&call.args[1].to_array(1)?, &self.query_type)? };
            self.scale.lines(call.args[0].to_array(rows)?.as_primitive(), &queries)
        })
    }
}
