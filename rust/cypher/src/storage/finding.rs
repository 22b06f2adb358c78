//! Finding rows by key outside a query, as a store does to check and edit them.

use arrow::array::Array;
use datafusion::error::Result;
use itertools::Itertools;
use mmkg_index::{Csr, IndexFile, Key, Keys};
use mmkg_kernels::past_damage;

use super::endpoints::NodeRows;
use super::keys::STORED_ID;
use super::{Table, Tier};
use crate::error::contained;

impl Table {
    /// The source's offsets of the rows whose `column` holds one of `keys`, ascending.
    ///
    /// For an end of edges, `nodes` are all the tables whose ids it may hold. Files do not hold the ids
    /// of ends, so their edges are found through those nodes.
    pub fn find(&self, column: &str, keys: &dyn Array, nodes: &[&Table]) -> crate::Result<Vec<usize>> {
        let attempt = || -> Result<Vec<usize>> {
            let keys = Keys::new(keys)?;
            let keys = (0..keys.count()).filter_map(|at| keys.get(at)).collect_vec();
            let (column, mut rows, mut named) = (self.named(column)?, vec![], None);
            for tier in &self.tiers {
                let ends = tier.file().filter(|file| !nodes.is_empty() && self.has_ends(file, column));
                if let Some(file) = ends.filter(|_| self.stored_keys(tier, column).is_none()) {
                    if named.is_none() {
                        named =
                            Some(nodes.iter().map(|it| it.rows_with_ids(&keys)).collect::<Result<Vec<_>>>()?);
                    }
                    let of_table = |(nodes, rows): (&&Table, &Vec<u32>)| {
                        edges_at(file, tier, [self.fields[column].name(), &nodes.name, STORED_ID], rows)
                    };
                    let edges = nodes.iter().zip(named.iter().flatten()).map(of_table);
                    if let Some(edges) = edges.collect::<Option<Vec<_>>>() {
                        rows.extend(edges.concat());
                        continue;
                    }
                }
                let index = self.key_index(tier, column)?;
                rows.extend(
                    keys.iter().flat_map(|&key| index.rows(key)).map(|&at| tier.rows.start + at as usize),
                );
            }
            let left = rows.into_iter().filter(|&row| !self.deleted.contains(row));
            Ok(left.map(|row| self.deleted.offset(row)).sorted_unstable().dedup().collect())
        };
        contained("", || Ok(past_damage(attempt)?))
    }

    /// A file that has any ends of a column has those of all its edges.
    fn has_ends(&self, file: &IndexFile, column: usize) -> bool {
        file.names().any(|name| starts_with(name, &["ends", self.fields[column].name()]))
    }

    /// Ascending.
    fn rows_with_ids(&self, ids: &[Key]) -> Result<Vec<u32>> {
        let lookup = self.key_lookup(self.named(STORED_ID)?)?;
        Ok(ids
            .iter()
            .filter_map(|&id| lookup.first_row(id))
            .map(|row| row as u32)
            .sorted_unstable()
            .collect())
    }
}

/// The edges of a tier that have one of some nodes at an `end`. `None` if its file proves to be damaged.
fn edges_at(file: &IndexFile, tier: &Tier, end: [&str; 3], nodes: &[u32]) -> Option<Vec<usize>> {
    let parts = |kind| {
        let prefix = [&[kind], &end[..]].concat();
        let names = file.names().filter(move |name| !nodes.is_empty() && starts_with(name, &prefix));
        names.map(|name| name.iter().map(String::as_str).collect_vec()).collect_vec()
    };
    let (adjacencies, mut edges) = (parts("adjacency"), vec![]);
    for name in &adjacencies {
        let csr: Csr = file.read(name)?;
        edges
            .extend(nodes.iter().flat_map(|&node| csr.edges(csr.span(node as usize))).map(|&it| it as usize));
    }
    // A tier has no adjacency only if it is short beside the range of its nodes.
    for name in parts("ends").iter().filter(|_| adjacencies.is_empty()) {
        let ends: NodeRows = file.read(name)?;
        let is_wanted = |node: u32| nodes.binary_search(&node).is_ok();
        edges.extend(tier.rows.clone().filter(|edge| ends.of(edge - tier.rows.start).any(is_wanted)));
    }
    Some(edges)
}

fn starts_with(name: &[String], prefix: &[&str]) -> bool {
    name.get(..prefix.len()).is_some_and(|start| start == prefix)
}
