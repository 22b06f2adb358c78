//! A file of named structures, laid out so that they can be used where they are mapped.
//!
//! It holds their buffers, a directory of those, and where that starts; then a checksum for each
//! block of all this; and last the length of what the checksums cover, and [`MAGIC`].

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{
    AtomicBool,
    Ordering::{Acquire, Release},
};

use arrow::buffer::{Buffer, ScalarBuffer};
use mmkg_kernels::{BLOCK_BYTES, Blocks, Buffers, Storable};
use rapidhash::v3::rapidhash_v3;

/// It changes with the layout of any structure. A file with another is not used.
const MAGIC: u64 = u64::from_le_bytes(*b"mmkgidx2");
const ALIGNMENT: usize = 64;
/// Bytes that are written at a time. Some file systems cache so large a write in huge pages.
const WRITE_BYTES: usize = 1024 * BLOCK_BYTES;

type Directory = BTreeMap<Vec<String>, Vec<Range<usize>>>;

fn owned(name: &[&str]) -> Vec<String> {
    name.iter().map(ToString::to_string).collect()
}

/// Writes an [`IndexFile`].
pub struct IndexWriter<W> {
    out: W,
    seed: u64,
    directory: Directory,
    checksums: Vec<u64>,
    pending: Vec<u8>,
}

impl<W: Write> IndexWriter<W> {
    /// The file opens only under the same `file_name`, so that it cannot pass for another.
    pub fn new(out: W, file_name: &str) -> Self {
        let seed = rapidhash_v3(file_name.as_bytes());
        Self { out, seed, directory: Directory::new(), checksums: vec![], pending: vec![] }
    }

    /// Adds a structure.
    pub fn add(&mut self, name: &[&str], structure: &impl Storable) -> io::Result<()> {
        let ranges =
            structure.buffers().iter().map(|buffer| self.append(buffer)).collect::<Result<_, _>>()?;
        self.directory.insert(owned(name), ranges);
        Ok(())
    }

    /// Whether a structure of this name has been added.
    pub fn contains(&self, name: &[&str]) -> bool {
        self.directory.contains_key(&owned(name))
    }

    /// Ends the file.
    pub fn finish(mut self) -> io::Result<()> {
        let directory = self.append(&rmp_serde::to_vec(&self.directory).map_err(io::Error::other)?)?;
        let length = self.append(&(directory.start as u64).to_ne_bytes())?.end;
        self.write(self.pending.len())?;
        self.checksums.extend([length as u64, MAGIC]);
        self.out.write_all(&Buffer::from_vec(self.checksums))
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<Range<usize>> {
        self.pending.resize(self.pending.len().next_multiple_of(ALIGNMENT), 0);
        let start = self.checksums.len() * BLOCK_BYTES + self.pending.len();
        for chunk in bytes.chunks(WRITE_BYTES) {
            self.pending.extend_from_slice(chunk);
            if self.pending.len() >= WRITE_BYTES {
                self.write(WRITE_BYTES)?;
            }
        }
        Ok(start..start + bytes.len())
    }

    fn write(&mut self, length: usize) -> io::Result<()> {
        for block in self.pending[..length].chunks(BLOCK_BYTES) {
            self.checksums.push(Blocks::checksum(self.seed, self.checksums.len(), block));
        }
        self.out.write_all(self.pending.drain(..length).as_slice())
    }
}

/// A mapped file of structures. Opening it, and each of them, reads only a few blocks.
#[derive(Debug)]
pub struct IndexFile {
    blocks: Arc<Blocks>,
    directory: Directory,
    is_verified: AtomicBool,
}

impl IndexFile {
    /// `None` if these are not the bytes of a whole file of this name.
    pub fn new(bytes: Buffer, file_name: &str) -> Option<Self> {
        let words: ScalarBuffer<u64> = bytes.len().is_multiple_of(8).then(|| bytes.clone().into())?;
        let &[.., length, MAGIC] = &words[..] else { return None };
        let length = Some(length as usize).filter(|length| length.is_multiple_of(8) && *length > 0)?;
        let checksums = words.slice(length / 8, (words.len() - 2).checked_sub(length / 8)?);
        let seed = rapidhash_v3(file_name.as_bytes());
        let blocks = Blocks::new(bytes.slice_with_length(0, length), checksums, seed)?;
        let directory = blocks.data().get(words[length / 8 - 1] as usize..).filter(|it| blocks.verify(it))?;
        // A damaged start may point at sound blocks alone.
        blocks.verify(&words[length / 8 - 1..][..1]).then_some(())?;
        let directory = rmp_serde::from_slice(directory).ok()?;
        Some(Self { directory, blocks: Arc::new(blocks), is_verified: false.into() })
    }

    /// A structure, unless the file lacks it or it is found to be damaged.
    pub fn read<T: Storable>(&self, name: &[&str]) -> Option<T> {
        T::from_buffers(&mut Buffers::new(&self.blocks, self.directory.get(&owned(name))?))
    }

    /// The names of its structures.
    pub fn names(&self) -> impl Iterator<Item = &[String]> {
        self.directory.keys().map(Vec::as_slice)
    }

    /// Whether any block has been found to be damaged.
    #[inline]
    pub fn is_damaged(&self) -> bool {
        self.blocks.is_damaged()
    }

    /// Reads every block, after which [`Self::is_damaged`] is final.
    pub fn verify(&self) {
        if !self.is_verified.load(Acquire) {
            self.blocks.verify(self.blocks.data());
            self.is_verified.store(true, Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;
    use crate::Groups;

    fn written() -> Vec<u8> {
        let mut bytes = vec![];
        let mut writer = IndexWriter::new(&mut bytes, "name");
        writer.add(&["groups"], &Groups::new(&Vec::from_iter((0..3000).map(|row| row % 7)), 7)).unwrap();
        writer.finish().unwrap();
        bytes
    }

    fn read(bytes: &[u8], file_name: &str) -> Option<Vec<u32>> {
        let groups: Groups = IndexFile::new(Buffer::from(bytes), file_name)?.read(&["groups"])?;
        catch_unwind(AssertUnwindSafe(|| groups.of_each_row())).ok()
    }

    #[test]
    fn no_changed_or_missing_byte_goes_unnoticed() {
        let bytes = written();
        assert_eq!(read(&bytes, "name"), Some((0..3000).map(|row| row % 7).collect()));
        assert_eq!(read(&bytes, "another"), None);
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 1 << (at % 8);
            assert_eq!(read(&changed, "name"), None);
            assert_eq!(read(&bytes[..at], "name"), None);
        }
    }
}
