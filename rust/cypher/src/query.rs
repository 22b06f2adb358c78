//! lance-graph's `CypherQuery`, for Rust programs that run a query once.

use std::sync::Arc;

use crate::storage::Table;
use lance_graph::GraphConfig;

use crate::{Embedder, Graph, GraphSchema, Options, Result, Rows, Statement, Value};

/// A parsed query with its configuration and parameters.
pub struct CypherQuery {
    statement: Statement,
    config: GraphConfig,
    parameters: Vec<(String, Value)>,
    embedder: Option<Arc<dyn Embedder>>,
}

impl CypherQuery {
    /// Fails with the line and column of a syntax error.
    pub fn new(text: &str) -> Result<Self> {
        Ok(Self {
            statement: Statement::parse(text)?,
            config: GraphConfig::default(),
            parameters: vec![],
            embedder: None,
        })
    }

    /// Says which tables are nodes and which are edges.
    pub fn with_config(self, config: GraphConfig) -> Self {
        Self { config, ..self }
    }

    /// Gives `$name` a value.
    pub fn with_parameter(mut self, name: &str, value: Value) -> Self {
        self.parameters.retain(|it| it.0 != name);
        self.parameters.push((name.into(), value));
        self
    }

    /// Gives the model that embeds text and pictures for `visual_similarity`.
    pub fn with_embedder(self, embedder: Arc<dyn Embedder>) -> Self {
        Self { embedder: Some(embedder), ..self }
    }

    /// Runs on tables named after the configured labels and types.
    pub fn execute(&self, tables: Vec<(String, Arc<Table>)>) -> Result<Rows> {
        let graph = Graph::new(GraphSchema::from_config(&self.config, tables)?, self.embedder.clone())?;
        graph.execute(&self.statement.text, &self.parameters, &Options::default())
    }
}
