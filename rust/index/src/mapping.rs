//! Files that never change, mapped into memory.

use std::fs::File;
use std::io;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::buffer::Buffer;
use memmap2::Mmap;

/// Well under Linux's default of 65,530 for a process.
const MAX_MAPPINGS: usize = 32_768;
static MAPPINGS: AtomicUsize = AtomicUsize::new(0);

struct Mapping(Mmap);

impl Drop for Mapping {
    fn drop(&mut self) {
        MAPPINGS.fetch_sub(1, Relaxed);
    }
}

/// A whole file, or `None` if the process has mapped as many as it should.
pub fn map_file(path: &Path) -> io::Result<Option<Buffer>> {
    if MAPPINGS.load(Relaxed) >= MAX_MAPPINGS {
        return Ok(None);
    }
    // SAFETY: no data, index or model file changes once it is written, and deleting one leaves its
    // mappings intact.
    let mapping = Arc::new(Mapping(unsafe { Mmap::map(&File::open(path)?)? }));
    MAPPINGS.fetch_add(1, Relaxed);
    let (start, length) = (NonNull::from(&mapping.0[..]).cast(), mapping.0.len());
    // SAFETY: the buffer owns the mapping that these bytes lie in.
    Ok(Some(unsafe { Buffer::from_custom_allocation(start, length, mapping) }))
}
