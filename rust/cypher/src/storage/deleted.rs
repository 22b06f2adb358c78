//! Row numbers that outlast deletes. A source counts only the rows that are left.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanBufferBuilder, UInt64Array, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;

use super::{Locations, Source};

/// The numbers of a table's deleted rows.
#[derive(Debug, Default)]
pub(super) struct Deleted {
    ranges: Vec<Range<usize>>,
    /// How many lie before each range, and then how many there are.
    before: Vec<usize>,
}

impl Deleted {
    pub fn new(ranges: Vec<Range<usize>>) -> Self {
        let mut before = vec![0];
        ranges.iter().for_each(|range| before.push(before[before.len() - 1] + range.len()));
        Self { ranges, before }
    }

    pub fn count(&self) -> usize {
        self.before.last().copied().unwrap_or(0)
    }

    pub fn count_in(&self, rows: &Range<usize>) -> usize {
        rows.len() - self.offsets(rows).len()
    }

    #[inline]
    pub fn contains(&self, row: usize) -> bool {
        self.ranges.get(self.first_after(row)).is_some_and(|range| range.start <= row)
    }

    /// Those among some rows.
    pub fn within(&self, rows: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<'_> {
        let Range { start, end } = *rows;
        let overlapping = self.ranges[self.first_after(start)..].iter().take_while(move |it| it.start < end);
        overlapping.map(move |range| range.start.max(start)..range.end.min(end))
    }

    /// Which of some rows are left.
    pub fn live(&self, rows: &Range<usize>) -> BooleanBuffer {
        let mut live = BooleanBufferBuilder::new(rows.len());
        for range in self.within(rows) {
            live.append_n(range.start - rows.start - live.len(), true);
            live.append_n(range.len(), false);
        }
        live.append_n(rows.len() - live.len(), true);
        live.finish()
    }

    /// The first range that ends after a row.
    #[inline]
    fn first_after(&self, row: usize) -> usize {
        self.ranges.partition_point(|range| range.end <= row)
    }

    /// How many rows are left before one.
    pub fn offset(&self, row: usize) -> usize {
        let at = self.first_after(row);
        self.ranges.get(at).map_or_else(|| row - self.count(), |next| row.min(next.start) - self.before[at])
    }

    fn offsets(&self, rows: &Range<usize>) -> Range<usize> {
        self.offset(rows.start)..self.offset(rows.end)
    }
}

/// A source with a row of nulls in the place of each deleted one.
#[derive(Debug)]
pub(super) struct Numbered {
    pub source: Arc<dyn Source>,
    pub deleted: Arc<Deleted>,
}

impl Source for Numbered {
    fn schema(&self) -> SchemaRef {
        self.source.schema()
    }

    fn num_rows(&self) -> usize {
        self.source.num_rows() + self.deleted.count()
    }

    fn scan(&self, column: usize, rows: Range<usize>) -> Result<Vec<ArrayRef>> {
        let offsets = self.deleted.offsets(&rows);
        let read = if offsets.is_empty() { vec![] } else { self.source.scan(column, offsets)? };
        let (schema, mut gaps) = (self.schema(), self.deleted.within(&rows).peekable());
        let nulls = |gap: &Range<usize>| new_null_array(schema.field(column).data_type(), gap.len());
        let (mut chunks, mut at) = (vec![], rows.start);
        for mut chunk in read {
            while let Some(gap) = gaps.next_if(|gap| gap.start < at + chunk.len()) {
                let before = gap.start - at;
                chunks.extend([chunk.slice(0, before), nulls(&gap)]);
                (chunk, at) = (chunk.slice(before, chunk.len() - before), gap.end);
            }
            at += chunk.len();
            chunks.push(chunk);
        }
        chunks.extend(gaps.map(|gap| nulls(&gap)));
        Ok(chunks)
    }

    /// No query reaches a deleted row, so none is asked for.
    fn take(&self, column: usize, rows: &UInt64Array) -> Result<Vec<ArrayRef>> {
        self.source.take(column, &rows.unary(|row| self.deleted.offset(row as usize) as u64))
    }

    fn locate(&self, column: usize, rows: Range<usize>) -> Result<Option<Locations>> {
        let offsets = self.deleted.offsets(&rows);
        let found = if offsets.is_empty() { None } else { self.source.locate(column, offsets)? };
        let Some(found) = found else { return Ok(None) };
        let mut next = 0..;
        let places: UInt64Array =
            self.deleted.live(&rows).iter().map(|is_live| is_live.then(|| next.next()).flatten()).collect();
        let spread = |values: &dyn Array| take(values, &places, None);
        Ok(Some(Locations {
            file: spread(&found.file)?.as_primitive().clone(),
            position: spread(&found.position)?.as_primitive().clone(),
            size: spread(&found.size)?.as_primitive().clone(),
            paths: found.paths,
        }))
    }
}
