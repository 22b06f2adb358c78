//! `temporal_spans(nodes, gap=0)`: nodes merged into runs with no pause above `gap` seconds.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array};
use itertools::Itertools;

use super::timed::{option, seconds, timed_tables};
use super::{Function, check_count};
use crate::bind::{Binder, Typed};
use crate::error::Result;
use crate::storage::Timelines;
use crate::syntax::{Call, Name};
use crate::value::{Kinds, TableSet, Type, Value, decode, decoded_bytes, encode, time};

const NAME: &str = "temporal_spans";
const KEYS: [&str; 4] = ["asset_id", "start_time", "end_time", "nodes"];

pub(super) const FUNCTIONS: &[Function] = &[Function::custom(NAME, bind)];

struct Run {
    /// By start.
    nodes: Vec<u64>,
    /// The latest end, and the node that has it.
    end: (i64, u64),
}

/// The runs of some nodes, by asset and start. A node counts once, and not at all if it has no time.
fn runs(times: &Timelines, nodes: &[Value], gap: f64) -> Vec<Run> {
    let timed = nodes.iter().filter_map(|node| {
        let &Value::Node(node) = node else { return None };
        let (place, asset) = times.place(node).map(|place| (place, place.asset()))?;
        Some(((asset.is_none(), asset), place.interval()?, node))
    });
    let (mut runs, mut previous_asset) = (Vec::<Run>::new(), None);
    for (asset, (start, end), node) in timed.sorted_unstable().dedup() {
        let is_same_asset = previous_asset.replace(asset) == Some(asset);
        match runs
            .last_mut()
            .filter(|run| is_same_asset && time::seconds(start.saturating_sub(run.end.0)) <= gap)
        {
            Some(run) => {
                run.nodes.push(node);
                run.end = run.end.max((end, node));
            }
            None => runs.push(Run { nodes: vec![node], end: (end, node) }),
        }
    }
    runs
}

fn bind(binder: &mut Binder, call: &Call) -> Result<Typed> {
    check_count(call, 1, 2)?;
    let span = call.arguments[0].span;
    let list = binder.expression(&call.arguments[0])?;
    let list = list.expect(Kinds::LIST, "temporal_spans, as in temporal_spans(collect(n)),", span)?;
    let item = binder.as_element(Typed { ty: list.ty.item(), ..Typed::null() }, Kinds::NODE, NAME, span)?;
    let tables = timed_tables(binder, &item.tables(), NAME, span)?;
    let nodes = binder.coerce(list, &Type::list(item.ty.clone()), span)?;
    let gap = match call.arguments.get(1) {
        Some(argument) => seconds(binder, option(argument, &["gap"])?.1, NAME)?,
        None => Typed::literal(&Value::Float(0.0))?,
    };

    // A run's fields are properties of its first and last nodes, and so have the types of those.
    let numbers: TableSet = tables.iter().map(|table| table.number).collect();
    let [first, last] = ["first", "last"].map(|hint| binder.fresh(hint, Type::Node(numbers.clone())));
    let read = |node: &Typed, key: &str| {
        binder
            .optional_property(node, &numbers, &Name { text: key.into(), span })
            .map(|it| it.unwrap_or_else(Typed::null))
    };
    let end = binder.coalesce(vec![read(&last, "end_time")?, read(&last, "start_time")?], span)?;
    let fields = [read(&first, "asset_id")?, read(&first, "start_time")?, end];
    let (lazy, _) = binder.lazy(&fields, &[&first, &last])?;
    let types = fields.map(|field| field.ty);
    let entries = KEYS.map(String::from).into_iter().zip(types.iter().cloned().chain([Type::list(first.ty)]));
    let (ty, list_type, guard) =
        (Type::list(Type::Map(entries.collect())), nodes.ty.clone(), binder.context.run.guard.clone());

    Typed::of_arrays(NAME, vec![nodes, gap], ty.clone(), move |arrays| {
        guard.admit(8 * decoded_bytes(&arrays[0]))?;
        let (times, lists, gaps) =
            (Timelines::load(&tables)?, decode(&arrays[0], &list_type)?, decode(&arrays[1], &Type::Float)?);
        let of_row =
            |(nodes, gap): (&Value, &Value)| Some(runs(&times, nodes.list().ok()?, gap.number().ok()?));
        let rows = lists.iter().zip(&gaps).map(of_row).collect_vec();
        let each = |node: fn(&Run) -> u64| -> ArrayRef {
            Arc::new(UInt64Array::from_iter_values(rows.iter().flatten().flatten().map(node).collect_vec()))
        };
        let ends = [each(|run| run.nodes[0]), each(|run| run.end.1)];
        let ends = lazy.rows(&ends.clone().map(Into::into), ends[0].len())?;
        let column = |(at, ty)| Ok(decode(&lazy.evaluate(at, &ends)?, ty)?.into_iter());
        let mut columns: Vec<_> = types.iter().enumerate().map(column).collect::<Result<_>>()?;
        let mut as_map = |run: Run| {
            let nodes = Value::List(run.nodes.into_iter().map(Value::Node).collect());
            let values = columns.iter_mut().flat_map(Iterator::next).chain([nodes]);
            Value::Map(KEYS.map(String::from).into_iter().zip(values).collect())
        };
        let mut as_list = |runs: Vec<Run>| Value::List(runs.into_iter().map(&mut as_map).collect());
        let spans = rows.into_iter().map(|runs| runs.map(&mut as_list).unwrap_or_default()).collect_vec();
        encode(&spans.iter().collect_vec(), &ty)
    })
    .map(|spans| Typed { is_costly: true, ..spans })
}
