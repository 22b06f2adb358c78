//! Aggregate functions. Each skips nulls.
//!
//! Each is defined as a function of the list of its values. Where their type is known, DataFusion's
//! accumulators give the same result without that list; see [`super::folds`].

use std::cmp::Ordering;

use itertools::Itertools;

use super::folds::{self, Fold, Operands};
use crate::bind::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::expressions::{Accumulator, Compaction};
use crate::syntax::Call;
use crate::value::{Arithmetic, Kinds, Type, Value, calculate};

pub(crate) struct Aggregator {
    pub name: &'static str,
    parameters: &'static [Kinds],
    returns: fn(&Type) -> Type,
    /// The result for some values, the second argument and the result's type.
    of_list: fn(&[Value], &Value, &Type) -> Result<Value>,
    /// What it needs of such a list.
    keeps: Accumulator,
    /// Whether the result is the same however often a value is repeated.
    ignores_repeats: bool,
    native: fn(&Binder, &Operands) -> Result<Option<Fold>>,
}

const SUMMABLE: Kinds = Kinds::NUMBER.or(Kinds::DURATION);

fn total(items: &[Value]) -> Result<Option<Value>> {
    if let Some(stray) = items.iter().find(|item| !SUMMABLE.covers(item.kind())) {
        return Err(stray.unexpected(SUMMABLE));
    }
    let Some((first, rest)) = items.split_first() else { return Ok(None) };
    rest.iter().try_fold(first.clone(), |sum, item| calculate(Arithmetic::Add, &sum, item)).map(Some)
}

fn sum(items: &[Value], _: &Value, ty: &Type) -> Result<Value> {
    Ok(total(items)?.unwrap_or(match ty {
        Type::Float => Value::Float(0.0),
        Type::Decimal(_) => Value::Decimal(0.into()),
        Type::Duration => Value::Duration(0),
        _ => Value::Int(0),
    }))
}

fn mean(items: &[Value], _: &Value, _: &Type) -> Result<Value> {
    // As decimals, integers add up exactly and past 64 bits.
    let exact =
        items.iter().map(|item| item.exact().map_or_else(|| item.clone(), Value::Decimal)).collect_vec();
    match total(&exact)? {
        Some(Value::Decimal(total)) => Ok(Value::Float(total.to_float() / items.len() as f64)),
        total => calculate(Arithmetic::Divide, &total.unwrap_or_default(), &Value::Int(items.len() as i64)),
    }
}

/// The first of the least values, or of the greatest.
fn extreme(items: &[Value], wanted: Ordering) -> Option<Value> {
    let keyed = items.iter().map(|item| (item.sort_key(), item));
    keyed
        .reduce(|best, next| if next.0.cmp(&best.0) == wanted { next } else { best })
        .map(|best| best.1.clone())
}

fn deviation(items: &[Value], lost_freedom: usize) -> Result<Value> {
    let numbers: Vec<_> = items.iter().map(Value::number).try_collect()?;
    let mean = numbers.iter().sum::<f64>() / items.len() as f64;
    let squares: f64 = numbers.iter().map(|number| (number - mean).powi(2)).sum();
    Ok(Value::Float(if items.len() < 2 {
        0.0
    } else {
        (squares / (items.len() - lost_freedom) as f64).sqrt()
    }))
}

