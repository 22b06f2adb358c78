//! The node at one end of each edge, found once by its id, and the adjacency that is built from that.

use std::fs::File;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use ahash::AHashMap;
use arrow::buffer::{BooleanBuffer, Buffer};
use datafusion::common::exec_err;
use datafusion::error::Result;
use itertools::Itertools;
use mmkg_index::{Csr, IndexFile, IndexWriter, Keys, Link};
use mmkg_kernels::{Buffers, Flat, Storable, fill_in_parallel};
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
    first: Flat<u32>,
    /// The later rows with the same id as a first one.
    duplicates: AHashMap<u32, Vec<u32>>,
    pub is_empty: bool,
}

impl NodeRows {
    /// The nodes at this end of an edge: none if it dangles, and several if ids repeat.
    #[inline]
    pub fn of(&self, edge: usize) -> impl Iterator<Item = u32> {
        let first = Some(self.first.at(edge)).filter(|&row| row != NO_NODE);
        let later = first.filter(|_| self.has_duplicates()).and_then(|row| self.duplicates.get(&row));
        first.into_iter().chain(later.into_iter().flatten().copied())
    }

    /// Calls `visit(edge, node)` with what [`Self::of`] gives for each of some edges.
    pub fn each(&self, edges: Range<usize>, mut visit: impl FnMut(usize, u32)) {
        if self.has_duplicates() {
            return edges.for_each(|edge| self.of(edge).for_each(|node| visit(edge, node)));
        }
        let firsts = self.first.slice(edges.clone()).iter().zip(edges);
        firsts.filter(|it| *it.0 != NO_NODE).for_each(|(&node, edge)| visit(edge, node));
    }

    pub fn has_duplicates(&self) -> bool {
        !self.duplicates.is_empty()
    }

    /// How far apart its first node and its last are.
    pub fn spread(&self) -> usize {
        let rows = self.first.all().iter().filter(|&&row| row != NO_NODE);
        rows.minmax().into_option().map_or(0, |(first, last)| (last - first) as usize)
    }
}

/// Only rows with no duplicates are stored.
impl Storable for NodeRows {
    fn buffers(&self) -> Vec<Buffer> {
        vec![Buffer::from_vec(vec![u64::from(self.is_empty)]), self.first.buffer()]
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let [is_empty] = buffers.numbers()?;
        Some(Self { first: buffers.lazy()?, duplicates: AHashMap::new(), is_empty: is_empty != 0 })
    }
}

impl Weigh for NodeRows {
    fn bytes(&self) -> usize {
        size_of::<u32>()
            * (self.first.count() + self.duplicates.values().map(|rows| 8 + rows.len()).sum::<usize>())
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
    /// Whether every id that is followed has been seen to name a node, so that a later node can only
    /// repeat one.
    is_complete: AtomicBool,
    rows: Resident<NodeRows>,
    /// By the number of the other end, and the edges that are followed.
    adjacency: Memo<(usize, Selection), Resident<Csr>>,
    /// The same as it is stored, less the edges that were deleted since.
    patched: Memo<(usize, Selection), Resident<Csr>>,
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
pub(super) struct Resolved<'a> {
    endpoints: Arc<Endpoints>,
    pub rows: Arc<NodeRows>,
    nodes: &'a Table,
    /// What a file calls this end: its column, its nodes, and their column of ids.
    name: [&'a str; 3],
}

impl Resolved<'_> {
    /// Whether some edge has the same row at this end as at the other.
    pub fn has_loops(&self, other: &Self, tier: &Tier) -> bool {
        let stored = || tier.file()?.read::<BooleanBuffer>(&self.loops_name(other)).map(|it| it.value(0));
        let any = || Box::new(stored().unwrap_or_else(|| self.find_loops(other)));
        *self.endpoints.has_loops.get(&other.endpoints.number).get_or_init(any)
    }

    fn find_loops(&self, other: &Self) -> bool {
        let pairs = self.rows.first.all().iter().zip(other.rows.first.all());
        pairs.fold(false, |any, (own, other)| any | (own == other && *own != NO_NODE))
    }

    /// Whether the id of each selected edge names exactly one node.
    pub fn is_final(&self, selected: &BooleanBuffer) -> bool {
        let all_resolve = || selected.set_indices().all(|edge| self.rows.first.at(edge) != NO_NODE);
        (self.endpoints.is_complete.load(Relaxed) || all_resolve()) && !self.rows.has_duplicates()
    }

    /// Writes this end, and whether it meets the other, unless the file has them.
    pub fn write(&self, writer: &mut IndexWriter<File>, other: &Self) -> Result<()> {
        let (ends, loops) = ([&["ends"], &self.name[..]].concat(), self.loops_name(other));
        if !writer.contains(&ends) {
            writer.add(&ends, self.rows.as_ref())?;
        }
        if !writer.contains(&loops) {
            writer.add(&loops, &BooleanBuffer::from_iter([self.find_loops(other)]))?;
        }
        Ok(())
    }

    fn loops_name<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        [&["loops"], &self.name[..], &other.name].concat()
    }

