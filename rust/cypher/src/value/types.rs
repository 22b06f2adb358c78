//! What is known of a value before the query runs.

use std::collections::BTreeSet;
use std::fmt;

use arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;

use super::{Decimal, Value};

/// The numbers of the tables that a node or edge may come from.
pub type TableSet = BTreeSet<usize>;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// Always null.
    Null,
    Bool,
    Int,
    Float,
    /// Exact, with this many digits after the point.
    Decimal(u8),
    Text,
    Bytes,
    /// Bytes that name something. Results hold them in another Arrow type than payloads.
    BinaryId,
    Date,
    LocalDateTime,
    /// An instant. Its zone is not kept, so it has calendar fields only if that was UTC.
    DateTime {
        in_utc: bool,
    },
    LocalTime,
    Duration,
    /// A duration in months, which have no fixed length.
    Period,
    List(Box<Type>),
    Map(Vec<(String, Type)>),
    Node(TableSet),
    Edge(TableSet),
    Path {
        nodes: TableSet,
        edges: TableSet,
    },
    /// Differs from row to row, or item to item.
    Any,
    /// An Arrow type that Cypher lacks. It can be returned, but not computed with.
    Opaque(DataType),
}

/// A set of kinds of value, for checking arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kinds(u32);

impl Kinds {
    pub const NULL: Self = Self(0);
    pub const BOOL: Self = Self(1);
    pub const INT: Self = Self(1 << 1);
    pub const FLOAT: Self = Self(1 << 2);
    pub const TEXT: Self = Self(1 << 3);
    pub const BYTES: Self = Self(1 << 4);
    pub const DATE: Self = Self(1 << 5);
    pub const LOCAL_DATETIME: Self = Self(1 << 6);
    pub const DATETIME: Self = Self(1 << 7);
    pub const DURATION: Self = Self(1 << 8);
    pub const LIST: Self = Self(1 << 9);
    pub const MAP: Self = Self(1 << 10);
    pub const NODE: Self = Self(1 << 11);
    pub const EDGE: Self = Self(1 << 12);
    pub const PATH: Self = Self(1 << 13);
    pub const DECIMAL: Self = Self(1 << 14);
    pub const LOCAL_TIME: Self = Self(1 << 15);
    pub const PERIOD: Self = Self(1 << 16);
    const OPAQUE: Self = Self(1 << 17);
    pub const ANY: Self = Self(Self::OPAQUE.0 - 1);
    pub const NUMBER: Self = Self::INT.or(Self::FLOAT).or(Self::DECIMAL);
    pub const INSTANT: Self = Self::DATE.or(Self::LOCAL_DATETIME).or(Self::DATETIME);
    pub const LENGTH: Self = Self::DURATION.or(Self::PERIOD);
    pub const TIME: Self = Self::INSTANT.or(Self::LOCAL_TIME).or(Self::LENGTH);
    pub const ELEMENT: Self = Self::NODE.or(Self::EDGE);

    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// The name of one kind, without its article.
    pub fn noun(self) -> String {
        self.to_string().trim_start_matches("a ").trim_start_matches("an ").into()
    }

    /// Whether a value of `other` may be one of these. Null is of every kind.
    pub fn admits(self, other: Self) -> bool {
        other == Self::NULL || self.0 & other.0 != 0
    }

    /// Whether every value of `other` that is not null is one of these, and there can be one.
    pub fn covers(self, other: Self) -> bool {
        other != Self::NULL && other.0 & !self.0 == 0
    }
}

impl fmt::Display for Kinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES: [&str; 18] = [
            "a boolean",
            "an integer",
            "a float",
            "text",
            "bytes",
            "a date",
            "a local datetime",
            "a datetime",
            "a duration",
            "a list",
            "a map",
            "a node",
            "an edge",
            "a path",
            "a decimal",
            "a time of day",
            "a duration in months",
            "an Arrow type that Cypher lacks",
        ];
        match *self {
            Self::NULL => f.write_str("null"),
            Self::ANY => f.write_str("a Cypher value"),
            Self::NUMBER => f.write_str("a number"),
            _ => write!(
                f,
                "{}",
                (0..NAMES.len()).filter(|bit| self.0 >> bit & 1 == 1).map(|bit| NAMES[bit]).format(" or ")
            ),
        }
    }
}

