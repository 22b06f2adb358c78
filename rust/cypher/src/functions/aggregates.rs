//! Aggregate functions. Each skips nulls.

use datafusion::logical_expr::{AggregateUDF, Expr};
use itertools::Itertools;

use super::folds::FoldFunction;
use crate::bind::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::syntax::{Arithmetic, Call, Span};
use crate::value::{Kinds, Type, Value, calculate};

/// What an aggregate keeps of one group.
#[derive(Debug, Default)]
pub(super) struct State {
    pub count: i64,
    /// The running result, or a percentile.
    pub value: Value,
    pub items: Vec<Value>,
}

#[derive(Debug)]
pub(crate) struct Aggregator {
    pub name: &'static str,
    parameters: &'static [Kinds],
    returns: fn(&Type) -> Type,
    /// Takes in a value, after `count` has been raised for it.
    pub(super) step: fn(&mut State, Value) -> Result<()>,
    pub(super) finish: fn(State, &Type) -> Result<Value>,
}

const SUMMABLE: Kinds = Kinds::NUMBER.or(Kinds::DURATION);

fn keep(state: &mut State, value: Value) -> Result<()> {
    state.items.push(value);
    Ok(())
}

fn add(state: &mut State, value: Value) -> Result<()> {
    if !SUMMABLE.covers(value.kind()) {
        return Err(value.unexpected(SUMMABLE));
    }
    state.value = if state.count == 1 { value } else { calculate(Arithmetic::Add, &state.value, &value)? };
    Ok(())
}

fn keep_if(state: &mut State, value: Value, wanted: std::cmp::Ordering) -> Result<()> {
    let order = || match (&value, &state.value) {
        (Value::Int(a), Value::Int(b)) | (Value::LocalDateTime(a), Value::LocalDateTime(b)) => a.cmp(b),
        (Value::Text(a), Value::Text(b)) => a.cmp(b),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b).unwrap_or(a.is_nan().cmp(&b.is_nan())),
        (a, b) => a.sort_key().cmp(&b.sort_key()),
    };
    if state.count == 1 || order() == wanted {
        state.value = value;
    }
    Ok(())
}

fn running(state: State, _: &Type) -> Result<Value> {
    Ok(state.value)
}

fn sum(state: State, ty: &Type) -> Result<Value> {
    Ok(match ty {
        _ if state.count > 0 => state.value,
        Type::Float => Value::Float(0.0),
        Type::Decimal(_) => Value::Decimal(0.into()),
        Type::Duration => Value::Duration(0),
        _ => Value::Int(0),
    })
}

fn deviation(state: &State, lost_freedom: i64) -> Result<Value> {
    let numbers: Vec<_> = state.items.iter().map(Value::number).try_collect()?;
    let mean = numbers.iter().sum::<f64>() / state.count as f64;
    let squares: f64 = numbers.iter().map(|number| (number - mean).powi(2)).sum();
    Ok(Value::Float(if state.count < 2 {
        0.0
    } else {
        (squares / (state.count - lost_freedom) as f64).sqrt()
    }))
}

fn percentile(mut state: State, interpolates: bool) -> Result<Value> {
    if state.items.is_empty() {
        return Ok(Value::Null);
    }
    let share = state.value.number()?;
    if !(0.0..=1.0).contains(&share) {
        refuse!("a percentile lies between 0 and 1, but got {share}");
    }
    state.items.iter().try_for_each(|item| item.number().map(drop))?;
    state.items.sort_by_cached_key(Value::sort_key);
    let count = state.items.len() as f64;
    if !interpolates {
        return Ok(state.items.swap_remove(((share * count).ceil() as usize).saturating_sub(1)));
    }
    let place = share * (count - 1.0);
    let (below, above) =
        (state.items[place.floor() as usize].number()?, state.items[place.ceil() as usize].number()?);
    Ok(Value::Float(if below == above { below } else { below + (above - below) * place.fract() }))
}

