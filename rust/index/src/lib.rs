//! Indexes over Arrow arrays: from keys and words to rows, from nodes to their neighbours, and from a time to
//! the intervals around it. None changes once it is built, and each numbers its rows with a `u32`.
//! Each is built in memory, or mapped from an [`IndexFile`].

mod csr;
mod file;
mod groups;
mod intervals;
mod key_index;
mod keys;
mod mapping;
mod text_keys;
mod words;

pub use csr::{Csr, Link};
pub use file::{IndexFile, IndexWriter};
pub use groups::Groups;
pub use intervals::{Intervals, Sweep};
pub use key_index::{KeyIndex, StoredKeys};
pub use keys::{Key, Keys};
pub use mapping::map_file;
pub use mmkg_kernels::Result;
pub use words::{Corpus, Scores, WordIndex};
