//! Threads of the pool that stay awake to help one caller through its short steps.
//!
//! A sleeping thread takes longer to wake than such a step to run. And the caller waits only for helpers
//! that have begun a step, so a busy pool just leaves it to work alone.

use std::hint::spin_loop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};

/// The helpers' last pieces of a step mostly end sooner than this, and so are not worth sleeping for.
const LAST_PIECE: Duration = Duration::from_micros(200);
/// How long a helper waits for the next step. Work with longer pauses hardly notices it wake again.
const LONGEST_VIGIL: Duration = Duration::from_micros(300);
/// Between these, a helper gives way to the pool's other work and to other threads.
const SPINS: usize = 128;
const DISMISSED: usize = usize::MAX;

type Step<'a> = &'a (dyn Fn() + Sync);

#[derive(Default)]
struct Board {
    /// A helper holds the lock for as long as it runs the step.
    step: RwLock<Option<Step<'static>>>,
    /// The steps so far, or [`DISMISSED`].
    posted: AtomicUsize,
}

/// Its helpers leave when it is dropped.
#[derive(Default)]
pub(crate) struct Crew(Arc<Board>);

impl Crew {
    /// Wakes threads until it has so many.
    pub fn hire(&self, helpers: usize) {
        for _ in Arc::strong_count(&self.0)..=helpers {
            let board = self.0.clone();
            rayon::spawn(move || board.serve());
        }
    }

    /// Runs `step` on this thread, and at the same time on any helpers that come before that ends.
    pub fn run(&mut self, step: impl Fn() + Sync) {
        let panic = Mutex::new(None);
        let caught = || {
            if let Err(payload) = catch_unwind(AssertUnwindSafe(&step)) {
                *panic.lock() = Some(payload);
            }
        };
        // SAFETY: nothing below unwinds, and the step is taken down under the lock before `caught` goes.
        self.0.replace(Some(unsafe { std::mem::transmute::<Step, Step<'static>>(&caught) }));
        self.0.posted.fetch_add(1, Relaxed);
        caught();
        self.0.replace(None);
        if let Some(payload) = panic.into_inner() {
            resume_unwind(payload);
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.0.posted.store(DISMISSED, Relaxed);
    }
}

impl Board {
    fn replace(&self, step: Option<Step<'static>>) {
        let start = Instant::now();
        while self.step.is_locked() && start.elapsed() < LAST_PIECE {
            spin_loop();
        }
        *self.step.write() = step;
    }

    fn serve(&self) {
        let mut seen = 0;
        while let Some(posted) = self.step_after(seen) {
            seen = posted;
            if let Some(step) = *self.step.read() {
                step();
            }
        }
    }

    /// The number of a later step, unless none comes.
    fn step_after(&self, seen: usize) -> Option<usize> {
        let start = Instant::now();
        while start.elapsed() < LONGEST_VIGIL {
            for _ in 0..SPINS {
                match self.posted.load(Relaxed) {
                    DISMISSED => return None,
                    posted if posted != seen => return Some(posted),
                    _ => spin_loop(),
                }
            }
            if rayon::yield_now() == Some(rayon::Yield::Idle) {
                std::thread::yield_now();
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread::current;

    use super::*;

    #[test]
    fn a_step_has_ended_on_every_thread_when_it_returns() {
        let mut crew = Crew::default();
        for _ in 0..2000 {
            crew.hire(3);
            let (begun, ended) = (AtomicUsize::new(0), AtomicUsize::new(0));
            crew.run(|| {
                begun.fetch_add(1, Relaxed);
                std::thread::yield_now();
                ended.fetch_add(1, Relaxed);
            });
            assert!(begun.load(Relaxed) > 0);
            assert_eq!(begun.into_inner(), ended.into_inner());
        }
    }

    #[test]
    fn a_helpers_panic_comes_out_in_the_caller() {
        let (mut crew, caller, both) = (Crew::default(), current().id(), Barrier::new(2));
        let board = crew.0.clone();
        let step = || {
            both.wait();
            if current().id() != caller {
                resume_unwind(Box::new(7));
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while board.posted.load(Relaxed) == 0 {}
                board.serve();
            });
            let outcome = catch_unwind(AssertUnwindSafe(|| crew.run(step)));
            assert!(outcome.is_err_and(|payload| payload.downcast_ref() == Some(&7)));
        });
    }
}
