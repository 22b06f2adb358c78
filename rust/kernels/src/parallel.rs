//! Sharing work between the calling thread and the pool.

use std::cell::Cell;
use std::sync::LazyLock;

use parking_lot::Mutex;

use crate::Result;
use crate::crew::Crew;

/// Values that a thread claims at a time.
const CHUNK_VALUES: usize = 1 << 18;
/// Below this, waking another thread takes longer than the work.
const CHUNKS_PER_THREAD: usize = 4;

/// A forked child has the pool's state but none of its threads.
static POOL_OWNER: LazyLock<u32> = LazyLock::new(std::process::id);

thread_local! {
    static MOST_THREADS: Cell<usize> = const { Cell::new(usize::MAX) };
    /// A step takes it away, so that one inside that step gets another.
    static CREW: Cell<Option<Crew>> = const { Cell::new(None) };
}

/// The threads that work may use: every core, unless `RAYON_NUM_THREADS` says otherwise.
pub fn threads() -> usize {
    LazyLock::force(&POOL_OWNER);
    rayon::current_num_threads()
}

/// Runs `work` on at most so many threads. One is enough for a caller that has every core at work.
pub fn with_threads<T>(most: usize, work: impl FnOnce() -> T) -> T {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            MOST_THREADS.set(self.0);
        }
    }
    let _outer = Restore(MOST_THREADS.replace(most));
    work()
}

/// How many threads are worth having for so many values of work, the caller among them.
pub fn threads_for(values: usize) -> usize {
    let wanted = (values / CHUNK_VALUES / CHUNKS_PER_THREAD).min(MOST_THREADS.get());
    if wanted < 2 || *POOL_OWNER != std::process::id() { 1 } else { wanted.min(threads()) }
}

/// Starts to wake the helpers of a step on so many threads, which is about to come.
pub fn wake_threads(threads: usize) {
    with_crew(threads, |_| ());
}

fn with_crew(threads: usize, work: impl FnOnce(&mut Crew)) {
    let mut crew = CREW.take().unwrap_or_default();
    crew.hire(threads - 1);
    work(&mut crew);
    CREW.set(Some(crew));
}

/// Calls `work` on each piece, with as many threads as [`threads_for`] has allowed. The caller works too,
/// so a busy pool only makes it slower. `work` must not wait for a query.
pub fn in_parallel<T>(threads: usize, pieces: impl Iterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    if threads < 2 {
        return pieces.for_each(work);
    }
    let pieces = Mutex::new(pieces);
    with_crew(threads, |crew| crew.run(|| std::iter::from_fn(|| pieces.lock().next()).for_each(&work)));
}

/// Calls `fill(first, chunk)` over `out` with [`in_parallel`], where each item costs `width` values of work.
pub fn fill_in_parallel<T: Send>(
    out: &mut [T],
    width: usize,
    fill: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let threads = threads_for(out.len().saturating_mul(width)).min(out.len());
    if threads < 2 {
        return fill(0, out);
    }
    let (chunk, outcome) = ((CHUNK_VALUES / width.max(1)).max(1), Mutex::new(Ok(())));
    let chunks = out.chunks_mut(chunk).enumerate().take_while(|_| outcome.lock().is_ok());
    in_parallel(threads, chunks, |(number, items)| {
        if let Err(error) = fill(number * chunk, items) {
            *outcome.lock() = Err(error);
        }
    });
    outcome.into_inner()
}
