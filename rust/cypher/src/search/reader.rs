//! Asking the judge what a query means.

use std::sync::Arc;
use std::time::Duration;

use ahash::AHashMap;
use parking_lot::Mutex;

use super::{Criteria, Evidence, Judge};
use crate::error::Result;
use crate::guard::Guard;
use crate::value::Value;

/// How long a thread waits for another that is reading a query, before it reads for itself. It cannot
/// wait for ever, since the judge's own queries may need that thread.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

/// Asks the judge about each query once in a run.
#[derive(Clone)]
pub(crate) struct Reader {
    pub judge: Arc<dyn Judge>,
    pub guard: Arc<Guard>,
    pub evidence: Evidence,
    pub has_text: bool,
}

#[derive(Default)]
struct Readings {
    criteria: AHashMap<(Evidence, bool, Vec<u8>), Arc<Criteria>>,
    bytes: usize,
}

#[derive(Default)]
struct Turns(Mutex<()>);

impl Reader {
    /// `None` for a null.
    pub fn read(&self, query: &Value) -> Result<Option<Arc<Criteria>>> {
        if query.is_null() {
            return Ok(None);
        }
        let (readings, key) =
            (self.guard.local::<Mutex<Readings>>(0), (self.evidence, self.has_text, query.sort_key()));
        let known = || readings.lock().criteria.get(&key).cloned();
        if let Some(known) = known() {
            return Ok(Some(known));
        }
        let turns = self.guard.local::<Turns>(0);
        let _turn = turns.0.try_lock_for(LONGEST_WAIT);
        if let Some(known) = known() {
            return Ok(Some(known));
        }
        self.guard.check()?;
        let mut criteria = self.judge.criteria(self.evidence, query, self.has_text)?;
        criteria.linked.sort_unstable();
        let mut readings = readings.lock();
        readings.bytes += key.2.len()
            + size_of_val(&criteria.linked[..])
            + criteria.vector.as_deref().map_or(0, size_of_val);
        self.guard.admit(readings.bytes)?;
        Ok(Some(readings.criteria.entry(key).or_insert(Arc::new(criteria)).clone()))
    }
}