const fn aggregator(
    name: &'static str,
    parameters: &'static [Kinds],
    returns: fn(&Type) -> Type,
    step: fn(&mut State, Value) -> Result<()>,
    finish: fn(State, &Type) -> Result<Value>,
) -> Aggregator {
    Aggregator { name, parameters, returns, step, finish }
}

/// Gives back a grouping key whose bytes cannot.
pub(crate) static FIRST: Aggregator = aggregator(
    "first",
    &[Kinds::ANY],
    Type::clone,
    |state, value| {
        if state.count == 1 {
            state.value = value;
        }
        Ok(())
    },
    running,
);

static AGGREGATORS: [Aggregator; 10] = [
    aggregator("count", &[Kinds::ANY], |_| Type::Int, |_, _| Ok(()), |state, _| Ok(Value::Int(state.count))),
    aggregator(
        "collect",
        &[Kinds::ANY],
        |ty| Type::list(ty.clone()),
        keep,
        |state, _| Ok(Value::List(state.items)),
    ),
    aggregator("sum", &[SUMMABLE], |ty| if *ty == Type::Null { Type::Int } else { ty.clone() }, add, sum),
    aggregator(
        "avg",
        &[SUMMABLE],
        |ty| if matches!(ty, Type::Duration | Type::Any) { ty.clone() } else { Type::Float },
        // As decimals, integers add up exactly and past 64 bits.
        |state, value| add(state, value.exact().map_or(value, Value::Decimal)),
        |state, _| match state.value {
            Value::Decimal(total) => Ok(Value::Float(total.to_float() / state.count as f64)),
            total => calculate(Arithmetic::Divide, &total, &Value::Int(state.count)),
        },
    ),
    aggregator(
        "min",
        &[Kinds::ANY],
        Type::clone,
        |state, value| keep_if(state, value, std::cmp::Ordering::Less),
        running,
    ),
    aggregator(
        "max",
        &[Kinds::ANY],
        Type::clone,
        |state, value| keep_if(state, value, std::cmp::Ordering::Greater),
        running,
    ),
    aggregator("stDev", &[Kinds::NUMBER], |_| Type::Float, keep, |state, _| deviation(&state, 1)),
    aggregator("stDevP", &[Kinds::NUMBER], |_| Type::Float, keep, |state, _| deviation(&state, 0)),
    aggregator(
        "percentileCont",
        &[Kinds::NUMBER; 2],
        |_| Type::Float,
        keep,
        |state, _| percentile(state, true),
    ),
    aggregator("percentileDisc", &[Kinds::NUMBER; 2], Type::clone, keep, |state, _| percentile(state, false)),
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
        match (self.name, call.arguments.as_slice()) {
            ("count", []) => Ok(vec![present]),
            // Only its presence matters, so a payload or a vector is not decoded.
            ("count", [only]) if !call.distinct => {
                let is_present = binder.expression(only)?.present()?;
                let unless_null = |arrays: &[arrow::array::ArrayRef]| {
                    let absent = arrow::compute::not(arrow::array::AsArray::as_boolean(&arrays[0]))?;
                    Ok(arrow::compute::nullif(&arrays[0], &absent)?)
                };
                Ok(vec![Typed::of_arrays("counted", vec![is_present], Type::Bool, unless_null)?])
            }
            _ => super::arguments(binder, call, self.parameters, 0),
        }
    }

    /// The DataFusion call, and the type of its result.
    pub fn call(&'static self, arguments: Vec<Typed>, distinct: bool, span: Span) -> (Expr, Type) {
        let returns = (self.returns)(&arguments[0].ty);
        let (types, exprs) = arguments.into_iter().map(|argument| (argument.ty, argument.expr)).unzip();
        (
            AggregateUDF::from(FoldFunction::new(self, types, returns.clone(), distinct, span)).call(exprs),
            returns,
        )
    }
}
