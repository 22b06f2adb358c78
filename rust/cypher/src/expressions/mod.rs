//! The scalar functions that plans are made of, and that the planner recognises.

mod accumulators;
mod captured;
mod closure;
mod coded_elements;
mod compare;
mod compiled;
mod elements;
mod evidence;
mod in_list;
mod interval;
mod property;
mod shape;
mod stored_similarity;
mod temporal_window;
mod text_match;
mod timed;
mod weight;

pub use accumulators::{Accumulator, Compaction, collects, lists_all, takes_first};
pub use captured::{Captured, rows_of, runs};
pub use closure::Closure;
pub use coded_elements::{CodedElements, FEWEST_CODED_ROWS};
pub use compare::{Compare, whole_microseconds};
pub use compiled::{batch_of, column, compile, expanded, is_repeated, repeat, repeated_list};
pub use elements::{in_set, shares_no_edge};
pub use evidence::{Lines, StoredEvidence};
pub use in_list::InList;
pub use interval::{Ends, Interval, decided_by_bounds, scored_in_place};
pub use property::Property;
pub use shape::{Shape, Slope};
pub use stored_similarity::{Queries, Scorer, StoredSimilarity};
pub use temporal_window::temporal_window;
pub use text_match::{TextMatch, WordCondition, per_query, word_scores};
pub use timed::{Timed, Timing};
pub use weight::{is_weight, weight};
