//! What a store keeps beside a table: which rows were deleted, and files of indexes.

use std::ops::Range;
use std::path::{Path, PathBuf};

use mmkg_index::IndexFile;
use once_cell::race::OnceBox;

use super::mapping::map;

/// What an index file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// Keys, types, times and adjacency.
    Tier,
    /// The codes of a column of vectors.
    Codes,
    /// Where a column's payloads lie.
    Payloads,
}

/// An index file, and the rows that it covers.
#[derive(Clone, Debug)]
pub struct StoredFile {
    /// What it holds.
    pub kind: FileKind,
    /// The numbers of its rows.
    pub rows: Range<usize>,
    /// Where it is.
    pub path: PathBuf,
}

/// What a store says of one version of a table.
///
/// A row's number is its place among all the rows that were ever added. The store sees to it that no
/// two rows have one `id`, that no edge outlives a node, and that each file is true of this version but
/// for the rows deleted since it was written.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    /// The name by which the files of edges know this table.
    pub name: String,
    /// The folder that the paths of payloads are stored relative to.
    pub folder: PathBuf,
    /// The numbers of the deleted rows, ascending.
    pub deleted: Vec<Range<usize>>,
    /// Rows that no file covers are indexed in memory, as are those of a missing or damaged file.
    pub files: Vec<StoredFile>,
}

/// An index file, which is mapped when it is first wanted.
#[derive(Debug)]
pub(super) struct LazyFile {
    pub path: PathBuf,
    mapped: OnceBox<Option<IndexFile>>,
}

impl LazyFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, mapped: OnceBox::new() }
    }

    /// `None` if it cannot be mapped, and from the moment that it is found to be damaged.
    #[inline]
    pub fn get(&self) -> Option<&IndexFile> {
        let open = || IndexFile::new(map(&self.path).ok()??, &file_name(&self.path));
        self.mapped.get_or_init(|| Box::new(open())).as_ref().filter(|file| !file.is_damaged())
    }

    /// Whether it was mapped, and then found to be damaged.
    pub fn is_damaged(&self) -> bool {
        self.mapped.get().is_some_and(|file| file.as_ref().is_some_and(IndexFile::is_damaged))
    }
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
