//! A finished index's files as tantivy reads them. Mapped bytes are verified as they are asked for.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind::ReadOnlyFilesystem};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::buffer::Buffer;
use mmkg_kernels::{Buffers, Flat, Storable};
use tantivy::HasLen;
use tantivy::directory::error::{DeleteError, OpenReadError, OpenWriteError};
use tantivy::directory::{Directory, FileHandle, OwnedBytes, WatchCallback, WatchHandle, WritePtr};

#[derive(Debug)]
struct File(Flat<u8>);

impl HasLen for File {
    fn len(&self) -> usize {
        self.0.count()
    }
}

impl FileHandle for File {
    fn read_bytes(&self, range: Range<usize>) -> io::Result<OwnedBytes> {
        Ok(OwnedBytes::new(self.0.slice(range).to_vec()))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Files(BTreeMap<PathBuf, Arc<File>>);

impl Files {
    pub fn insert(&mut self, path: PathBuf, bytes: impl Into<Flat<u8>>) {
        self.0.insert(path, Arc::new(File(bytes.into())));
    }

    pub fn bytes(&self) -> usize {
        self.0.values().map(|file| file.len()).sum()
    }

    fn get(&self, path: &Path) -> Result<&Arc<File>, OpenReadError> {
        self.0.get(path).ok_or_else(|| OpenReadError::FileDoesNotExist(path.into()))
    }
}

impl Storable for Files {
    fn buffers(&self) -> Vec<Buffer> {
        let names: String = self.0.keys().map(|path| format!("{}\n", path.display())).collect();
        let contents = self.0.values().map(|file| file.0.buffer());
        [Buffer::from_vec(names.into_bytes())].into_iter().chain(contents).collect()
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let mut files = Self::default();
        for name in str::from_utf8(&buffers.verified::<u8>()?).ok()?.lines() {
            files.insert(name.into(), buffers.lazy::<u8>()?);
        }
        Some(files)
    }
}

impl Directory for Files {
    fn get_file_handle(&self, path: &Path) -> Result<Arc<dyn FileHandle>, OpenReadError> {
        Ok(self.get(path)?.clone())
    }

    fn exists(&self, path: &Path) -> Result<bool, OpenReadError> {
        Ok(self.0.contains_key(path))
    }

    fn atomic_read(&self, path: &Path) -> Result<Vec<u8>, OpenReadError> {
        Ok(self.get(path)?.0.all().to_vec())
    }

    fn delete(&self, path: &Path) -> Result<(), DeleteError> {
        Err(DeleteError::IoError { io_error: Arc::new(ReadOnlyFilesystem.into()), filepath: path.into() })
    }

    fn open_write(&self, path: &Path) -> Result<WritePtr, OpenWriteError> {
        Err(OpenWriteError::wrap_io_error(ReadOnlyFilesystem.into(), path.into()))
    }

    fn atomic_write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Err(ReadOnlyFilesystem.into())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }

    fn watch(&self, _: WatchCallback) -> tantivy::Result<WatchHandle> {
        Ok(WatchHandle::empty())
    }
}
