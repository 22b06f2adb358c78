//! What the similarity functions share: argument checks, array handling and null rules.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float32Array};
use arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};

use super::{Closure, Property, as_call, one_value_or_all};
use crate::kernels::{Measure, Query, Vectors, fill_in_parallel};

/// A measure of two vectors, and the monotonic function that turns it into a result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Formula {
    pub measure: Measure,
    pub finish: fn(f64) -> f64,
}

impl Formula {
    pub const COSINE: Self = Self { measure: Measure::Cosine, finish: |cosine| cosine };

    fn results(self, measures: Vec<f64>) -> ArrayRef {
        // Adding zero turns -0.0, which sorts apart, into 0.0.
        let result = |measure| Some((self.finish)(measure) as f32 + 0.0).filter(|it| !it.is_nan());
        Arc::new(measures.into_iter().map(result).collect::<Float32Array>())
    }

    fn apply(self, left: &ColumnarValue, right: &ColumnarValue, rows: usize) -> Result<ArrayRef> {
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
#[derive(Debug)]
pub struct Similarity {
    name: &'static str,
    formulas: &'static [(&'static str, Formula)],
    signature: Signature,
}

impl Similarity {
    pub(super) fn new(name: &'static str, formulas: &'static [(&'static str, Formula)]) -> Self {
        let arguments = if formulas.len() > 1 { 3 } else { 2 };
        Self { name, formulas, signature: Signature::any(arguments, Volatility::Immutable) }
    }

    pub fn takes_metric(&self) -> bool {
        self.formulas.len() > 1
    }

    pub fn check_metric(&self, metric: &str) -> Result<()> {
        self.formula(Some(&metric.into())).map(drop)
    }

    fn formula(&self, metric: Option<&ScalarValue>) -> Result<Formula> {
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
        match types[..2].iter().find(|it| !Vectors::accepts(it)) {
            Some(other) => plan_err!("{} compares lists of numbers, but got {other}", self.name),
            None => Ok(DataType::Float32),
        }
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

/// A similarity call that has a stored vector on one side.
pub(crate) struct StoredSimilarity<'a> {
    name: &'static str,
    pub formula: Formula,
    pub property: &'a Property,
    pub element: &'a Expr,
    pub query: &'a Expr,
}

impl<'a> StoredSimilarity<'a> {
    /// Where both sides are stored, the element is the one that `is_scanned` picks.
    pub fn of(expr: &'a Expr, is_scanned: impl Fn(&Expr) -> bool) -> Option<Self> {
        let (function, arguments) = as_call::<Similarity>(expr)?;
        let metric = match arguments.get(2) {
            None => None,
            Some(Expr::Literal(metric, _)) => Some(metric),
            Some(_) => return None,
        };
        let formula = function.formula(metric).ok()?;
        let side = |stored: usize| {
            let (property, element) = as_call::<Property>(&arguments[stored])?;
            Some(Self {
                name: function.name,
                formula,
                property,
                element: &element[0],
                query: &arguments[1 - stored],
            })
        };
        let mut sides: Vec<_> = [side(0), side(1)].into_iter().flatten().collect();
        sides.sort_by_key(|side| !is_scanned(side.element));
        sides.into_iter().next().filter(|_| !expr.is_volatile())
    }

    /// The same call, scoring the stored vectors where they lie.
    pub fn in_place(&self) -> Expr {
        let (property, formula) = (self.property.clone(), self.formula);
        let name = format!("{}_in_place", self.name);
        let arguments = vec![self.element.clone(), self.query.clone()];
        Closure::call(name, arguments, DataType::Float32, Volatility::Stable, move |arguments, rows| {
            let elements = arguments[0].to_array(rows)?;
            let queries = Vectors::new(&arguments[1].to_array(1)?)?;
            let results = match (queries.count(), queries.get(0)) {
                (1, Some(query)) => {
                    formula.results(property.per_element(elements.as_primitive(), f64::NAN, |share| {
                        share.table.scores(share.column, &share.rows, query, formula.measure)
                    })?)
                }
                _ => formula.apply(&property.read(elements.as_primitive())?.into(), &arguments[1], rows)?,
            };
            Ok(results.into())
        })
    }
}
