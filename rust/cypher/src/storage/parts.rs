//! Dividing a table's rows into parts, each with what has been loaded of it.

use std::ops::{Deref, Range};
use std::sync::Arc;

use arrow::datatypes::Fields;
use itertools::Itertools;
use mmkg_index::IndexFile;

use super::deleted::Deleted;
use super::stored::{LazyFile, StoredFile};

/// What is loaded of a part.
pub(super) trait Cache {
    fn new(fields: &Fields) -> Self;

    /// A cache that shares all that does not depend on the `edited` columns.
    fn without(&self, edited: &[usize], fields: &Fields) -> Self;
}

/// One value for each column.
pub(super) type ByColumn<T> = Vec<Arc<T>>;

impl<T: Default> Cache for ByColumn<T> {
    fn new(fields: &Fields) -> Self {
        fields.iter().map(|_| Arc::default()).collect()
    }

    fn without(&self, edited: &[usize], _: &Fields) -> Self {
        let mut kept = self.clone();
        edited.iter().for_each(|&column| kept[column] = Arc::default());
        kept
    }
}

/// Some consecutive rows, with the file that indexes them if there is one.
#[derive(Debug)]
pub(super) struct Part<C> {
    pub rows: Range<usize>,
    file: Option<Arc<LazyFile>>,
    cache: C,
}

impl<C> Deref for Part<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.cache
    }
}

impl<C: Cache> Part<C> {
    /// A part with no file, of which nothing is loaded.
    pub fn new(rows: Range<usize>, fields: &Fields) -> Self {
        Self { rows, file: None, cache: C::new(fields) }
    }

    /// Its file, unless that is missing or damaged.
    #[inline]
    pub fn file(&self) -> Option<&IndexFile> {
        self.file.as_ref()?.get()
    }

    pub fn is_damaged(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.is_damaged())
    }

    pub fn is_stored(&self) -> bool {
        self.file.is_some()
    }
}

/// The place of the part that holds a row.
#[inline]
pub(super) fn part_of<C>(parts: &[Arc<Part<C>>], row: usize) -> usize {
    parts.partition_point(|part| part.rows.end <= row)
}

/// A version of a table, and how it differs from an earlier one.
pub(super) struct Division<'a> {
    pub fields: &'a Fields,
    pub total: usize,
    pub deleted: &'a Deleted,
    pub deleted_earlier: &'a Deleted,
    pub edited: &'a [usize],
}

impl Division<'_> {
    /// A part for each file, and parts of up to `most_rows` between them. The `earlier` ones are shared
    /// as far as they still hold.
    pub fn parts<'a, C: Cache>(
        &self,
        earlier: &[Arc<Part<C>>],
        files: impl IntoIterator<Item = &'a StoredFile>,
        most_rows: usize,
    ) -> Vec<Arc<Part<C>>> {
        let (mut parts, mut end) = (vec![], 0);
        for file in files.into_iter().sorted_by_key(|file| file.rows.start) {
            if file.rows.start < end || file.rows.end > self.total || file.rows.is_empty() {
                continue;
            }
            parts.extend(self.without_files(earlier, end..file.rows.start, most_rows));
            let is_same = |part: &&Arc<Part<C>>| part.file.as_ref().is_some_and(|it| it.path == file.path);
            parts.push(match earlier.get(part_of(earlier, file.rows.start)).filter(is_same) {
                Some(part) => self.carried_over(part),
                None => Arc::new(Part {
                    file: Some(Arc::new(LazyFile::new(file))),
                    ..Part::new(file.rows.clone(), self.fields)
                }),
            });
            end = file.rows.end;
        }
        parts.extend(self.without_files(earlier, end..self.total, most_rows));
        parts
    }

    /// Short earlier parts at the end merge into the new rows, so many appends leave few parts.
    fn without_files<C: Cache>(
        &self,
        earlier: &[Arc<Part<C>>],
        rows: Range<usize>,
        most_rows: usize,
    ) -> Vec<Arc<Part<C>>> {
        let fits = |part: &&Arc<Part<C>>| {
            !part.is_stored() && rows.start <= part.rows.start && part.rows.end <= rows.end
        };
        let kept = earlier[part_of(earlier, rows.start)..].iter().take_while(fits);
        let mut parts = kept.map(|part| self.carried_over(part)).collect_vec();
        let merges = |last: &mut Arc<Part<C>>| {
            let (length, added) = (last.rows.len(), rows.end - last.rows.end);
            added > 0 && length < most_rows && length <= (4 * added).max(1024)
        };
        while parts.pop_if(merges).is_some() {}
        let starts = (parts.last().map_or(rows.start, |last| last.rows.end)..rows.end).step_by(most_rows);
        parts.extend(
            starts.map(|start| Arc::new(Part::new(start..rows.end.min(start + most_rows), self.fields))),
        );
        parts
    }

    fn carried_over<C: Cache>(&self, part: &Arc<Part<C>>) -> Arc<Part<C>> {
        // What this version loads lacks its deleted rows, which the earlier one's readers still see.
        let cache = if self.deleted.count_in(&part.rows) != self.deleted_earlier.count_in(&part.rows) {
            C::new(self.fields)
        } else if !self.edited.is_empty() {
            part.cache.without(self.edited, self.fields)
        } else {
            return part.clone();
        };
        Arc::new(Part { rows: part.rows.clone(), file: part.file.clone(), cache })
    }
}
