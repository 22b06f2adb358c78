//! Equality, comparison and sort order, with openCypher's null rules.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use arrow::datatypes::{ArrowPrimitiveType, Float16Type};
use itertools::Itertools;

use super::{Comparison, Value, compare_int_with_float, narrowed, time};

fn all_equal<'a>(pairs: impl Iterator<Item = (&'a Value, &'a Value)>) -> Option<bool> {
    let mut verdict = Some(true);
    for (left, right) in pairs {
        match left.equals(right) {
            Some(false) => return Some(false),
            None => verdict = None,
            Some(true) => {}
        }
    }
    verdict
}

impl Value {
    /// `None` is null: the answer hangs on a missing value.
    pub(crate) fn equals(&self, other: &Self) -> Option<bool> {
        match (self, other) {
            (Self::Null, _) | (_, Self::Null) => None,
            (Self::List(a), Self::List(b)) if a.len() == b.len() => all_equal(a.iter().zip(b)),
            (Self::Map(a), Self::Map(b))
                if a.iter().map(|it| &it.0).sorted().eq(b.iter().map(|it| &it.0).sorted()) =>
            {
                all_equal(a.iter().map(|(key, value)| (value, other.entry(key))))
            }
            (Self::List(_) | Self::Map(_), _) => Some(false),
            (Self::Node(_) | Self::Edge(_) | Self::Path(_) | Self::Period(_), _) => Some(self == other),
            _ => Some(self.order(other) == Some(Some(Ordering::Equal))),
        }
    }

    pub(crate) fn compare(&self, comparison: Comparison, other: &Self) -> Option<bool> {
        match comparison {
            Comparison::Equal => self.equals(other),
            Comparison::NotEqual => self.equals(other).map(|equal| !equal),
            _ => self.order(other).map(|order| comparison.holds(order)),
        }
    }

