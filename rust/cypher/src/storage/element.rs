//! Nodes and edges as plans carry them: one `u64`, holding a table's number and a row of it.

use std::sync::Arc;

use super::Table;

const ROW_BITS: u32 = 40;

/// The element at a row of a table.
#[inline]
pub fn element(table: usize, row: usize) -> u64 {
    (table as u64) << ROW_BITS | row as u64
}

/// The number of an element's table.
#[inline]
pub fn table_of(element: u64) -> usize {
    (element >> ROW_BITS) as usize
}

/// An element's row.
#[inline]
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
