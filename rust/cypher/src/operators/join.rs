//! A hash join, an interval join, or both at once.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, UInt32Array, UInt64Array};
use arrow::compute::{cast, concat_batches, take};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use itertools::Itertools;
use mmkg_index::{Groups, Intervals, KeyIndex, Keys, Sweep};

use super::{BATCH_ROWS, Executable, Expansion, Expansions, Operator, once_per_run};
use crate::expressions::{repeat, whole_microseconds};
use crate::guard::{Guard, array_bytes};

/// What the indexes take for each row, beyond its values.
const INDEX_BYTES: usize = 64;

/// What a join matches on. Both sides give these values first, in this order.
#[derive(Clone, Copy, Debug)]
pub struct JoinShape {
    /// Values that must be equal.
    pub keys: usize,
    /// A value that must be no greater on the build side than on the probe side.
    pub has_upper_bound: bool,
    /// A value that must be no less there.
    pub has_lower_bound: bool,
}

impl JoinShape {
    /// The upper and the lower bound among a side's values.
    fn bounds(self, values: &[ArrayRef]) -> Result<[Option<Int64Array>; 2]> {
        let upper = self.has_upper_bound.then(|| ordered(&values[self.keys]));
        let lower =
            self.has_lower_bound.then(|| ordered(&values[self.keys + usize::from(self.has_upper_bound)]));
        Ok([upper.transpose()?, lower.transpose()?])
    }

    pub(super) fn values(self) -> usize {
        self.keys + usize::from(self.has_upper_bound) + usize::from(self.has_lower_bound)
    }
}

/// Adds the rows of `build` that match each input row, whose values are the arguments. Bounds are
/// compared inclusively and as floats, so their conditions must be tested again afterwards.
#[derive(Debug)]
pub struct Join {
    pub build: Arc<dyn Executable>,
    pub shape: JoinShape,
}

impl fmt::Display for Join {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.shape {
            shape if shape.values() > shape.keys => "IntervalJoin",
            JoinShape { keys: 0, .. } => "CrossJoin",
            _ => "HashJoin",
        };
        write!(f, "{kind}: {}", self.build.name())
    }
}

/// Numbers, or times in any unit, as integers in the same order. Close values may become equal.
fn ordered(array: &ArrayRef) -> Result<Int64Array> {
    let in_order = |float: f64| {
        let bits = (float + 0.0).to_bits() as i64;
        (!float.is_nan()).then_some(if bits < 0 { bits ^ i64::MAX } else { bits })
    };
    if !array.data_type().is_temporal() {
        return Ok(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().unary_opt(in_order));
    }
    whole_microseconds(array)
}

/// One bound of a row: `Some(None)` if the join has no such bound, and `None` if it is null.
#[inline]
fn bound(values: &Option<Int64Array>, row: usize) -> Option<Option<i64>> {
    values.as_ref().map_or(Some(None), |values| values.is_valid(row).then(|| Some(values.value(row))))
}

/// The group of each row in an index, and [`KeyIndex::NULLS`] where it has none.
fn groups_in(index: &KeyIndex, keys: &Keys) -> Vec<u32> {
    let mut previous = (None, KeyIndex::NULLS);
    let group = |row| {
        let key = keys.get(row);
        if key != previous.0 {
            previous = (key, key.and_then(|key| index.group(key)).unwrap_or(KeyIndex::NULLS));
        }
        previous.1
    };
    (0..keys.count()).map(group).collect()
}

/// Two groups as one key, which is null unless both are real.
fn paired(left: &[u32], right: &[u32]) -> Result<Keys> {
    let pair = |(&left, &right): (&u32, &u32)| {
        (left != KeyIndex::NULLS && right != KeyIndex::NULLS)
            .then_some(u64::from(left) << 32 | u64::from(right))
    };
    Ok(Keys::new(&left.iter().zip(right).map(pair).collect::<UInt64Array>())?)
}

/// The build side, indexed.
#[derive(Default)]
struct Built {
    /// For each key, its index, and after the first, the index of it paired with those before.
    keys: Vec<(KeyIndex, Option<KeyIndex>)>,
    intervals: Option<Intervals>,
    columns: Vec<ArrayRef>,
}

/// The group that every row is in, when there is no key.
const ONLY_GROUP: u32 = KeyIndex::NULLS + 1;

