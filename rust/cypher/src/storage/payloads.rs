//! Payloads as slices of mapped data files.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, LargeBinaryArray, UInt32Array, UInt64Array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::concat;
use datafusion::error::Result;
use itertools::Itertools;
use mmkg_index::IndexFile;
use mmkg_kernels::{Buffers, Storable};
use once_cell::race::OnceBox;

use super::gather::arrange;
use super::parts::part_of;
use super::{Locations, Table, Weigh};
use crate::Error;

impl Storable for Locations {
    fn buffers(&self) -> Vec<Buffer> {
        let paths = self.paths.iter().map(|path| path.to_string_lossy()).join("\0");
        let is_located = BooleanBuffer::collect_bool(self.file.len(), |at| self.file.is_valid(at));
        let [position, size] = [&self.position, &self.size].map(|it| it.values().inner().clone());
        [
            is_located.buffers(),
            vec![paths.as_bytes().into(), self.file.values().inner().clone(), position, size],
        ]
        .concat()
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let is_located = NullBuffer::new(BooleanBuffer::from_buffers(buffers)?);
        Some(Self {
            paths: str::from_utf8(&buffers.verified::<u8>()?).ok()?.split('\0').map(PathBuf::from).collect(),
            file: UInt32Array::new(buffers.verified()?, Some(is_located)),
            position: UInt64Array::new(buffers.verified()?, None),
            size: UInt64Array::new(buffers.verified()?, None),
        })
    }
}

#[derive(Debug)]
pub(super) struct Payloads {
    locations: Locations,
    files: Vec<OnceBox<Buffer>>,
}

impl Payloads {
    fn new(locations: Locations) -> Self {
        Self { files: locations.paths.iter().map(|_| OnceBox::new()).collect(), locations }
    }

    fn size(&self, at: usize) -> Option<u64> {
        self.locations.file.is_valid(at).then(|| self.locations.size.value(at))
    }

    fn slice(&self, at: usize) -> Result<Option<Buffer>> {
        Ok(self.range(at)?.map(|(file, bytes)| file.slice_with_length(bytes.start, bytes.len())))
    }

    /// The bytes of a row for which [`Self::range`] has found some.
    #[inline]
    pub fn mapped_bytes(&self, at: usize) -> Option<&[u8]> {
        self.range(at).ok()?.map(|(file, bytes)| &file[bytes])
    }

    /// A row's file and its bytes there, unless it cannot be mapped.
    #[inline]
    pub fn range(&self, at: usize) -> Result<Option<(&Buffer, Range<usize>)>> {
        let Some(size) = self.size(at) else { return Ok(None) };
        let number = self.locations.file.value(at) as usize;
        let path = &self.locations.paths[number];
        let file = match self.files[number].get() {
            Some(file) => file,
            None => match mmkg_index::map_file(path) {
                Ok(Some(file)) => self.files[number].get_or_init(|| Box::new(file)),
                Ok(None) => return Ok(None),
                // A later version may have merged the file away, and its source knows where to.
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(error) => return Err(Error::unreadable(path, error).into()),
            },
        };
        let position = self.locations.position.value(at);
        if position.saturating_add(size) > file.len() as u64 {
            return Err(Error::unreadable(path, "it is damaged, and ends inside a payload").into());
        }
        Ok(Some((file, position as usize..(position + size) as usize)))
    }
}

impl Weigh for Payloads {
    fn bytes(&self) -> usize {
        self.locations.file.len() * (4 + 8 + 8) + self.files.len() * 256
    }
}

impl Table {
    /// One single-row array for each payload, pointing into its mapped file where it can be, and
    /// the number of bytes that are. `None` if no payload can be mapped.
    pub(crate) fn mapped_payloads(
        &self,
        column: usize,
        rows: &[usize],
    ) -> Result<Option<(Vec<ArrayRef>, usize)>> {
        let slices = self.located(column, rows, Payloads::slice)?;
        if slices.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mapped = slices.iter().flatten().map(Buffer::len).sum();
        let whole = |bytes: Buffer| -> ArrayRef {
            Arc::new(LargeBinaryArray::new(OffsetBuffer::from_lengths([bytes.len()]), bytes, None))
        };
        let found = slices.into_iter().map(|slice| slice.map(whole)).collect();
        Ok(Some((self.read_the_rest(column, rows, found, |values, at| values.slice(at, 1))?, mapped)))
    }

    /// The length of each payload. Those with a known location are not read.
    pub(crate) fn payload_sizes(&self, column: usize, rows: &[usize]) -> Result<ArrayRef> {
        let found =
            self.located(column, rows, |payloads, at| Ok(payloads.size(at).map(|size| Some(size as i64))))?;
        let length =
            |values: &ArrayRef, at| values.is_valid(at).then(|| values.as_binary::<i64>().value_length(at));
        Ok(Arc::new(Int64Array::from(self.read_the_rest(column, rows, found, length)?)))
    }

    /// Copies of the payloads at some rows. Unlike other columns, they are never kept resident.
    pub(crate) fn gather_payloads(&self, column: usize, rows: &[usize]) -> Result<ArrayRef> {
        match self.mapped_payloads(column, rows)? {
            Some((chunks, _)) => Ok(concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
            None => arrange(self.request(column, rows)?),
        }
    }

    fn located<T>(
        &self,
        column: usize,
        rows: &[usize],
        find: impl Fn(&Payloads, usize) -> Result<Option<T>>,
    ) -> Result<Vec<Option<T>>> {
        let mut loaded = vec![None; self.payloads.len()];
        let mut found = Vec::with_capacity(rows.len());
        for &row in rows {
            let number = part_of(&self.payloads, row);
            let payloads = match &mut loaded[number] {
                Some(payloads) => payloads,
                empty => empty.insert(self.load_payloads(number, column)?),
            };
            found.push(match Option::as_ref(payloads) {
                Some(payloads) => find(payloads, row - self.payloads[number].rows.start)?,
                None => None,
            });
        }
        Ok(found)
    }

    /// Fills the gaps of `found` from one request to the source.
    fn read_the_rest<T>(
        &self,
        column: usize,
        rows: &[usize],
        mut found: Vec<Option<T>>,
        convert: impl Fn(&ArrayRef, usize) -> T,
    ) -> Result<Vec<T>> {
        let missing: Vec<_> =
            rows.iter().zip(&found).filter(|(_, it)| it.is_none()).map(|(&row, _)| row).collect();
        if !missing.is_empty() {
            let picked = self.request(column, &missing)?;
            for (gap, place) in found.iter_mut().filter(|it| it.is_none()).zip(picked.places) {
                *gap = Some(convert(&picked.values, place));
            }
        }
        Ok(found.into_iter().flatten().collect())
    }

    pub(super) fn load_payloads(&self, part: usize, column: usize) -> Result<Arc<Option<Payloads>>> {
        let part = &self.payloads[part];
        let read = |file: &IndexFile| {
            let mut locations: Locations = file.read(&[self.fields[column].name()])?;
            locations.paths.iter_mut().for_each(|path| *path = self.folder.join(&path));
            Some(Some(Payloads::new(locations)))
        };
        match part[column].mapped(part.file(), read) {
            Some(mapped) => Ok(mapped.clone()),
            None => part[column]
                .get_or_load(|| Ok(self.source.locate(column, part.rows.clone())?.map(Payloads::new))),
        }
    }
}
