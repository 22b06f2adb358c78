//! The process-wide budget for what stays in memory between queries.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::guard::array_bytes;
use arrow::array::{ArrayRef, UInt64Array};
use arrow::buffer::BooleanBuffer;
use datafusion::error::Result;
use mmkg_index::{Csr, IndexFile, KeyIndex};
use mmkg_kernels::Quantized;
use once_cell::race::OnceBox;

use crate::fork_safe::ForkSafeMutex;
use crate::guard::Guard;

/// How long a query waits on another's load between checks of its own guard.
const WAIT: Duration = Duration::from_millis(20);

static BUDGET: AtomicUsize = AtomicUsize::new(2 << 30);
static USED: AtomicUsize = AtomicUsize::new(0);

/// Caps the bytes of columns and indexes kept between queries, and gives the cap before. What is
/// already kept stays.
pub fn set_resident_budget(bytes: usize) -> usize {
    BUDGET.swap(bytes, Relaxed)
}

/// The bytes of columns and indexes now kept.
pub fn resident_bytes() -> usize {
    USED.load(Relaxed)
}

/// The cap now in force.
pub fn resident_budget() -> usize {
    BUDGET.load(Relaxed)
}

/// Vectors leave a quarter of the budget to indexes, which are small and which every query needs.
pub(crate) fn has_room_for_vectors(bytes: usize) -> bool {
    resident_bytes().saturating_add(bytes) < resident_budget() / 4 * 3
}

/// A number that no other call gives.
pub(super) fn unique_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// One default value for each key that is asked for. There are only ever a few.
#[derive(Debug)]
pub(super) struct Memo<K, V>(ForkSafeMutex<Vec<(K, Arc<V>)>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(ForkSafeMutex::default())
    }
}

impl<K: Clone + PartialEq, V: Default> Memo<K, V> {
    pub fn get(&self, key: &K) -> Arc<V> {
        let mut entries = self.0.lock();
        let at = entries.iter().position(|entry| entry.0 == *key).unwrap_or_else(|| {
            entries.push((key.clone(), Arc::default()));
            entries.len() - 1
        });
        entries[at].1.clone()
    }

    /// A memo that shares the values of some keys.
    pub fn filtered(&self, keep: impl Fn(&K) -> bool) -> Self {
        let kept = Self::default();
        kept.0.lock().extend(self.0.lock().iter().filter(|entry| keep(&entry.0)).cloned());
        kept
    }
}

pub(crate) trait Weigh: Send + Sync + 'static {
    fn bytes(&self) -> usize;
}

impl Weigh for ArrayRef {
    fn bytes(&self) -> usize {
        array_bytes(self)
    }
}

impl Weigh for UInt64Array {
    fn bytes(&self) -> usize {
        self.len() * size_of::<u64>()
    }
}

impl Weigh for BooleanBuffer {
    fn bytes(&self) -> usize {
        self.len() / 8
    }
}

impl Weigh for Csr {
    fn bytes(&self) -> usize {
        self.bytes()
    }
}

impl Weigh for KeyIndex {
    fn bytes(&self) -> usize {
        self.bytes()
    }
}

impl Weigh for Quantized {
    fn bytes(&self) -> usize {
        self.bytes()
    }
}

impl<T: Weigh> Weigh for Option<T> {
    fn bytes(&self) -> usize {
        self.as_ref().map_or(0, T::bytes)
    }
}

/// A lazily loaded value. It is kept if the budget has room, and otherwise lives only as long as
/// the query that asked for it. One that is mapped from a file takes none of the budget.
pub(crate) struct Resident<T> {
    number: usize,
    mapped: OnceBox<Option<Arc<T>>>,
    kept: OnceBox<Arc<T>>,
    loading: OnceBox<ForkSafeMutex<()>>,
    /// Its size when last loaded.
    bytes: AtomicUsize,
}

impl<T> Default for Resident<T> {
    fn default() -> Self {
        Self {
            number: unique_number(),
            mapped: OnceBox::new(),
            kept: OnceBox::new(),
            loading: OnceBox::new(),
            bytes: AtomicUsize::new(0),
        }
    }
}

impl<T: Weigh> Resident<T> {
    pub fn get(&self) -> Option<&Arc<T>> {
        self.kept.get()
    }

    /// The value as it lies in a file, if there is a sound one that has it.
    #[inline]
    pub fn mapped(
        &self,
        file: Option<&IndexFile>,
        read: impl FnOnce(&IndexFile) -> Option<T>,
    ) -> Option<&Arc<T>> {
        let file = file?;
        self.mapped.get_or_init(|| Box::new(read(file).map(Arc::new))).as_ref()
    }

    /// False when loading it is known to be wasted on the next query.
    pub fn would_stay(&self) -> bool {
        resident_bytes().saturating_add(self.bytes.load(Relaxed)) < resident_budget()
    }

    pub fn get_or_load(&self, load: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        if let Some(kept) = self.get() {
            return Ok(kept.clone());
        }
        let _loading = loop {
            Guard::check_current()?;
            if let Some(lock) = self.loading.get_or_init(Box::default).try_lock_for(WAIT) {
                break lock;
            }
        };
        if let Some(kept) = self.get() {
            return Ok(kept.clone());
        }
        let of_query = Guard::current().map(|guard| guard.local::<OnceBox<Arc<T>>>(self.number));
        if let Some(loaded) = of_query.as_ref().and_then(|it| it.get()) {
            return Ok(loaded.clone());
        }
        // The query's other threads will be waiting for this.
        let value = Arc::new(mmkg_kernels::with_threads(usize::MAX, load)?);
        let bytes = value.bytes();
        self.bytes.store(bytes, Relaxed);
        let charge = |used: usize| Some(used + bytes).filter(|&total| total <= resident_budget());
        let fits = USED.fetch_update(Relaxed, Relaxed, charge).is_ok();
        if let Some(keeper) = if fits { Some(&self.kept) } else { of_query.as_deref() } {
            keeper.get_or_init(|| Box::new(value.clone()));
        }
        Ok(value)
    }
}

impl<T> Drop for Resident<T> {
    fn drop(&mut self) {
        if self.kept.get().is_some() {
            USED.fetch_sub(*self.bytes.get_mut(), Relaxed);
        }
    }
}

impl<T> fmt::Debug for Resident<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.kept.get().is_some() { "Resident" } else { "NotResident" })
    }
}
