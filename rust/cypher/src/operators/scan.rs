//! Two ways to bind a node: every member of a set, or those with a key.

use std::fmt;
use std::sync::Arc;

use ahash::AHashSet;
use arrow::array::{Array, AsArray, UInt32Array};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarUDFImpl};
use itertools::Itertools;

use super::{BATCH_ROWS, Expansion, Expansions, Operator, row_by_row};
use crate::expressions::Property;
use crate::guard::Guard;
use crate::storage::{ElementSet, element};
use mmkg_index::Keys;

/// Pairs each input row with every element of a set.
#[derive(Debug)]
pub struct Scan {
    pub set: ElementSet,
    pub batch_rows: usize,
}

impl Scan {
    pub fn new(set: ElementSet) -> Self {
        Self { set, batch_rows: BATCH_ROWS }
    }

    /// The same in as few batches as can be.
    pub fn whole(&self) -> Self {
        Self { set: self.set.clone(), batch_rows: 64 * BATCH_ROWS }
    }
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scan: {}", self.set.name)
    }
}

impl Operator for Scan {
    fn batch_rows(&self) -> usize {
        self.batch_rows
    }

    fn expand(&self, _: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let parts: Vec<_> = self.set.parts.iter().map(|part| part.elements()).try_collect()?;
        if rows > 1 && self.set.count()? < BATCH_ROWS / 8 {
            return row_by_row(rows, move |_, [out]| {
                parts.iter().for_each(|part| out.extend(part.values()));
                1
            });
        }
        let chunks = parts.iter().flat_map(|part| {
            let starts = (0..part.len()).step_by(self.batch_rows);
            starts.map(move |start| part.slice(start, self.batch_rows.min(part.len() - start)))
        });
        let pairs = (0..rows as u32).cartesian_product(chunks.collect_vec());
        Ok(Box::new(pairs.map(|(row, chunk)| {
            Ok(Expansion {
                parents: UInt32Array::from(vec![row; chunk.len()]),
                columns: vec![Arc::new(chunk)],
            })
        })))
    }
}

/// Finds the elements of a set whose property equals the argument, or any item of it.
#[derive(Debug)]
pub struct Lookup {
    pub set: ElementSet,
    pub property: Property,
}

impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "IndexLookup: {} by {}", self.set.name, self.property.name())
    }
}

impl Operator for Lookup {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        if self.set.count()? == 0 {
            return Ok(Box::new(std::iter::empty()));
        }
        let in_set = self.set.tester()?;
        let mut indexes = vec![];
        for (table, column) in &self.property.columns {
            indexes.push((table.number, table.data.key_lookup(*column)?));
        }
        let wanted = arguments[0].to_array(1)?;
        let lists = wanted.as_list_opt::<i32>().cloned();
        let keys = Keys::new(lists.as_ref().map_or(&wanted, |lists| lists.values()))?;
        let shared = wanted.len() != rows;
        row_by_row(rows, move |row, [out]| {
            let row = if shared { 0 } else { row };
            let places = match &lists {
                Some(lists) if lists.is_null(row) => return 1,
                Some(lists) => lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize,
                None => row..row + 1,
            };
            let (mut found, sought, mut seen) = (vec![], places.len(), AHashSet::new());
            let is_new = |key: &_| sought == 1 || seen.insert(*key);
            for key in places.filter_map(|at| keys.get(at)).filter(is_new) {
                for (table, index) in &indexes {
                    index.rows(key).for_each(|row| found.push(element(*table, row)));
                }
            }
            let work = sought + found.len();
            found.retain(|&element| in_set(element));
            // As a scan would give them. This sort merges the keys' runs.
            found.sort();
            out.extend(found);
            work
        })
    }
}
