//! `temporal_window(n, before, after)`: the other nodes of `n`'s table and asset that lie near it
//! in time, ordered by start and then id.

use std::sync::Arc;

use arrow::array::{Array, AsArray, Float64Array, ListBuilder, UInt64Builder};
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Volatility};

use super::Closure;
use crate::guard::Guard;
use crate::storage::Reach;
use crate::storage::{ElementSet, GraphTable, element, row_of, table_of};

/// A call on nodes of `tables`, which lists none of `left_out`. Each side's reach is a `Float64` of
/// seconds, or absent.
pub fn temporal_window(
    tables: Vec<Arc<GraphTable>>,
    left_out: ElementSet,
    guard: Arc<Guard>,
    node: Expr,
    before: Option<Expr>,
    after: Option<Expr>,
) -> Expr {
    let (has_before, has_after) = (before.is_some(), after.is_some());
    let arguments = [Some(node), before, after].into_iter().flatten().collect();
    let returns = DataType::new_list(DataType::UInt64, true);
    Closure::call("temporal_window", arguments, returns, Volatility::Stable, move |arguments, rows| {
        let arrays = arguments.iter().map(|it| it.to_array(rows)).collect::<Result<Vec<_>>>()?;
        let before = has_before.then(|| arrays[1].as_primitive());
        let after = has_after.then(|| arrays[arrays.len() - 1].as_primitive());
        let mut loaded = vec![];
        for table in &tables {
            let ids = table.id_column.map(|column| table.data.key_lookup(column)).transpose()?;
            loaded.push((table.number, table.data.timeline()?, ids));
        }

        let (mut meter, is_left_out) = (guard.meter(), left_out.tester()?);
        let mut windows = ListBuilder::new(UInt64Builder::with_capacity(16));
        for (at, node) in arrays[0].as_primitive::<UInt64Type>().iter().enumerate() {
            let reach = Reach { before: reach_at(before, at)?, after: reach_at(after, at)? };
            let complete = reach.before.is_some() == has_before && reach.after.is_some() == has_after;
            let window = node.filter(|_| complete).and_then(|node| {
                let (table, timeline, ids) = loaded.iter().find(|(table, ..)| *table == table_of(node))?;
                let mut near = timeline.window(row_of(node), reach)?;
                near.retain(|&(_, row)| !is_left_out(element(*table, row)));
                let id = |row| (ids.as_ref().and_then(|ids| ids.key(row)), row);
                near.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| id(a.1).cmp(&id(b.1))));
                Some(near.into_iter().map(|(_, row)| Some(element(*table, row))))
            });
            let found = window.as_ref().map_or(0, ExactSizeIterator::len);
            windows.append_option(window);
            meter.spend(16 + found, windows.values().values_slice().len() * 16)?;
        }
        Ok((Arc::new(windows.finish()) as Arc<dyn Array>).into())
    })
}

/// In microseconds.
fn reach_at(seconds: Option<&Float64Array>, at: usize) -> Result<Option<i64>> {
    match seconds.filter(|seconds| seconds.is_valid(at)).map(|seconds| seconds.value(at)) {
        Some(seconds) if seconds.is_nan() || seconds < 0.0 => {
            exec_err!("temporal_window needs zero or more seconds, but got {seconds}")
        }
        seconds => Ok(seconds.map(|seconds| (seconds * 1e6).round() as i64)),
    }
}
