//! Turning text into the terms that an index holds.
//!
//! A word is one or more terms in a row. In a script without spaces, where a word ends is a guess
//! that changes with its neighbours, so each character is a term and a word is found inside any run.

use std::borrow::Cow;

use ahash::AHashMap;
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use tantivy::tokenizer::{AsciiFoldingFilter, Language, RawTokenizer, Stemmer, StopWordFilter, TextAnalyzer};
use unicode_segmentation::UnicodeSegmentation;

/// In a phrase, it keeps the terms around it apart, and matches anything.
pub(super) const ANY_TERM: &str = "*";

const QUOTES: [char; 4] = ['"', '\u{201c}', '\u{201d}', '\u{201e}'];

thread_local! {
    static STOP_WORDS: StopWordFilter =
        StopWordFilter::new(Language::English).unwrap_or(StopWordFilter::remove([]));
}

/// Han, kana, Thai and its kin, and Hangul, since Korean joins its particles on.
fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
        | '\u{3005}' | '\u{3040}'..='\u{30fa}' | '\u{30fc}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}

/// The accents of Latin, Greek and Cyrillic, the optional vowels of Hebrew and Arabic, and what is
/// not seen at all.
fn is_ignored(letter: char) -> bool {
    matches!(letter, '\u{ad}' | '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5bd}' | '\u{5c1}' | '\u{5c2}'
        | '\u{64b}'..='\u{652}' | '\u{200c}'..='\u{200f}' | '\u{2060}' | '\u{feff}')
}

/// Calls `visit` with each word as it is spelled.
fn each_word(text: &str, mut visit: impl FnMut(&str)) {
    if text.is_ascii() {
        return text.unicode_words().for_each(visit);
    }
    let text = ComposingNormalizerBorrowed::new_nfkc().normalize(text).replace('\u{2019}', "'");
    let mut rest = text.as_str();
    while !rest.is_empty() {
        let (spaced, after) = rest.split_at(rest.find(is_unspaced).unwrap_or(rest.len()));
        let run;
        (run, rest) = after.split_at(after.find(|it| !is_unspaced(it)).unwrap_or(after.len()));
        spaced.unicode_words().chain(Some(run).filter(|run| !run.is_empty())).for_each(&mut visit);
    }
}

/// Folds case, accents and English endings, and remembers the words that it has seen.
pub(super) struct Folder {
    stemmer: TextAnalyzer,
    keywords: TextAnalyzer,
    seen: AHashMap<String, String>,
}

impl Folder {
    pub fn new() -> Self {
        let stemmer = TextAnalyzer::builder(RawTokenizer::default())
            .filter(AsciiFoldingFilter)
            .filter(Stemmer::new(Language::English));
        let keywords = TextAnalyzer::builder(RawTokenizer::default()).filter(STOP_WORDS.with(Clone::clone));
        Self { stemmer: stemmer.build(), keywords: keywords.build(), seen: AHashMap::new() }
    }

    /// The terms of a text, each followed by a space.
    pub fn terms(&mut self, text: &str) -> String {
        let mut terms = String::with_capacity(text.len() + 1);
        each_word(text, |word| self.add(word, &mut terms));
        terms
    }

    /// The terms of each word of a text.
    pub fn words(&mut self, text: &str) -> Vec<String> {
        let mut words = vec![];
        each_word(text, |word| words.push(self.terms(word)));
        words
    }

    /// The terms of each phrase in double quotes, and of each other word. Words such as "the" count
    /// only if there is nothing else.
    pub fn query(&mut self, query: &str) -> Vec<String> {
        let pieces: Vec<_> = query.split(QUOTES).collect();
        let (mut wanted, mut common) = (vec![], vec![]);
        for (place, piece) in pieces.iter().enumerate() {
            if place % 2 == 1 && place + 1 < pieces.len() {
                wanted.extend(Some(self.terms(piece)).filter(|terms| !terms.is_empty()));
                continue;
            }
            each_word(piece, |word| {
                let is_keyword = self.is_keyword(&word.to_lowercase());
                if is_keyword { &mut wanted } else { &mut common }.push(self.terms(word));
            });
        }
        if wanted.is_empty() { common } else { wanted }
    }

    /// The terms of a phrase, with [`ANY_TERM`] for each word such as "the", unless it has no others.
    pub fn loose_phrase(&mut self, phrase: &str) -> String {
        let exact = self.terms(phrase);
        let mut loose = String::new();
        for term in exact.split_terminator(' ') {
            loose.extend([if self.is_keyword(term) { term } else { ANY_TERM }, " "]);
        }
        if loose.split_terminator(' ').all(|term| term == ANY_TERM) { exact } else { loose }
    }

    fn is_keyword(&mut self, lower_case: &str) -> bool {
        self.keywords.token_stream(lower_case).advance()
    }

    fn add(&mut self, word: &str, terms: &mut String) {
        if word.starts_with(is_unspaced) {
            return terms.extend(word.chars().flat_map(|letter| [letter, ' ']));
        }
        if let Some(known) = self.seen.get(word) {
            return terms.push_str(known);
        }
        let lower = word.to_lowercase();
        let bare = match lower.is_ascii() {
            true => Cow::from(&lower),
            false => {
                DecomposingNormalizerBorrowed::new_nfd().normalize(&lower).replace(is_ignored, "").into()
            }
        };
        let start = terms.len();
        // So that "argent" is found in "l'argent" and "bikes" in "bikes.mp4", but not "5" in "3.5".
        let joints = if bare.contains(char::is_alphabetic) { &['\'', '_', '.', ':'][..] } else { &[] };
        for part in bare.strip_suffix("'s").unwrap_or(&bare).split(joints).filter(|part| !part.is_empty()) {
            self.stemmer.token_stream(part).process(&mut |token| terms.extend([&token.text, " "]));
        }
        self.seen.insert(word.into(), terms[start..].into());
    }
}
