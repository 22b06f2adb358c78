//! A step's line in a printed plan: the rows expected of it and, in a profile, its rows and time.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use datafusion::logical_expr::LogicalPlan;

use crate::operators::RecordBatches;

pub(super) struct Report {
    node: LogicalPlan,
    pub estimated_rows: f64,
    rows: AtomicUsize,
    /// On all threads together.
    nanoseconds: AtomicI64,
}

impl Report {
    pub fn new(node: &LogicalPlan, estimated_rows: f64) -> Arc<Self> {
        Arc::new(Self { node: node.clone(), estimated_rows, rows: 0.into(), nanoseconds: 0.into() })
    }

    fn timed(self: &Arc<Self>, mut batches: RecordBatches, sign: i64, counts_rows: bool) -> RecordBatches {
        let report = self.clone();
        Box::new(std::iter::from_fn(move || {
            let (started, batch) = (Instant::now(), batches.next());
            report.nanoseconds.fetch_add(sign * started.elapsed().as_nanos() as i64, Relaxed);
            if let (Some(Ok(batch)), true) = (&batch, counts_rows) {
                report.rows.fetch_add(batch.num_rows(), Relaxed);
            }
            batch
        }))
    }

    /// Runs a step on its input, counting the rows that it gives and the time that is its own.
    pub fn measure(
        self: &Arc<Self>,
        input: RecordBatches,
        counts_rows: bool,
        step: impl FnOnce(RecordBatches) -> RecordBatches,
    ) -> RecordBatches {
        self.timed(step(self.timed(input, -1, false)), 1, counts_rows)
    }

    pub fn describe(&self, depth: usize, is_profiled: bool, text: &mut String) {
        let _ = write!(
            text,
            "{:1$}{2}  [about {3:.0} rows",
            "",
            2 * depth,
            self.node.display(),
            self.estimated_rows.ceil()
        );
        if is_profiled {
            let milliseconds = self.nanoseconds.load(Relaxed).max(0) as f64 / 1e6;
            let _ = write!(text, "; gave {} in {milliseconds:.2} ms", self.rows.load(Relaxed));
        }
        text.push_str("]\n");
    }
}
