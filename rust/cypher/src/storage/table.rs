//! One version of a table, and how its rows are divided for loading.
//!
//! Columns load a segment at a time. Indexes cover a tier, so that a lookup probes only a few. Vector
//! codes, payload locations and words have parts of their own, which follow their files. A version shares
//! with the one before all that its changes did not touch, so seeing a change costs about its size.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Fields};
use itertools::Itertools;
use mmkg_index::KeyIndex;
use once_cell::race::OnceBox;

use super::codes::Codes;
use super::deleted::{Deleted, Numbered};
use super::endpoints::Endpoints;
use super::parts::{ByColumn, Cache, Division, Part};
use super::payloads::Payloads;
use super::resident::Memo;
use super::times::{TIME_COLUMNS, TimeIndex};
use super::words::{Searches, WORD_PART_ROWS, WordPart};
use super::{FileKind, Resident, Selection, Source, Stored};
use crate::fork_safe::ForkSafeMutex;

pub(super) const SEGMENT_ROWS: usize = 1 << 16;
const TIER_ROWS: usize = 1 << 24;

#[derive(Debug, Default)]
pub(super) struct ColumnCache {
    pub values: Resident<ArrayRef>,
    /// Rows read from the source one request at a time, which count towards loading them all.
    pub requested: AtomicUsize,
}

#[derive(Debug, Default)]
pub(super) struct Indexes {
    pub key_indexes: ByColumn<Resident<KeyIndex>>,
    pub times: Arc<Resident<TimeIndex>>,
    pub masks: Memo<Selection, Resident<BooleanBuffer>>,
    pub endpoints: ForkSafeMutex<Vec<Arc<Endpoints>>>,
}

impl Cache for Indexes {
    fn new(fields: &Fields) -> Self {
        Self { key_indexes: Cache::new(fields), ..Self::default() }
    }

    fn without(&self, edited: &[usize], fields: &Fields) -> Self {
        let is_time = |&at: &usize| TIME_COLUMNS.contains(&fields[at].name().to_lowercase().as_str());
        Self {
            key_indexes: self.key_indexes.without(edited, fields),
            times: if edited.iter().any(is_time) { Arc::default() } else { self.times.clone() },
            masks: self.masks.filtered(|it| it.iter().flatten().all(|only| !edited.contains(&only.column))),
            endpoints: ForkSafeMutex::default(),
        }
    }
}

pub(super) type Segment = Part<ByColumn<ColumnCache>>;
pub(super) type Tier = Part<Indexes>;
pub(super) type CodePart = Part<ByColumn<Codes>>;
type PayloadPart = Part<ByColumn<Resident<Option<Payloads>>>>;

/// Shared by the versions of a column that each extend the one before. It holds the rows of the longest.
#[derive(Debug)]
pub(super) struct Lineage(AtomicUsize);

/// One version of a table.
#[derive(Debug)]
pub struct Table {
    pub(super) source: Arc<dyn Source>,
    pub(super) fields: Fields,
    /// As in [`Stored`].
    pub(super) name: String,
    pub(super) folder: PathBuf,
    pub(super) deleted: Arc<Deleted>,
    pub(super) segments: Vec<Arc<Segment>>,
    pub(super) tiers: Vec<Arc<Tier>>,
    pub(super) codes: Vec<Arc<CodePart>>,
    pub(super) payloads: Vec<Arc<PayloadPart>>,
    pub(super) words: Vec<Arc<WordPart>>,
    pub(super) latest_searches: Searches,
    /// By column.
    pub(super) lineages: Vec<Arc<Lineage>>,
    /// By the numbers of two ends of a tier, whether its stored adjacency is true of this version.
    pub(super) adjacency_holds: Memo<[usize; 2], OnceBox<bool>>,
}

impl Table {
    /// `previous` is a version whose rows are a prefix of these. What it has loaded is shared.
    pub fn new(source: Arc<dyn Source>, previous: Option<&Table>) -> Self {
        Self::stored(source, Stored::default(), previous, &[])
    }

    /// A table of a store. Since `previous`, rows may have been added and deleted, and the columns
    /// named in `edited` given other values.
    pub fn stored(
        source: Arc<dyn Source>,
        stored: Stored,
        previous: Option<&Table>,
        edited: &[String],
    ) -> Self {
        let plain = |field: &Arc<Field>| Field::new(field.name(), plain_type(field.data_type()), true);
        let fields: Fields = source.schema().fields().iter().map(plain).collect();
        let deleted = Arc::new(Deleted::new(stored.deleted));
        let source = if deleted.count() > 0 {
            Arc::new(Numbered { source, deleted: deleted.clone() })
        } else {
            source
        };
        let total = source.num_rows();
        let previous = previous.filter(|table| table.fields == fields && table.num_rows() <= total);
        let edited = fields.iter().positions(|field| edited.contains(field.name())).collect_vec();
        let division = Division {
            fields: &fields,
            total,
            deleted: &deleted,
            deleted_earlier: previous.map_or(&deleted, |it| &it.deleted),
            edited: &edited,
        };
        let files = |kind| stored.files.iter().filter(move |file| file.kind == kind);
        let lineage = |column: usize| {
            // Two versions that extend the same one may differ in what they add.
            let is_longest = |it: &&Table| {
                !edited.contains(&column)
                    && it.lineages[column].0.compare_exchange(it.num_rows(), total, Relaxed, Relaxed).is_ok()
            };
            let shared = previous.filter(is_longest).map(|it| it.lineages[column].clone());
            shared.unwrap_or_else(|| Arc::new(Lineage(total.into())))
        };
        Self {
            segments: division.parts(previous.map_or(&[], |it| &it.segments), [], SEGMENT_ROWS),
            tiers: division.parts(previous.map_or(&[], |it| &it.tiers), files(FileKind::Tier), TIER_ROWS),
            codes: division.parts(previous.map_or(&[], |it| &it.codes), files(FileKind::Codes), SEGMENT_ROWS),
            payloads: division.parts(
                previous.map_or(&[], |it| &it.payloads),
                files(FileKind::Payloads),
                SEGMENT_ROWS,
            ),
            words: division.parts(
                previous.map_or(&[], |it| &it.words),
                files(FileKind::Words),
                WORD_PART_ROWS,
            ),
            latest_searches: Searches::default(),
            lineages: (0..fields.len()).map(lineage).collect(),
            adjacency_holds: Memo::default(),
            name: stored.name,
            folder: stored.folder,
            source,
            fields,
            deleted,
        }
    }

    /// Reads its tiers' files through, so that no later read of them can meet damage.
    pub(crate) fn verify_tiers(&self) {
        self.tiers.iter().filter_map(|tier| tier.file()).for_each(|file| file.verify());
    }

    /// The number of tiers whose files have been found to be damaged.
    pub(crate) fn damaged_tiers(&self) -> usize {
        self.tiers.iter().filter(|tier| tier.is_damaged()).count()
    }

    /// The columns, with the types that reading them gives.
    pub fn fields(&self) -> &Fields {
        &self.fields
    }

    /// The number of rows, with those of a store that it has deleted.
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
