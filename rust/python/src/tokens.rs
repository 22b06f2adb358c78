//! Lance's tokenizer, kept between calls, since its dictionaries and stop words take long to gather.

use std::sync::LazyLock;

use lance_tokenizer::{AsciiFoldingFilter, IcuTokenizer, Language, LowerCaser, Stemmer, StopWordFilter};
use pyo3::prelude::*;

static TOKENIZER: LazyLock<IcuTokenizer> = LazyLock::new(IcuTokenizer::default);
static STOP_WORDS: LazyLock<StopWordFilter> = LazyLock::new(StopWordFilter::all);

/// A text's words in lower case. With `stem`, they lose their accents and English endings too.
#[pyfunction]
#[pyo3(signature = (text, *, stem, keep_stop_words))]
pub fn tokenize(text: &str, stem: bool, keep_stop_words: bool) -> Vec<String> {
    let mut analyzer = TOKENIZER.clone().analyzer_builder().filter_dynamic(LowerCaser);
    if stem {
        analyzer = analyzer.filter_dynamic(Stemmer::new(Language::English));
    }
    if !keep_stop_words {
        analyzer = analyzer.filter_dynamic(STOP_WORDS.clone());
    }
    if stem {
        analyzer = analyzer.filter_dynamic(AsciiFoldingFilter);
    }
    let mut words = vec![];
    analyzer.build().token_stream(text).process(&mut |token| words.push(token.text.clone()));
    words
}
