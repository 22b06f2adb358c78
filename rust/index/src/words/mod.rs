//! Full-text search. tantivy keeps the terms and their places, in one segment for each run of rows.

mod corpus;
mod files;
mod index;
mod terms;

pub use corpus::{Corpus, Scores};
pub use index::WordIndex;
