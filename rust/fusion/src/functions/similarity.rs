//! What the similarity functions share: argument checks, array handling and null rules.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array};
use arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyInfo};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use super::one_value_or_all;
use crate::structs::without_structs;
use mmkg_kernels::{Measure, Query, Vectors, fill_in_parallel};

const EMBEDDING: &str = "embedding";

/// A measure of two vectors, and the monotonic function that turns it into a result.
#[derive(Clone, Copy, Debug)]
pub struct Formula {
    /// What the kernel computes.
    pub measure: Measure,
    /// Makes the result of it.
    pub finish: fn(f64) -> f64,
}

impl Formula {
    pub(crate) const COSINE: Self = Self { measure: Measure::Cosine, finish: |cosine| cosine };

    /// The results of some measures, of which NaN stands for null.
    pub fn results(self, measures: Vec<f64>) -> ArrayRef {
        // Adding zero turns -0.0, which sorts apart, into 0.0.
        let result = |measure| Some((self.finish)(measure) as f32 + 0.0).filter(|it| !it.is_nan());
        Arc::new(measures.into_iter().map(result).collect::<Float32Array>())
    }

    /// The result for each pair of vectors.
    pub fn apply(self, left: &ColumnarValue, right: &ColumnarValue, rows: usize) -> Result<ArrayRef> {
        if let (ColumnarValue::Scalar(_), ColumnarValue::Array(_)) = (left, right) {
            return self.apply(right, left, rows);
        }
        let (left, right) = (Vectors::new(&left.to_array(1)?)?, Vectors::new(&right.to_array(1)?)?);
        let shared = (right.count() == 1).then(|| right.get(0).map(Query::new));
        let mut measures = vec![f64::NAN; rows];
        let width = (0..right.count()).find_map(|row| right.get(row)).map_or(0, <[f32]>::len);
        fill_in_parallel(&mut measures, width, |first, measures| {
            for (measure, row) in measures.iter_mut().zip(first..) {
                let own = if shared.is_none() { right.get(row).map(Query::new) } else { None };
                if let Some(query) = shared.as_ref().unwrap_or(&own) {
                    *measure = query.measure(left.get(row), self.measure)?;
                }
            }
            Ok(())
        })?;
        Ok(self.results(measures))
    }
}

/// A function of two vectors, with a third argument if it offers a choice of metric.
#[derive(Clone, Debug)]
pub struct Similarity {
    name: &'static str,
    takes_nodes: bool,
    formulas: &'static [(&'static str, Formula)],
    signature: Signature,
}

impl Similarity {
    pub(super) fn new(name: &'static str, formulas: &'static [(&'static str, Formula)]) -> Self {
        let arguments = if formulas.len() > 1 { 3 } else { 2 };
        Self {
            name,
            takes_nodes: false,
            formulas,
            signature: Signature::any(arguments, Volatility::Immutable),
        }
    }

    /// Lets a struct stand for its `embedding`.
    pub(super) fn taking_nodes(self) -> Self {
        Self { takes_nodes: true, ..self }
    }

    /// The type of an argument's embedding, if it is a node.
    fn embedding<'a>(&self, argument: &'a DataType) -> Option<&'a DataType> {
        let DataType::Struct(fields) = argument else { return None };
        fields.find(EMBEDDING).filter(|_| self.takes_nodes).map(|it| it.1.data_type())
    }

    /// Whether it has a third argument.
    pub fn takes_metric(&self) -> bool {
        self.formulas.len() > 1
    }

    /// What it computes for a metric. Fails if it has no such metric.
    pub fn formula(&self, metric: Option<&ScalarValue>) -> Result<Formula> {
        let Some(metric) = metric else { return Ok(self.formulas[0].1) };
        let wanted = metric.try_as_str().flatten().unwrap_or_default();
        match self.formulas.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)) {
            Some(&(_, formula)) => Ok(formula),
            None => {
                let known: Vec<_> = self.formulas.iter().map(|(name, _)| *name).collect();
                exec_err!("{} has no metric `{metric}`; use one of {}", self.name, known.join(", "))
            }
        }
    }
}

impl PartialEq for Similarity {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Similarity {}

impl Hash for Similarity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Similarity {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let expected = 2 + usize::from(self.takes_metric());
        if types.len() != expected {
            return plan_err!("{} takes {expected} arguments, but got {}", self.name, types.len());
        }
        match types[..2].iter().map(|it| self.embedding(it).unwrap_or(it)).find(|it| !Vectors::accepts(it)) {
            Some(other) => plan_err!("{} compares lists of numbers, but got {other}", self.name),
            None => Ok(DataType::Float32),
        }
    }

    fn simplify(&self, mut arguments: Vec<Expr>, info: &dyn SimplifyInfo) -> Result<ExprSimplifyResult> {
        let mut had_nodes = false;
        for argument in &mut arguments {
            if info.get_data_type(argument).is_ok_and(|it| self.embedding(&it).is_some()) {
                *argument = without_structs(get_field(argument.clone(), EMBEDDING))?;
                had_nodes = true;
            }
        }
        Ok(match had_nodes {
            true => ExprSimplifyResult::Simplified(ScalarUDF::from(self.clone()).call(arguments)),
            false => ExprSimplifyResult::Original(arguments),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let metric = match call.args.get(2) {
            None => None,
            Some(ColumnarValue::Scalar(metric)) => Some(metric),
            Some(ColumnarValue::Array(_)) => {
                return exec_err!("the metric of {} must be a constant", self.name);
            }
        };
        let formula = self.formula(metric)?;
        one_value_or_all(&call.args, call.number_rows, |rows| {
            formula.apply(&call.args[0], &call.args[1], rows)
        })
    }
}
