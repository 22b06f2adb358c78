//! The words of some consecutive rows.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::buffer::Buffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use mmkg_kernels::{Buffers, Flat, Storable};
use tantivy::directory::{Directory, RamDirectory};
use tantivy::postings::{Postings, SegmentPostings};
use tantivy::schema::{Field, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::store::Compressor;
use tantivy::{DocSet, Index, IndexSettings, InvertedIndexReader, SegmentReader, TERMINATED, Term, doc};

use super::files::Files;
use super::terms::{ANY_TERM, Folder};
use crate::Result;

const FIELD: Field = Field::from_field_id(0);
/// tantivy sizes its first table of terms from this, and grows it as needed.
const WRITER_BYTES: usize = 1 << 20;

/// A full-text index. Its documents are the rows that have text, in order.
pub struct WordIndex {
    pub(super) rows: Flat<u32>,
    /// How many terms each document has, and all have together.
    pub(super) lengths: Flat<u32>,
    pub(super) total_length: u64,
    files: Files,
    /// `None` if there are no documents.
    reader: Option<Arc<InvertedIndexReader>>,
}

impl WordIndex {
    /// Indexes a column of text.
    pub fn new(texts: &dyn Array) -> Result<Self> {
        let (texts, mut folder) = (cast(texts, &DataType::LargeUtf8)?, Folder::new());
        let (mut rows, mut lengths) = (vec![], vec![]);
        let written = texts.as_string::<i64>().iter().zip(0..);
        let documents = written.filter_map(|(text, row)| {
            let terms = folder.terms(text.filter(|text| !text.is_empty())?);
            rows.push(row);
            lengths.push(terms.bytes().filter(|&byte| byte == b' ').count() as u32);
            Some(terms)
        });
        let opened = write(documents).and_then(|files| {
            let total_length = lengths.iter().map(|&length| u64::from(length)).sum();
            Self::open(rows.into(), lengths.into(), total_length, files)
        });
        opened.map_err(|error| ArrowError::ExternalError(error.into()))
    }

    fn open(rows: Flat<u32>, lengths: Flat<u32>, total_length: u64, files: Files) -> tantivy::Result<Self> {
        let segments =
            if rows.count() > 0 { Index::open(files.clone())?.searchable_segments()? } else { vec![] };
        let reader = segments.first().map(|it| SegmentReader::open(it)?.inverted_index(FIELD)).transpose()?;
        Ok(Self { rows, lengths, total_length, files, reader })
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.files.bytes() + 2 * size_of::<u32>() * self.rows.count()
    }

    /// Calls `found(document, times)` for each document that has some terms in a row, in order.
    pub(super) fn find(&self, terms: &str, mut found: impl FnMut(usize, u32)) -> Result<()> {
        let Some(reader) = &self.reader else { return Ok(()) };
        let places = terms.split_terminator(' ').rev().zip(0..).filter(|&(term, _)| term != ANY_TERM);
        let terms: Vec<_> = places.map(|(term, after)| (Term::from_field_text(FIELD, term), after)).collect();
        if let [(term, _)] = &terms[..] {
            let Some(mut block) = reader.read_block_postings(term, IndexRecordOption::WithFreqs)? else {
                return Ok(());
            };
            while !block.docs().is_empty() {
                block.docs().iter().zip(block.freqs()).for_each(|(&doc, &times)| found(doc as usize, times));
                block.advance();
            }
            return Ok(());
        }
        let mut lists = vec![];
        for (term, after) in &terms {
            match reader.read_postings(term, IndexRecordOption::WithFreqsAndPositions)? {
                // Add to each position the terms that come after, and those of a match are equal.
                Some(list) => lists.push((list, *after)),
                None => return Ok(()),
            }
        }
        lists.sort_by_key(|(list, _)| list.doc_freq());
        find_phrase(&mut lists, found);
        Ok(())
    }
}

/// tantivy's own phrase scorer does not tell how often it matched, which BM25 needs.
fn find_phrase(lists: &mut [(SegmentPostings, u32)], mut found: impl FnMut(usize, u32)) {
    let Some(((rarest, offset), others)) = lists.split_first_mut() else { return };
    let (mut matches, mut positions) = (vec![], vec![]);
    while rarest.doc() != TERMINATED {
        let doc = rarest.doc();
        let mut next = others.iter_mut().map(|(it, _)| if it.doc() < doc { it.seek(doc) } else { it.doc() });
        if let Some(later) = next.find(|&next| next > doc) {
            rarest.seek(later);
            continue;
        }
        rarest.positions_with_offset(*offset, &mut matches);
        for (list, offset) in others.iter_mut() {
            list.positions_with_offset(*offset, &mut positions);
            matches.retain(|position| positions.binary_search(position).is_ok());
        }
        if !matches.is_empty() {
            found(doc as usize, matches.len() as u32);
        }
        rarest.advance();
    }
}

/// The files of one segment, written on this thread.
fn write(documents: impl Iterator<Item = String>) -> tantivy::Result<Files> {
    let (mut documents, mut files) = (documents.peekable(), Files::default());
    if documents.peek().is_none() {
        return Ok(files);
    }
    let indexing = TextFieldIndexing::default()
        .set_tokenizer("whitespace")
        .set_fieldnorms(false)
        .set_index_option(IndexRecordOption::WithFreqsAndPositions);
    let (mut schema, directory) = (Schema::builder(), RamDirectory::create());
    schema.add_text_field("terms", TextOptions::default().set_indexing_options(indexing));
    let settings = IndexSettings {
        docstore_compression: Compressor::None,
        docstore_compress_dedicated_thread: false,
        ..IndexSettings::default()
    };
    let builder = Index::builder().schema(schema.build()).settings(settings);
    let mut writer = builder.single_segment_index_writer(directory.clone(), WRITER_BYTES)?;
    documents.try_for_each(|terms| writer.add_document(doc!(FIELD => terms)))?;
    let segments = writer.finalize()?.searchable_segment_metas()?;
    for path in segments.iter().flat_map(|segment| segment.list_files()).chain(["meta.json".into()]) {
        if directory.exists(&path)? {
            files.insert(path.clone(), directory.atomic_read(&path)?);
        }
    }
    Ok(files)
}

impl Storable for WordIndex {
    fn buffers(&self) -> Vec<Buffer> {
        let own = vec![self.rows.buffer(), self.lengths.buffer(), Buffer::from_vec(vec![self.total_length])];
        [own, self.files.buffers()].concat()
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let (rows, lengths, [total_length]) = (buffers.lazy()?, buffers.lazy()?, buffers.numbers()?);
        Self::open(rows, lengths, total_length, Files::from_buffers(buffers)?).ok()
    }
}
