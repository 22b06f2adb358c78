//! Cypher's values and types, and how Arrow holds them.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, refuse};

mod arithmetic;
mod arrays;
mod comparison;
mod decimal;
mod exact_cast;
mod order;
mod period;
pub(crate) mod time;
mod types;

pub use arithmetic::Arithmetic;
pub(crate) use arithmetic::{calculate, result_type};
pub(crate) use arrays::{decode, decoded_bytes, encode, list_of};
pub use comparison::Comparison;
pub(crate) use comparison::{compare_int_with_float, narrowed};
pub use decimal::Decimal;
pub(crate) use exact_cast::{exact_cast, is_nanoseconds};
pub use period::Period;
pub(crate) use types::{Kinds, TableSet, Type};

/// Lists and maps within one another. Arrow's C interface stops at 64.
pub(crate) const MAX_DEPTH: usize = 50;

/// Any Cypher value. Times and durations count microseconds, and dates days, from the epoch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Value {
    /// A missing value.
    #[default]
    Null,
    /// True or false.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A float.
    Float(f64),
    /// An exact decimal.
    Decimal(Decimal),
    /// Text.
    Text(String),
    /// A payload or a binary id.
    Bytes(Vec<u8>),
    /// A day.
    Date(i32),
    /// A time with no zone.
    LocalDateTime(i64),
    /// An instant, held in UTC.
    DateTime(i64),
    /// A fixed length of time.
    Duration(i64),
    /// Items of any types.
    List(Vec<Value>),
    /// Values by key, in the order written.
    Map(Vec<(String, Value)>),
    /// A node of the graph that is being queried.
    Node(u64),
    /// An edge of it.
    Edge(u64),
    /// Nodes and edges in turn.
    Path(Vec<u64>),
    /// A time of day, from midnight.
    LocalTime(i64),
    /// A duration in months.
    Period(Period),
}

impl Value {
    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub(crate) fn unexpected(&self, expected: Kinds) -> Error {
        Error::new(format!("expected {expected}, but got {}", self.kind()))
    }

    pub(crate) fn kind(&self) -> Kinds {
        match self {
            Self::Null => Kinds::NULL,
            Self::Bool(_) => Kinds::BOOL,
            Self::Int(_) => Kinds::INT,
            Self::Float(_) => Kinds::FLOAT,
            Self::Decimal(_) => Kinds::DECIMAL,
            Self::Text(_) => Kinds::TEXT,
            Self::Bytes(_) => Kinds::BYTES,
            Self::Date(_) => Kinds::DATE,
            Self::LocalDateTime(_) => Kinds::LOCAL_DATETIME,
            Self::DateTime(_) => Kinds::DATETIME,
            Self::Duration(_) => Kinds::DURATION,
            Self::LocalTime(_) => Kinds::LOCAL_TIME,
            Self::Period(_) => Kinds::PERIOD,
            Self::List(_) => Kinds::LIST,
            Self::Map(_) => Kinds::MAP,
            Self::Node(_) => Kinds::NODE,
            Self::Edge(_) => Kinds::EDGE,
            Self::Path(_) => Kinds::PATH,
        }
    }

    pub(crate) fn int(&self) -> Result<i64> {
        if let Self::Int(value) = self { Ok(*value) } else { Err(self.unexpected(Kinds::INT)) }
    }

    pub(crate) fn number(&self) -> Result<f64> {
        match self {
            Self::Int(value) => Ok(*value as f64),
            Self::Float(value) => Ok(*value),
            Self::Decimal(value) if value.excess() == 0.0 => Ok(value.to_float()),
            Self::Decimal(value) => {
                refuse!("{value} has more digits than a float holds; use toFloat to round it")
            }
            other => Err(other.unexpected(Kinds::NUMBER)),
        }
    }

    /// An integer or a decimal, as a decimal.
    pub(crate) fn exact(&self) -> Option<Decimal> {
        match *self {
            Self::Int(whole) => Some(whole.into()),
            Self::Decimal(decimal) => Some(decimal),
            _ => None,
        }
    }

    /// Roughly the steps that a function takes to read it, without reading it.
    pub(crate) fn breadth(&self) -> usize {
        1 + match self {
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::List(items) => items.len() * items.first().map_or(0, Self::breadth),
            Self::Map(entries) => entries.iter().map(|it| it.1.breadth()).sum(),
            Self::Path(elements) => elements.len(),
            _ => 0,
        }
    }

    pub(crate) fn text(&self) -> Result<&str> {
        if let Self::Text(text) = self { Ok(text) } else { Err(self.unexpected(Kinds::TEXT)) }
    }

    pub(crate) fn list(&self) -> Result<&[Self]> {
        if let Self::List(items) = self { Ok(items) } else { Err(self.unexpected(Kinds::LIST)) }
    }

    /// The value under a key of a map; null for any other value.
    pub(crate) fn entry(&self, key: &str) -> &Self {
        let Self::Map(entries) = self else { return &Self::Null };
        entries.iter().find(|entry| entry.0 == key).map_or(&Self::Null, |entry| &entry.1)
    }

    /// Roughly its bytes in memory. Fails if it nests too deeply for the recursion that handles it.
    pub(crate) fn weigh(&self) -> Result<usize> {
        self.weigh_within(MAX_DEPTH)
    }

    fn weigh_within(&self, depth: usize) -> Result<usize> {
        let Some(depth) = depth.checked_sub(1) else { return Err(too_deep()) };
        Ok(size_of::<Self>()
            + match self {
                Self::Text(text) => text.len(),
                Self::Bytes(bytes) => bytes.len(),
                Self::Path(elements) => size_of_val(elements.as_slice()),
                Self::List(items) => items.iter().map(|item| item.weigh_within(depth)).sum::<Result<_>>()?,
                Self::Map(entries) => entries
                    .iter()
                    .map(|(key, it)| Ok(key.len() + it.weigh_within(depth)?))
                    .sum::<Result<_>>()?,
                _ => 0,
            })
    }

    /// The value as `toString` gives it.
    pub(crate) fn to_text(&self) -> Result<String> {
        Ok(match self {
            Self::Bool(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::Float(value) if value.is_infinite() => {
                if *value > 0.0 { "Infinity" } else { "-Infinity" }.into()
            }
            Self::Float(value) => format!("{value:?}"),
            Self::Decimal(value) => value.to_string(),
            Self::Text(text) => text.clone(),
            time if Kinds::TIME.covers(time.kind()) => time::format(self)?,
            other => refuse!("{} cannot be turned into text", other.kind()),
        })
    }
}

pub(crate) fn too_deep() -> Error {
    Error::limit(format!("lists and maps nest more than {MAX_DEPTH} deep"))
}

impl From<Option<bool>> for Value {
    fn from(truth: Option<bool>) -> Self {
        truth.map_or(Self::Null, Self::Bool)
    }
}
