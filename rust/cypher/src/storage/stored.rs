//! What a store keeps beside a table: which rows were deleted, and files of indexes.

use std::fmt::Debug;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use mmkg_index::IndexFile;
use once_cell::race::OnceBox;

/// What an index file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// Keys, types, times and adjacency.
    Tier,
    /// The codes of a column of vectors.
    Codes,
    /// Where a column's payloads lie.
    Payloads,
    /// The words of a column of text.
    Words,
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
    /// How to get it, unless `path` is a local one.
    pub remote: Option<Arc<dyn RemoteFile>>,
}

/// An index file in an object store.
pub trait RemoteFile: Debug + Send + Sync {
    /// A local copy with the same name, if one can be had. It is deleted if it proves to be damaged.
    fn fetch(&self) -> Option<PathBuf>;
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

/// An index file, which is fetched and mapped when it is first wanted.
#[derive(Debug)]
pub(super) struct LazyFile {
    pub path: PathBuf,
    remote: Option<Arc<dyn RemoteFile>>,
    /// The local file, and its mapping.
    mapped: OnceBox<Option<(PathBuf, IndexFile)>>,
    is_discarded: AtomicBool,
}

impl LazyFile {
    pub fn new(file: &StoredFile) -> Self {
        let (path, remote) = (file.path.clone(), file.remote.clone());
        Self { path, remote, mapped: OnceBox::new(), is_discarded: false.into() }
    }

    /// `None` if it cannot be mapped, and from the moment that it is found to be damaged.
    #[inline]
    pub fn get(&self) -> Option<&IndexFile> {
        let (local, file) = self.mapped.get_or_init(|| Box::new(self.open())).as_ref()?;
        if file.is_damaged() {
            self.discard(local);
            return None;
        }
        Some(file)
    }

    /// Whether it was mapped, and then found to be damaged.
    pub fn is_damaged(&self) -> bool {
        self.mapped.get().is_some_and(|file| file.as_ref().is_some_and(|it| it.1.is_damaged()))
    }

    fn open(&self) -> Option<(PathBuf, IndexFile)> {
        let local = self.remote.as_ref().map_or_else(|| Some(self.path.clone()), |it| it.fetch())?;
        let file = IndexFile::new(mmkg_index::map_file(&local).ok()??, &file_name(&self.path));
        if file.is_none() {
            self.discard(&local);
        }
        Some((local, file?))
    }

    /// Deletes a damaged copy of a remote file, so that the next reader fetches it again.
    #[cold]
    fn discard(&self, local: &Path) {
        if self.remote.is_some() && !self.is_discarded.swap(true, Relaxed) {
            std::fs::remove_file(local).ok();
        }
    }
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}