    /// This as the stored `float32` beside it would hold it, so that a stored 0.9 equals 0.9.
    pub(crate) fn narrowed_to(&self, stored: &Self) -> Cow<'_, Self> {
        match (self, stored) {
            (Self::Float(float), Self::Float(stored)) => Cow::Owned(Self::Float(narrowed(*float, *stored))),
            (Self::List(items), Self::List(stored)) if items.len() == stored.len() => Cow::Owned(Self::List(
                items.iter().zip(stored).map(|(a, b)| a.narrowed_to(b).into_owned()).collect(),
            )),
            _ => Cow::Borrowed(self),
        }
    }

    /// This with its floats as a `float16` column would hold them.
    pub(crate) fn halved(&self) -> Self {
        match self {
            Self::Float(float) => {
                let half = <Float16Type as ArrowPrimitiveType>::Native::from_f64(*float);
                Self::Float(if half.is_normal() { half.to_f64() } else { *float })
            }
            Self::List(items) => Self::List(items.iter().map(Self::halved).collect()),
            other => other.clone(),
        }
    }

    /// `None` if the two cannot be compared, and `Some(None)` if one is NaN.
    fn order(&self, other: &Self) -> Option<Option<Ordering>> {
        Some(match (self, other) {
            (Self::Int(a), Self::Int(b))
            | (Self::Duration(a), Self::Duration(b))
            | (Self::LocalTime(a), Self::LocalTime(b)) => a.partial_cmp(b),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b),
            (Self::Int(a), Self::Float(b)) => compare_int_with_float(*a, *b),
            (Self::Float(a), Self::Int(b)) => compare_int_with_float(*b, *a).map(Ordering::reverse),
            (Self::Decimal(a), Self::Float(b)) => (a.to_float(), a.excess()).partial_cmp(&(*b, 0.0)),
            (Self::Float(_), Self::Decimal(_)) => other.order(self)?.map(Ordering::reverse),
            (Self::Decimal(_) | Self::Int(_), Self::Decimal(_) | Self::Int(_)) => {
                self.exact().partial_cmp(&other.exact())
            }
            (Self::Bool(a), Self::Bool(b)) => a.partial_cmp(b),
            (Self::Text(a), Self::Text(b)) => a.partial_cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.partial_cmp(b),
            (Self::List(a), Self::List(b)) => {
                let differing = a
                    .iter()
                    .zip(b)
                    .map(|(a, b)| a.order(b))
                    .find(|order| *order != Some(Some(Ordering::Equal)));
                return differing.unwrap_or(Some(a.len().partial_cmp(&b.len())));
            }
            _ => time::instant(self)?.partial_cmp(&time::instant(other)?),
        })
    }

    /// A hash that equal values share. If `is_narrow`, so do numbers that round to one `float32`.
    pub(crate) fn fingerprint(&self, is_narrow: bool) -> u64 {
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let number = |it: f64| ((if is_narrow { f64::from(it as f32) } else { it }) + 0.0).to_bits();
        let of = |value: &Self| value.fingerprint(is_narrow);
        match self {
            Self::List(items) => hasher.hash_one(items.iter().map(of).collect_vec()),
            Self::Map(entries) => entries
                .iter()
                .map(|(key, value)| hasher.hash_one((key, of(value))))
                .fold(0, u64::wrapping_add),
            Self::Int(whole) => number(*whole as f64),
            Self::Float(float) => number(*float),
            Self::Decimal(decimal) => number(decimal.to_float()),
            _ => time::instant(self).map_or_else(|| hasher.hash_one(self.sort_key()), |micros| micros as u64),
        }
    }

    /// Bytes that order as ORDER BY does, and are equal for values that DISTINCT merges.
    pub(crate) fn sort_key(&self) -> Vec<u8> {
        let mut key = vec![];
        self.write_key(&mut key);
        key
    }

    pub(crate) fn write_key(&self, key: &mut Vec<u8>) {
        const END: u8 = 0;
        let signed = |key: &mut Vec<u8>, value: i64| key.extend((value as u64 ^ 1 << 63).to_be_bytes());
        let bytes = |key: &mut Vec<u8>, bytes: &[u8]| {
            for &byte in bytes {
                key.extend_from_slice(&[byte, 1][..if byte == END { 2 } else { 1 }]);
            }
            key.extend([END, END]);
        };
        let number = |key: &mut Vec<u8>, nearest, excess| key.extend(number_key(nearest, excess));
        key.push(self.rank());
        match self {
            Self::Null => {}
            Self::Bool(value) => key.push(u8::from(*value)),
            Self::Int(value) => {
                number(key, *value as f64, (i128::from(*value) - *value as f64 as i128) as f64)
            }
            Self::Float(value) => number(key, *value, 0.0),
            Self::Decimal(value) => match i64::try_from(value.truncated()) {
                Ok(whole) if *value == whole.into() => {
                    key.pop();
                    Self::Int(whole).write_key(key);
                }
                _ => number(key, value.to_float(), value.excess()),
            },
            Self::Text(text) => bytes(key, text.as_bytes()),
            Self::Bytes(value) => bytes(key, value),
            Self::Date(days) => signed(key, (*days).into()),
            Self::LocalDateTime(value)
            | Self::DateTime(value)
            | Self::Duration(value)
            | Self::LocalTime(value) => signed(key, *value),
            Self::Period(period) => {
                [period.months.into(), period.micros].into_iter().for_each(|it| signed(key, it))
            }
            Self::Node(element) | Self::Edge(element) => key.extend(element.to_be_bytes()),
            Self::Path(elements) => {
                bytes(key, &elements.iter().flat_map(|it| it.to_be_bytes()).collect::<Vec<_>>())
            }
            Self::List(items) => {
                items.iter().for_each(|item| item.write_key(key));
                key.push(END);
            }
            Self::Map(entries) => {
                for (name, value) in entries.iter().sorted_by_key(|entry| &entry.0) {
                    key.push(1);
                    bytes(key, name.as_bytes());
                    value.write_key(key);
                }
                key.push(END);
            }
        }
    }

    /// The keys of some floats, one after another.
    pub(crate) fn write_float_keys(floats: &[f64], key: &mut Vec<u8>) {
        let (start, rank) = (key.len(), Self::Float(0.0).rank());
        key.resize(start + 17 * floats.len(), rank);
        for (out, &float) in key[start..].as_chunks_mut::<17>().0.iter_mut().zip(floats) {
            out[1..].copy_from_slice(&number_key(float, 0.0));
        }
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Map(_) => 1,
            Self::Node(_) => 2,
            Self::Edge(_) => 3,
            Self::List(_) => 4,
            Self::Path(_) => 5,
            Self::DateTime(_) => 6,
            Self::LocalDateTime(_) => 7,
            Self::Date(_) => 8,
            Self::LocalTime(_) => 9,
            Self::Duration(_) => 10,
            Self::Period(_) => 11,
            Self::Bytes(_) => 12,
            Self::Text(_) => 13,
            Self::Bool(_) => 14,
            Self::Int(_) | Self::Float(_) | Self::Decimal(_) => 15,
            Self::Null => 16,
        }
    }
}

/// Bytes that order as a number does, from the float nearest to it and what that leaves over.
#[inline]
fn number_key(nearest: f64, excess: f64) -> [u8; 16] {
    let ordered = |float: f64| {
        let bits = if float.is_nan() { f64::NAN.abs() } else { float + 0.0 }.to_bits();
        u128::from(if bits >> 63 == 1 { !bits } else { bits | 1 << 63 })
    };
    (ordered(nearest) << 64 | ordered(excess)).to_be_bytes()
}
