//! The node at one end of each edge, found once by its id, and the adjacency that is built from that.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use ahash::AHashMap;
use datafusion::common::exec_err;
use datafusion::error::Result;
use itertools::Itertools;
use mmkg_index::{Csr, Keys, Link};
use mmkg_kernels::fill_in_parallel;
use once_cell::race::OnceBox;

use super::resident::{Memo, unique_number};
use super::table::Lineage;
use super::{Resident, Selection, Table, Tier, Weigh};
use crate::guard::Guard;

/// Ids that are read and resolved at a time.
const READ_ROWS: usize = 1 << 20;
/// Finding an id takes about as long as this many values of a vector.
const WORK_PER_ID: usize = 128;
const NO_NODE: u32 = u32::MAX;

/// For each edge of a tier, the row of the node that its id names.
#[derive(Debug)]
pub(super) struct NodeRows {
    first: Vec<u32>,
    /// The later rows with the same id as a first one.
    duplicates: AHashMap<u32, Vec<u32>>,
    pub is_empty: bool,
}

impl NodeRows {
    /// The nodes at this end of an edge: none if it dangles, and several if ids repeat.
    #[inline]
    pub fn of(&self, edge: usize) -> impl Iterator<Item = u32> {
        let first = Some(self.first[edge]).filter(|&row| row != NO_NODE);
        let later = first.filter(|_| self.has_duplicates()).and_then(|row| self.duplicates.get(&row));
        first.into_iter().chain(later.into_iter().flatten().copied())
    }

    pub fn has_duplicates(&self) -> bool {
        !self.duplicates.is_empty()
    }
}

impl Weigh for NodeRows {
    fn bytes(&self) -> usize {
        size_of::<u32>()
            * (self.first.len() + self.duplicates.values().map(|rows| 8 + rows.len()).sum::<usize>())
    }
}

/// One column of a tier of edges, resolved against one table of nodes.
#[derive(Debug)]
pub(super) struct Endpoints {
    number: usize,
    column: usize,
    nodes: Weak<Lineage>,
    id_column: usize,
    /// The fewest and the most nodes for which it is known to be right.
    fewest_nodes: usize,
    most_nodes: AtomicUsize,
    /// Whether every id has been seen to name a node, so that a later node can only repeat one.
    is_complete: AtomicBool,
    rows: Resident<NodeRows>,
    /// By the number of the other end, and the edges that are followed.
    adjacency: Memo<(usize, Selection), Resident<Csr>>,
    has_loops: Memo<usize, OnceBox<bool>>,
}

impl Endpoints {
    fn holds_for(&self, nodes: &Table) -> Result<bool> {
        let (count, most) = (nodes.num_rows(), self.most_nodes.load(Relaxed));
        if count > most
            && self.is_complete.load(Relaxed)
            && nodes.key_lookup(self.id_column)?.repeats(most, count).next().is_none()
        {
            self.most_nodes.fetch_max(count, Relaxed);
        }
        Ok((self.fewest_nodes..=self.most_nodes.load(Relaxed)).contains(&count))
    }
}

/// [`Endpoints`], loaded.
pub(super) struct Resolved {
    endpoints: Arc<Endpoints>,
    pub rows: Arc<NodeRows>,
}

impl Resolved {
    /// Whether some edge has the same row at this end as at the other.
    pub fn has_loops(&self, other: &Self) -> bool {
        let pairs = || self.rows.first.iter().zip(&other.rows.first);
        let any =
            || Box::new(pairs().fold(false, |any, (own, other)| any | (own == other && *own != NO_NODE)));
        *self.endpoints.has_loops.get(&other.endpoints.number).get_or_init(any)
    }
}

