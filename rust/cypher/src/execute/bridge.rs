//! Runs one of DataFusion's operators over some batches, within the query's memory limit.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use datafusion::common::internal_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::memory_pool::{MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use once_cell::race::OnceBox;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use crate::guard::Guard;
use crate::operators::RecordBatches;

/// A partial aggregate may hold this much whatever the limit.
const PARTIAL_BYTES: usize = 16 << 20;

/// What an operator does when memory runs short.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Overflow {
    Fail,
    Spill,
    /// It is the partial aggregate of a morsel, which gives what it has and starts afresh.
    HandOn,
}

/// Counts DataFusion's reservations against a guard.
#[derive(Debug)]
struct Pool {
    guard: Arc<Guard>,
    overflow: Overflow,
}

impl MemoryPool for Pool {
    fn grow(&self, _: &MemoryReservation, additional: usize) {
        if self.overflow != Overflow::HandOn {
            self.guard.reserve(additional);
        }
    }

    fn shrink(&self, _: &MemoryReservation, shrink: usize) {
        if self.overflow != Overflow::HandOn {
            self.guard.release(shrink);
        }
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        match self.overflow {
            Overflow::HandOn if reservation.size() + additional <= PARTIAL_BYTES => {}
            Overflow::HandOn => {
                self.guard.admit(reservation.size() + additional + self.guard.memory_limit() / 2)?
            }
            // It leaves half the limit to merging, and to the steps around it.
            Overflow::Spill if reservation.consumer().can_spill() => {
                self.guard.admit(additional.saturating_add(self.guard.memory_limit() / 2))?;
            }
            _ => self.guard.admit(additional)?,
        }
        self.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.guard.reserved()
    }
}

/// DataFusion reads spilled files on a runtime's blocking threads. None lingers, so a fork loses none.
fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: OnceBox<Runtime> = OnceBox::new();
    let build = || Builder::new_current_thread().thread_keep_alive(Duration::ZERO).build().map(Box::new);
    RUNTIME.get_or_try_init(build).map_err(DataFusionError::IoError)
}

/// A query's context for each kind of [`Overflow`].
pub(super) struct Contexts {
    guard: Arc<Guard>,
    by_overflow: [OnceBox<Arc<TaskContext>>; 3],
}

impl Contexts {
    pub fn new(guard: Arc<Guard>) -> Self {
        Self { guard, by_overflow: Default::default() }
    }

    fn context(&self, overflow: Overflow) -> Result<Arc<TaskContext>> {
        let build = || -> Result<_> {
            let disk = if overflow == Overflow::Spill {
                DiskManagerMode::OsTmpDirectory
            } else {
                DiskManagerMode::Disabled
            };
            let environment = RuntimeEnvBuilder::new()
                .with_memory_pool(Arc::new(Pool { guard: self.guard.clone(), overflow }))
                .with_disk_manager_builder(DiskManagerBuilder::default().with_mode(disk))
                .build_arc()?;
            static CONFIG: OnceBox<SessionConfig> = OnceBox::new();
            let config =
                CONFIG.get_or_init(|| SessionConfig::new().with_sort_spill_reservation_bytes(0).into());
            let (scalar, aggregate, window) = Default::default();
            Ok(Box::new(Arc::new(TaskContext::new(
                None,
                String::new(),
                config.clone(),
                scalar,
                aggregate,
                window,
                environment,
            ))))
        };
        self.by_overflow[overflow as usize].get_or_try_init(build).cloned()
    }

    /// The batches of the operator that `over` puts above `rows`.
    pub fn run(
        &self,
        rows: RecordBatches,
        schema: &SchemaRef,
        overflow: Overflow,
        over: impl FnOnce(Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>>,
    ) -> Result<RecordBatches> {
        let equivalences = EquivalenceProperties::new(schema.clone());
        let properties = PlanProperties::new(
            equivalences,
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let operator = over(Arc::new(Input { rows: Mutex::new(Some(rows)), properties }))?;
        let (mut stream, runtime, guard) =
            (operator.execute(0, self.context(overflow)?)?, runtime()?, self.guard.clone());
        Ok(Box::new(std::iter::from_fn(move || {
            let _runtime = runtime.enter();
            pollster::block_on(stream.next()).map(|batch| guard.check().and(batch))
        })))
    }
}

/// Batches, as the input of one run of an operator.
struct Input {
    rows: Mutex<Option<RecordBatches>>,
    properties: PlanProperties,
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for Input {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Input {
    fn name(&self) -> &str {
        "Input"
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn properties(&self) -> &PlanProperties {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![]
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = self.rows.lock().take().ok_or_else(|| internal_datafusion_err!("an input ran twice"))?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::iter(rows))))
    }
}
