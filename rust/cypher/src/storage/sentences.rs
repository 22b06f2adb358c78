//! The sentence vector of each node that has text.
//!
//! A store keeps them in a table of their own. Text that has none there gets a row in a second table,
//! which embeds it when it is read. Both are then searched as any column of vectors is.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeListArray, Float32Array, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::Result;
use itertools::Itertools;
use mmkg_kernels::past_damage;

use super::{GraphTable, Source, Table, element};
use crate::guard::Guard;

const NODE_COLUMN: &str = "node_id";
const VECTOR_COLUMN: &str = "vector";
/// Texts that the model is given between two checks of the query's guard.
const EMBEDDING_BATCH: usize = 64;
const NONE: u32 = u32::MAX;

/// A sentence model.
pub(crate) type Embed = Arc<dyn Fn(Vec<&str>) -> Result<Vec<Vec<f32>>> + Send + Sync>;

/// One version of a table's sentence vectors.
pub(crate) struct Sentences {
    /// For each node, the place of its vector among the stored ones followed by the others.
    places: Vec<u32>,
    stored_rows: usize,
    /// The tables of those two, each with its column of vectors. There may be no first.
    pub columns: Vec<(Arc<GraphTable>, usize)>,
    first_number: usize,
    pub with_text: BooleanBuffer,
}

impl Sentences {
    /// The vectors of a column of `nodes`. The two tables take `first_number` and the next.
    pub fn new(
        (nodes, column): (&GraphTable, usize),
        stored: Option<&Arc<Table>>,
        (embed, dimension): (Embed, usize),
        first_number: usize,
    ) -> Result<Self> {
        let (count, mut columns, mut places) = (nodes.data.num_rows(), vec![], vec![]);
        if let (Some(stored), Some(ids)) = (stored, nodes.id_column) {
            places = past_damage(|| stored.rows_by_node(&nodes.data, ids))?;
            columns.push((hidden(first_number, stored.clone()), stored.named(VECTOR_COLUMN)?));
        }
        places.resize(count, NONE);
        let with_text = nodes.data.with_corpus(column, |corpus| corpus.with_text(count))?;
        let lacks_vector = BooleanBuffer::collect_bool(count, |row| places[row] == NONE);
        let unstored = (&lacks_vector & &with_text).set_indices().collect_vec();
        let stored_rows = stored.map_or(0, |it| it.num_rows());
        (&!&lacks_vector & &!&with_text).set_indices().for_each(|row| places[row] = NONE);
        unstored.iter().zip(stored_rows..).for_each(|(&row, place)| places[row] = place as u32);
        let source = Unstored { nodes: nodes.data.clone(), column, rows: unstored, embed, dimension };
        columns.push((hidden(first_number + 1, Arc::new(Table::new(Arc::new(source), None))), 0));
        Ok(Self { places, stored_rows, columns, first_number, with_text })
    }

    /// The element that holds a node's vector, if the node has text.
    #[inline]
    pub fn of(&self, row: usize) -> Option<u64> {
        let place = Some(self.places[row]).filter(|&place| place != NONE)? as usize;
        Some(match place.checked_sub(self.stored_rows) {
            Some(unstored) => element(self.first_number + 1, unstored),
            None => element(self.first_number, place),
        })
    }
}

fn hidden(number: usize, data: Arc<Table>) -> Arc<GraphTable> {
    Arc::new(GraphTable { number, name: "sentences".into(), data, id_column: None, key_columns: vec![] })
}

impl Table {
    /// For each node, the row of this table that names it.
    fn rows_by_node(&self, nodes: &Table, id_column: usize) -> Result<Vec<u32>> {
        let mut rows = vec![NONE; nodes.num_rows()];
        for tier in &self.tiers {
            let owners = self.resolve(tier, self.named(NODE_COLUMN)?, nodes, id_column)?.rows;
            for (start, end) in self.deleted.live(&tier.rows).set_slices() {
                owners.each(start..end, |at, node| rows[node as usize] = (tier.rows.start + at) as u32);
            }
        }
        Ok(rows)
    }

    /// The texts of a column at some rows.
    pub(crate) fn with_texts<T>(
        &self,
        column: usize,
        rows: &[usize],
        read: impl FnOnce(Vec<&str>) -> Result<T>,
    ) -> Result<T> {
        let texts = cast(&self.gather(column, rows)?, &DataType::LargeUtf8)?;
        read(texts.as_string::<i64>().iter().map(Option::unwrap_or_default).collect())
    }
}

/// The vectors of some nodes' texts.
struct Unstored {
    nodes: Arc<Table>,
    column: usize,
    rows: Vec<usize>,
    embed: Embed,
    dimension: usize,
}

impl Unstored {
    fn vectors(&self, rows: &[usize]) -> Result<Vec<ArrayRef>> {
        let mut values = Vec::with_capacity(rows.len() * self.dimension);
        self.nodes.with_texts(self.column, rows, |texts| {
            texts.chunks(EMBEDDING_BATCH).try_for_each(|batch| {
                Guard::check_current()?;
                values.extend((self.embed)(batch.to_vec())?.into_iter().flatten());
                Ok(())
            })
        })?;
        let (item, values) = (Field::new_list_field(DataType::Float32, true), Float32Array::from(values));
        let vectors =
            FixedSizeListArray::try_new(item.into(), self.dimension as i32, Arc::new(values), None)?;
        Ok(vec![Arc::new(vectors)])
    }
}

impl fmt::Debug for Unstored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the vectors of {} texts", self.rows.len())
    }
}

impl Source for Unstored {
    fn schema(&self) -> SchemaRef {
        let vectors = DataType::new_fixed_size_list(DataType::Float32, self.dimension as i32, true);
        Arc::new(Schema::new(vec![Field::new(VECTOR_COLUMN, vectors, true)]))
    }

    fn num_rows(&self) -> usize {
        self.rows.len()
    }

    fn scan(&self, _: usize, rows: Range<usize>) -> Result<Vec<ArrayRef>> {
        self.vectors(&self.rows[rows])
    }

    fn take(&self, _: usize, rows: &UInt64Array) -> Result<Vec<ArrayRef>> {
        self.vectors(&rows.values().iter().map(|&row| self.rows[row as usize]).collect::<Vec<_>>())
    }
}