fn percentile(items: &[Value], share: &Value, interpolates: bool) -> Result<Value> {
    if items.is_empty() {
        return Ok(Value::Null);
    }
    let share = share.number()?;
    if !(0.0..=1.0).contains(&share) {
        refuse!("a percentile lies between 0 and 1, but got {share}");
    }
    items.iter().try_for_each(|item| item.number().map(drop))?;
    let (mut items, count) = (items.iter().collect_vec(), items.len() as f64);
    let in_order = |a: &&Value, b: &&Value| match (a, b) {
        (Value::Int(a), Value::Int(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) if !a.is_nan() && !b.is_nan() => (a + 0.0).total_cmp(&(b + 0.0)),
        _ => a.sort_key().cmp(&b.sort_key()),
    };
    let mut at = |place: usize| *items.select_nth_unstable_by(place, in_order).1;
    if !interpolates {
        return Ok(at(((share * count).ceil() as usize).saturating_sub(1)).clone());
    }
    let place = share * (count - 1.0);
    let (below, above) = (at(place.floor() as usize).number()?, at(place.ceil() as usize).number()?);
    Ok(Value::Float(if below == above { below } else { below + (above - below) * place.fract() }))
}

const fn aggregator(
    name: &'static str,
    parameters: &'static [Kinds],
    returns: fn(&Type) -> Type,
    of_list: fn(&[Value], &Value, &Type) -> Result<Value>,
) -> Aggregator {
    Aggregator {
        name,
        parameters,
        returns,
        of_list,
        keeps: Accumulator::Collect(None),
        ignores_repeats: false,
        native: |_, _| Ok(None),
    }
}

/// Gives back a grouping key whose bytes cannot.
pub(crate) static FIRST: Aggregator = Aggregator {
    keeps: Accumulator::First,
    ignores_repeats: true,
    ..aggregator("first", &[Kinds::ANY], Type::clone, |items, _, _| {
        Ok(items.first().cloned().unwrap_or_default())
    })
};

static AGGREGATORS: [Aggregator; 10] = [
    Aggregator {
        native: folds::count,
        ..aggregator("count", &[Kinds::ANY], |_| Type::Int, |items, _, _| Ok(Value::Int(items.len() as i64)))
    },
    Aggregator {
        native: folds::collect,
        ..aggregator(
            "collect",
            &[Kinds::ANY],
            |ty| Type::list(ty.clone()),
            |items, _, _| Ok(Value::List(items.into())),
        )
    },
    Aggregator {
        keeps: Accumulator::Collect(Some(|items| Ok(total(&items)?.into_iter().collect()))),
        native: folds::sum,
        ..aggregator("sum", &[SUMMABLE], |ty| if *ty == Type::Null { Type::Int } else { ty.clone() }, sum)
    },
    Aggregator {
        native: folds::mean,
        ..aggregator(
            "avg",
            &[SUMMABLE],
            |ty| if matches!(ty, Type::Duration | Type::Any) { ty.clone() } else { Type::Float },
            mean,
        )
    },
    Aggregator {
        keeps: Accumulator::Collect(Some(|items| Ok(extreme(&items, Ordering::Less).into_iter().collect()))),
        ignores_repeats: true,
        native: |binder, operands| folds::extreme(binder, operands, Accumulator::Min),
        ..aggregator("min", &[Kinds::ANY], Type::clone, |items, _, _| {
            Ok(extreme(items, Ordering::Less).unwrap_or_default())
        })
    },
    Aggregator {
        keeps: Accumulator::Collect(Some(|items| {
            Ok(extreme(&items, Ordering::Greater).into_iter().collect())
        })),
        ignores_repeats: true,
        native: |binder, operands| folds::extreme(binder, operands, Accumulator::Max),
        ..aggregator("max", &[Kinds::ANY], Type::clone, |items, _, _| {
            Ok(extreme(items, Ordering::Greater).unwrap_or_default())
        })
    },
    aggregator("stDev", &[Kinds::NUMBER], |_| Type::Float, |items, _, _| deviation(items, 1)),
    aggregator("stDevP", &[Kinds::NUMBER], |_| Type::Float, |items, _, _| deviation(items, 0)),
    aggregator(
        "percentileCont",
        &[Kinds::NUMBER; 2],
        |_| Type::Float,
        |items, share, _| percentile(items, share, true),
    ),
    aggregator("percentileDisc", &[Kinds::NUMBER; 2], Type::clone, |items, share, _| {
        percentile(items, share, false)
    }),
];

pub(crate) fn find(name: &str) -> Option<&'static Aggregator> {
    AGGREGATORS.iter().find(|aggregator| aggregator.name.eq_ignore_ascii_case(name))
}

pub(super) fn names<'a>() -> impl Iterator<Item = &'a str> {
    AGGREGATORS.iter().map(|aggregator| aggregator.name)
}

impl Aggregator {
    pub fn arguments(&self, binder: &mut Binder, call: &Call) -> Result<Vec<Typed>> {
        let present = Typed::literal(&Value::Bool(true))?;
        if self.name != "count" {
            return super::arguments(binder, call, self.parameters, 0);
        }
        let value = match call.arguments.as_slice() {
            [] => return Ok(vec![present]),
            [only] if !call.distinct => binder.expression(only)?,
            _ => return super::arguments(binder, call, self.parameters, 0),
        };
        // Counting a matched node is counting rows, for which the node need not be listed.
        let schema = binder.plan()?.schema();
        let field =
            value.expr.try_as_col().and_then(|column| schema.field_with_unqualified_name(&column.name).ok());
        Ok(vec![if field.is_some_and(|field| !field.is_nullable()) { present } else { value }])
    }

    /// The aggregate that gives this one's result from its results for parts of the rows, if any does.
    pub fn of_parts(&self) -> Option<&'static Self> {
        find(match self.name {
            "count" => "sum",
            name @ ("min" | "max") => name,
            _ => return None,
        })
    }

    /// Whether the result depends on the order of the values.
    pub fn is_ordered(&self) -> bool {
        self.name == "collect"
    }

    /// What to accumulate for a call, and how its result follows from that.
    pub fn fold(&'static self, binder: &Binder, operands: &Operands, distinct: bool) -> Result<Fold> {
        let distinct = distinct && !self.ignores_repeats;
        if !distinct && let Some(fold) = (self.native)(binder, operands)? {
            return Ok(fold);
        }
        let (value, span) = (operands.values[0].clone(), operands.span);
        let unique: Compaction = |items| Ok(items.into_iter().unique_by(Value::sort_key).collect());
        let collector = if distinct { Accumulator::Collect(Some(unique)) } else { self.keeps };
        let (returns, mut inputs) =
            ((self.returns)(&value.ty), vec![(collector, binder.coerce(value.clone(), &value.ty, span)?)]);
        if let Some(second) = operands.values.get(1) {
            let float = binder.strict("float", vec![second.clone()], Type::Float, span, |it| {
                it[0].number().map(Value::Float)
            })?;
            inputs.push((Accumulator::Max, float));
        }
        let finish = move |binder: &Binder, accumulated| {
            binder.of_values(self.name, accumulated, returns.clone(), span, move |values| {
                (self.of_list)(values[0].list()?, values.get(1).unwrap_or(&&Value::Null), &returns)
            })
        };
        Ok(Fold { inputs, finish: Box::new(finish), takes_weights: distinct || self.ignores_repeats })
    }
}
