//! Functions that read nodes' places in the time index. The planner recognises them, and joins by them.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use ahash::AHashMap;
use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, DurationMicrosecondArray, Float64Array, UInt64Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use mmkg_fusion::{as_call, one_value_or_all};

use crate::storage::{GraphTable, Place, Timelines, element};
use crate::value::time::seconds;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Timing {
    /// The first node of a node's asset, which stands for that asset.
    Asset,
    Start,
    End,
    /// The last microsecond that a node holds.
    Last,
    /// Of two nodes, as `temporal_gap` and `temporal_overlaps`.
    Gap,
    Overlaps,
}

#[derive(Clone, Debug)]
pub struct Timed {
    pub timing: Timing,
    /// Nodes of other tables give null.
    pub tables: Vec<Arc<GraphTable>>,
    signature: Signature,
}

/// An interval holds its start and not its end, but an instant holds itself.
fn last((start, end): (i64, i64)) -> i64 {
    end.saturating_sub(1).max(start)
}

impl Timed {
    pub fn call(timing: Timing, tables: &[Arc<GraphTable>], nodes: Vec<Expr>) -> Expr {
        let signature = Signature::variadic_any(Volatility::Stable);
        ScalarUDF::from(Self { timing, tables: tables.to_vec(), signature }).call(nodes)
    }

    /// The function and its nodes, if an expression is a call for `timing`.
    pub fn of(expr: &Expr, timing: Timing) -> Option<(&Self, &[Expr])> {
        as_call::<Self>(expr).filter(|(timed, _)| timed.timing == timing)
    }

    fn evaluate(&self, nodes: &[UInt64Array]) -> Result<ArrayRef> {
        let times = Timelines::load(&self.tables)?;
        Ok(match self.timing {
            Timing::Asset => Arc::new(assets(&times, &nodes[0])),
            Timing::Start => moments(&times, &nodes[0], |(start, _)| start),
            Timing::End => moments(&times, &nodes[0], |(_, end)| end),
            Timing::Last => moments(&times, &nodes[0], last),
            Timing::Gap => {
                let (gaps, nulls) = of_pairs(&times, nodes, |(_, end), (start, _), shares_asset| {
                    shares_asset.then(|| seconds(start.saturating_sub(end)))
                });
                Arc::new(Float64Array::new(gaps.into(), nulls))
            }
            Timing::Overlaps => {
                let (truths, nulls) = of_pairs(&times, nodes, |a, b, shares_asset| {
                    Some(shares_asset & (a.0 <= last(b)) & (b.0 <= last(a)))
                });
                Arc::new(BooleanArray::new(
                    BooleanBuffer::collect_bool(truths.len(), |row| truths[row]),
                    nulls,
                ))
            }
        })
    }
}

/// A value for each row, and the rows that have none.
#[inline(always)]
fn tabulated<T: Default + Clone>(
    rows: usize,
    mut value: impl FnMut(usize) -> Option<T>,
) -> (Vec<T>, Option<NullBuffer>) {
    let (mut values, mut missing) = (vec![T::default(); rows], vec![]);
    for (row, slot) in values.iter_mut().enumerate() {
        match value(row) {
            Some(value) => *slot = value,
            None => missing.push(row),
        }
    }
    let nulls = (!missing.is_empty()).then(|| {
        let mut missing = missing.into_iter().peekable();
        BooleanBuffer::collect_bool(rows, |row| missing.next_if_eq(&row).is_none()).into()
    });
    (values, nulls)
}

#[inline(always)]
fn place<'a>(times: &'a Timelines, nodes: &UInt64Array, row: usize) -> Option<Place<'a>> {
    if nodes.is_valid(row) { times.place(nodes.values()[row]) } else { None }
}

fn moments(times: &Timelines, nodes: &UInt64Array, moment: impl Fn((i64, i64)) -> i64) -> ArrayRef {
    let (values, nulls) = tabulated(nodes.len(), |row| place(times, nodes, row)?.interval().map(&moment));
    Arc::new(DurationMicrosecondArray::new(values.into(), nulls))
}

/// A function of two nodes' intervals, and of whether they share an asset.
fn of_pairs<T: Default + Clone>(
    times: &Timelines,
    nodes: &[UInt64Array],
    compute: impl Fn((i64, i64), (i64, i64), bool) -> Option<T>,
) -> (Vec<T>, Option<NullBuffer>) {
    let (left, right) = (&nodes[0], &nodes[1]);
    tabulated(left.len(), |row| {
        let (a, b) = (place(times, left, row)?, place(times, right, row)?);
        compute(a.interval()?, b.interval()?, a.shares_asset(b))
    })
}

fn assets(times: &Timelines, nodes: &UInt64Array) -> UInt64Array {
    let first_node =
        |asset| times.0.iter().find_map(|(table, it)| Some(element(*table, it.first_row(asset)?)));
    let (mut known, mut previous, mut first) = (AHashMap::new(), None, None);
    let (values, nulls) = tabulated(nodes.len(), |row| {
        let own = place(times, nodes, row)?;
        if !previous.replace(own).is_some_and(|other| own.shares_asset(other)) {
            first = *known.entry(own.asset()).or_insert_with_key(|&asset| first_node(asset));
        }
        first
    });
    UInt64Array::new(values.into(), nulls)
}

impl PartialEq for Timed {
    fn eq(&self, other: &Self) -> bool {
        self.timing == other.timing
            && self.tables.iter().map(Arc::as_ptr).eq(other.tables.iter().map(Arc::as_ptr))
    }
}

impl Eq for Timed {}

impl Hash for Timed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.timing.hash(state);
    }
}

impl ScalarUDFImpl for Timed {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        match self.timing {
            Timing::Asset => "asset",
            Timing::Start => "start",
            Timing::End => "end",
            Timing::Last => "last_moment",
            Timing::Gap => "temporal_gap",
            Timing::Overlaps => "temporal_overlaps",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(match self.timing {
            Timing::Asset => DataType::UInt64,
            Timing::Start | Timing::End | Timing::Last => DataType::Duration(TimeUnit::Microsecond),
            Timing::Gap => DataType::Float64,
            Timing::Overlaps => DataType::Boolean,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        one_value_or_all(&call.args, call.number_rows, |rows| {
            let nodes = call.args.iter().map(|nodes| Ok(nodes.to_array(rows)?.as_primitive().clone()));
            self.evaluate(&nodes.collect::<Result<Vec<_>>>()?)
        })
    }
}
