//! The full-text score of a node or an edge, which the planner can also turn into a lookup.

use std::any::Any;
use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Float64Array, UInt64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use itertools::Itertools;
use mmkg_fusion::{as_call, one_value_or_all};

use super::{Compare, Property};
use crate::storage::Scoring;
use crate::value::Comparison;

/// BM25 over a property. Its arguments are the element and the words.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct TextMatch {
    pub property: Property,
    signature: Signature,
}

/// A condition that asks for a high enough score, such as `text_match(n, $words) > 0`.
pub struct WordCondition<'a> {
    pub property: &'a Property,
    pub element: &'a Expr,
    pub words: &'a Expr,
    whole: &'a Expr,
}

impl<'a> WordCondition<'a> {
    pub fn of(whole: &'a Expr) -> Option<Self> {
        let (compare, [left, right]) = as_call::<Compare>(whole)? else { return None };
        let (score, limit) = match compare.comparison {
            Comparison::Greater | Comparison::GreaterOrEqual | Comparison::NotEqual => (left, right),
            Comparison::Less | Comparison::LessOrEqual => (right, left),
            Comparison::Equal => return None,
        };
        let (call, [element @ Expr::Column(_), words]) = as_call::<TextMatch>(score)? else { return None };
        let is_fixed = !limit.any_column_refs() && !whole.is_volatile();
        is_fixed.then_some(Self { property: &call.property, element, words, whole })
    }

    /// Whether it holds for an element that has none of the words.
    pub fn holds_without_a_match(&self) -> Result<Expr> {
        let as_zero = |side: Expr| match as_call::<TextMatch>(&side) {
            Some(_) if side.any_column_refs() => Ok(Transformed::yes(lit(0.0))),
            _ => Ok(Transformed::no(side)),
        };
        Ok(self.whole.clone().map_children(as_zero)?.data)
    }
}

impl TextMatch {
    pub fn call(property: Property, arguments: Vec<Expr>) -> Expr {
        ScalarUDF::from(Self { property, signature: Signature::any(2, Volatility::Stable) }).call(arguments)
    }
}

/// The score of each element's property for some words.
pub fn word_scores(
    property: &Property,
    elements: &UInt64Array,
    scoring: Scoring,
    words: &str,
) -> Result<Vec<f64>> {
    property.per_element(elements, 0.0, |share| {
        let scores = share.table.word_scores(share.column, scoring, words)?;
        Ok(share.rows.iter().copied().map(scores.reader()).collect())
    })
}

/// One item for each element, from `compute` for all those that have the same query. There is a query
/// for each, or one for all. Those with none get `absent`.
pub fn per_query<Q: Copy + Eq + Hash, T: Clone>(
    elements: &UInt64Array,
    queries: impl ExactSizeIterator<Item = Option<Q>>,
    absent: T,
    mut compute: impl FnMut(Q, &UInt64Array) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let is_shared = queries.len() == 1;
    let groups = queries.enumerate().filter_map(|(at, query)| Some((query?, at))).into_group_map();
    if let Some(&query) = groups.keys().next().filter(|_| is_shared) {
        return compute(query, elements);
    }
    let mut items = vec![absent; elements.len()];
    for (query, places) in groups {
        let own = places.iter().map(|&at| elements.is_valid(at).then(|| elements.value(at))).collect();
        places.into_iter().zip(compute(query, &own)?).for_each(|(at, item)| items[at] = item);
    }
    Ok(items)
}

impl ScalarUDFImpl for TextMatch {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        "text_match"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        one_value_or_all(&call.args, call.number_rows, |rows| {
            let (elements, queries) = (call.args[0].to_array(rows)?, call.args[1].to_array(1)?);
            let score = |words, elements: &_| word_scores(&self.property, elements, Scoring::Bm25, words);
            let scores = per_query(elements.as_primitive(), queries.as_string::<i32>().iter(), 0.0, score)?;
            let unasked =
                if queries.null_count() > 0 { call.args[1].to_array(rows)?.logical_nulls() } else { None };
            Ok(Arc::new(Float64Array::new(
                scores.into(),
                NullBuffer::union(elements.nulls(), unasked.as_ref()),
            )))
        })
    }
}
