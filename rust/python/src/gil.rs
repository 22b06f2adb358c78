//! Releasing the GIL, and taking it back without going to sleep.
//!
//! A thread that finds the GIL taken sleeps, and waking it takes longer than a small query. So
//! threads that query side by side take turns: one that finishes while another is between two
//! queries spins until that one has started its next. Turns are only a hint, and guard no data.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use pyo3::Python;

/// A thread that has not come back after this long has other work, and is not waited for.
const TURN_NANOSECONDS: u64 = 100_000;
const NOBODY: u64 = 0;

/// When the current turn runs out, which also tells it from other turns.
static TURN: AtomicU64 = AtomicU64::new(NOBODY);

thread_local! {
    static OWN_TURN: Cell<u64> = const { Cell::new(NOBODY) };
}

pub fn without_gil<T: Send>(py: Python, work: impl FnOnce() -> T + Send) -> T {
    py.allow_threads(|| {
        let _ = TURN.compare_exchange(OWN_TURN.get(), NOBODY, Relaxed, Relaxed);
        let result = work();
        wait_for_turn();
        result
    })
}

fn wait_for_turn() {
    let out_of_patience = nanoseconds() + TURN_NANOSECONDS;
    loop {
        let (now, turn) = (nanoseconds(), TURN.load(Relaxed));
        let own = now + TURN_NANOSECONDS;
        if now >= turn.min(out_of_patience) && TURN.compare_exchange(turn, own, Relaxed, Relaxed).is_ok() {
            return OWN_TURN.set(own);
        }
        std::hint::spin_loop();
    }
}

fn nanoseconds() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64
}
