//! One version of a table, and how its rows are divided for loading.
//!
//! Columns load a segment at a time. Indexes cover a tier, so that a lookup probes only a few. A
//! version that only appends shares both with the one before, so seeing an append costs about what
//! was appended.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Fields};
use mmkg_index::KeyIndex;
use mmkg_kernels::Quantized;

use super::endpoints::Endpoints;
use super::payloads::Payloads;
use super::resident::Memo;
use super::times::TimeIndex;
use super::{Resident, Selection, Source};
use crate::fork_safe::ForkSafeMutex;

pub(super) const SEGMENT_ROWS: usize = 1 << 16;
const TIER_ROWS: usize = 1 << 24;

#[derive(Debug, Default)]
pub(super) struct ColumnCache {
    pub values: Resident<ArrayRef>,
    pub quantized: Resident<Quantized>,
    pub payloads: Resident<Option<Payloads>>,
    /// Rows read from the source one request at a time, which count towards loading them all.
    pub requested: AtomicUsize,
    /// Rows scored exactly, which count towards quantising them all.
    pub scored: AtomicUsize,
}

#[derive(Debug)]
pub(super) struct Segment {
    pub rows: Range<usize>,
    pub columns: Vec<ColumnCache>,
}

#[derive(Debug, Default)]
pub(super) struct Tier {
    pub rows: Range<usize>,
    /// By column.
    pub key_indexes: Vec<Resident<KeyIndex>>,
    pub times: Resident<TimeIndex>,
    pub masks: Memo<Selection, Resident<BooleanBuffer>>,
    pub endpoints: ForkSafeMutex<Vec<Arc<Endpoints>>>,
}

/// Shared by versions that each extend the one before. It holds the rows of the longest.
#[derive(Debug)]
pub(super) struct Lineage(AtomicUsize);

/// One version of a table.
#[derive(Debug)]
pub struct Table {
    pub(super) source: Arc<dyn Source>,
    pub(super) fields: Fields,
    pub(super) segments: Vec<Arc<Segment>>,
    pub(super) tiers: Vec<Arc<Tier>>,
    pub(super) lineage: Arc<Lineage>,
}

/// The parts of an earlier version, and new ones up to `total` rows. Short tails merge into the new
/// rows, so many appends leave few parts.
fn extended<T>(
    mut parts: Vec<Arc<T>>,
    rows_of: fn(&T) -> &Range<usize>,
    total: usize,
    most_rows: usize,
    new: impl Fn(Range<usize>) -> T,
) -> Vec<Arc<T>> {
    let merges = |last: &mut Arc<T>| {
        let (rows, added) = (rows_of(last).len(), total - rows_of(last).end);
        added > 0 && rows < most_rows && rows <= (4 * added).max(1024)
    };
    while parts.pop_if(merges).is_some() {}
    let shared = parts.last().map_or(0, |last| rows_of(last).end);
    let starts = (shared..total).step_by(most_rows);
    parts.extend(starts.map(|start| Arc::new(new(start..total.min(start + most_rows)))));
    parts
}

impl Table {
    /// `previous` is a version whose rows are a prefix of these. What it has loaded is shared.
    pub fn new(source: Arc<dyn Source>, previous: Option<&Table>) -> Self {
        let plain = |field: &Arc<Field>| Field::new(field.name(), plain_type(field.data_type()), true);
        let fields: Fields = source.schema().fields().iter().map(plain).collect();
        let total = source.num_rows();
        let previous = previous.filter(|table| table.fields == fields && table.num_rows() <= total);
        let (segments, tiers) =
            previous.map(|it| (it.segments.clone(), it.tiers.clone())).unwrap_or_default();
        let segments = extended(
            segments,
            |it| &it.rows,
            total,
            SEGMENT_ROWS,
            |rows| Segment { rows, columns: fields.iter().map(|_| ColumnCache::default()).collect() },
        );
        let tiers = extended(
            tiers,
            |it| &it.rows,
            total,
            TIER_ROWS,
            |rows| Tier {
                rows,
                key_indexes: fields.iter().map(|_| Resident::default()).collect(),
                ..Tier::default()
            },
        );
        // Two versions that extend the same one may differ in what they add.
        let is_longest =
            |it: &&Table| it.lineage.0.compare_exchange(it.num_rows(), total, Relaxed, Relaxed).is_ok();
        let lineage = previous.filter(is_longest).map(|it| it.lineage.clone());
        Self {
            source,
            fields,
            segments,
            tiers,
            lineage: lineage.unwrap_or_else(|| Arc::new(Lineage(total.into()))),
        }
    }

    /// The columns, with the types that reading them gives.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// The number of rows.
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
    pub(super) fn is_binary(&self, column: usize) -> bool {
        self.fields[column].data_type() == &DataType::LargeBinary
    }

    #[inline]
    pub(super) fn segment_of(&self, row: usize) -> usize {
        // Only the segments after an append are short, so this is seldom more than a shift.
        let first = row / SEGMENT_ROWS;
        first + self.segments[first..].iter().take_while(|segment| segment.rows.end <= row).count()
    }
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
