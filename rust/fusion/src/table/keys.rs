//! Hash indexes from a column's values to its rows. They serve lookups by id and adjacency alike.

use std::sync::{Arc, LazyLock};

use ahash::RandomState;
use arrow::array::*;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::exec_err;
use datafusion::error::Result;
use hashbrown::HashTable;

use super::{Segment, Table, Weigh, array_bytes, part_of};

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// A value that can name a row. Whole numbers, and times, are equal whatever their Arrow type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Key<'a> {
    Whole(i128),
    /// The bits of a float that is not whole.
    Fraction(u64),
    Text(&'a str),
    Bytes(&'a [u8]),
}

impl Key<'_> {
    pub(super) fn digest(self) -> u64 {
        HASHER.hash_one(self)
    }
}

/// An array read as [`Key`]s.
#[derive(Debug)]
pub enum Keys {
    Signed(Int64Array),
    Unsigned(UInt64Array),
    /// Times or durations, and the nanoseconds in their unit.
    Time(Int64Array, i64),
    Float(Float64Array),
    Text(StringArray),
    LargeText(LargeStringArray),
    Bytes(LargeBinaryArray),
}

impl Keys {
    pub fn new(array: &dyn Array) -> Result<Self> {
        let to = |data_type| cast(array, &data_type);
        Ok(match array.data_type() {
            DataType::UInt64 => Self::Unsigned(array.as_primitive().clone()),
            DataType::Utf8 => Self::Text(array.as_string().clone()),
            DataType::LargeUtf8 | DataType::Utf8View => {
                Self::LargeText(to(DataType::LargeUtf8)?.as_string().clone())
            }
            DataType::Binary | DataType::LargeBinary | DataType::FixedSizeBinary(_) => {
                Self::Bytes(to(DataType::LargeBinary)?.as_binary().clone())
            }
            DataType::Dictionary(_, values) => return Self::new(&to(values.as_ref().clone())?),
            float if float.is_floating() => Self::Float(to(DataType::Float64)?.as_primitive().clone()),
            DataType::Null | DataType::Decimal128(_, 0) => Self::Signed(whole_numbers(array)?),
            whole if whole.is_integer() => Self::Signed(whole_numbers(array)?),
            DataType::Date32 => Self::Time(whole_numbers(array)?, 86_400 * nanoseconds(TimeUnit::Second)),
            DataType::Date64 => Self::Time(whole_numbers(array)?, nanoseconds(TimeUnit::Millisecond)),
            DataType::Timestamp(unit, _)
            | DataType::Duration(unit)
            | DataType::Time32(unit)
            | DataType::Time64(unit) => Self::Time(whole_numbers(array)?, nanoseconds(*unit)),
            other => return exec_err!("a column of type {other} cannot hold ids"),
        })
    }

    fn array(&self) -> &dyn Array {
        match self {
            Self::Signed(array) | Self::Time(array, _) => array,
            Self::Unsigned(array) => array,
            Self::Float(array) => array,
            Self::Text(array) => array,
            Self::LargeText(array) => array,
            Self::Bytes(array) => array,
        }
    }

    #[inline]
    pub fn get(&self, at: usize) -> Option<Key<'_>> {
        match self {
            Self::Signed(array) => array.is_valid(at).then(|| Key::Whole(array.value(at).into())),
            Self::Unsigned(array) => array.is_valid(at).then(|| Key::Whole(array.value(at).into())),
            Self::Time(array, unit) => {
                array.is_valid(at).then(|| Key::Whole(i128::from(array.value(at)) * i128::from(*unit)))
            }
            Self::Text(array) => array.is_valid(at).then(|| Key::Text(array.value(at))),
            Self::LargeText(array) => array.is_valid(at).then(|| Key::Text(array.value(at))),
            Self::Bytes(array) => array.is_valid(at).then(|| Key::Bytes(array.value(at))),
            // pandas turns a column of whole ids into floats as soon as one is missing.
            Self::Float(array) => match array.value(at) {
                value if array.is_null(at) || value.is_nan() => None,
                value if value.fract() == 0.0 && value.abs() < 1e30 => Some(Key::Whole(value as i128)),
                value => Some(Key::Fraction(value.to_bits())),
            },
        }
    }
}

