//! Scoring a whole column. The statistics are those of the rows that are left, so a score does not
//! depend on how the rows are divided, or on when each index was made.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use mmkg_kernels::{in_parallel, threads_for};

use super::WordIndex;
use super::terms::Folder;
use crate::Result;

/// BM25's usual parameters.
const K1: f64 = 1.2;
const B: f64 = 0.75;
/// A few words take about as long as so many values of a scan, for each document that might have them.
const WORK_PER_DOCUMENT: usize = 32;

/// Some rows, ascending, each with a score. Every other row scores 0.
#[derive(Debug, Default)]
pub struct Scores(Vec<(usize, f64)>);

impl Scores {
    /// Adds up the scores of each row.
    pub fn new(mut scores: Vec<(usize, f64)>) -> Self {
        scores.sort_by_key(|&(row, _)| row);
        scores.dedup_by(|later, first| (later.0 == first.0).then(|| first.1 += later.1).is_some());
        Self(scores)
    }

    /// The rows that have a score, each with it.
    pub fn all(&self) -> &[(usize, f64)] {
        &self.0
    }

    /// A function from a row to its score, which is quickest where the rows ascend.
    #[inline]
    pub fn reader(&self) -> impl FnMut(usize) -> f64 {
        let (scores, mut next, mut unscored) = (&self.0[..], 0, 0..0);
        move |row| {
            if unscored.contains(&row) {
                return 0.0;
            }
            let is_before = |at: usize| scores.get(at).is_some_and(|it| it.0 < row);
            next += usize::from(is_before(next));
            if is_before(next) || next > 0 && !is_before(next - 1) {
                next = scores.partition_point(|it| it.0 < row);
            }
            unscored = row..scores.get(next).map_or(usize::MAX, |it| it.0);
            scores.get(next).filter(|it| it.0 == row).map_or(0.0, |it| it.1)
        }
    }
}

/// A row that has some terms.
struct Occurrence<'a> {
    times: u32,
    index: &'a WordIndex,
    document: usize,
}

/// The rows of one part that have each word, with their scores.
#[derive(Default)]
struct Holders {
    scores: Vec<(usize, f64)>,
    by_word: Vec<Range<usize>>,
}

/// The indexes of a column's parts.
pub struct Corpus {
    parts: Vec<(usize, Arc<WordIndex>)>,
    deleted: Vec<Range<usize>>,
    documents: f64,
    mean_length: f64,
}

impl Corpus {
    /// From each part's first row and index, and the deleted rows. Both ascend.
    pub fn new(parts: Vec<(usize, Arc<WordIndex>)>, deleted: Vec<Range<usize>>) -> Self {
        let (mut documents, mut length) = (0, 0);
        for (first, index) in &parts {
            documents += index.rows.count();
            length += index.total_length;
            let place = |row: usize| index.rows.all().partition_point(|&own| first + (own as usize) < row);
            let gone = deleted[deleted.partition_point(|rows| rows.end <= *first)..].iter();
            for gone in gone.map(|rows| place(rows.start)..place(rows.end)) {
                if gone.start == index.rows.count() {
                    break;
                }
                documents -= gone.len();
                length -= index.lengths.slice(gone).iter().map(|&it| u64::from(it)).sum::<u64>();
            }
        }
        Self { parts, deleted, documents: documents as f64, mean_length: length as f64 / documents as f64 }
    }

    /// Which of the column's `count` rows have text.
    pub fn with_text(&self, count: usize) -> BooleanBuffer {
        let mut mask = BooleanBufferBuilder::new(count);
        for (first, index) in &self.parts {
            for run in index.rows.all().chunk_by(|row, next| row + 1 == *next) {
                mask.advance(first + run[0] as usize - mask.len());
                mask.append_n(run.len(), true);
            }
        }
        mask.advance(count - mask.len());
        self.deleted.iter().cloned().flatten().for_each(|row| mask.set_bit(row, false));
        mask.finish()
    }

    /// The BM25 score of a query's words, and of its phrases in double quotes.
    pub fn bm25(&self, query: &str) -> Result<Scores> {
        let frequency = |it: Occurrence| {
            let (times, length) = (f64::from(it.times), f64::from(it.index.lengths.at(it.document)));
            times * (K1 + 1.0) / (times + K1 * (1.0 - B + B * length / self.mean_length))
        };
        self.scores(&distinct(Folder::new().query(query)), frequency, |rarities| rarities)
    }

    /// How much of some words each row holds, from 0 to 1. Rare words count most.
    pub fn coverage(&self, words: &str) -> Result<Scores> {
        let shares =
            |rarities: Vec<f64>| rarities.iter().map(|it| it / rarities.iter().sum::<f64>()).collect();
        self.scores(&distinct(Folder::new().words(words)), |_| 1.0, shares)
    }

    /// 1 for each row that holds a whole phrase. Words such as "the" may differ, which spares reading
    /// their long lists.
    pub fn holding(&self, phrase: &str) -> Result<Scores> {
        self.scores(&[Folder::new().loose_phrase(phrase)], |_| 1.0, |_| vec![1.0])
    }

    /// Each row's sum over the words that it has, of a `score` times the word's weight. `weigh` gives the
    /// weights from BM25's inverse document frequencies.
    fn scores(
        &self,
        words: &[String],
        score: impl Fn(Occurrence) -> f64 + Sync,
        weigh: impl FnOnce(Vec<f64>) -> Vec<f64>,
    ) -> Result<Scores> {
        let threads = threads_for(self.documents as usize * WORK_PER_DOCUMENT).min(self.parts.len());
        let mut found = Vec::from_iter(self.parts.iter().map(|_| Ok(Holders::default())));
        in_parallel(threads, self.parts.iter().zip(&mut found), |((first, index), found)| {
            *found = self.holders(*first, index, words, &score);
        });
        let mut found = found.into_iter().collect::<Result<Vec<_>>>()?;
        let rarity = |word: usize| {
            let holders: usize = found.iter().map(|it| it.by_word[word].len()).sum();
            ((self.documents + 1.0) / (holders as f64 + 0.5)).ln()
        };
        let weights = weigh((0..words.len()).map(rarity).collect());
        let threads = if words.len() > 1 { threads } else { 1 };
        in_parallel(threads, found.iter_mut(), |Holders { scores, by_word }| {
            for (places, weight) in by_word.drain(..).zip(&weights) {
                scores[places].iter_mut().for_each(|(_, score)| *score *= weight);
            }
            *scores = Scores::new(std::mem::take(scores)).0;
        });
        Ok(Scores(Vec::from_iter(found.into_iter().map(|it| it.scores)).concat()))
    }

    fn holders(
        &self,
        first: usize,
        index: &WordIndex,
        words: &[String],
        score: impl Fn(Occurrence) -> f64,
    ) -> Result<Holders> {
        let (Holders { mut scores, mut by_word }, rows) = (Holders::default(), index.rows.all());
        for terms in words {
            let start = scores.len();
            index.find(terms, |document, times| {
                let row = first + rows[document] as usize;
                if self.deleted.is_empty() || self.is_left(row) {
                    scores.push((row, score(Occurrence { times, index, document })));
                }
            })?;
            by_word.push(start..scores.len());
        }
        Ok(Holders { scores, by_word })
    }

    fn is_left(&self, row: usize) -> bool {
        let next = self.deleted.partition_point(|rows| rows.end <= row);
        self.deleted.get(next).is_none_or(|rows| row < rows.start)
    }
}

fn distinct(mut words: Vec<String>) -> Vec<String> {
    words.retain(|terms| !terms.is_empty());
    words.sort_unstable();
    words.dedup();
    words
}
