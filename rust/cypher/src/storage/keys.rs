//! Finding a table's rows by the value of a column.

use std::sync::Arc;

use datafusion::error::Result;
use mmkg_index::{Key, KeyIndex, Keys};

use super::{Table, Tier};

/// A whole column's index: each tier's first row, and its own index.
pub struct KeyLookup(Vec<(usize, Arc<KeyIndex>)>);

impl KeyLookup {
    /// The key of a row.
    #[inline]
    pub fn key(&self, row: usize) -> Option<Key<'_>> {
        let (first, index) = self.0.iter().rfind(|(first, _)| *first <= row)?;
        index.keys().get(row - first)
    }

    /// The rows that hold a key, in ascending order.
    #[inline]
    pub fn rows(&self, key: Key) -> impl Iterator<Item = usize> {
        self.0
            .iter()
            .flat_map(move |(first, index)| index.rows(key).iter().map(move |&row| first + row as usize))
    }

    #[inline]
    pub fn first_row(&self, key: Key) -> Option<usize> {
        self.0.iter().find_map(|(first, index)| Some(first + index.first_row(key)? as usize))
    }

    /// The rows from `first` to `end` whose key an earlier row has, each after the first such row.
    pub fn repeats(&self, first: usize, end: usize) -> impl Iterator<Item = (usize, usize)> {
        let known_unique = self.0.first().filter(|it| it.1.is_unique()).map_or(0, |it| it.1.keys().count());
        let original = |row| self.first_row(self.key(row)?).filter(|&original| original < row);
        (first.max(known_unique)..end).filter_map(move |row| Some((original(row)?, row)))
    }
}

impl Table {
    pub(crate) fn key_lookup(&self, column: usize) -> Result<KeyLookup> {
        let index = |tier: &Arc<Tier>| Ok((tier.rows.start, self.key_index(tier, column)?));
        self.tiers.iter().map(index).collect::<Result<_>>().map(KeyLookup)
    }

    pub(super) fn key_index(&self, tier: &Tier, column: usize) -> Result<Arc<KeyIndex>> {
        tier.key_indexes[column]
            .get_or_load(|| Ok(KeyIndex::new(Keys::new(&self.tier_values(tier, column)?)?)))
    }
}
