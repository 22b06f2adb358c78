//! What stops a query: its time-out, its memory limit and an interrupt from outside.

use std::cell::RefCell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arrow::array::ArrayRef;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::ColumnarValue;
use parking_lot::Mutex;

const INTERRUPT_PERIOD: Duration = Duration::from_millis(50);

/// Steps of a loop, each a few nanoseconds, between two checks of the guard.
const WORK_PER_CHECK: usize = 1 << 16;

thread_local! {
    static CURRENT: RefCell<Option<Arc<Guard>>> = const { RefCell::new(None) };
}

/// Polled while a query runs; an error stops it.
pub type Interrupt = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// The limits of one run of a query.
#[derive(Clone)]
pub struct Limits {
    pub timeout: Option<Duration>,
    /// Bytes that sorts, groups, lists and the result may hold.
    pub memory: usize,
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
}

impl Clock {
    fn new(limits: Limits) -> Self {
        let now = Instant::now();
        Self { limits, started: now, polled: now }
    }
}

/// Enforces [`Limits`] on a plan. A cached plan keeps its guard, and each run re-arms it.
pub struct Guard {
    clock: Mutex<Clock>,
    reserved: AtomicUsize,
    mapped: AtomicUsize,
}

impl Default for Guard {
    fn default() -> Self {
        Self {
            clock: Mutex::new(Clock::new(Limits::default())),
            reserved: AtomicUsize::new(0),
            mapped: AtomicUsize::new(0),
        }
    }
}

impl Guard {
    /// Starts a run.
    pub fn arm(&self, limits: Limits) {
        *self.clock.lock() = Clock::new(limits);
        self.mapped.store(0, Relaxed);
    }

    /// Fails if the run has timed out or been interrupted.
    pub fn check(&self) -> Result<()> {
        let now = Instant::now();
        let mut clock = self.clock.lock();
        if let Some(timeout) = clock.limits.timeout.filter(|&limit| now - clock.started > limit) {
            return Err(DataFusionError::External(Box::new(TimedOut(timeout))));
        }
        match &clock.limits.interrupt {
            Some(interrupt) if now - clock.polled > INTERRUPT_PERIOD => {
                let interrupt = interrupt.clone();
                clock.polled = now;
                drop(clock);
                interrupt()
            }
            _ => Ok(()),
        }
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

    /// [`Self::check`] for the query on this thread, in code that all queries share.
    pub fn check_current() -> Result<()> {
        CURRENT.with_borrow(Clone::clone).map_or(Ok(()), |guard| guard.check())
    }

    /// [`Self::admit`] for the query on this thread.
    pub fn admit_current(bytes: usize) -> Result<()> {
        CURRENT.with_borrow(|guard| guard.as_ref().map_or(Ok(()), |guard| guard.admit(bytes)))
    }

    /// A counter that checks this guard as a loop does its work.
    pub fn meter(self: &Arc<Self>) -> Meter {
        Meter { guard: self.clone(), work: 0 }
    }

    /// Fails unless `bytes` fit beside what the operators already hold.
    pub fn admit(&self, bytes: usize) -> Result<()> {
        let limit = self.clock.lock().limits.memory;
        if self.reserved.load(Relaxed).saturating_add(bytes) > limit {
            return Err(DataFusionError::ResourcesExhausted(format!("{} of {limit} bytes", Self::OVER)));
        }
        Ok(())
    }

    /// A value as a column of `rows` rows. Repeating a large constant can take any amount of memory.
    pub fn repeat(&self, value: &ColumnarValue, rows: usize) -> Result<ArrayRef> {
        if let ColumnarValue::Scalar(scalar) = value
            && !scalar.data_type().is_primitive()
        {
            self.admit(scalar.size().saturating_mul(rows))?;
        }
        value.to_array(rows)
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

    /// A context whose sorts, groups and joins count against this guard and never spill.
    pub fn task_context(self: &Arc<Self>) -> Result<Arc<TaskContext>> {
        let runtime = RuntimeEnvBuilder::new()
            .with_memory_pool(self.clone())
            .with_disk_manager_builder(DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled))
            .build_arc()?;
        Ok(Arc::new(TaskContext::default().with_runtime(runtime)))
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

impl MemoryPool for Guard {
    fn grow(&self, _: &MemoryReservation, additional: usize) {
        self.reserved.fetch_add(additional, Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, shrink: usize) {
        self.reserved.fetch_sub(shrink, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        self.admit(additional)?;
        self.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }
}
