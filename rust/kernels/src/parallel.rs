//! Sharing a scan between the calling thread and the pool.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use crate::Result;
use parking_lot::Mutex;

/// Values that a thread claims at a time.
const CHUNK_VALUES: usize = 1 << 18;
/// Below this, waking another thread takes longer than the work.
const CHUNKS_PER_THREAD: usize = 4;
const LAST_CHUNK: Duration = Duration::from_micros(100);
/// Work that takes longer hardly notices a wait for a thread to wake.
const LONGEST_VIGIL: Duration = Duration::from_millis(1);

/// A forked child has the pool's state but none of its threads.
static POOL_OWNER: LazyLock<u32> = LazyLock::new(std::process::id);

/// The threads that work may use: every core, unless `RAYON_NUM_THREADS` says otherwise.
pub fn threads() -> usize {
    LazyLock::force(&POOL_OWNER);
    rayon::current_num_threads()
}

thread_local! {
    static HAS_POOL: Cell<bool> = const { Cell::new(true) };
}

/// Runs `work` with or without the pool's help, which is none to a caller that has every core at work.
pub fn with_pool<T>(has_pool: bool, work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            HAS_POOL.set(self.0);
        }
    }
    let _outer = Restore(HAS_POOL.replace(has_pool));
    work()
}

/// How many of the pool's threads are worth waking for so many values of work.
fn helpers_for(values: usize) -> usize {
    let wanted = values / CHUNK_VALUES / CHUNKS_PER_THREAD;
    if wanted < 2 || !HAS_POOL.get() || *POOL_OWNER != std::process::id() {
        return 0;
    }
    wanted.min(threads()) - 1
}

/// Runs `work` with the pool's threads awake. It is for a few short parallel steps of about so many
/// values each, since a thread takes about as long to wake as such a step to run.
pub(crate) fn with_pool_awake<T>(values: usize, work: impl FnOnce() -> T) -> T {
    let (running, start) = (Arc::new(()), Instant::now());
    for _ in 0..helpers_for(values) {
        let running = Arc::downgrade(&running);
        rayon::spawn(move || {
            while running.strong_count() > 0 && start.elapsed() < LONGEST_VIGIL {
                if rayon::yield_now() == Some(rayon::Yield::Idle) {
                    std::thread::yield_now();
                }
            }
        });
    }
    work()
}

/// Calls `fill(first, chunk)` over `out`, where each item costs `width` values of work.
/// The caller works too, so a busy pool only makes it slower. `fill` must not wait for a query.
pub fn fill_in_parallel<T: Send>(
    out: &mut [T],
    width: usize,
    fill: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let chunk = (CHUNK_VALUES / width.max(1)).max(1);
    let helpers = helpers_for(out.len().saturating_mul(width)).min(out.len().saturating_sub(1));
    if helpers == 0 {
        return fill(0, out);
    }
    let chunks = Mutex::new(out.chunks_mut(chunk).enumerate());
    let outcome = Mutex::new(Ok(()));
    let work = || {
        let claim = || chunks.lock().next();
        while let Some((number, items)) = claim() {
            if let Err(error) = fill(number * chunk, items) {
                *outcome.lock() = Err(error);
                return;
            }
        }
    };
    let working = AtomicUsize::new(helpers);
    rayon::in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| {
                work();
                working.fetch_sub(1, Relaxed);
            });
        }
        work();
        // The others are on their last chunks, which end sooner than a sleeping thread wakes.
        let done = Instant::now();
        while working.load(Relaxed) > 0 && done.elapsed() < LAST_CHUNK {
            std::hint::spin_loop();
        }
    });
    outcome.into_inner()
}
