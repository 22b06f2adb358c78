//! A hash index from a column's values to its rows.

use ahash::RandomState;
use arrow::buffer::Buffer;
use hashbrown::HashTable;
use mmkg_kernels::{Buffers, Storable, fill_in_parallel, threads};

use crate::text_keys::TextKeys;
use crate::{Groups, Key, Keys, Result};

/// If this many rows in a row have keys of their own, the rest are expected to.
const SAMPLE_ROWS: usize = 1024;
/// The rows that a thread indexes at a time. Their hash table fits in its cache.
const MORSEL_ROWS: usize = 1 << 16;
/// With fewer rows, merging the morsels' tables costs more than other threads save.
const LEAST_SHARED_ROWS: usize = 4 * MORSEL_ROWS;
const SHARDS: usize = 64;
/// Indexing a row takes about as long as this many values of a vector.
const WORK_PER_ROW: usize = 128;
const NO_ROW: u32 = u32::MAX;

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
    /// A power of two of them, or none if the keys are stored ones, which have a table of their own.
    shards: Vec<HashTable<Entry>>,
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

/// It takes bits that a hash table does not.
#[inline]
fn shard_of(hash: u64, shards: usize) -> usize {
    (hash >> 32) as usize & (shards - 1)
}

/// Calls `work` with each item and its place, on every core. Each item stands for about `rows` rows.
fn for_each<T: Send>(items: &mut [T], rows: usize, work: impl Fn(usize, &mut T) + Sync) {
    let _cannot_fail = fill_in_parallel(items, WORK_PER_ROW * rows, |first, items| {
        (first..).zip(items).for_each(|(at, item)| work(at, item));
        Ok(())
    });
}

/// Finds, for each row, the first row that has its key.
struct Builder<'a> {
    keys: &'a Keys,
    hasher: &'a RandomState,
}

impl<'a> Builder<'a> {
    #[inline]
    fn rehash(&self, entry: &Entry) -> u64 {
        self.keys.get(entry.first_row as usize).map_or(0, |key| hash(self.hasher, key))
    }

    /// Adds a row's key unless `table` has it, and gives the first row that had it.
    #[inline]
    fn insert(
        &self,
        table: &mut HashTable<Entry>,
        hash: u64,
        row: u32,
        key: impl Fn() -> Option<Key<'a>>,
    ) -> u32 {
        let is_same = |entry: &Entry| self.keys.get(entry.first_row as usize) == key();
        let entry = table.entry(hash, is_same, |entry| self.rehash(entry));
        entry.or_insert(Entry { first_row: row, group: KeyIndex::NULLS }).get().first_row
    }

    /// Indexes the rows from `start` on, as if there were no others.
    fn morsel(&self, start: usize, first_rows: &mut [u32]) -> HashTable<Entry> {
        let (mut table, count) = (HashTable::new(), first_rows.len());
        let mut previous = (None, NO_ROW);
        for (at, first_row) in first_rows.iter_mut().enumerate() {
            if at == SAMPLE_ROWS && table.len() == at {
                table.reserve(count - at, |entry| self.rehash(entry));
            }
            let (row, key) = ((start + at) as u32, self.keys.get(start + at));
            if key != previous.0 {
                previous = (
                    key,
                    key.map_or(NO_ROW, |key| {
                        self.insert(&mut table, hash(self.hasher, key), row, || Some(key))
                    }),
                );
            }
            *first_row = previous.1;
        }
        table
    }