impl Built {
    fn new(shape: JoinShape, values: &[ArrayRef], rows: usize) -> Result<Self> {
        let (mut keys, mut group_of) = (vec![], vec![ONLY_GROUP; rows]);
        let mut count = ONLY_GROUP as usize + 1;
        for values in &values[..shape.keys] {
            let index = KeyIndex::new(Keys::new(values)?);
            let own = index.groups().of_each_row();
            let pairs = (!keys.is_empty()).then(|| paired(&group_of, &own)).transpose()?.map(KeyIndex::new);
            count = pairs.as_ref().unwrap_or(&index).groups().count();
            group_of = pairs.as_ref().map_or(own, |pairs| pairs.groups().of_each_row());
            keys.push((index, pairs));
        }
        let [starts, ends] = shape.bounds(values)?;
        let interval = |row| {
            let (start, end) = (bound(&starts, row)?, bound(&ends, row)?);
            Some((start.or(end).unwrap_or(0), end.unwrap_or(0)))
        };
        let intervals = Some(Intervals::new(&Groups::new(&group_of, count), interval));
        Ok(Self { keys, intervals, columns: values[shape.values()..].to_vec() })
    }

    /// The group that each probing row matches.
    fn groups(&self, values: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let mut groups = vec![ONLY_GROUP; rows];
        for ((index, pairs), values) in self.keys.iter().zip(values) {
            let own = groups_in(index, &Keys::new(values)?);
            groups = match pairs {
                Some(pairs) => groups_in(pairs, &paired(&groups, &own)?),
                None => own,
            };
        }
        Ok(groups)
    }
}

/// A batch of rows, ready to look for their matches.
pub(super) struct Probe {
    built: Arc<Built>,
    groups: Vec<u32>,
    bounds: [Option<Int64Array>; 2],
}

impl Probe {
    /// The index, and a row's group, latest start and earliest end in it, unless nothing can match.
    #[inline]
    fn search(&self, row: usize) -> Option<(&Intervals, u32, i64, i64)> {
        let intervals = self.built.intervals.as_ref().filter(|_| self.groups[row] != KeyIndex::NULLS)?;
        let (upper, lower) = (bound(&self.bounds[0], row)?, bound(&self.bounds[1], row)?);
        Some((intervals, self.groups[row], upper.unwrap_or(i64::MAX), lower.unwrap_or(i64::MIN)))
    }

    /// The rows of the build side that match a row.
    #[inline]
    pub fn matches(&self, row: usize) -> Option<impl Iterator<Item = u32>> {
        let (intervals, group, latest_start, earliest_end) = self.search(row)?;
        Some(intervals.search(group, i64::MIN..=latest_start, earliest_end).map(|(_, found)| found))
    }

    /// The build side's columns at some of its rows.
    pub fn columns(&self, rows: Vec<u32>) -> Result<Vec<ArrayRef>> {
        let rows = UInt32Array::from(rows);
        Ok(self.built.columns.iter().map(|column| take(column, &rows, None)).try_collect()?)
    }
}

impl Join {
    fn built(&self, guard: &Arc<Guard>) -> Result<Arc<Built>> {
        once_per_run(self, guard, || {
            let mut batches = vec![];
            for batch in self.build.run(Arc::new([])) {
                let batch = batch?;
                let bytes = batch.columns().iter().map(|it| array_bytes(it)).sum::<usize>()
                    + INDEX_BYTES * batch.num_rows();
                guard.admit(bytes)?;
                guard.reserve(bytes);
                batches.push(batch);
            }
            let Some(first) = batches.first() else { return Ok(Built::default()) };
            let whole = concat_batches(&first.schema(), &batches)?;
            Built::new(self.shape, whole.columns(), whole.num_rows())
        })
    }

    pub(super) fn probe(
        &self,
        arguments: &[ColumnarValue],
        rows: usize,
        guard: &Arc<Guard>,
    ) -> Result<Probe> {
        let built = self.built(guard)?;
        let values: Vec<_> = arguments.iter().map(|value| repeat(value, rows, guard)).try_collect()?;
        Ok(Probe { groups: built.groups(&values, rows)?, bounds: self.shape.bounds(&values)?, built })
    }
}

impl Operator for Join {
    fn prepare(&self, guard: &Arc<Guard>) -> Result<()> {
        self.built(guard).map(drop)
    }

    fn expand(&self, arguments: &[ColumnarValue], rows: usize, guard: &Arc<Guard>) -> Result<Expansions> {
        let (probe, mut row) = (self.probe(arguments, rows, guard)?, 0);
        let mut sweep = self.shape.has_lower_bound.then(Sweep::default);
        Ok(Box::new(std::iter::from_fn(move || {
            let (mut parents, mut matches) = (vec![], vec![]);
            while row < rows && matches.len() < BATCH_ROWS {
                if let Some((sweep, (index, group, start, end))) =
                    sweep.as_mut().and_then(|it| Some((it, probe.search(row)?)))
                {
                    sweep.search(index, group, start, end, &mut matches);
                } else if let Some(found) = probe.matches(row) {
                    matches.extend(found);
                }
                parents.resize(matches.len(), row as u32);
                row += 1;
            }
            let expansion = |columns| Expansion { parents: UInt32Array::from(parents), columns };
            (!matches.is_empty()).then(|| probe.columns(matches).map(expansion))
        })))
    }
}
