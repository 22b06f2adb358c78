//! The texts of a graph's nodes, each with its sentence vector.

use std::sync::Arc;

use ahash::AHashMap;
use arrow::array::{Array, UInt64Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use datafusion::error::Result;

use super::Search;
use crate::catalog::Catalog;
use crate::expressions::Property;
use crate::fork_safe::ForkSafeMutex;
use crate::run::Content;
use crate::storage::{Membership, Sentences, row_of, table_of};

/// A [`Search`], with what has been loaded for it.
pub(crate) struct Searcher {
    pub search: Search,
    sentences: ForkSafeMutex<AHashMap<usize, Arc<Sentences>>>,
}

impl Searcher {
    pub fn new(search: Search) -> Self {
        Self { search, sentences: ForkSafeMutex::default() }
    }

    /// The texts that a property reads. It reads each table's own column of text.
    pub fn texts(&self, catalog: &Catalog, property: Property) -> Result<Texts> {
        let mut by_table = vec![None; catalog.tables.len()];
        for (table, column) in &property.columns {
            by_table[table.number] = Some(self.sentences(catalog, table.number, *column)?);
        }
        let columns = by_table.iter().flatten().flat_map(|it| it.columns.clone()).collect();
        let arrow = DataType::new_fixed_size_list(DataType::Float32, self.search.dimension as i32, true);
        Ok(Texts { property, vectors: Property::new("sentence", columns, arrow), by_table })
    }

    fn sentences(&self, catalog: &Catalog, table: usize, column: usize) -> Result<Arc<Sentences>> {
        if let Some(loaded) = self.sentences.lock().get(&table) {
            return Ok(loaded.clone());
        }
        let (nodes, model) = (&catalog.tables[table], self.search.passage_model.clone());
        let stored = self.search.stored.as_ref().filter(|(name, _)| *name == nodes.name);
        let loaded = Sentences::new(
            (nodes, column),
            stored.map(|(_, vectors)| vectors),
            (Arc::new(move |texts| model.embed(Content::Texts(texts))), self.search.dimension),
            catalog.tables.len() + 2 * table,
        )?;
        Ok(self.sentences.lock().entry(table).or_insert(Arc::new(loaded)).clone())
    }
}

/// The texts of some tables.
#[derive(Clone)]
pub(crate) struct Texts {
    pub property: Property,
    /// Reads the vector of what [`Self::holder`] gives.
    pub vectors: Property,
    by_table: Vec<Option<Arc<Sentences>>>,
}

impl Texts {
    pub fn exist(&self) -> bool {
        self.by_table.iter().flatten().any(|it| it.with_text.set_indices().next().is_some())
    }

    /// The nodes that have text, by table.
    pub fn owners(&self) -> impl Iterator<Item = Membership> {
        let tables = self.by_table.iter().enumerate();
        tables
            .filter_map(|(table, it)| Some(Membership { table, mask: Some(it.as_ref()?.with_text.clone()) }))
    }

    /// The element that holds a node's vector, if the node has text.
    #[inline]
    pub fn holder(&self, node: u64) -> Option<u64> {
        self.by_table[table_of(node)].as_ref()?.of(row_of(node))
    }

    pub fn holders(&self, nodes: &UInt64Array) -> UInt64Array {
        let mut holders = vec![0; nodes.len()];
        let found = BooleanBuffer::collect_bool(nodes.len(), |at| {
            let holder = nodes.is_valid(at).then(|| self.holder(nodes.value(at))).flatten();
            holders[at] = holder.unwrap_or_default();
            holder.is_some()
        });
        UInt64Array::new(holders.into(), Some(NullBuffer::new(found)))
    }
}
