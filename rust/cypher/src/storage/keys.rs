//! Finding a table's rows by the value of a column.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringBuilder};
use arrow::datatypes::DataType;
use datafusion::error::Result;
use mmkg_index::{Key, KeyIndex, Keys, StoredKeys};

use super::deleted::Deleted;
use super::parts::part_of;
use super::{Table, Tier};

/// The column that holds the ids of a store's nodes.
pub(super) const STORED_ID: &str = "id";

/// A whole column's index.
pub struct KeyLookup {
    /// Each tier's first row, and its own index.
    tiers: Vec<(usize, Arc<KeyIndex>)>,
    deleted: Arc<Deleted>,
    /// Whether a store has indexed the table, and so keeps its ids from repeating.
    is_stored: bool,
}

impl KeyLookup {
    /// The key of a row.
    #[inline]
    pub fn key(&self, row: usize) -> Option<Key<'_>> {
        let (first, index) = self.tiers.iter().rfind(|(first, _)| *first <= row)?;
        index.keys().get(row - first).filter(|_| !self.deleted.contains(row))
    }

    /// The rows that hold a key, in ascending order.
    #[inline]
    pub fn rows(&self, key: Key) -> impl Iterator<Item = usize> {
        self.tiers
            .iter()
            .flat_map(move |(first, index)| index.rows(key).iter().map(move |&row| first + row as usize))
            .filter(|&row| !self.deleted.contains(row))
    }

    #[inline]
    pub fn first_row(&self, key: Key) -> Option<usize> {
        let first =
            self.tiers.iter().find_map(|(first, index)| Some(first + index.first_row(key)? as usize))?;
        if self.deleted.contains(first) { self.rows(key).next() } else { Some(first) }
    }

    /// The rows from `first` to `end` whose id an earlier row has, each after the first such row.
    pub fn repeats(&self, first: usize, end: usize) -> impl Iterator<Item = (usize, usize)> {
        let known_unique = match self.is_stored {
            true => end,
            false => self.tiers.first().filter(|it| it.1.is_unique()).map_or(0, |it| it.1.keys().count()),
        };
        let original = |row| self.first_row(self.key(row)?).filter(|&original| original < row);
        (first.max(known_unique)..end).filter_map(move |row| Some((original(row)?, row)))
    }
}

impl Table {
    pub(crate) fn key_lookup(&self, column: usize) -> Result<KeyLookup> {
        let index = |tier: &Arc<Tier>| Ok((tier.rows.start, self.key_index(tier, column)?));
        Ok(KeyLookup {
            tiers: self.tiers.iter().map(index).collect::<Result<_>>()?,
            deleted: self.deleted.clone(),
            is_stored: self.fields[column].name() == STORED_ID
                && self.tiers.iter().any(|tier| tier.is_stored()),
        })
    }

    pub(super) fn key_index(&self, tier: &Tier, column: usize) -> Result<Arc<KeyIndex>> {
        match self.stored_keys(tier, column) {
            Some(mapped) => Ok(mapped.clone()),
            None => tier.key_indexes[column]
                .get_or_load(|| Ok(KeyIndex::new(Keys::new(&self.tier_values(tier, column)?)?))),
        }
    }

    #[inline]
    pub(super) fn stored_keys<'a>(&self, tier: &'a Tier, column: usize) -> Option<&'a Arc<KeyIndex>> {
        let name = self.fields[column].name();
        tier.key_indexes[column]
            .mapped(tier.file(), |file| file.read::<StoredKeys>(&["keys", name]).map(Into::into))
    }

    /// The values of a column at some rows, if stored indexes hold them all.
    pub(super) fn stored_texts(&self, column: usize, rows: &[usize]) -> Option<ArrayRef> {
        let index_of = |row: usize| {
            let tier = &self.tiers[part_of(&self.tiers, row)];
            Some((self.stored_keys(tier, column)?, row - tier.rows.start))
        };
        (self.fields[column].data_type() == &DataType::Utf8).then(|| index_of(rows[0]))??;
        let mut texts = StringBuilder::with_capacity(rows.len(), 40 * rows.len());
        for &row in rows {
            let (index, at) = index_of(row)?;
            match index.keys().get(at) {
                Some(Key::Text(text)) => texts.append_value(text),
                _ => texts.append_null(),
            }
        }
        Some(Arc::new(texts.finish()))
    }
}
