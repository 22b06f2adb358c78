//! Counting the matches of a tree-shaped pattern, without listing them.
//!
//! A node's weight is zero if it fails its conditions. Otherwise it is the product, over the node's
//! branches, of the sum of its neighbours' weights. Each is computed once in a run and only if it
//! is reached, so the work is bounded by the edges, however many paths there are.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};

use ahash::AHashMap;
use arrow::array::{ArrayRef, AsArray, UInt32Array, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;
use itertools::Itertools;
use once_cell::race::OnceBox;

use super::filter::true_rows;
use super::{BATCH_ROWS, Compiler, Hop, Operator};
use crate::expressions::{batch_of, compile};
use crate::guard::Guard;
use crate::storage::{ElementSet, Walker, row_of, table_of};

const PAGE_ROWS: usize = 1024;
const UNKNOWN: i64 = -1;
/// Fewer nodes than this are summed sooner than the other side is looked at.
const FEWEST_REVERSED_NODES: usize = 1024;

type Page = OnceBox<[AtomicI64; PAGE_ROWS]>;

/// The weights found so far, by table and row. A query that reaches few nodes allocates few pages.
pub(super) struct Known(Vec<Vec<Page>>);

#[inline]
fn read(pages: &[Page], row: usize) -> i64 {
    pages[row / PAGE_ROWS].get().map_or(UNKNOWN, |page| page[row % PAGE_ROWS].load(Relaxed))
}

impl Known {
    fn new(nodes: &ElementSet) -> Self {
        let mut tables = vec![];
        for table in nodes.parts.iter().map(|rows| &rows.table) {
            tables.resize_with(tables.len().max(table.number + 1), Vec::new);
            tables[table.number].resize_with(table.data.num_rows().div_ceil(PAGE_ROWS), Page::new);
        }
        Self(tables)
    }

    /// A node of any other table weighs nothing.
    #[inline]
    pub fn get(&self, node: u64) -> i64 {
        self.0
            .get(table_of(node))
            .filter(|pages| !pages.is_empty())
            .map_or(0, |pages| read(pages, row_of(node)))
    }

    fn set(&self, node: u64, weight: i64) {
        let page = &self.0[table_of(node)][row_of(node) / PAGE_ROWS];
        let page = page.get_or_init(|| Box::new([const { AtomicI64::new(UNKNOWN) }; PAGE_ROWS]));
        page[row_of(node) % PAGE_ROWS].store(weight, Relaxed);
    }
}

/// What a run has found of counting a branch from its far side.
#[derive(Default)]
struct Reversal {
    asked: AtomicUsize,
    /// `None` if more than a few far nodes pass their conditions.
    chosen: OnceBox<Option<Chosen>>,
    sums: OnceBox<AHashMap<u64, i64>>,
}

struct Chosen {
    nodes: Vec<u64>,
    walker: Walker,
    links: usize,
}

/// Conditions on a few columns of nodes and edges.
#[derive(Debug)]
pub struct Conditions {
    schema: SchemaRef,
    written: Vec<Expr>,
    compiled: Vec<Arc<dyn PhysicalExpr>>,
}

impl Conditions {
    pub fn new(columns: &[&str], written: Vec<Expr>, compiler: &dyn Compiler) -> Result<Self> {
        let fields = columns.iter().map(|name| Field::new(*name, DataType::UInt64, true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let compiled = written
            .iter()
            .map(|it| compile(&compiler.optimize(it.clone(), &schema)?, &schema))
            .try_collect()?;
        Ok(Self { schema, written, compiled })
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    /// The rows that pass. Each condition sees only those that passed the one before.
    fn passing(&self, columns: &[ArrayRef], guard: &Guard) -> Result<UInt32Array> {
        let mut rows = UInt32Array::from_iter_values(0..columns[0].len() as u32);
        for condition in &self.compiled {
            let values: Vec<_> = columns.iter().map(|column| take(column, &rows, None)).try_collect()?;
            let batch = batch_of(&self.schema, values.into_iter().map(Into::into), rows.len(), guard)?;
            let passed = true_rows(&condition.evaluate(&batch)?, rows.len())?;
            rows = UInt32Array::from_iter_values(passed.into_iter().map(|at| rows.value(at as usize)));
        }
        Ok(rows)
    }
}

/// The weight of each node of a set.
#[derive(Debug)]
pub struct Weights {
    pub nodes: ElementSet,
    /// On the node alone.
    pub conditions: Conditions,
    pub branches: Vec<Branch>,
}

/// One edge of the tree, and all that hangs from it.
#[derive(Debug)]
pub struct Branch {
    pub hop: Hop,
    /// On the neighbour, the edge and the node, in that order.
    pub conditions: Conditions,
    pub far: Weights,
}

impl Weights {
    pub(super) fn is_always_one(&self) -> bool {
        self.conditions.is_empty() && self.branches.is_empty()
    }

    fn known(&self, guard: &Guard) -> Arc<OnceBox<Known>> {
        guard.local(std::ptr::from_ref(self).addr())
    }

    /// The weight of each node, computing only those that this run has not yet.
    pub(super) fn of(&self, nodes: &[u64], guard: &Arc<Guard>) -> Result<Vec<i64>> {
        if self.is_always_one() {
            return Ok(vec![1; nodes.len()]);
        }
        let known = self.known(guard);
        let known = known.get_or_init(|| Box::new(Known::new(&self.nodes)));
        let mut weights = nodes.iter().map(|&node| known.get(node)).collect_vec();
        let unknown = nodes.iter().zip(&weights).filter(|it| *it.1 == UNKNOWN).map(|it| *it.0).collect_vec();
        if !unknown.is_empty() {
            self.learn(unknown, known, guard)?;
            weights.iter_mut().zip(nodes).for_each(|(weight, &node)| *weight = known.get(node));
        }
        Ok(weights)
    }

    fn learn(&self, mut nodes: Vec<u64>, known: &Known, guard: &Arc<Guard>) -> Result<()> {
        nodes.sort_unstable();
        nodes.dedup();
        for nodes in nodes.chunks(BATCH_ROWS) {
            nodes.iter().zip(self.compute(nodes, guard)?).for_each(|(&node, weight)| known.set(node, weight));
        }
        Ok(())
    }

    /// The weight of each node, which is `i64::MAX` if it is that or more.
    pub(super) fn compute(&self, nodes: &[u64], guard: &Arc<Guard>) -> Result<Vec<i64>> {
        guard.check()?;
        if let (true, [only]) = (self.conditions.is_empty(), &self.branches[..]) {
            return only.sums(nodes, guard);
        }
        let mut weights = vec![0i64; nodes.len()];
        let passing = self.conditions.passing(&[Arc::new(UInt64Array::from(nodes.to_vec()))], guard)?;
        passing.values().iter().for_each(|&row| weights[row as usize] = 1);
        for branch in &self.branches {
            let open = weights.iter().positions(|&weight| weight > 0).collect_vec();
            let sums = branch.sums(&open.iter().map(|&row| nodes[row]).collect_vec(), guard)?;
            open.into_iter().zip(sums).for_each(|(row, sum)| weights[row] = weights[row].saturating_mul(sum));
        }
        Ok(weights)
    }
}

impl Branch {
    /// For each node, the sum of its neighbours' weights.
    fn sums(&self, nodes: &[u64], guard: &Arc<Guard>) -> Result<Vec<i64>> {
        if !self.conditions.is_empty() {
            return self.sums_by_edge(nodes, guard);
        }
        let (walker, mut meter) = (self.hop.adjacency.load()?, guard.meter());
        let mut sums = Vec::with_capacity(nodes.len());
        if self.far.is_always_one() {
            for &node in nodes {
                let mut degree = 0;
                for lane in walker.lanes(node) {
                    let list = lane.neighbours(node);
                    degree += match lane.is_plain() {
                        true => list.len(),
                        false => {
                            meter.spend(list.len(), 0)?;
                            list.iter().filter(|&&row| lane.admits(node, row)).count()
                        }
                    };
                }
                sums.push(degree as i64);
            }
            return Ok(sums);
        }
        let reversal = guard.local::<Reversal>(std::ptr::from_ref(self).addr());
        if let Some(sums) = self.sums_from_far(&reversal, nodes.len(), guard)? {
            return Ok(nodes.iter().map(|node| sums.get(node).copied().unwrap_or(0)).collect());
        }
        let known = self.far.known(guard);
        let known = known.get_or_init(|| Box::new(Known::new(&self.far.nodes)));
        // A stretch of nodes that meets neighbours of unknown weight is summed again once they are known.
        while sums.len() < nodes.len() {
            let (first, mut unknown, mut links) = (sums.len(), vec![], 0);
            while let Some(&node) = nodes.get(sums.len()).filter(|_| links < BATCH_ROWS) {
                let mut sum = 0i64;
                for lane in walker.lanes(node) {
                    let (pages, is_plain) = (&known.0[lane.far_table()][..], lane.is_plain());
                    let list = lane.neighbours(node);
                    links += list.len();
                    for &row in list.iter().filter(|&&row| is_plain || lane.admits(node, row)) {
                        match read(pages, row as usize) {
                            UNKNOWN => unknown.push(lane.node(row)),
                            weight => sum = sum.saturating_add(weight),
                        }
                    }
                }
                sums.push(sum);
            }
            meter.spend(links, 0)?;
            if !unknown.is_empty() {
                self.far.learn(unknown, known, guard)?;
                sums.truncate(first);
            }
        }
        Ok(sums)
    }

    /// Every sum that is not zero, found from the other side once that is less work than the nodes
    /// `asked` for so far. So a few chosen neighbours cost their own edges, and not those of every node.
    fn sums_from_far<'r>(
        &self,
        reversal: &'r Reversal,
        asked: usize,
        guard: &Arc<Guard>,
    ) -> Result<Option<&'r AHashMap<u64, i64>>> {
        let asked = asked + reversal.asked.fetch_add(asked, Relaxed);
        if asked < FEWEST_REVERSED_NODES || !self.far.branches.is_empty() || self.far.nodes.count()? > asked {
            return Ok(None);
        }
        let choose = || -> Result<_> {
            let mut chosen = vec![];
            for part in &self.far.nodes.parts {
                let nodes = part.elements()?;
                // A condition may fail on a node that the pattern never reaches.
                let Ok(weights) = self.far.of(nodes.values(), guard) else {
                    return guard.check().map(|()| Box::new(None));
                };
                chosen.extend(nodes.values().iter().zip(weights).filter(|it| it.1 > 0).map(|it| *it.0));
            }
            if chosen.len() > self.far.nodes.count()?.div_ceil(8) {
                return Ok(Box::new(None));
            }
            let walker = self.hop.adjacency.reversed().load()?;
            let links = chosen
                .iter()
                .flat_map(|&node| walker.lanes(node).map(move |lane| lane.neighbours(node).len()))
                .sum();
            Ok(Box::new(Some(Chosen { nodes: chosen, walker, links })))
        };
        let Some(chosen) = reversal.chosen.get_or_try_init(choose)?.as_ref().filter(|it| it.links <= asked)
        else {
            return Ok(None);
        };
        let add_up = || -> Result<_> {
            guard.admit(32 * chosen.links)?;
            let mut sums = AHashMap::with_capacity(chosen.links);
            for &node in &chosen.nodes {
                chosen.walker.for_each_neighbour(node, |_, near| *sums.entry(near).or_insert(0) += 1);
            }
            Ok(Box::new(sums))
        };
        reversal.sums.get_or_try_init(add_up).map(Some)
    }

    fn sums_by_edge(&self, nodes: &[u64], guard: &Arc<Guard>) -> Result<Vec<i64>> {
        let mut sums = vec![0i64; nodes.len()];
        let near: ArrayRef = Arc::new(UInt64Array::from(nodes.to_vec()));
        for links in self.hop.expand(&[near.clone().into()], nodes.len(), guard)? {
            guard.check()?;
            let mut links = links?;
            links.columns.push(take(&near, &links.parents, None)?);
            let passing = self.conditions.passing(&links.columns, guard)?;
            let neighbours = take(&links.columns[0], &passing, None)?;
            let weights = self.far.of(neighbours.as_primitive::<UInt64Type>().values(), guard)?;
            for (&link, weight) in passing.values().iter().zip(weights) {
                let sum = &mut sums[links.parents.value(link as usize) as usize];
                *sum = sum.saturating_add(weight);
            }
        }
        Ok(sums)
    }
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() { Ok(()) } else { write!(f, " WHERE {}", self.written.iter().format(" AND ")) }
    }
}

impl fmt::Display for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}{})", self.nodes.name, self.conditions)?;
        let branches = self.branches.iter().format_with(", ", |branch, f| {
            f(&format_args!("{}{}{}", branch.hop.adjacency.name, branch.conditions, branch.far))
        });
        if self.branches.len() > 1 { write!(f, "{{{branches}}}") } else { write!(f, "{branches}") }
    }
}