    /// Indexes morsels, and then merges their keys a shard at a time. A row may be left pointing at an
    /// earlier one that points at the first.
    fn shards(&self, first_rows: &mut [u32]) -> Vec<HashTable<Entry>> {
        let shard_rows = first_rows.len() / SHARDS;
        let mut morsels: Vec<_> =
            first_rows.chunks_mut(MORSEL_ROWS).map(|rows| (rows, vec![vec![]; SHARDS])).collect();
        for_each(&mut morsels, MORSEL_ROWS, |at, (rows, by_shard)| {
            for entry in self.morsel(at * MORSEL_ROWS, rows) {
                let hash = self.rehash(&entry);
                by_shard[shard_of(hash, SHARDS)].push((hash, entry.first_row));
            }
        });
        let mut shards = vec![(HashTable::new(), vec![]); SHARDS];
        for_each(&mut shards, shard_rows, |at, (table, repeats)| {
            let keys = || morsels.iter().map(|(_, by_shard)| &by_shard[at]);
            table.reserve(keys().map(Vec::len).sum(), |_| 0);
            for &(hash, row) in keys().flatten() {
                let first = self.insert(table, hash, row, || self.keys.get(row as usize));
                repeats.extend((first != row).then_some((row, first)));
            }
            table.shrink_to_fit(|entry| self.rehash(entry));
        });
        shards.iter().flat_map(|it| &it.1).for_each(|&(row, first)| first_rows[row as usize] = first);
        shards.into_iter().map(|it| it.0).collect()
    }
}

impl KeyIndex {
    /// The group of the rows that have no key.
    pub const NULLS: u32 = 0;

    /// Indexes every row, on every core if there are many.
    pub fn new(keys: Keys) -> Self {
        let is_shared = keys.count() >= LEAST_SHARED_ROWS && threads() > 1;
        Self::build(keys, is_shared)
    }

    fn build(keys: Keys, is_shared: bool) -> Self {
        let (hasher, mut group_of) = (RandomState::new(), vec![0; keys.count()]);
        let builder = Builder { keys: &keys, hasher: &hasher };
        let mut shards =
            if is_shared { builder.shards(&mut group_of) } else { vec![builder.morsel(0, &mut group_of)] };
        // Each row names an earlier one with its key, whose group is known by then.
        let mut last_group = Self::NULLS;
        for row in 0..group_of.len() {
            group_of[row] = match group_of[row] {
                NO_ROW => Self::NULLS,
                earlier if (earlier as usize) < row => group_of[earlier as usize],
                _ => {
                    last_group += 1;
                    last_group
                }
            };
        }
        for_each(&mut shards, last_group as usize / SHARDS, |_, table| {
            table.iter_mut().for_each(|entry| entry.group = group_of[entry.first_row as usize]);
        });
        let groups = Groups::new(&group_of, last_group as usize + 1);
        Self { keys, hasher, shards, groups }
    }

    /// The key of each row.
    pub fn keys(&self) -> &Keys {
        &self.keys
    }

    /// Whether two rows have the same key, or both have none.
    #[inline]
    pub fn are_alike(&self, a: usize, b: usize) -> bool {
        match self.keys.as_stored() {
            Some(stored) => stored.group_of(a) == stored.group_of(b),
            None => self.keys.get(a) == self.keys.get(b),
        }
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
        let hash = hash(&self.hasher, key);
        self.shards[shard_of(hash, self.shards.len())]
            .find(hash, |entry| self.keys.get(entry.first_row as usize) == Some(key))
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
        let tables: usize = self.shards.iter().map(HashTable::allocation_size).sum();
        self.keys.bytes() + tables + self.groups.bytes()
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
        Self { keys: Keys::from_stored(keys), hasher: RandomState::new(), shards: vec![], groups }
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
    fn many_threads_number_the_groups_as_one_does() {
        let rows = 3 * MORSEL_ROWS as i32 + 5;
        for distinct in [1, 3, 100_000, i32::MAX] {
            let key = |row: i32| (row % 11 != 4).then_some(row / 2 * 7919 % distinct);
            let values = Int32Array::from_iter((0..rows).map(key));
            let [one, many] = [false, true].map(|it| KeyIndex::build(Keys::new(&values).unwrap(), it));
            assert_eq!(one.groups().of_each_row(), many.groups().of_each_row());
            for key in (0..rows).filter_map(key).map(|it| Key::Whole(it.into())) {
                assert_eq!((one.group(key), one.first_row(key)), (many.group(key), many.first_row(key)));
            }
        }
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