impl Table {
    /// The nodes that a column of a tier of these edges names.
    pub(super) fn resolve(
        &self,
        tier: &Tier,
        column: usize,
        nodes: &Table,
        id_column: usize,
    ) -> Result<Resolved> {
        let endpoints = tier.endpoints_for(column, nodes, id_column)?;
        let rows = endpoints.rows.get_or_load(|| {
            if nodes.num_rows().max(self.num_rows()) >= NO_NODE as usize {
                return exec_err!("a hop cannot use a table of more than {NO_NODE} rows");
            }
            let (ids, dangles) = (nodes.key_lookup(id_column)?, AtomicBool::new(false));
            let mut first = vec![NO_NODE; tier.rows.len()];
            for (rows, start) in first.chunks_mut(READ_ROWS).zip(tier.rows.clone().step_by(READ_ROWS)) {
                Guard::check_current()?;
                let keys = Keys::new(&self.scan(column, start..start + rows.len())?)?;
                fill_in_parallel(rows, WORK_PER_ID, |start, rows| {
                    for (row, key) in rows.iter_mut().zip((start..).map(|at| keys.get(at))) {
                        match key.map(|key| ids.first_row(key)) {
                            Some(Some(found)) => *row = found as u32,
                            Some(None) => dangles.store(true, Relaxed),
                            None => {}
                        }
                    }
                    Ok(())
                })?;
            }
            endpoints.is_complete.store(!dangles.into_inner(), Relaxed);
            let repeats = ids.repeats(0, nodes.num_rows()).map(|(first, row)| (first as u32, row as u32));
            let is_empty = first.iter().all(|&row| row == NO_NODE);
            Ok(NodeRows { first, duplicates: repeats.into_group_map().into_iter().collect(), is_empty })
        })?;
        Ok(Resolved { endpoints, rows })
    }

    /// The selected edges of a tier, listed by their near end.
    pub(super) fn csr(
        &self,
        tier: &Tier,
        selection: &Selection,
        near: &Resolved,
        far: &Resolved,
    ) -> Result<Arc<Csr>> {
        near.endpoints.adjacency.get(&(far.endpoints.number, selection.clone())).get_or_load(|| {
            let mask = self.tier_mask(tier, selection)?;
            let mut links = Vec::with_capacity(mask.count_set_bits());
            for at in mask.set_indices() {
                let edge = (tier.rows.start + at) as u32;
                near.rows
                    .of(at)
                    .for_each(|near| far.rows.of(at).for_each(|far| links.push(Link { near, far, edge })));
                // Repeated ids multiply the links, without bound.
                if near.rows.has_duplicates() || far.rows.has_duplicates() {
                    Guard::admit_current(size_of::<Link>() * links.len().saturating_sub(at))?;
                }
            }
            Ok(Csr::new(&links)?)
        })
    }
}

impl Tier {
    fn endpoints_for(&self, column: usize, nodes: &Table, id_column: usize) -> Result<Arc<Endpoints>> {
        let lineage = Arc::downgrade(&nodes.lineage);
        let alike =
            |it: &Endpoints| (it.column, it.id_column) == (column, id_column) && it.nodes.ptr_eq(&lineage);
        let known: Vec<_> = self.endpoints.lock().iter().filter(|it| alike(it)).cloned().collect();
        for endpoints in &known {
            if endpoints.holds_for(nodes)? {
                return Ok(endpoints.clone());
            }
        }
        let mut all = self.endpoints.lock();
        if let Some(rivals) = all.iter().find(|it| alike(it) && it.fewest_nodes == nodes.num_rows()) {
            return Ok(rivals.clone());
        }
        // Only the latest of the others is kept, for a reader of the version before.
        let is_latest = |it: &Arc<Endpoints>| known.last().is_some_and(|latest| Arc::ptr_eq(it, latest));
        all.retain(|it| it.nodes.strong_count() > 0 && (!alike(it) || is_latest(it)));
        let new = Arc::new(Endpoints {
            number: unique_number(),
            column,
            nodes: lineage.clone(),
            id_column,
            fewest_nodes: nodes.num_rows(),
            most_nodes: nodes.num_rows().into(),
            is_complete: false.into(),
            rows: Resident::default(),
            adjacency: Memo::default(),
            has_loops: Memo::default(),
        });
        all.push(new.clone());
        Ok(new)
    }
}
