//! Binds a node to those of a set whose evidence for a query may be among the best, or pass a threshold.

use std::fmt;
use std::sync::Arc;

use arrow::array::UInt64Array;
use datafusion::error::Result;
use datafusion::logical_expr::ColumnarValue;
use itertools::Itertools;

use super::prune::{Goal, Keep, number};
use super::similarity_scan::paired;
use super::{Expansions, Operator, Scheduling};
use crate::expressions::{StoredEvidence, runs};
use crate::guard::Guard;
use crate::search::{Shortlister, Wanted};
use crate::storage::{ElementSet, table_of};
use crate::value::{Type, Value, decode};

/// Above these log-odds, likelihoods that differ may round to the same number.
const SATURATED: f64 = 25.0;
/// More than log-odds below that can change on their way to a likelihood and back.
const ROUNDING: f64 = 1e-3;

/// Its arguments are the query and the goal's limit.
#[derive(Clone)]
pub struct EvidenceScan {
    set: ElementSet,
    /// A node's score follows from the strongest of these.
    kinds: Arc<[Shortlister]>,
    query_type: Type,
    goal: Goal,
    /// Whether the score is a likelihood, and not log-odds.
    is_likelihood: bool,
}

impl fmt::Display for EvidenceScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EvidenceScan: {} among {}", self.goal, self.set.name)
    }
}

impl fmt::Debug for EvidenceScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl EvidenceScan {
    /// There is at least one kind of evidence, and the goal is for the highest rows or a threshold.
    pub fn new(set: &ElementSet, evidence: &[StoredEvidence], goal: Goal, is_likelihood: bool) -> Self {
        let kind =
            |it: &StoredEvidence| Shortlister::new(it.lines.scale.clone(), it.vectors.clone(), set.clone());
        let (kinds, query_type) = (evidence.iter().map(kind).collect(), evidence[0].lines.query_type.clone());
        Self { set: set.clone(), kinds, query_type, goal, is_likelihood }
    }

    fn wanted(&self, limit: f64) -> Wanted {
        match self.goal.keep {
            Keep::Passing if self.is_likelihood => {
                let likelihood = limit.clamp(0.0, 1.0);
                Wanted::From((likelihood / (1.0 - likelihood)).ln().min(SATURATED) - ROUNDING)
            }
            Keep::Passing => Wanted::From(limit),
            _ => Wanted::Best { count: limit as usize, with_ties: self.goal.needs_ties },
        }
    }

    /// The nodes that may matter, in the order of a scan.
    fn nodes_for(&self, query: &Value, wanted: Wanted) -> Result<UInt64Array> {
        let mut nodes = vec![];
        for kind in self.kinds.iter() {
            let mut found = kind.shortlist(query, wanted)?;
            if self.is_likelihood && found.as_ref().is_some_and(|(_, floor)| *floor > SATURATED) {
                found = kind.shortlist(query, Wanted::From(SATURATED - ROUNDING))?;
            }
            let Some((found, _)) = found else { return self.set.elements() };
            nodes.extend(found);
        }
        nodes.sort_by_key(|&node| (self.set.tables().position(|table| table == table_of(node)), node));
        nodes.dedup();
        Ok(nodes.into())
    }
}

impl Operator for EvidenceScan {
    fn scheduling(&self) -> Scheduling {
        Scheduling::Serial
    }

    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let (scan, wanted) = (self.clone(), self.wanted(number(&arguments[1])?));
        let queries = arguments[0].to_array(rows)?;
        let runs = if self.set.count()? == 0 { vec![] } else { runs([queries.clone()], rows)? };
        let expand = move |run: std::ops::Range<usize>| -> Result<_> {
            let query = decode(&queries.slice(run.start, 1), &scan.query_type)?.swap_remove(0);
            Ok(paired(vec![(run, scan.nodes_for(&query, wanted)?)]))
        };
        Ok(Box::new(runs.into_iter().filter(|run| !run.is_empty()).map(expand).flatten_ok().map(|it| it?)))
    }
}
