//! Tests of nodes and edges.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, Volatility};

use super::Closure;
use crate::storage::ElementSet;

/// Whether an element is in a set.
pub fn in_set(element: Expr, set: ElementSet) -> Expr {
    let name = format!("is[{}]", set.name);
    Closure::call(name, vec![element], DataType::Boolean, Volatility::Stable, move |arguments, rows| {
        let (contains, elements) = (set.tester()?, arguments[0].to_array(rows)?);
        let elements = elements.as_primitive::<UInt64Type>();
        let found =
            BooleanBuffer::collect_bool(rows, |row| elements.is_valid(row) && contains(elements.value(row)));
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(found, elements.nulls().cloned()))))
    })
}

/// The edge, or the list of edges, at a row. An array of one row serves every row.
fn edges_at(array: &ArrayRef, row: usize) -> &[u64] {
    let row = row.min(array.len() - 1);
    match array.as_list_opt::<i32>() {
        Some(lists) => {
            let span = lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize;
            &lists.values().as_primitive::<UInt64Type>().values()[span]
        }
        None => &array.as_primitive::<UInt64Type>().values()[row..=row],
    }
}

/// Whether `edges` has none in common with any of `others`. Each is an edge or a list of them.
pub fn shares_no_edge(edges: Expr, others: Vec<Expr>) -> Expr {
    let arguments = [edges].into_iter().chain(others).collect();
    Closure::call("edges_differ", arguments, DataType::Boolean, Volatility::Stable, |arguments, rows| {
        let arrays = arguments.iter().map(|argument| argument.to_array(1)).collect::<Result<Vec<_>>>()?;
        let (mut all, mut sorted) = (BooleanBuffer::new_set(rows), vec![]);
        for other in &arrays[1..] {
            let differ =
                match (arrays[0].as_primitive_opt::<UInt64Type>(), other.as_primitive_opt::<UInt64Type>()) {
                    (Some(own), Some(other)) => arrow::compute::kernels::cmp::neq(own, other)?.into_parts().0,
                    _ => BooleanBuffer::collect_bool(rows, |row| {
                        sorted.clear();
                        sorted.extend_from_slice(edges_at(&arrays[0], row));
                        sorted.sort_unstable();
                        edges_at(other, row).iter().all(|edge| sorted.binary_search(edge).is_err())
                    }),
                };
            all = &all & &differ;
        }
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(all, None))))
    })
}
