//! A transformer encoder in int8, for the texts of queries and passages.
//!
//! A query has about ten tokens, so a general runtime spends most of its time between operators. Here a
//! layer is a few fused steps, and its weights are used where they are mapped. A text's vector has the same
//! bits with any number of threads, and whatever texts are beside it.

#![allow(clippy::needless_range_loop, reason = "plain indices let the compiler keep values in registers")]

mod attention;
mod block;
mod file;
mod linear;
mod model;
mod norm;
mod pass;
mod unigram;

pub use model::{Design, Encoder, Layer, Parameters};
pub use norm::Norm;
pub use unigram::Unigram;
