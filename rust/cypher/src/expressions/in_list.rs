//! `value IN list`, for integers, text and elements.

use std::any::Any;
use std::sync::Arc;

use ahash::AHashSet;
use arrow::array::{Array, AsArray, BooleanArray};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use mmkg_fusion::one_value_or_all;
use mmkg_index::{Key, Keys};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct InList(Signature);

impl InList {
    /// `list` must be an Arrow `List`.
    pub fn call(value: Expr, list: Expr) -> Expr {
        ScalarUDF::from(Self(Signature::any(2, Volatility::Immutable))).call(vec![value, list])
    }
}

/// A null on either side might have been the match, unless the list is empty.
fn verdict(value: Option<Key>, is_empty: bool, has: impl Fn(Option<Key>) -> bool) -> Option<bool> {
    match value {
        _ if is_empty => Some(false),
        Some(_) if has(value) => Some(true),
        Some(_) if !has(None) => Some(false),
        _ => None,
    }
}

impl ScalarUDFImpl for InList {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        "in"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        one_value_or_all(&call.args, call.number_rows, |rows| {
            let values = Keys::new(&call.args[0].to_array(rows)?)?;
            let lists = call.args[1].to_array(1)?;
            let lists = lists.as_list::<i32>();
            let items = Keys::new(lists.values())?;
            let span = |row: usize| lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize;
            let found: BooleanArray = if lists.len() == rows {
                let test = |row| {
                    verdict(values.get(row), span(row).is_empty(), |key| {
                        span(row).any(|at| items.get(at) == key)
                    })
                };
                (0..rows).map(|row| lists.is_valid(row).then(|| test(row)).flatten()).collect()
            } else {
                let set: AHashSet<_> = span(0).map(|at| items.get(at)).collect();
                let test = |row| verdict(values.get(row), set.is_empty(), |key| set.contains(&key));
                (0..rows).map(|row| lists.is_valid(0).then(|| test(row)).flatten()).collect()
            };
            Ok(Arc::new(found))
        })
    }
}
