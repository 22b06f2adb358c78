//! Nodes and edges as plans carry them: one `u64`, holding a table's number and a row of it.

use std::sync::Arc;

use arrow::array::UInt64Array;
use arrow::buffer::BooleanBuffer;
use datafusion::error::Result;

use crate::table::{Key, Resident, Table};

const ROW_BITS: u32 = 40;

/// The element at a row of a table.
pub fn element(table: usize, row: usize) -> u64 {
    (table as u64) << ROW_BITS | row as u64
}

/// The number of an element's table.
pub fn table_of(element: u64) -> usize {
    (element >> ROW_BITS) as usize
}

/// An element's row.
pub fn row_of(element: u64) -> usize {
    (element & ((1 << ROW_BITS) - 1)) as usize
}

/// A table with its place in a graph.
#[derive(Debug)]
pub struct GraphTable {
    pub number: usize,
    pub name: String,
    pub data: Arc<Table>,
    /// The column that edges name, if the rows are nodes.
    pub id_column: Option<usize>,
    /// The columns that hold the ids of its rows, or of their ends.
    pub key_columns: Vec<usize>,
}

impl GraphTable {
    /// Whether a column holds media bytes: it is binary, and no id.
    pub fn is_payload(&self, column: usize) -> bool {
        self.data.is_binary(column) && !self.key_columns.contains(&column)
    }
}

/// Keeps the rows whose text column holds one of some values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Only {
    pub column: usize,
    pub values: Vec<String>,
}

/// The rows of one table that a label or an edge type covers.
#[derive(Debug)]
pub struct Rows {
    pub table: Arc<GraphTable>,
    any_of: Option<Vec<Only>>,
    mask: Resident<BooleanBuffer>,
    elements: Resident<UInt64Array>,
}

impl Rows {
    /// The rows that pass any of the conditions, or every row for `None`.
    pub fn new(table: Arc<GraphTable>, any_of: Option<Vec<Only>>) -> Self {
        Self { table, any_of, mask: Resident::default(), elements: Resident::default() }
    }

    /// Loads what is needed to test elements one at a time.
    pub fn membership(&self) -> Result<Membership> {
        let load = |any_of: &Vec<Only>| self.mask.get_or_load(|| self.load_mask(any_of));
        Ok(Membership { table: self.table.number, mask: self.any_of.as_ref().map(load).transpose()? })
    }

    /// Every element, in row order.
    pub fn elements(&self) -> Result<Arc<UInt64Array>> {
        self.elements.get_or_load(|| {
            let at = |row| element(self.table.number, row);
            Ok(match self.membership()?.mask {
                Some(mask) => UInt64Array::from_iter_values(mask.set_indices().map(at)),
                None => UInt64Array::from_iter_values((0..self.table.data.num_rows()).map(at)),
            })
        })
    }

    fn load_mask(&self, any_of: &[Only]) -> Result<BooleanBuffer> {
        let data = &self.table.data;
        let mut mask = vec![false; data.num_rows()];
        for only in any_of {
            let index = data.key_lookup(only.column)?;
            for value in &only.values {
                index.for_each_row(Key::Text(value), |row| mask[row] = true);
            }
        }
        Ok(mask.into())
    }
}

/// A loaded test for [`Rows`].
#[derive(Debug)]
pub struct Membership {
    table: usize,
    mask: Option<Arc<BooleanBuffer>>,
}

impl Membership {
    pub fn contains(&self, element: u64) -> bool {
        table_of(element) == self.table && self.mask.as_ref().is_none_or(|mask| mask.value(row_of(element)))
    }
}

/// Nodes or edges from any number of tables, each table at most once.
#[derive(Clone, Debug, Default)]
pub struct ElementSet {
    /// How a plan shows the set.
    pub name: String,
    pub parts: Vec<Arc<Rows>>,
}

impl ElementSet {
    /// Loads a test for the whole set.
    pub fn tester(&self) -> Result<impl Fn(u64) -> bool + Send + use<>> {
        let parts = self.parts.iter().map(|rows| rows.membership()).collect::<Result<Vec<_>>>()?;
        Ok(move |element| parts.iter().any(|part| part.contains(element)))
    }

    /// The numbers of the tables that it draws on.
    pub fn tables(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|rows| rows.table.number)
    }

    /// The part of it that lies in some tables.
    pub fn within(&self, keep: impl Fn(usize) -> bool) -> Self {
        let parts = self.parts.iter().filter(|rows| keep(rows.table.number));
        Self { name: self.name.clone(), parts: parts.cloned().collect() }
    }
}
