//! Writing the index files of some of a table's rows.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use arrow::array::BooleanBufferBuilder;
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use itertools::Itertools;
use mmkg_index::{IndexWriter, Key, KeyIndex, StoredKeys};
use mmkg_kernels::past_damage;

use super::stored::file_name;
use super::{Only, Table, Tier};
use crate::error::contained;

/// An adjacency has an offset for every node between its first and its last. One that would have
/// more than this many for each row of the tier is left to be built in memory.
const MOST_NODES_PER_ROW: usize = 64;

type Writer = IndexWriter<File>;

/// What the file of a tier indexes. It has the times too, if the table does.
#[derive(Debug, Default)]
pub struct TierContents<'a> {
    /// Columns of text to find rows by.
    pub keys: Vec<String>,
    /// The column of text that says what type each row is.
    pub type_column: Option<String>,
    /// The ways in which the rows are edges.
    pub hops: Vec<StoredHop<'a>>,
    /// The node that each row belongs to, given as an end of a hop is.
    pub owner: Option<(String, &'a Table, String)>,
}

/// Edges that have their ends in the same tables.
#[derive(Debug)]
pub struct StoredHop<'a> {
    /// Their types, which are followed together and each alone. With none, every row is an edge.
    pub types: Vec<String>,
    /// The source and the target: its column, its nodes, and their column of ids.
    pub ends: [(String, &'a Table, String); 2],
}

impl Table {
    /// Writes a [`super::FileKind::Tier`] file.
    pub fn write_tier(&self, path: &Path, rows: Range<usize>, contents: &TierContents) -> crate::Result<()> {
        write(path, |writer| {
            let tier = Tier::new(rows.clone(), &self.fields);
            for name in &contents.keys {
                let index = self.key_index(&tier, self.named(name)?)?;
                writer.add(&["keys", name], &StoredKeys::new(&index)?)?;
            }
            if self.column("start_time").is_some() {
                self.write_times(writer, &tier)?;
            }
            if let Some((own, nodes, ids)) = &contents.owner {
                let owners = self.resolve(&tier, self.named(own)?, nodes, nodes.named(ids)?)?;
                if owners.is_final(&self.deleted.live(&rows)) {
                    owners.write(writer, &owners)?;
                }
            }
            let Some(type_column) = &contents.type_column else { return Ok(()) };
            let types = self.write_types(writer, &tier, type_column)?;
            self.write_edges(writer, &tier, contents, (self.named(type_column)?, types))
        })
    }

    /// Writes a [`super::FileKind::Codes`] file.
    pub fn write_codes(&self, path: &Path, rows: Range<usize>, column: &str) -> crate::Result<()> {
        write(path, |writer| Ok(writer.add(&[column], &self.quantize(self.named(column)?, &rows)?)?))
    }

    /// Writes a [`super::FileKind::Payloads`] file, for columns of payloads or vectors.
    pub fn write_payloads(&self, path: &Path, rows: Range<usize>, columns: &[String]) -> crate::Result<()> {
        write(path, |writer| {
            for column in columns {
                let Some(mut locations) = self.source.locate(self.named(column)?, rows.clone())? else {
                    continue;
                };
                for path in &mut locations.paths {
                    *path = path.strip_prefix(&self.folder).unwrap_or(path).into();
                }
                writer.add(&[column], &locations)?;
            }
            Ok(())
        })
    }

    /// Writes a mask for each type, and gives the types. It writes none if a row has no type.
    fn write_types(&self, writer: &mut Writer, tier: &Tier, column: &str) -> Result<Vec<String>> {
        let (index, mut types) = (self.key_index(tier, self.named(column)?)?, vec![]);
        if index.groups().rows(KeyIndex::NULLS).len() > self.deleted.count_in(&tier.rows) {
            return Ok(types);
        }
        for rows in (KeyIndex::NULLS + 1..index.groups().count() as u32).map(|it| index.groups().rows(it)) {
            let Some(Key::Text(name)) = index.keys().get(rows[0] as usize) else { return Ok(types) };
            let mut mask = BooleanBufferBuilder::new(tier.rows.len());
            mask.advance(tier.rows.len());
            rows.iter().for_each(|&row| mask.set_bit(row as usize, true));
            writer.add(&["type", column, name], &mask.finish())?;
            types.push(name.into());
        }
        Ok(types)
    }

    fn write_edges(
        &self,
        writer: &mut Writer,
        tier: &Tier,
        contents: &TierContents,
        (column, types): (usize, Vec<String>),
    ) -> Result<()> {
        let selection = |values: &[String]| vec![vec![Only { column, values: values.to_vec() }]];
        let mut hops = vec![];
        for hop in &contents.hops {
            let is_followed = |name: &&String| hop.types.is_empty() || hop.types.contains(name);
            let present = types.iter().filter(is_followed).cloned().sorted().collect_vec();
            if present.is_empty() {
                continue;
            }
            let resolve = |side: usize| {
                let (own, nodes, ids) = &hop.ends[side];
                self.resolve(tier, self.named(own)?, nodes, nodes.named(ids)?)
            };
            let (ends, selected) = ([resolve(0)?, resolve(1)?], self.tier_mask(tier, &selection(&present))?);
            // An id that names no node, or several, may come to name another.
            if !ends.iter().all(|end| end.is_final(&selected)) {
                return Ok(());
            }
            let alone = present.iter().filter(|_| !hop.types.is_empty()).map(|it| vec![it.clone()]);
            hops.push((ends, alone.chain([present.clone()]).collect_vec()));
        }
        for ([source, target], groups) in &hops {
            for (near, far) in [(source, target), (target, source)] {
                near.write(writer, far)?;
                if near.rows.spread() > MOST_NODES_PER_ROW * tier.rows.len() {
                    continue;
                }
                for values in groups {
                    let name = near.adjacency_name(far, values.iter().map(String::as_str));
                    if !writer.contains(&name) {
                        writer.add(&name, &self.build_csr(tier, &selection(values), near, far)?)?;
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn named(&self, name: &str) -> Result<usize> {
        self.fields.find(name).map(|found| found.0).ok_or_else(|| exec_datafusion_err!("no column `{name}`"))
    }
}

pub(super) fn write(path: &Path, add: impl Fn(&mut Writer) -> Result<()>) -> crate::Result<()> {
    let attempt = || -> Result<()> {
        let mut writer = IndexWriter::new(File::create(path)?, &file_name(path));
        add(&mut writer)?;
        Ok(writer.finish()?)
    };
    contained("", || Ok(past_damage(attempt)?))
}
