//! Similarity to the vectors of a table, computed where they lie.

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, ScalarUDFImpl, Volatility};
use mmkg_fusion::{Formula, Similarity, as_call};
use mmkg_kernels::Vectors;

use super::{Closure, Property};

/// A similarity call that has a stored vector on one side.
pub struct StoredSimilarity<'a> {
    name: &'a str,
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
                name: function.name(),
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
