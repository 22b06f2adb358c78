//! What stops a query: its time-out, its memory limit and an interrupt from outside. The guard also
//! holds what lasts as long as one run.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ahash::AHashMap;
use arrow::array::Array;
use datafusion::error::{DataFusionError, Result};
use parking_lot::Mutex;

const INTERRUPT_PERIOD: Duration = Duration::from_millis(50);

/// Steps of a loop, each a few nanoseconds, between two checks of the guard.
const WORK_PER_CHECK: usize = 1 << 16;

thread_local! {
    static CURRENT: RefCell<Option<Arc<Guard>>> = const { RefCell::new(None) };
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

/// Polled while a query runs; an error stops it.
pub type Interrupt = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// The limits of one run of a query.
#[derive(Clone)]
pub struct Limits {
    /// How long it may run.
    pub timeout: Option<Duration>,
    /// Bytes that sorts, groups, lists and the result may hold.
    pub memory: usize,
    /// Called about every 50 ms, on the thread that runs the query.
    pub interrupt: Option<Interrupt>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { timeout: None, memory: 4 << 30, interrupt: None }
    }
}

/// The error of a query that ran past its time-out.
#[derive(Debug, thiserror::Error)]
#[error("the query ran past its time-out of {0:?}")]
pub struct TimedOut(pub Duration);

struct Clock {
    limits: Limits,
    started: Instant,
    polled: Instant,
    /// What the interrupt raised, which then stops every thread.
    interrupted: Option<Arc<DataFusionError>>,
}

impl Clock {
    fn new(limits: Limits) -> Self {
        let now = Instant::now();
        Self { limits, started: now, polled: now, interrupted: None }
    }
}

/// Enforces [`Limits`] on a plan. A cached plan keeps its guard, and each run re-arms it.
pub struct Guard {
    clock: Mutex<Clock>,
    reserved: AtomicUsize,
    mapped: AtomicUsize,
    workers: AtomicUsize,
    /// By their owner and type.
    locals: Mutex<AHashMap<(usize, TypeId), Arc<dyn Any + Send + Sync>>>,
}

impl Default for Guard {
    fn default() -> Self {
        Self {
            clock: Mutex::new(Clock::new(Limits::default())),
            reserved: AtomicUsize::new(0),
            mapped: AtomicUsize::new(0),
            workers: AtomicUsize::new(0),
            locals: Mutex::default(),
        }
    }
}

impl Guard {
    /// Starts a run, and forgets the one before.
    pub fn arm(&self, limits: Limits) {
        *self.clock.lock() = Clock::new(limits);
        self.mapped.store(0, Relaxed);
        self.reserved.store(0, Relaxed);
        self.locals.lock().clear();
    }

    /// Fails if the run has timed out or been interrupted.
    pub fn check(&self) -> Result<()> {
        let now = Instant::now();
        let mut clock = self.clock.lock();
        if let Some(timeout) = clock.limits.timeout.filter(|&limit| now - clock.started > limit) {
            return Err(DataFusionError::External(Box::new(TimedOut(timeout))));
        }
        if let Some(error) = &clock.interrupted {
            return Err(DataFusionError::Shared(error.clone()));
        }
        let is_due = now - clock.polled > INTERRUPT_PERIOD && !IS_WORKER.get();
        let Some(interrupt) = clock.limits.interrupt.as_ref().filter(|_| is_due).cloned() else {
            return Ok(());
        };
        clock.polled = now;
        drop(clock);
        interrupt().map_err(|error| {
            DataFusionError::Shared(self.clock.lock().interrupted.insert(Arc::new(error)).clone())
        })
    }

    /// Runs `work` with this as the thread's current guard.
    pub fn as_current<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Arc<Guard>>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _outer = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// The guard of the query on this thread, for code that all queries share.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(Clone::clone)
    }

    /// Takes up to `wanted` of the cores that this run is not using yet.
    pub fn claim_workers(&self, wanted: usize) -> usize {
        let most = |busy: usize| (busy + wanted).min(mmkg_kernels::threads() - 1);
        let busy = self.workers.fetch_update(Relaxed, Relaxed, |busy| Some(most(busy))).unwrap_or_default();
        most(busy) - busy
    }

    /// Runs `work` on a thread of its own that was claimed for it, and gives the claim back.
    pub fn as_worker(self: &Arc<Self>, work: impl FnOnce()) {
        IS_WORKER.set(true);
        self.as_current(work);
        self.release_worker();
    }

    /// Gives back one claim.
    pub fn release_worker(&self) {
        self.workers.fetch_sub(1, Relaxed);
    }

    /// The `T` of `owner` for this run, which all its threads share.
    pub fn local<T: Any + Default + Send + Sync>(&self, owner: usize) -> Arc<T> {
        let mut locals = self.locals.lock();
        let local = locals.entry((owner, TypeId::of::<T>())).or_insert_with(|| Arc::<T>::default());
        local.clone().downcast().unwrap_or_default()
    }

    /// [`Self::check`] for the query on this thread.
    pub fn check_current() -> Result<()> {
        Self::current().map_or(Ok(()), |guard| guard.check())
    }

    /// [`Self::admit`] for the query on this thread.
    pub fn admit_current(bytes: usize) -> Result<()> {
        Self::current().map_or(Ok(()), |guard| guard.admit(bytes))
    }

    /// A counter that checks this guard as a loop does its work.
    pub fn meter(self: &Arc<Self>) -> Meter {
        Meter { guard: self.clone(), work: 0 }
    }

    /// The run's memory limit, in bytes.
    pub fn memory_limit(&self) -> usize {
        self.clock.lock().limits.memory
    }

    /// Fails unless `bytes` fit beside what the operators already hold.
    pub fn admit(&self, bytes: usize) -> Result<()> {
        let limit = self.memory_limit();
        if self.reserved().saturating_add(bytes) > limit {
            return Err(DataFusionError::ResourcesExhausted(format!("{} of {limit} bytes", Self::OVER)));
        }
        Ok(())
    }

    /// The bytes that the operators hold.
    pub fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    /// Counts bytes as held until they are released, or the run ends.
    pub fn reserve(&self, bytes: usize) {
        self.reserved.fetch_add(bytes, Relaxed);
    }

    /// Undoes [`Self::reserve`].
    pub fn release(&self, bytes: usize) {
        self.reserved.fetch_sub(bytes, Relaxed);
    }

    /// How every refusal for want of memory begins.
    pub const OVER: &str = "the query needs more than its memory limit";

    /// Payload bytes handed out from mapped files since the last call. They cost no memory.
    pub fn take_mapped(&self) -> usize {
        self.mapped.swap(0, Relaxed)
    }

    pub(crate) fn note_mapped(&self, bytes: usize) {
        self.mapped.fetch_add(bytes, Relaxed);
    }
}

/// The bytes that an array's rows take.
pub fn array_bytes(array: &dyn Array) -> usize {
    match array.data_type().primitive_width() {
        Some(width) => width * array.len(),
        None => array.to_data().get_slice_memory_size().unwrap_or_else(|_| array.get_buffer_memory_size()),
    }
}

/// Checks a guard at a steady rate, however much each turn of a loop costs.
pub struct Meter {
    guard: Arc<Guard>,
    work: usize,
}

impl Meter {
    /// Counts `work` steps, by a loop that now holds `bytes`.
    #[inline]
    pub fn spend(&mut self, work: usize, bytes: usize) -> Result<()> {
        self.work += work;
        if self.work < WORK_PER_CHECK {
            return Ok(());
        }
        self.work = 0;
        self.guard.check()?;
        self.guard.admit(bytes)
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Guard")
    }
}
