//! lance-graph's `CypherQuery`, for Rust programs that run a query once.

use std::sync::Arc;

use lance_graph::GraphConfig;
use mmkg_fusion::table::Table;

use crate::{Embedder, Graph, GraphSchema, Options, Result, Rows, Statement, Value};

pub struct CypherQuery {
    statement: Statement,
    config: GraphConfig,
    parameters: Vec<(String, Value)>,
    embedder: Option<Arc<dyn Embedder>>,
}

impl CypherQuery {
    pub fn new(text: &str) -> Result<Self> {
        Ok(Self {
            statement: Statement::parse(text)?,
            config: GraphConfig::default(),
            parameters: vec![],
            embedder: None,
        })
    }

    pub fn with_config(self, config: GraphConfig) -> Self {
        Self { config, ..self }
    }

    pub fn with_parameter(mut self, name: &str, value: Value) -> Self {
        self.parameters.retain(|it| it.0 != name);
        self.parameters.push((name.into(), value));
        self
    }

    pub fn with_embedder(self, embedder: Arc<dyn Embedder>) -> Self {
        Self { embedder: Some(embedder), ..self }
    }

    /// Runs on tables named after the configured labels and types.
    pub fn execute(&self, tables: Vec<(String, Arc<Table>)>) -> Result<Rows> {
        let graph = Graph::new(GraphSchema::from_config(&self.config, tables)?, self.embedder.clone())?;
        graph.execute(&self.statement.text, &self.parameters, &Options::default())
    }
}
