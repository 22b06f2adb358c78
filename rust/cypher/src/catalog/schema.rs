//! How a user describes tables as a graph.

use std::sync::Arc;

use crate::storage::Table;
use lance_graph::GraphConfig;

use crate::error::{Result, refuse};

/// A text column, and the values in it that a label or type covers.
pub type Condition = (String, Vec<String>);

/// A label. Several may cover the same rows, and a row still matches once.
#[derive(Clone, Debug)]
pub struct Label {
    /// What queries call it.
    pub name: String,
    /// The table that holds its nodes.
    pub table: String,
    /// The column that edges name them by.
    pub id_column: String,
    /// The rows that it covers, if not all.
    pub only: Option<Condition>,
}

/// An edge type. `type(r)` is the first one that covers the row.
#[derive(Clone, Debug, Default)]
pub struct Relationship {
    /// What queries call it.
    pub name: String,
    /// The table that holds its edges.
    pub table: String,
    /// The columns that hold the source's and the target's id.
    pub columns: [String; 2],
    /// The labels of the source and the target. They are needed where ids repeat across labels.
    /// On a media graph, each stands for its whole table.
    pub labels: [Option<String>; 2],
    /// The rows that it covers, if not all.
    pub only: Option<Condition>,
    /// The pairs of labels that it is meant to join, where those say more than `labels`.
    pub ends: Vec<[String; 2]>,
    /// Whether it follows from a property of its source, in whose table it lies. Such an edge has no
    /// properties, and only a pattern that names its type follows it.
    pub is_implied: bool,
}

/// Tables, and which of their rows are which nodes and edges.
#[derive(Clone, Debug, Default)]
pub struct GraphSchema {
    /// Each table, by name.
    pub tables: Vec<(String, Arc<Table>)>,
    /// The kinds of node.
    pub labels: Vec<Label>,
    /// The kinds of edge.
    pub relationships: Vec<Relationship>,
    /// Labels and types that are configured but were given no table.
    pub absent: Vec<String>,
    /// Whether it is a media graph, whose times are offsets in their assets.
    pub is_media: bool,
}

impl GraphSchema {
    /// As lance-graph reads its configuration: each label and type is the table of that name.
    pub fn from_config(config: &GraphConfig, tables: Vec<(String, Arc<Table>)>) -> Result<Self> {
        let mut schema = Self::default();
        let mut table_for = |name: &String, filter: &Option<String>| {
            if filter.is_some() {
                refuse!("`{name}` has filter conditions, which are not supported; filter in the query");
            }
            let table = tables.iter().map(|it| &it.0).find(|table| table.eq_ignore_ascii_case(name)).cloned();
            schema.absent.extend(table.is_none().then(|| name.clone()));
            Ok(table)
        };
        for node in config.node_mappings.values() {
            if let Some(table) = table_for(&node.label, &node.filter_conditions)? {
                schema.labels.push(Label {
                    name: node.label.clone(),
                    table,
                    id_column: node.id_field.clone(),
                    only: None,
                });
            }
        }
        for edge in config.relationship_mappings.values() {
            let (name, columns) = (
                edge.relationship_type.clone(),
                [edge.source_id_field.clone(), edge.target_id_field.clone()],
            );
            if let Some(table) = table_for(&name, &edge.filter_conditions)? {
                let only = edge.type_field.clone().map(|column| (column, vec![name.clone()]));
                schema.relationships.push(Relationship { name, table, columns, only, ..Default::default() });
            }
        }
        schema.labels.sort_by(|a, b| a.name.cmp(&b.name));
        schema.relationships.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { tables, ..schema })
    }
}
