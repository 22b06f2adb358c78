//! A table version with its lazily loaded columns and indexes.
//!
//! Rows are split into segments, and each segment loads its own. A version that only appends
//! shares the segments of the one before, so seeing an append costs what was appended.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::error::Result;

mod gather;
mod keys;
mod payloads;
mod resident;
mod scores;
mod source;
mod times;

pub use keys::{Key, KeyColumn, KeyLookup, Keys};
pub(crate) use resident::{Resident, Weigh};
pub use resident::{array_bytes, resident_budget, resident_bytes, set_resident_budget};
pub use source::{ArrowSource, Locations, Source};
pub(crate) use times::Reach;

use crate::kernels::Quantized;

const SEGMENT_ROWS: usize = 65_536;

#[derive(Debug, Default)]
struct ColumnCache {
    values: Resident<ArrayRef>,
    keys: Resident<Keys>,
    index: Resident<keys::KeyIndex>,
    quantized: Resident<Quantized>,
    payloads: Resident<Option<payloads::Payloads>>,
    /// Rows read from the source one request at a time, which pay towards loading them all.
    rented: AtomicUsize,
    /// Rows scored exactly, which pay towards quantising them all.
    scored: AtomicUsize,
}

#[derive(Debug)]
struct Segment {
    rows: Range<usize>,
    columns: Vec<ColumnCache>,
    times: Resident<times::TimeIndex>,
}

/// One version of a table.
#[derive(Debug)]
pub struct Table {
    source: Arc<dyn Source>,
    fields: Fields,
    segments: Vec<Arc<Segment>>,
}

impl Table {
    /// `previous` is a version whose rows are a prefix of these. What it has loaded is shared.
    pub fn new(source: Arc<dyn Source>, previous: Option<&Table>) -> Self {
        let plain = |field: &Arc<Field>| Field::new(field.name(), plain_type(field.data_type()), true);
        let fields: Fields = source.schema().fields().iter().map(plain).collect();
        let total = source.num_rows();
        let previous = previous.filter(|table| table.fields == fields && table.num_rows() <= total);
        let mut segments = previous.map_or_else(Vec::new, |table| table.segments.clone());
        // Short tails merge into the new rows, so many appends leave few segments.
        let merges = |last: &mut Arc<Segment>| {
            let added = total - last.rows.end;
            added > 0 && last.rows.len() < SEGMENT_ROWS && last.rows.len() <= (4 * added).max(1024)
        };
        while segments.pop_if(merges).is_some() {}
        let shared = segments.last().map_or(0, |last| last.rows.end);
        segments.extend((shared..total).step_by(SEGMENT_ROWS).map(|start| {
            Arc::new(Segment {
                rows: start..total.min(start + SEGMENT_ROWS),
                columns: fields.iter().map(|_| ColumnCache::default()).collect(),
                times: Resident::default(),
            })
        }));
        Self { source, fields, segments }
    }

    /// The columns, with the types that reading them gives.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    pub fn num_rows(&self) -> usize {
        self.segments.last().map_or(0, |last| last.rows.end)
    }

    /// The column with this exact name or, failing that, with this name in another case.
    pub fn column(&self, name: &str) -> Option<usize> {
        let names = || self.fields.iter().map(|field| field.name());
        names().position(|own| own == name).or_else(|| {
            let name = name.to_lowercase();
            names().position(|own| own.to_lowercase() == name)
        })
    }

    /// Whether a column holds bytes of any length.
    pub fn is_binary(&self, column: usize) -> bool {
        self.fields[column].data_type() == &DataType::LargeBinary
    }

    fn segment_of(&self, row: usize) -> usize {
        self.segments.partition_point(|segment| segment.rows.end <= row)
    }

    fn per_segment<T>(&self, load: impl Fn(&Segment) -> Result<T>) -> Result<Vec<(usize, T)>> {
        self.segments.iter().map(|segment| Ok((segment.rows.start, load(segment)?))).collect()
    }
}

/// The part of a per-segment structure that holds `row`, and the row's place in it.
fn part_of<T>(parts: &[(usize, T)], row: usize) -> (&T, usize) {
    let (start, part) = &parts[parts.partition_point(|(start, _)| *start <= row) - 1];
    (part, row - start)
}

/// Encodings that differ from chunk to chunk are decoded, so that any rows can be put together.
fn plain_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain_type(values),
        DataType::Utf8View => DataType::LargeUtf8,
        DataType::Binary | DataType::BinaryView => DataType::LargeBinary,
        other => other.clone(),
    }
}