    /// What a file calls the adjacency of some types, which are in order, from this end to another.
    pub fn adjacency_name<'a>(
        &'a self,
        far: &'a Self,
        types: impl IntoIterator<Item = &'a str>,
    ) -> Vec<&'a str> {
        ["adjacency"].into_iter().chain(self.name).chain(far.name).chain(types).collect()
    }

    fn is_deleted(&self, edge: usize) -> bool {
        self.rows.of(edge).all(|row| self.nodes.deleted.contains(row as usize))
    }
}

impl Table {
    /// The nodes that a column of a tier of these edges names.
    pub(super) fn resolve<'a>(
        &'a self,
        tier: &Tier,
        column: usize,
        nodes: &'a Table,
        id_column: usize,
    ) -> Result<Resolved<'a>> {
        let endpoints = tier.endpoints_for(column, nodes, id_column)?;
        let name =
            [self.fields[column].name(), &nodes.name, nodes.fields[id_column].name()].map(String::as_str);
        let read = |file: &IndexFile| {
            file.read(&[&["ends"], &name[..]].concat())
                .inspect(|_| endpoints.is_complete.store(true, Relaxed))
        };
        if let Some(rows) = endpoints.rows.mapped(tier.file(), read).cloned() {
            return Ok(Resolved { endpoints, rows, nodes, name });
        }
        let rows = endpoints.rows.get_or_load(|| {
            if nodes.num_rows().max(self.num_rows()) >= NO_NODE as usize {
                return exec_err!("a hop cannot use a table of more than {NO_NODE} rows");
            }
            if std::ptr::eq(self, nodes) && column == id_column && !self.name.is_empty() {
                endpoints.is_complete.store(true, Relaxed);
                return Ok(self.own_rows(tier));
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
            Ok(NodeRows {
                first: first.into(),
                duplicates: repeats.into_group_map().into_iter().collect(),
                is_empty,
            })
        })?;
        Ok(Resolved { endpoints, rows, nodes, name })
    }

    /// The ids of a store never repeat, so each names its own row.
    fn own_rows(&self, tier: &Tier) -> NodeRows {
        let live = self.deleted.live(&tier.rows);
        let rows =
            tier.rows.clone().zip(&live).map(|(row, is_live)| if is_live { row as u32 } else { NO_NODE });
        NodeRows { first: rows.collect(), duplicates: AHashMap::new(), is_empty: live.count_set_bits() == 0 }
    }

    /// The selected edges of a tier, listed by their near end.
    pub(super) fn csr(
        &self,
        tier: &Tier,
        selection: &Selection,
        near: &Resolved,
        far: &Resolved,
    ) -> Result<Arc<Csr>> {
        let read = |file: &IndexFile| {
            file.read::<Csr>(&near.adjacency_name(far, self.stored_types(file, selection)?.1))
        };
        let key = (far.endpoints.number, selection.clone());
        let adjacency = near.endpoints.adjacency.get(&key);
        let Some(mapped) = adjacency.mapped(tier.file(), read) else {
            return adjacency.get_or_load(|| self.build_csr(tier, selection, near, far));
        };
        if self.adjacency_holds(tier, [near, far]) {
            return Ok(mapped.clone());
        }
        let patch = |file: &IndexFile| {
            let deleted = self.deleted.within(&tier.rows).flatten();
            let nodes = deleted.flat_map(|edge| near.rows.of(edge - tier.rows.start));
            Some(read(file)?.without(nodes, |edge| self.deleted.contains(edge as usize)))
        };
        match near.endpoints.patched.get(&key).mapped(tier.file(), patch) {
            Some(patched) => Ok(patched.clone()),
            None => adjacency.get_or_load(|| self.build_csr(tier, selection, near, far)),
        }
    }

    /// A stored adjacency lists the edges that were deleted since. That does no harm where a node at
    /// an end went with them, as no hop starts from a deleted node or arrives at one.
    fn adjacency_holds(&self, tier: &Tier, ends: [&Resolved; 2]) -> bool {
        let is_cut_off = |edge: usize| ends.iter().any(|end| end.is_deleted(edge - tier.rows.start));
        let holds = || Box::new(self.deleted.within(&tier.rows).flatten().all(is_cut_off));
        let numbers = ends.map(|end| end.endpoints.number);
        self.deleted.count() == 0 || *self.adjacency_holds.get(&numbers).get_or_init(holds)
    }

    pub(super) fn build_csr(
        &self,
        tier: &Tier,
        selection: &Selection,
        near: &Resolved,
        far: &Resolved,
    ) -> Result<Csr> {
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
    }
}

impl Tier {
    fn endpoints_for(&self, column: usize, nodes: &Table, id_column: usize) -> Result<Arc<Endpoints>> {
        let lineage = Arc::downgrade(&nodes.lineages[id_column]);
        let alike = |it: &Endpoints| it.column == column && it.nodes.ptr_eq(&lineage);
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
            patched: Memo::default(),
            has_loops: Memo::default(),
        });
        all.push(new.clone());
        Ok(new)
    }
}
