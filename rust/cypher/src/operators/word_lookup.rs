//! Binds a node to those that have some words.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarUDFImpl};

use super::{Expansion, Expansions, Operator, Scan};
use crate::expressions::Property;
use crate::guard::Guard;
use crate::storage::{ElementSet, Scoring, element};

/// Finds the elements of a set whose property has any of the words in the first argument. The second
/// says whether the others are wanted too.
#[derive(Clone, Debug)]
pub struct WordLookup {
    pub set: ElementSet,
    pub property: Property,
}

impl fmt::Display for WordLookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WordLookup: {} by {}", self.set.name, self.property.name())
    }
}

impl WordLookup {
    fn find(&self, words: &str) -> Result<Vec<u64>> {
        let (in_set, mut found) = (self.set.tester()?, vec![]);
        for (table, column) in &self.property.columns {
            let scores = table.data.word_scores(*column, Scoring::Bm25, words)?;
            found.extend(
                scores.all().iter().map(|&(row, _)| element(table.number, row)).filter(|&it| in_set(it)),
            );
        }
        Ok(found)
    }
}

impl Operator for WordLookup {
    fn expand(&self, arguments: &[ColumnarValue], rows: usize, guard: &Arc<Guard>) -> Result<Expansions> {
        if arguments[1].to_array(1)?.as_boolean().true_count() > 0 {
            return Scan::new(self.set.clone()).expand(&[], rows, guard);
        }
        let (lookup, queries) = (self.clone(), arguments[0].to_array(rows)?);
        Ok(Box::new((0..rows).map(move |row| {
            let found = match queries.is_valid(row) {
                true => lookup.find(queries.as_string::<i32>().value(row))?,
                false => vec![],
            };
            Ok(Expansion::of_elements(vec![row as u32; found.len()], [found]))
        })))
    }
}