fn nanoseconds(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

fn whole_numbers(array: &dyn Array) -> Result<Int64Array> {
    Ok(cast_with_options(array, &DataType::Int64, &CastOptions { safe: false, ..Default::default() })?
        .as_primitive()
        .clone())
}

impl Weigh for Keys {
    fn bytes(&self) -> usize {
        array_bytes(self.array())
    }
}

/// The rows of one segment, grouped by key. Group 0 holds the nulls.
#[derive(Debug)]
pub(super) struct KeyIndex {
    pub keys: Arc<Keys>,
    /// (a row that has the key, its group)
    groups: HashTable<(u32, u32)>,
    pub offsets: Vec<u32>,
    pub rows: Vec<u32>,
}

impl KeyIndex {
    pub fn new(keys: Arc<Keys>) -> Self {
        let count = keys.array().len();
        let key_at = |row: u32| keys.get(row as usize);
        let mut groups = HashTable::new();
        let mut sizes = vec![0u32];
        let mut group_of = Vec::with_capacity(count);
        for row in 0..count as u32 {
            let group = key_at(row).map_or(0, |key| {
                let same = |own: &(u32, u32)| key_at(own.0) == Some(key);
                let rehash = |own: &(u32, u32)| key_at(own.0).map_or(0, Key::digest);
                groups.entry(key.digest(), same, rehash).or_insert((row, sizes.len() as u32)).get().1
            }) as usize;
            if group == sizes.len() {
                sizes.push(0);
            }
            sizes[group] += 1;
            group_of.push(group);
        }
        let mut offsets = vec![0];
        sizes.iter().for_each(|size| offsets.push(offsets[offsets.len() - 1] + size));
        let mut next = offsets.clone();
        let mut rows = vec![0; count];
        for (row, group) in group_of.into_iter().enumerate() {
            rows[next[group] as usize] = row as u32;
            next[group] += 1;
        }
        Self { keys, groups, offsets, rows }
    }

    #[inline]
    pub fn group(&self, key: Key, digest: u64) -> Option<usize> {
        let found = self.groups.find(digest, |own| self.keys.get(own.0 as usize) == Some(key));
        found.map(|own| own.1 as usize)
    }

    pub fn span(&self, group: usize) -> std::ops::Range<usize> {
        self.offsets[group] as usize..self.offsets[group + 1] as usize
    }
}

impl Weigh for KeyIndex {
    fn bytes(&self) -> usize {
        self.keys.bytes() + self.groups.allocation_size() + 4 * (self.offsets.capacity() + self.rows.len())
    }
}

/// A whole column, read as keys.
pub struct KeyColumn(Vec<(usize, Arc<Keys>)>);

impl KeyColumn {
    #[inline]
    pub fn get(&self, row: usize) -> Option<Key<'_>> {
        let (keys, at) = part_of(&self.0, row);
        keys.get(at)
    }
}

/// A whole column's index.
pub struct KeyLookup(Vec<(usize, Arc<KeyIndex>)>);

impl KeyLookup {
    /// Visits the rows that hold a key, in ascending order.
    #[inline]
    pub fn for_each_row(&self, key: Key, mut visit: impl FnMut(usize)) {
        let digest = key.digest();
        for (start, index) in &self.0 {
            if let Some(group) = index.group(key, digest) {
                index.rows[index.span(group)].iter().for_each(|&row| visit(start + row as usize));
            }
        }
    }
}

impl Table {
    pub fn key_column(&self, column: usize) -> Result<KeyColumn> {
        self.per_segment(|segment| self.keys(segment, column)).map(KeyColumn)
    }

    pub fn key_lookup(&self, column: usize) -> Result<KeyLookup> {
        self.per_segment(|segment| self.key_index(segment, column)).map(KeyLookup)
    }

    pub(super) fn key_index(&self, segment: &Segment, column: usize) -> Result<Arc<KeyIndex>> {
        segment.columns[column].index.get_or_load(|| Ok(KeyIndex::new(self.keys(segment, column)?)))
    }

    fn keys(&self, segment: &Segment, column: usize) -> Result<Arc<Keys>> {
        segment.columns[column].keys.get_or_load(|| Keys::new(&self.values(segment, column)?))
    }
}
