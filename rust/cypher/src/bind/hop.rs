//! One fixed-length hop, planned by lance-graph.
//!
//! Its planner is right for a directed, typed hop between labelled nodes, so every hop is put to it
//! in that form: over one view of the edges, which supplies types, aliases and direction, and one of
//! the target nodes. The rows so far are then put in place of its scan of the source.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{NullEquality, internal_datafusion_err};
use datafusion::error::{DataFusionError, Result as DataFusionResult};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, TableSource};
use lance_graph::ast::RelationshipDirection;
use lance_graph::datafusion_planner::{DataFusionPlanner, GraphPhysicalPlanner};
use lance_graph::logical_plan::LogicalOperator;
use lance_graph::{GraphConfig, InMemoryCatalog, SimpleTableSource};
use mmkg_fusion::adjacency::Adjacency;
use mmkg_fusion::element::ElementSet;
use mmkg_fusion::operators::{FlatMap, Hop, Scan, one_row};

use super::plan::column;
use super::{Binder, Typed};
use crate::error::Result;
use crate::value::Type;

struct View(LogicalPlan);

impl TableSource for View {
    fn as_any(&self) -> &dyn std::any::Any {
        self
    }

    fn schema(&self) -> SchemaRef {
        self.0.schema().inner().clone()
    }

    fn get_logical_plan(&self) -> Option<Cow<'_, LogicalPlan>> {
        Some(Cow::Borrowed(&self.0))
    }
}

fn element_field(name: &str) -> Field {
    Field::new(name, DataType::UInt64, true)
}

fn scan(set: ElementSet, name: &str) -> DataFusionResult<LogicalPlan> {
    FlatMap::plan(one_row(), Arc::new(Scan(set)), vec![], vec![element_field(name)])
}

fn plan_with_lance_graph(
    edges: LogicalPlan,
    targets: LogicalPlan,
    edge: &str,
    target: &str,
) -> lance_graph::Result<LogicalPlan> {
    let config = GraphConfig::builder().with_node_label("sources", "id").with_node_label("targets", "id");
    let catalog = InMemoryCatalog::new()
        .with_node_source(
            "sources",
            Arc::new(SimpleTableSource::new(Arc::new(Schema::new(vec![element_field("id")])))),
        )
        .with_node_source("targets", Arc::new(View(targets)))
        .with_relationship_source("edges", Arc::new(View(edges)));
    let source = LogicalOperator::ScanByLabel {
        variable: "source".into(),
        label: "sources".into(),
        properties: HashMap::new(),
    };
    let expand = LogicalOperator::Expand {
        input: Box::new(source),
        source_variable: "source".into(),
        target_variable: target.into(),
        target_label: "targets".into(),
        relationship_types: vec!["edges".into()],
        direction: RelationshipDirection::Outgoing,
        relationship_variable: Some(edge.into()),
        properties: HashMap::new(),
        target_properties: HashMap::new(),
    };
    DataFusionPlanner::with_catalog(
        config.with_relationship("edges", "near", "far").build()?,
        Arc::new(catalog),
    )
    .plan(&expand)
}

/// Puts `rows` in place of the leftmost input. lance-graph drops a hop that it cannot plan, so any
/// other shape than two joins is an error.
fn graft(planned: LogicalPlan, rows: LogicalPlan, from: Expr) -> DataFusionResult<LogicalPlan> {
    let dropped = || internal_datafusion_err!("lance-graph did not plan a hop");
    let LogicalPlan::Join(to_targets) = planned else { return Err(dropped()) };
    let LogicalPlan::Join(to_edges) = to_targets.left.as_ref() else { return Err(dropped()) };
    let rejoin = |left, join: &Join, on| {
        let nulls = NullEquality::NullEqualsNothing;
        Join::try_new(
            Arc::new(left),
            join.right.clone(),
            on,
            None,
            join.join_type,
            join.join_constraint,
            nulls,
        )
        .map(LogicalPlan::Join)
    };
    let near = to_edges.on.first().ok_or_else(dropped)?.1.clone();
    rejoin(rejoin(rows, to_edges, vec![(from, near)])?, &to_targets, to_targets.on.clone())
}

impl Binder<'_> {
    /// Adds an edge of `from` and the node at its other end, if that is in `targets`.
    pub(super) fn hop(
        &mut self,
        from: &Typed,
        adjacency: Adjacency,
        targets: ElementSet,
        (edge_hint, node_hint): (&str, &str),
        (edge_type, node_type): (Type, Type),
    ) -> Result<(Typed, Typed)> {
        let edge_name = self.fresh_name(edge_hint);
        let edge = self.declare(format!("{edge_name}__edge"), edge_type, DataType::UInt64);
        let node_name = self.fresh_name(node_hint);
        let node = self.declare(format!("{node_name}__id"), node_type, DataType::UInt64);
        let sources = self.context.catalog.nodes(&[])?.within(|table| from.tables().contains(&table));
        self.operators += 2;
        self.grow(|rows| {
            let added = vec![element_field("edge"), element_field("far")];
            let edges =
                FlatMap::plan(scan(sources, "near")?, Arc::new(Hop(adjacency)), vec![column("near")], added)?;
            let planned = plan_with_lance_graph(edges, scan(targets, "id")?, &edge_name, &node_name);
            graft(
                planned.map_err(|error| DataFusionError::Internal(error.to_string()))?,
                rows,
                from.expr.clone(),
            )
        })?;
        Ok((edge, node))
    }
}
