//! Three ways to bind a node: every member of a set, those with a key, or one already in hand.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray, UInt32Array, UInt64Array};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarUDFImpl};
use itertools::Itertools;

use super::{BATCH_ROWS, Expansion, Expansions, Operator, elements, row_by_row};
use crate::Guard;
use crate::element::{ElementSet, element};
use crate::functions::Property;
use crate::table::Keys;

/// Pairs each input row with every element of a set.
#[derive(Debug)]
pub struct Scan(pub ElementSet);

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scan: {}", self.0.name)
    }
}

impl Operator for Scan {
    fn expand(&self, _: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let parts: Vec<_> = self.0.parts.iter().map(|part| part.elements()).try_collect()?;
        if rows > 1 && parts.iter().map(|part| part.len()).sum::<usize>() < BATCH_ROWS / 8 {
            return row_by_row(rows, move |_, [out]| {
                parts.iter().for_each(|part| out.extend(part.values()));
                1
            });
        }
        Ok(every_pair(rows, &parts, self.batch_rows()))
    }
}

fn every_pair(rows: usize, parts: &[Arc<UInt64Array>], batch_rows: usize) -> Expansions {
    let chunks = parts.iter().flat_map(|part| {
        (0..part.len())
            .step_by(batch_rows)
            .map(move |start| part.slice(start, batch_rows.min(part.len() - start)))
    });
    let pairs = (0..rows as u32).cartesian_product(chunks.collect::<Vec<_>>());
    Box::new(pairs.map(|(row, chunk)| {
        Ok(Expansion { parents: UInt32Array::from(vec![row; chunk.len()]), columns: vec![Arc::new(chunk)] })
    }))
}

/// A scan that starts a plan, in as few batches as can be. A top-k that sees every row at once
/// finds its best runs first, and so skips the most.
#[derive(Debug)]
pub(crate) struct WholeScan(pub ElementSet);

impl fmt::Display for WholeScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Scan: {}", self.0.name)
    }
}

impl Operator for WholeScan {
    fn batch_rows(&self) -> usize {
        64 * BATCH_ROWS
    }

    fn expand(&self, _: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let parts: Vec<_> = self.0.parts.iter().map(|part| part.elements()).try_collect()?;
        Ok(every_pair(rows, &parts, self.batch_rows()))
    }
}

/// Finds the elements of a set whose property equals the argument, or any item of it.
#[derive(Debug)]
pub(crate) struct Lookup {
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
            let (mut found, sought) = (vec![], places.len());
            for key in places.filter_map(|at| keys.get(at)).sorted_unstable().dedup() {
                for (table, index) in &indexes {
                    index.for_each_row(key, |row| found.push(element(*table, row)));
                }
            }
            // As a scan would give them.
            found.sort_unstable();
            out.extend(found.iter().filter(|&&element| in_set(element)));
            sought + found.len()
        })
    }
}

/// Keeps the rows whose argument is in a set, and repeats the argument as a column.
#[derive(Debug)]
pub(crate) struct Member(pub ElementSet);

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Keep: {}", self.0.name)
    }
}

impl Operator for Member {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, _: &Arc<Guard>) -> Result<Expansions> {
        let (in_set, elements) = (self.0.tester()?, elements(&arguments[0], rows)?);
        row_by_row(rows, move |row, [out]| {
            if elements.is_valid(row) && in_set(elements.value(row)) {
                out.push(elements.value(row));
            }
            1
        })
    }
}
