//! Payloads as slices of mapped data files.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, LargeBinaryArray};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::compute::concat;
use datafusion::common::exec_err;
use datafusion::error::Result;
use memmap2::Mmap;
use once_cell::race::OnceBox;

use super::gather::arrange;
use super::{Locations, Segment, Table, Weigh};

/// Well under Linux's default of 65,530 for a process. Further files are read, not mapped.
const MAX_MAPPINGS: usize = 32_768;
static MAPPINGS: AtomicUsize = AtomicUsize::new(0);

struct Mapping(Mmap);

impl Drop for Mapping {
    fn drop(&mut self) {
        MAPPINGS.fetch_sub(1, Relaxed);
    }
}

fn map(path: &Path) -> std::io::Result<Buffer> {
    // SAFETY: Lance never changes a data file once it is written, and deleting one leaves its
    // mappings intact.
    let mapping = Arc::new(Mapping(unsafe { Mmap::map(&File::open(path)?)? }));
    MAPPINGS.fetch_add(1, Relaxed);
    let (start, length) = (NonNull::from(&mapping.0[..]).cast(), mapping.0.len());
    // SAFETY: the buffer owns the mapping that these bytes lie in.
    Ok(unsafe { Buffer::from_custom_allocation(start, length, mapping) })
}

#[derive(Debug)]
pub(super) struct Payloads {
    locations: Locations,
    files: Vec<OnceBox<Buffer>>,
}

impl Payloads {
    fn size(&self, at: usize) -> Option<u64> {
        self.locations.file.is_valid(at).then(|| self.locations.size.value(at))
    }

    fn slice(&self, at: usize) -> Result<Option<Buffer>> {
        let Some(size) = self.size(at) else { return Ok(None) };
        let number = self.locations.file.value(at) as usize;
        let path = &self.locations.paths[number];
        let file = match self.files[number].get() {
            Some(file) => file,
            None if MAPPINGS.load(Relaxed) >= MAX_MAPPINGS => return Ok(None),
            None => match map(path) {
                Ok(file) => self.files[number].get_or_init(|| Box::new(file)),
                // A later version may have merged the file away, and its source knows where to.
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                Err(error) => return exec_err!("cannot read {}: {error}", path.display()),
            },
        };
        let position = self.locations.position.value(at);
        if position.saturating_add(size) > file.len() as u64 {
            return exec_err!("{} is damaged: it ends inside a payload", path.display());
        }
        Ok(Some(file.slice_with_length(position as usize, size as usize)))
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
        let mut loaded = vec![None; self.segments.len()];
        let mut found = Vec::with_capacity(rows.len());
        for &row in rows {
            let number = self.segment_of(row);
            let segment = &self.segments[number];
            let payloads = match &mut loaded[number] {
                Some(payloads) => payloads,
                empty => empty.insert(self.payloads(segment, column)?),
            };
            found.push(match Option::as_ref(payloads) {
                Some(payloads) => find(payloads, row - segment.rows.start)?,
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

    fn payloads(&self, segment: &Segment, column: usize) -> Result<Arc<Option<Payloads>>> {
        segment.columns[column].payloads.get_or_load(|| {
            let locations = self.source.locate(column, segment.rows.clone())?;
            Ok(locations.map(|locations| Payloads {
                files: locations.paths.iter().map(|_| OnceBox::new()).collect(),
                locations,
            }))
        })
    }
}
