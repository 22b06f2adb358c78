//! Tables with their lazily loaded columns and indexes, and the nodes and edges that lie in them.

mod adjacency;
mod deleted;
mod element;
mod endpoints;
mod finding;
mod gather;
mod keys;
mod lance_source;
mod mapping;
mod parts;
mod payloads;
mod resident;
mod scores;
mod selection;
mod source;
mod stored;
mod table;
mod times;
mod walker;
mod writing;

pub(crate) use adjacency::{Adjacency, End, Step};
pub(crate) use element::{GraphTable, element, row_of, table_of};
pub use lance_source::LanceSource;
use resident::{Resident, Weigh};
pub use resident::{resident_budget, resident_bytes, set_resident_budget};
pub(crate) use selection::{ElementSet, Only, Rows, Selection};
pub use source::{ArrowSource, Locations, Source};
pub use stored::{FileKind, RemoteFile, Stored, StoredFile};
pub use table::Table;
use table::{Segment, Tier};
pub(crate) use times::{Reach, Timelines, Track};
pub(crate) use walker::Walker;
pub use writing::{StoredHop, TierContents};
