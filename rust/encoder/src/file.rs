//! A file of one structure, which is used where it is mapped.

use std::fs::File;
use std::io;
use std::path::Path;

use mmkg_index::{IndexFile, IndexWriter, map_file};
use mmkg_kernels::Storable;

pub fn save(path: &Path, kind: &str, structure: &impl Storable) -> io::Result<()> {
    let mut writer = IndexWriter::new(File::create(path)?, kind);
    writer.add(&[kind], structure)?;
    writer.finish()
}

pub fn open<T: Storable>(path: &Path, kind: &str) -> io::Result<T> {
    let bytes = map_file(path)?.ok_or_else(|| io::Error::other("too many files are mapped"))?;
    let damaged = || io::Error::other(format!("{} is damaged; delete its folder", path.display()));
    IndexFile::new(bytes, kind).and_then(|file| file.read(&[kind])).ok_or_else(damaged)
}
