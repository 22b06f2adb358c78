//! Runs the same work on morsels of rows, on every core, and gives the results in order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use parking_lot::Mutex;

use crate::guard::{Guard, array_bytes};
use crate::operators::RecordBatches;

/// Morsels that each thread is given at a time, at most.
const MORSELS_PER_THREAD: usize = 8;
/// What the results of those may take, as a share of the memory limit and in bytes for each. The
/// rest of a larger result is computed when it is asked for.
const MEMORY_SHARE: usize = 8;
const RESULT_BYTES: usize = 8 << 20;
/// Plans recurse a level for each step.
const STACK_BYTES: usize = 32 << 20;
const POLL: Duration = Duration::from_millis(20);

/// Cuts and joins batches into morsels of `size` rows.
pub(super) fn morsels(mut batches: RecordBatches, size: usize) -> impl Iterator<Item = RecordBatches> + Send {
    let mut rest = None;
    std::iter::from_fn(move || {
        let (mut morsel, mut room) = (vec![], size);
        while let Some(next) = rest.take().or_else(|| batches.next()) {
            let Ok(batch) = next else {
                morsel.push(next);
                break;
            };
            let taken = batch.num_rows().min(room);
            rest = (taken < batch.num_rows()).then(|| Ok(batch.slice(taken, batch.num_rows() - taken)));
            morsel.push(Ok(batch.slice(0, taken)));
            room -= taken;
            if room == 0 {
                break;
            }
        }
        (!morsel.is_empty()).then(|| Box::new(morsel.into_iter()) as RecordBatches)
    })
}

/// Computes the first `bytes` of some batches now.
fn compute_ahead(batches: &mut RecordBatches, bytes: usize) {
    let (mut ready, mut held) = (vec![], 0);
    while held < bytes {
        let Some(batch) = batches.next() else {
            *batches = Box::new(ready.into_iter());
            return;
        };
        held += batch.as_ref().map_or(bytes, |it| {
            it.columns().iter().map(|column| array_bytes(column) + 256).sum::<usize>() + 256
        });
        ready.push(batch);
    }
    let rest = std::mem::replace(batches, Box::new(std::iter::empty()));
    *batches = Box::new(ready.into_iter().chain(rest));
}

/// Workers are threads of their own, not a pool's: a morsel may wait for an index that another query
/// is loading, and that load needs the pool.
fn compute_on_every_core(results: &mut VecDeque<RecordBatches>, guard: &Arc<Guard>) {
    let workers = guard.claim_workers(results.len().saturating_sub(1));
    if workers == 0 {
        return;
    }
    let bytes = RESULT_BYTES.min(guard.memory_limit() / MEMORY_SHARE / results.len());
    let unclaimed = Mutex::new(results.iter_mut());
    let work = || {
        let claim = || unclaimed.lock().next();
        while let Some(batches) = claim() {
            mmkg_kernels::with_threads(1, || compute_ahead(batches, bytes));
        }
    };
    std::thread::scope(|scope| {
        let (alive, all_ended) = channel::<()>();
        let spawn = |alive| {
            let worker = move || {
                let _alive = alive;
                guard.as_worker(work);
            };
            let spawned = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, worker);
            spawned.inspect_err(|_| guard.release_worker()).ok()
        };
        let threads: Vec<_> = std::iter::repeat_n(alive, workers).filter_map(spawn).collect();
        work();
        // Only this thread can hear Ctrl-C. The guard passes it on to the workers.
        while all_ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
            let _ = guard.check();
        }
        let panics: Vec<_> = threads.into_iter().filter_map(|thread| thread.join().err()).collect();
        if let Some(panic) = panics.into_iter().next() {
            std::panic::resume_unwind(panic);
        }
    });
}

/// The batches of each of `results` in turn, computed ahead on every core. Unless all of them are
/// sure to be read, it looks only a little further ahead each time.
pub(super) fn in_parallel(
    mut results: impl Iterator<Item = RecordBatches> + Send + 'static,
    is_drained: bool,
    guard: Arc<Guard>,
) -> RecordBatches {
    let most = MORSELS_PER_THREAD * mmkg_kernels::threads();
    let (mut window, mut ready) = (if is_drained { most } else { 1 }, VecDeque::<RecordBatches>::new());
    Box::new(std::iter::from_fn(move || {
        loop {
            if ready.is_empty() {
                ready.extend(results.by_ref().take(window));
                window = most.min(2 * window);
                compute_on_every_core(&mut ready, &guard);
            }
            match ready.front_mut()?.next() {
                None => ready.pop_front(),
                batch => return batch,
            };
        }
    }))
}
