//! Drops the rows whose score provably cannot matter, before it is computed exactly.

use std::fmt;
use std::sync::Arc;

use ahash::AHashMap;
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;
use mmkg_kernels::Floor;
use parking_lot::Mutex;

use super::group_floor::{GroupFloor, STRETCHES_PER_GROUP, encoded};
use super::{Expansion, Expansions, Operator, Scheduling};
use crate::expressions::{Captured, Ends, FEWEST_CODED_ROWS, Interval, runs};
use crate::guard::Guard;

/// Which rows matter, given a limit and some keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Keep {
    /// The best few of each group, or with no keys of all rows.
    Rows,
    /// The best row of each of the few groups that have the best rows.
    Groups,
    /// Those that reach the limit.
    Passing,
}

#[derive(Clone, Copy, Debug)]
pub struct Goal {
    pub keep: Keep,
    pub wants_highest: bool,
    /// Whether something else chooses among rows of equal score, so that all of them matter.
    pub needs_ties: bool,
}

impl fmt::Display for Goal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let end = if self.wants_highest { "highest" } else { "lowest" };
        match self.keep {
            Keep::Rows => write!(f, "{end} rows"),
            Keep::Groups => write!(f, "{end} groups"),
            Keep::Passing => f.write_str("threshold"),
        }
    }
}

/// A constant as a float, or NaN if it is null.
pub(super) fn number(value: &ColumnarValue) -> Result<f64> {
    let number = cast(&value.to_array(1)?, &DataType::Float64)?;
    Ok(number.as_primitive::<Float64Type>().iter().next().flatten().unwrap_or(f64::NAN))
}

/// What is ranked, and what is wanted of it.
#[derive(Debug)]
pub struct Ranking {
    pub captured: Captured,
    pub score: Interval,
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    pub goal: Goal,
}

/// What the batches so far have shown.
#[derive(Debug)]
struct Known {
    floor: Floor,
    groups: GroupFloor,
}

/// Keeps every row that may meet its goal. Its arguments are the captured columns and the goal's limit.
#[derive(Debug)]
pub struct Prune {
    ranking: Arc<Ranking>,
    /// In parallel, each morsel is ranked on its own.
    scheduling: Scheduling,
    known: Mutex<Option<Known>>,
}

impl fmt::Display for Prune {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Prune: {}{}",
            self.ranking.goal,
            if self.ranking.is_by_group() { " of each group" } else { "" }
        )
    }
}

impl Ranking {
    /// Whether each group is ranked on its own.
    pub fn is_by_group(&self) -> bool {
        self.goal.keep == Keep::Rows && !self.keys.is_empty()
    }

    /// The worst and the best that each row can be, turned so that higher is better. Null is worst of all.
    fn bounds(&self, batch: &RecordBatch) -> Result<[Vec<f64>; 2]> {
        let Ends { low, high, unknown } = self.score.evaluate(batch)?;
        let (sign, ends) = if self.goal.wants_highest { (1.0, [low, high]) } else { (-1.0, [high, low]) };
        let turned = |end: &ArrayRef, if_unknown: f64| {
            let turn = |value: f64| if value.is_nan() { if_unknown } else { sign * value };
            let mut values: Vec<_> = match end.as_primitive_opt::<Float32Type>() {
                Some(narrow) => narrow.values().iter().map(|&value| turn(value.into())).collect(),
                None => end.as_primitive::<Float64Type>().values().iter().copied().map(turn).collect(),
            };
            let nulls = end.nulls().map(|nulls| !nulls.inner());
            nulls.iter().flat_map(|it| it.set_indices()).for_each(|row| values[row] = f64::NEG_INFINITY);
            unknown.set_indices().for_each(|row| values[row] = if_unknown);
            values
        };
        Ok([turned(&ends[0], f64::NEG_INFINITY), turned(&ends[1], f64::INFINITY)])
    }

    fn best_of_each_group(
        &self,
        batch: &RecordBatch,
        [worst, best]: &[Vec<f64>; 2],
        k: usize,
    ) -> Result<Vec<u32>> {
        let varying = |key| if let ColumnarValue::Array(key) = key { Some(key) } else { None };
        let keys: Vec<_> = self.keys.iter().map(|key| key.evaluate(batch)).try_collect()?;
        let keys = keys.into_iter().filter_map(varying).collect_vec();
        let runs = runs(keys.iter().cloned(), batch.num_rows())?;
        let mut groups = vec![0];
        if runs.len() > 1 {
            let heads = UInt32Array::from_iter_values(runs.iter().map(|run| run.start as u32));
            let heads =
                encoded(&keys.iter().map(|key| take(key, &heads, None)).collect::<Result<Vec<_>, _>>()?)?;
            let mut first_runs = AHashMap::new();
            groups = heads.iter().enumerate().map(|(at, key)| *first_runs.entry(key).or_insert(at)).collect();
        }
        let mut floors = vec![Floor::of_top(k); runs.len()];
        for (run, &group) in runs.iter().zip(&groups) {
            worst[run.clone()].iter().for_each(|&worst| floors[group].count(worst));
        }
        let rows = runs.into_iter().zip(groups).flat_map(|(run, group)| {
            let floor = floors[group].value();
            run.filter(move |&row| best[row] >= floor)
        });
        Ok(rows.map(|row| row as u32).collect())
    }
}

/// The best row of each of some stretches, with its score.
fn leaders(scores: &[f64], stretches: usize) -> Vec<(usize, f64)> {
    let length = (scores.len() / stretches).max(1);
    let leader = |(scores, first): (&[f64], usize)| {
        let best =
            scores.iter().fold(f64::NEG_INFINITY, |best, &score| if score > best { score } else { best });
        Some((first + scores.iter().position(|&score| score == best)?, best))
    };
    scores.chunks(length).zip((0..).step_by(length)).filter_map(leader).collect()
}

impl Prune {
    pub fn new(ranking: Arc<Ranking>, scheduling: Scheduling) -> Self {
        Self { ranking, scheduling, known: Mutex::default() }
    }
}

impl Operator for Prune {
    fn scheduling(&self) -> Scheduling {
        self.scheduling
    }

    fn for_one_run(&self) -> Option<Arc<dyn Operator>> {
        Some(Arc::new(Self::new(self.ranking.clone(), self.scheduling)))
    }

    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let (ranking, batch) = (&self.ranking, self.ranking.captured.batch(arguments, rows)?);
        let k = number(&arguments[batch.num_columns()])? as usize;
        if k == 0 || rows < FEWEST_CODED_ROWS {
            return Expansion::of_elements((0..rows as u32).collect(), []).alone();
        }
        let (bounds, mut known) = (ranking.bounds(&batch)?, self.known.lock());
        if ranking.is_by_group() {
            return Expansion::of_elements(ranking.best_of_each_group(&batch, &bounds, k)?, []).alone();
        }
        let ([worst, best], fresh) =
            (bounds, || Known { floor: Floor::of_top(k), groups: GroupFloor::default() });
        let known = known.get_or_insert_with(fresh);
        let floor = if ranking.goal.keep == Keep::Groups {
            known.groups.count(
                &ranking.keys,
                &batch,
                &leaders(&worst, k.saturating_mul(STRETCHES_PER_GROUP)),
                k,
            )?
        } else {
            worst.into_iter().for_each(|worst| known.floor.count(worst));
            known.floor.value()
        };
        Expansion::of_elements(best.iter().positions(|&it| it >= floor).map(|row| row as u32).collect(), [])
            .alone()
    }
}
