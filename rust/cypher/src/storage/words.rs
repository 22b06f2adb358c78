//! Finding a table's rows by the words of a column.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::error::Result;
use mmkg_index::{Corpus, Scores, WordIndex};
use mmkg_kernels::past_damage;

use super::parts::{ByColumn, Part};
use super::writing::write;
use super::{Resident, Table, Weigh};
use crate::fork_safe::ForkSafeMutex;
use crate::guard::Guard;

/// Rows that are indexed at a time where no file covers them.
pub(super) const WORD_PART_ROWS: usize = 1 << 15;
/// It changes with the way that words are folded. A file with another is not used.
const FOLDING: &str = "1";
/// Searches whose scores one run keeps, so that its batches and its steps share them.
const KEPT_SEARCHES: usize = 16;
/// Those that a table keeps for `relevance`, since a search goes on to ask about its hits' neighbours.
const LATEST_SEARCHES: usize = 2;
/// They are outside the memory budget, so each is kept only if it has no more scores than this.
const MOST_LATEST_SCORES: usize = 1 << 18;

pub(super) type WordPart = Part<ByColumn<Resident<WordIndex>>>;

impl Weigh for WordIndex {
    fn bytes(&self) -> usize {
        self.bytes()
    }
}

/// How rows are scored for some words: a method of [`Corpus`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scoring {
    Bm25,
    Coverage,
    Holding,
}

/// The scores of the last few searches.
#[derive(Debug, Default)]
pub(super) struct Searches(ForkSafeMutex<Vec<(Search, Arc<Scores>)>>);

impl Searches {
    fn get(&self, search: &Search) -> Option<Arc<Scores>> {
        self.0.lock().iter().find(|(own, _)| own == search).map(|(_, scores)| scores.clone())
    }

    fn keep(&self, search: &Search, scores: &Arc<Scores>, most: usize) {
        let mut kept = self.0.lock();
        kept.truncate(most - 1);
        kept.insert(0, (search.clone(), scores.clone()));
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Search {
    column: usize,
    scoring: Scoring,
    words: String,
}

impl Table {
    /// The column that holds a row's words: its `text`, or else its `name`.
    pub(crate) fn text_column(&self) -> Option<usize> {
        let is_text =
            |&at: &usize| matches!(self.fields[at].data_type(), DataType::Utf8 | DataType::LargeUtf8);
        ["text", "name"].into_iter().find_map(|name| self.column(name).filter(is_text))
    }

    /// The score of each row whose column has any of some words.
    pub(crate) fn word_scores(&self, column: usize, scoring: Scoring, words: &str) -> Result<Arc<Scores>> {
        let owner = std::ptr::from_ref(self).addr();
        let searches = Guard::current().map(|guard| guard.local::<Searches>(owner)).unwrap_or_default();
        let search = Search { column, scoring, words: words.into() };
        if let Some(scores) = searches.get(&search).or_else(|| self.latest_searches.get(&search)) {
            return Ok(scores);
        }
        let scores = Arc::new(self.with_corpus(column, |corpus| match scoring {
            Scoring::Bm25 => corpus.bm25(words),
            Scoring::Coverage => corpus.coverage(words),
            Scoring::Holding => corpus.holding(words),
        })??);
        searches.keep(&search, &scores, KEPT_SEARCHES);
        if scoring != Scoring::Bm25 && scores.all().len() <= MOST_LATEST_SCORES {
            self.latest_searches.keep(&search, &scores, LATEST_SEARCHES);
        }
        Ok(scores)
    }

    /// Runs `read`, and again with an index built in memory if a stored one proves to be damaged.
    pub(super) fn with_corpus<T>(&self, column: usize, read: impl Fn(&Corpus) -> T) -> Result<T> {
        let index_of = |part: &Arc<WordPart>| -> Result<_> {
            Guard::check_current()?;
            let index = match part[column].mapped(part.file(), |file| file.read(&self.words_name(column))) {
                Some(mapped) => mapped.clone(),
                None => part[column].get_or_load(|| self.index_words(column, &part.rows))?,
            };
            Ok((part.rows.start, index))
        };
        past_damage(|| {
            let parts = self.words.iter().map(index_of).collect::<Result<_>>()?;
            Ok(read(&Corpus::new(parts, self.deleted.within(&(0..self.num_rows())).collect())))
        })
    }

    /// Writes a [`super::FileKind::Words`] file.
    pub fn write_words(&self, path: &Path, rows: Range<usize>, column: &str) -> crate::Result<()> {
        write(path, |writer| {
            let column = self.named(column)?;
            Ok(writer.add(&self.words_name(column), &self.index_words(column, &rows)?)?)
        })
    }

    fn index_words(&self, column: usize, rows: &Range<usize>) -> Result<WordIndex> {
        Ok(WordIndex::new(&self.scan(column, rows.clone())?)?)
    }

    fn words_name(&self, column: usize) -> [&str; 2] {
        [self.fields[column].name(), FOLDING]
    }
}
