//! A hash index from a column's values to its rows.

use ahash::RandomState;
use arrow::buffer::Buffer;
use hashbrown::HashTable;
use mmkg_kernels::{Buffers, Storable};

use crate::text_keys::TextKeys;
use crate::{Groups, Key, Keys, Result};

/// If this many rows in a row have keys of their own, the rest are expected to.
const SAMPLE_ROWS: u32 = 1024;

#[derive(Clone, Copy, Debug)]
struct Entry {
    first_row: u32,
    group: u32,
}

/// Rows grouped by key. Groups are numbered in order of appearance, after [`Self::NULLS`].
#[derive(Debug)]
pub struct KeyIndex {
    keys: Keys,
    hasher: RandomState,
    /// Empty if the keys are stored ones, which have a hash table of their own.
    entries: HashTable<Entry>,
    groups: Groups,
}

#[inline]
fn hash(hasher: &RandomState, key: Key) -> u64 {
    match key {
        Key::Whole(whole) => hasher.hash_one(whole as u64),
        Key::Fraction(bits) => hasher.hash_one(bits),
        Key::Text(text) => hasher.hash_one(text),
        Key::Bytes(bytes) => hasher.hash_one(bytes),
    }
}

impl KeyIndex {
    /// The group of the rows that have no key.
    pub const NULLS: u32 = 0;

    /// Indexes every row.
    pub fn new(keys: Keys) -> Self {
        let (hasher, mut entries) = (RandomState::new(), HashTable::<Entry>::new());
        let key_of = |entry: &Entry| keys.get(entry.first_row as usize);
        let rehash = |entry: &Entry| key_of(entry).map_or(0, |key| hash(&hasher, key));
        let mut group_of = Vec::with_capacity(keys.count());
        let mut previous = (None, Self::NULLS);
        for row in 0..keys.count() as u32 {
            if row == SAMPLE_ROWS && entries.len() == row as usize {
                entries.reserve(keys.count() - entries.len(), rehash);
            }
            let key = keys.get(row as usize);
            if key != previous.0 {
                let new = Entry { first_row: row, group: entries.len() as u32 + 1 };
                let group = key.map_or(Self::NULLS, |key| {
                    let entry = entries.entry(hash(&hasher, key), |entry| key_of(entry) == Some(key), rehash);
                    entry.or_insert(new).get().group
                });
                previous = (key, group);
            }
            group_of.push(previous.1);
        }
        let groups = Groups::new(&group_of, entries.len() + 1);
        Self { keys, hasher, entries, groups }
    }

    /// The key of each row.
    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The rows of each key.
    pub fn groups(&self) -> &Groups {
        &self.groups
    }

    /// Whether no two rows have the same key.
    pub fn is_unique(&self) -> bool {
        self.groups.count() - 1 + self.groups.rows(Self::NULLS).len() == self.keys.count()
    }

    #[inline]
    fn entry(&self, key: Key) -> Option<&Entry> {
        self.entries
            .find(hash(&self.hasher, key), |entry| self.keys.get(entry.first_row as usize) == Some(key))
    }

    /// The group of a key, if any row has it.
    #[inline]
    pub fn group(&self, key: Key) -> Option<u32> {
        match self.keys.as_stored() {
            Some(stored) => stored.group(key),
            None => self.entry(key).map(|entry| entry.group),
        }
    }

    /// The first row that has a key.
    #[inline]
    pub fn first_row(&self, key: Key) -> Option<u32> {
        match self.keys.as_stored() {
            Some(_) => self.rows(key).first().copied(),
            None => self.entry(key).map(|entry| entry.first_row),
        }
    }

    /// The rows that have a key, in ascending order.
    #[inline]
    pub fn rows(&self, key: Key) -> &[u32] {
        self.group(key).map_or(&[], |group| self.groups.rows(group))
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.entries.allocation_size() + self.groups.bytes()
    }
}

/// A [`KeyIndex`] of text, in the form that a file holds.
#[derive(Debug)]
pub struct StoredKeys {
    keys: TextKeys,
    groups: Groups,
}

impl StoredKeys {
    /// Fails unless every key is text.
    pub fn new(index: &KeyIndex) -> Result<Self> {
        let groups = Groups::new(&index.groups.of_each_row(), index.groups.count());
        Ok(Self { keys: TextKeys::new(index)?, groups })
    }
}

impl Storable for StoredKeys {
    fn buffers(&self) -> Vec<Buffer> {
        [self.keys.buffers(), self.groups.buffers()].concat()
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        Some(Self { keys: TextKeys::from_buffers(buffers)?, groups: Groups::from_buffers(buffers)? })
    }
}

impl From<StoredKeys> for KeyIndex {
    fn from(StoredKeys { keys, groups }: StoredKeys) -> Self {
        Self { keys: Keys::from_stored(keys), hasher: RandomState::new(), entries: HashTable::new(), groups }
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{Float64Array, Int32Array, StringArray};

    use super::*;

    #[test]
    fn equal_numbers_find_their_rows_whatever_their_type() {
        let stored = Int32Array::from(vec![Some(7), Some(7), None, Some(1), Some(7)]);
        let index = KeyIndex::new(Keys::new(&stored).unwrap());
        let sought = Keys::new(&Float64Array::from(vec![7.0, 1.0, 1.5])).unwrap();
        let rows: Vec<_> = (0..3).map(|at| index.rows(sought.get(at).unwrap())).collect();
        assert_eq!(rows, [&[0, 1, 4][..], &[3], &[]]);
        assert_eq!(index.groups().rows(KeyIndex::NULLS), [2]);
        assert!(!index.is_unique());
    }

    #[test]
    fn stored_keys_find_the_same_rows() {
        for count in [0, 1, 2, 500] {
            let text = |row: usize| (row % 9 != 1).then(|| "é".repeat(row % 200));
            let built = KeyIndex::new(Keys::new(&StringArray::from_iter((0..count).map(text))).unwrap());
            let stored = KeyIndex::from(StoredKeys::new(&built).unwrap());
            assert!((0..count).all(|row| stored.keys().get(row) == built.keys().get(row)));
            for text in (0..210).map(|length| "é".repeat(length)) {
                assert_eq!(stored.rows(Key::Text(&text)), built.rows(Key::Text(&text)));
            }
            assert_eq!(stored.is_unique(), built.is_unique());
        }
    }
}
