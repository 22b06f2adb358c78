//! `UNWIND`: one row for each item of a list.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use itertools::Itertools;

use super::{BATCH_ROWS, Expansion, Expansions, Operator};
use crate::guard::Guard;

/// Adds each item of the argument, which is any kind of Arrow list. A null list has none.
#[derive(Debug)]
pub struct Unwind;

impl fmt::Display for Unwind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Unwind: items")
    }
}

impl Operator for Unwind {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let lists = arguments[0].to_array(1)?;
        let (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) =
            lists.data_type()
        else {
            return internal_err!("cannot unwind {}", lists.data_type());
        };
        let lists = cast(&lists, &DataType::List(item.clone()))?.as_list::<i32>().clone();
        let items = lists.values().clone();
        let shared = lists.len() != rows;
        let mut pairs = (0..rows).flat_map(move |row| {
            let list = if shared { 0 } else { row };
            let span =
                if lists.is_null(list) { 0..0 } else { lists.offsets()[list]..lists.offsets()[list + 1] };
            span.map(move |at| (row as u32, at as u32))
        });
        Ok(Box::new(std::iter::from_fn(move || {
            let (parents, places): (Vec<_>, Vec<_>) = pairs.by_ref().take(BATCH_ROWS).multiunzip();
            (!parents.is_empty()).then(|| {
                Ok(Expansion {
                    parents: parents.into(),
                    columns: vec![take(&items, &UInt32Array::from(places), None)?],
                })
            })
        })))
    }
}
