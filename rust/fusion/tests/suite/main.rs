//! The plugin, as a Rust program that has never heard of our Cypher uses it.

#[path = "../../examples/common/mod.rs"]
mod common;
mod rows;
mod sql;
mod stock_lance_graph;
mod windows;
