//! Functions that read nodes' places in the time index. The planner recognises them, and joins by them.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use ahash::AHashMap;
use arrow::array::{ArrayRef, AsArray, BooleanArray, DurationMicrosecondArray, Float64Array, UInt64Array};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use mmkg_fusion::{as_call, one_value_or_all};

use crate::storage::{GraphTable, Timelines, element};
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
        let each = |time: fn((i64, i64)) -> i64| -> ArrayRef {
            let of_node = |node| times.interval(node).map(time);
            let read: DurationMicrosecondArray = nodes[0].unary_opt(of_node);
            Arc::new(read)
        };
        let pairs = || {
            nodes[0].iter().zip(&nodes[1]).map(|(a, b)| {
                let (a, b) = (a?, b?);
                Some((times.interval(a)?, times.interval(b)?, times.asset(a) == times.asset(b)))
            })
        };
        Ok(match self.timing {
            Timing::Asset => Arc::new(assets(&times, &nodes[0])),
            Timing::Start => each(|(start, _)| start),
            Timing::End => each(|(_, end)| end),
            Timing::Last => each(last),
            Timing::Gap => {
                let gaps = pairs().map(|pair| {
                    let ((_, end), (start, _), shares_asset) = pair?;
                    shares_asset.then(|| seconds(start.saturating_sub(end)))
                });
                Arc::new(gaps.collect::<Float64Array>())
            }
            Timing::Overlaps => {
                let overlaps = pairs().map(|pair| {
                    pair.map(|(a, b, shares_asset)| shares_asset && a.0 <= last(b) && b.0 <= last(a))
                });
                Arc::new(overlaps.collect::<BooleanArray>())
            }
        })
    }
}

fn assets(times: &Timelines, nodes: &UInt64Array) -> UInt64Array {
    let first_node =
        |asset| times.0.iter().find_map(|(table, it)| Some(element(*table, it.first_row(asset)?)));
    let (mut known, mut previous) = (AHashMap::new(), (None, None));
    let of_node = |node: Option<u64>| {
        let asset = times.asset(node?)?;
        if previous.0 != Some(asset) {
            previous = (Some(asset), *known.entry(asset).or_insert_with(|| first_node(asset)));
        }
        previous.1
    };
    nodes.iter().map(of_node).collect()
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
