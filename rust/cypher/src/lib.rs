//! lance-graph's Cypher, extended with similarity, time windows and lazy payloads.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow::array::{ArrayRef, Int64Array, RecordBatch};
//! use lance_graph::GraphConfig;
//! use mmkg_cypher::{ArrowSource, CypherQuery, Table, Value};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let people = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef)])?;
//! let people = Table::new(Arc::new(ArrowSource::new(people.schema(), vec![people])), None);
//! let rows = CypherQuery::new("MATCH (p:Person {id: $id}) RETURN p.id")?
//!     .with_config(GraphConfig::builder().with_node_label("Person", "id").build()?)
//!     .with_parameter("id", Value::Int(2))
//!     .execute(vec![("Person".into(), Arc::new(people))])?;
//! assert_eq!(rows.batches[0].num_rows(), 1);
//! # Ok(()) }
//! ```
//!
//! A query is parsed (`syntax`), bound (`bind`), planned (`plan`) and run (`execute`). Each of those
//! imports only the ones before it, and what they all stand on: `value`, `storage`, `expressions`,
//! `operators` and `catalog`. Keep a [`Graph`] to reuse plans.

mod bind;
mod catalog;
mod error;
mod execute;
mod expressions;
mod fork_safe;
mod graph;
mod guard;
mod operators;
mod plan;
mod query;
mod results;
mod run;
mod search;
mod span;
mod sql;
mod storage;
mod syntax;
mod value;

pub use catalog::{Condition, GraphSchema, Label, Relationship};
pub use error::{Error, ErrorKind, Result, locate_panics};
pub use graph::{Graph, Options};
pub use guard::{Interrupt, Limits};
pub use plan::RULES;
pub use query::CypherQuery;
pub use results::{Batches, Rows};
pub use run::{Content, Embedder};
pub use search::{Criteria, Evidence, Judge, Prior, Search};
pub use storage::{
    ArrowSource, FileKind, LanceSource, Locations, RemoteFile, Source, Stored, StoredFile, StoredHop, Table,
    TierContents, resident_budget, resident_bytes, set_resident_budget,
};
pub use syntax::{Names, Statement};
pub use value::{Decimal, Period, Value};