impl Type {
    pub fn list(item: Self) -> Self {
        Self::List(Box::new(item))
    }

    /// The type of a literal or parameter.
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Bool,
            Value::Int(_) => Self::Int,
            Value::Float(_) => Self::Float,
            Value::Decimal(decimal) => Self::Decimal(decimal.scale()),
            Value::Text(_) => Self::Text,
            Value::Bytes(_) => Self::Bytes,
            Value::Date(_) => Self::Date,
            Value::LocalDateTime(_) => Self::LocalDateTime,
            Value::DateTime(_) => Self::DateTime { in_utc: false },
            Value::Duration(_) => Self::Duration,
            Value::LocalTime(_) => Self::LocalTime,
            Value::Period(_) => Self::Period,
            Value::List(items)
                if !items.is_empty() && items.iter().all(|it| matches!(it, Value::Float(_))) =>
            {
                Self::list(Self::Float)
            }
            Value::List(items) => {
                Self::list(items.iter().fold(Self::Null, |all, item| all.unify(&Self::of(item))))
            }
            Value::Map(entries) => {
                Self::Map(entries.iter().map(|(key, value)| (key.clone(), Self::of(value))).collect())
            }
            Value::Node(_) | Value::Edge(_) | Value::Path(_) => Self::Any,
        }
    }

    /// The type of a stored column.
    pub fn of_column(data_type: &DataType) -> Self {
        match data_type {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Bool,
            whole if whole.is_integer() => Self::Int,
            float if float.is_floating() => Self::Float,
            DataType::Decimal32(_, scale)
            | DataType::Decimal64(_, scale)
            | DataType::Decimal128(_, scale)
            | DataType::Decimal256(_, scale)
                if *scale <= Decimal::PRECISION as i8 =>
            {
                Self::Decimal(*scale.max(&0) as u8)
            }
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Text,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Self::Bytes,
            DataType::FixedSizeBinary(_) => Self::BinaryId,
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Timestamp(_, None) => Self::LocalDateTime,
            DataType::Timestamp(_, Some(zone)) => {
                Self::DateTime { in_utc: ["UTC", "Etc/UTC", "Z", "+00:00"].contains(&zone.as_ref()) }
            }
            DataType::Duration(_) => Self::Duration,
            DataType::Time32(_) | DataType::Time64(_) => Self::LocalTime,
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                Self::list(Self::of_column(item.data_type()))
            }
            DataType::Struct(fields) => Self::Map(
                fields.iter().map(|it| (it.name().clone(), Self::of_column(it.data_type()))).collect(),
            ),
            DataType::Dictionary(_, values) => Self::of_column(values),
            other => Self::Opaque(other.clone()),
        }
    }

    /// The Arrow type of computed values. Stored columns keep their own until computed with.
    pub fn arrow(&self) -> DataType {
        match self {
            // A null array has no validity bits, which kernels overlook.
            Self::Null | Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Decimal(scale) => DataType::Decimal128(Decimal::PRECISION, *scale as i8),
            Self::BinaryId => DataType::Binary,
            Self::Text => DataType::Utf8,
            Self::Date => DataType::Date32,
            Self::LocalDateTime => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::DateTime { .. } => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Duration => DataType::Duration(TimeUnit::Microsecond),
            Self::LocalTime => DataType::Time64(TimeUnit::Microsecond),
            Self::List(item) => DataType::new_list(item.arrow(), true),
            Self::Node(_) | Self::Edge(_) => DataType::UInt64,
            Self::Bytes | Self::Period | Self::Map(_) | Self::Path { .. } | Self::Any => {
                DataType::LargeBinary
            }
            Self::Opaque(data_type) => data_type.clone(),
        }
    }

    /// Whether its computed values are held as serialised bytes.
    pub fn is_serialised(&self) -> bool {
        matches!(self, Self::Period | Self::Map(_) | Self::Path { .. } | Self::Any)
    }

    /// Whether this or any type within it passes a test.
    pub fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::List(item) => item.contains(test),
                Self::Map(fields) => fields.iter().any(|(_, field)| field.contains(test)),
                _ => false,
            }
    }

    /// How deep it nests, and how many types it holds.
    pub fn extent(&self) -> (usize, usize) {
        let (depth, size) = match self {
            Self::List(item) => item.extent(),
            Self::Map(fields) => {
                fields.iter().map(|it| it.1.extent()).fold((0, 0), |all, it| (all.0.max(it.0), all.1 + it.1))
            }
            _ => (0, 0),
        };
        (depth + 1, size + 1)
    }

    pub fn kinds(&self) -> Kinds {
        match self {
            Self::Null => Kinds::NULL,
            Self::Bool => Kinds::BOOL,
            Self::Int => Kinds::INT,
            Self::Float => Kinds::FLOAT,
            Self::Text => Kinds::TEXT,
            Self::Decimal(_) => Kinds::DECIMAL,
            Self::Bytes | Self::BinaryId => Kinds::BYTES,
            Self::Date => Kinds::DATE,
            Self::LocalDateTime => Kinds::LOCAL_DATETIME,
            Self::DateTime { .. } => Kinds::DATETIME,
            Self::Duration => Kinds::DURATION,
            Self::LocalTime => Kinds::LOCAL_TIME,
            Self::Period => Kinds::PERIOD,
            Self::List(_) => Kinds::LIST,
            Self::Map(_) => Kinds::MAP,
            Self::Node(_) => Kinds::NODE,
            Self::Edge(_) => Kinds::EDGE,
            Self::Path { .. } => Kinds::PATH,
            Self::Any => Kinds::ANY,
            Self::Opaque(_) => Kinds::OPAQUE,
        }
    }

    /// Whether a value of it can equal a value of `other`.
    pub fn may_equal(&self, other: &Self) -> bool {
        let family = |ty: &Self| {
            [Kinds::NUMBER, Kinds::INSTANT].into_iter().find(|it| it.covers(ty.kinds())).unwrap_or(ty.kinds())
        };
        match (self, other) {
            (Self::Null, _) | (_, Self::Null) => true,
            (Self::List(a), Self::List(b)) => a.may_equal(b),
            _ => family(self).admits(family(other)) && self.clashing_entries(other).is_none(),
        }
    }

    /// If both are maps, the types under one key whose values cannot be equal.
    pub(crate) fn clashing_entries<'t>(&'t self, other: &'t Self) -> Option<(&'t Self, &'t Self)> {
        let (Self::Map(own), Self::Map(others)) = (self, other) else { return None };
        own.iter().find_map(|(key, ty)| {
            let (_, other) = others.iter().find(|it| it.0 == *key)?;
            (!ty.may_equal(other)).then_some((ty, other))
        })
    }

    /// The type of its items, if it is a list.
    pub fn item(&self) -> Self {
        match self {
            Self::List(item) => item.as_ref().clone(),
            Self::Null => Self::Null,
            _ => Self::Any,
        }
    }

    /// The narrowest type that holds both. Integers and floats stay apart, as Cypher keeps them.
    pub fn unify(self, other: &Self) -> Self {
        match (self, other) {
            (Self::Null, other) => other.clone(),
            (own, Self::Null) => own,
            (Self::DateTime { in_utc: a }, Self::DateTime { in_utc: b }) => {
                Self::DateTime { in_utc: a && *b }
            }
            (Self::Decimal(a), Self::Decimal(b)) => Self::Decimal(a.max(*b)),
            (Self::Bytes, Self::BinaryId) | (Self::BinaryId, Self::Bytes) => Self::Bytes,
            (Self::Node(a), Self::Node(b)) => Self::Node(&a | b),
            (Self::Edge(a), Self::Edge(b)) => Self::Edge(&a | b),
            (Self::Path { nodes, edges }, Self::Path { nodes: more_nodes, edges: more_edges }) => {
                Self::Path { nodes: &nodes | more_nodes, edges: &edges | more_edges }
            }
            (Self::List(a), Self::List(b)) => Self::list(a.unify(b)),
            (Self::Map(a), Self::Map(b)) if a.iter().map(|it| &it.0).eq(b.iter().map(|it| &it.0)) => {
                Self::Map(a.into_iter().zip(b).map(|((key, a), (_, b))| (key, a.unify(b))).collect())
            }
            (own, other) if own == *other => own,
            _ => Self::Any,
        }
    }

    pub fn unify_all<'a>(types: impl IntoIterator<Item = &'a Self>) -> Self {
        types.into_iter().fold(Self::Null, Self::unify)
    }
}
