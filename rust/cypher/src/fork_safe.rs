//! A lock around a cache, which a forked child can still take.

use std::time::Duration;

use once_cell::race::OnceBox;
use parking_lot::{Mutex, MutexGuard};

/// A forked child has none of its parent's other threads, so a lock that one of them held would
/// never be released. The child gets a lock of its own: with the parent's value if that was free,
/// and otherwise with the default.
#[derive(Debug)]
pub struct ForkSafeMutex<T> {
    process: u32,
    value: Mutex<T>,
    child: OnceBox<Self>,
}

impl<T: Default> Default for ForkSafeMutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Default> ForkSafeMutex<T> {
    fn new(value: T) -> Self {
        Self { process: std::process::id(), value: Mutex::new(value), child: OnceBox::new() }
    }

    fn own(&self) -> &Mutex<T> {
        if self.process == std::process::id() {
            return &self.value;
        }
        let inherited = || self.value.try_lock().map(|mut value| std::mem::take(&mut *value));
        self.child.get_or_init(|| Box::new(Self::new(inherited().unwrap_or_default()))).own()
    }

    /// Waits for the lock.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.own().lock()
    }

    /// Waits for the lock, but no longer than `timeout`.
    pub fn try_lock_for(&self, timeout: Duration) -> Option<MutexGuard<'_, T>> {
        self.own().try_lock_for(timeout)
    }
}
