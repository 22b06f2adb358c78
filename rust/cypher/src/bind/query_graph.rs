//! What some MATCH clauses ask for, with nothing said of the order in which to find it.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::DFSchemaRef;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use itertools::Itertools;

use crate::operators::Subplan;
use crate::storage::{Adjacency, ElementSet};
use crate::syntax::PathSearch;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub column: String,
    pub set: ElementSet,
    /// Whether the input rows hold it already.
    pub is_given: bool,
}

/// The lengths that a variable-length edge may have.
#[derive(Clone, Debug)]
pub(crate) struct PathShape {
    pub search: PathSearch,
    pub min: usize,
    pub max: Option<usize>,
    /// The column that lists the node after each edge.
    pub nodes_column: String,
    /// For a quantified path pattern, the plans of one repeat: from its left, and from its right.
    pub strides: Option<[Arc<Subplan>; 2]>,
}

#[derive(Clone, Debug)]
pub(crate) struct Edge {
    /// It holds the edge, or the list of a path's edges.
    pub column: String,
    /// The nodes on its left and right, as written.
    pub ends: [usize; 2],
    /// From left to right. That of a single hop leads only between its ends' sets.
    pub adjacency: Adjacency,
    pub path: Option<PathShape>,
    /// Edges of one clause are all different. A shortest path belongs to none.
    pub clause: Option<usize>,
}

impl Edge {
    /// The columns that matching it adds.
    pub fn fields(&self) -> Vec<Field> {
        let list = |name| Field::new(name, DataType::new_list(DataType::UInt64, true), false);
        match &self.path {
            Some(path) => vec![list(&self.column), list(&path.nodes_column)],
            None => vec![element_field(&self.column)],
        }
    }

    /// The end that is not `node`.
    pub fn other_end(&self, node: usize) -> usize {
        self.ends[usize::from(self.ends[0] == node)]
    }

    /// Its adjacency, as followed from one of its ends.
    pub fn adjacency_from(&self, node: usize) -> Adjacency {
        if self.ends[0] == node { self.adjacency.clone() } else { self.adjacency.reversed() }
    }
}

pub(crate) fn element_field(name: &str) -> Field {
    Field::new(name, DataType::UInt64, false)
}

/// A condition that may be tested at any point after its columns are bound.
#[derive(Clone, Debug)]
pub(crate) struct Predicate {
    pub expr: Expr,
    /// Whether it runs a subquery or reads vectors.
    pub is_costly: bool,
    /// Whether it follows from another, so that it serves a join and need never be tested.
    pub is_implied: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct QueryGraph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub predicates: Vec<Predicate>,
    /// Whether all that is asked is which input rows have a match.
    pub wants_any: bool,
}

impl QueryGraph {
    /// The columns that matching it adds.
    pub fn fields(&self) -> impl Iterator<Item = Field> {
        let nodes = self.nodes.iter().filter(|node| !node.is_given).map(|node| element_field(&node.column));
        nodes.chain(self.edges.iter().flat_map(Edge::fields))
    }
}

/// The plan node that adds every match of a graph to each input row. The planner replaces it.
#[derive(Debug)]
pub(crate) struct MatchGraph {
    pub input: LogicalPlan,
    pub graph: Arc<QueryGraph>,
    pub schema: DFSchemaRef,
}

impl MatchGraph {
    pub fn plan(input: LogicalPlan, graph: QueryGraph) -> Result<LogicalPlan> {
        let schema = Arc::new(input.schema().join(&Schema::new(graph.fields().collect_vec()).try_into()?)?);
        Ok(LogicalPlan::Extension(Extension {
            node: Arc::new(Self { input, graph: Arc::new(graph), schema }),
        }))
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        if let LogicalPlan::Extension(extension) = plan {
            extension.node.as_any().downcast_ref()
        } else {
            None
        }
    }
}

impl PartialEq for MatchGraph {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.graph, &other.graph) && self.input == other.input
    }
}

impl Eq for MatchGraph {}

impl PartialOrd for MatchGraph {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl Hash for MatchGraph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.input.hash(state);
    }
}

impl UserDefinedLogicalNodeCore for MatchGraph {
    fn name(&self) -> &str {
        "MatchGraph"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        vec![]
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "MatchGraph: {}", self.graph.nodes.iter().map(|node| &node.column).format(", "))
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { input: inputs.swap_remove(0), graph: self.graph.clone(), schema: self.schema.clone() })
    }
}
