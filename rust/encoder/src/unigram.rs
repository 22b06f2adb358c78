//! Splitting text as SentencePiece's unigram model does, over a mapped vocabulary.
//!
//! That library builds a trie of all its pieces as it loads, which takes longer than a search may.

use std::io;
use std::path::Path;

use arrow::buffer::{Buffer, ScalarBuffer};
use fst::raw::{Fst, Output};
use mmkg_kernels::{Buffers, Storable};

use crate::file;

const NAME: &str = "unigram";
/// It stands for a space, and no piece reaches past one.
const WORD_START: char = '\u{2581}';
const UNKNOWN_SCORE: f64 = -1000.0;

/// The pieces of words, each with its log-probability.
pub struct Unigram {
    /// From a piece to its place in the others.
    places: Fst<ScalarBuffer<u8>>,
    ids: ScalarBuffer<u32>,
    scores: ScalarBuffer<f32>,
}

/// The likeliest split of the start of a word.
#[derive(Clone, Copy)]
struct Split {
    score: f64,
    last_start: usize,
    last_id: u32,
}

impl Unigram {
    /// The id of what no piece covers.
    pub const UNKNOWN: u32 = 0;

    /// Writes a file for [`Self::open`], from each piece with its id and score.
    pub fn save(path: &Path, mut pieces: Vec<(String, u32, f32)>) -> io::Result<()> {
        pieces.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let places = Fst::from_iter_map(pieces.iter().map(|it| &it.0).zip(0..))
            .and_then(|it| it.map_data(Into::into))
            .map_err(io::Error::other)?;
        let (ids, scores) = (pieces.iter().map(|it| it.1).collect(), pieces.iter().map(|it| it.2).collect());
        file::save(path, NAME, &Self { places, ids, scores })
    }

    /// Maps a file, and verifies all of it.
    pub fn open(path: &Path) -> io::Result<Self> {
        file::open(path, NAME)
    }

    /// The ids of the first pieces of a normalised text. A run of unknown characters is one.
    pub fn split(&self, text: &str, most: usize) -> Vec<u32> {
        let (mut ids, mut rest) = (vec![], text);
        while !rest.is_empty() && ids.len() < most {
            let next = rest.char_indices().skip(1).find(|it| it.1 == WORD_START);
            let word;
            (word, rest) = rest.split_at(next.map_or(rest.len(), |it| it.0));
            let (best, first) = (self.splits(word), ids.len());
            let mut end = word.len();
            while end > 0 {
                let Split { last_start, last_id, .. } = best[end];
                if last_id != Self::UNKNOWN || ids[first..].last() != Some(&Self::UNKNOWN) {
                    ids.push(last_id);
                }
                end = last_start;
            }
            ids[first..].reverse();
        }
        ids.truncate(most);
        ids
    }

    /// For each length in bytes, by Viterbi's algorithm.
    fn splits(&self, word: &str) -> Vec<Split> {
        let mut best = vec![Split { score: f64::NEG_INFINITY, last_start: 0, last_id: 0 }; word.len() + 1];
        best[0].score = 0.0;
        for (start, letter) in word.char_indices() {
            let mut offer = |length: usize, last_id: u32, score: f64| {
                let split = Split { score: best[start].score + score, last_start: start, last_id };
                if split.score > best[start + length].score {
                    best[start + length] = split;
                }
            };
            offer(letter.len_utf8(), Self::UNKNOWN, UNKNOWN_SCORE);
            let (mut node, mut output) = (self.places.root(), Output::zero());
            for (byte, length) in word[start..].bytes().zip(1..) {
                let Some(step) = node.find_input(byte).map(|at| node.transition(at)) else { break };
                (node, output) = (self.places.node(step.addr), output.cat(step.out));
                if node.is_final() {
                    let place = output.cat(node.final_output()).value() as usize;
                    offer(length, self.ids[place], self.scores[place].into());
                }
            }
        }
        best
    }
}

impl Storable for Unigram {
    fn buffers(&self) -> Vec<Buffer> {
        vec![self.places.as_bytes().into(), self.ids.inner().clone(), self.scores.inner().clone()]
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let places = Fst::new(buffers.verified()?).ok()?;
        Some(Self { places, ids: buffers.verified()?, scores: buffers.verified()? })
    }
}
