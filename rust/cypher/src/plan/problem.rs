//! A query graph, with all that is known when its order is chosen.

use ahash::AHashMap;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;

use super::conditions::Condition;
use super::estimates::{estimated_rows, is_single_row};
use super::nearness::Nearness;
use super::statistics::EdgeStatistics;
use super::{Names, Rule, Rules, uniqueness};
use crate::bind::{MatchGraph, QueryGraph};

pub(super) struct Problem<'a> {
    pub graph: &'a QueryGraph,
    pub rules: Rules,
    pub conditions: Vec<Condition>,
    /// For each edge, the others that must be tested not to be the same.
    pub rivals: Vec<Vec<usize>>,
    /// The size of each node's set, which is taken to be at least one.
    pub sizes: Vec<f64>,
    pub edges: Vec<EdgeStatistics>,
    /// By the condition that two nodes share an asset, and the one of them that is sought.
    pub nearness: AHashMap<(usize, usize), Nearness>,
    /// For each variable, whether it need only be counted.
    pub is_unread: Vec<bool>,
    pub input_rows: f64,
    pub has_single_input: bool,
}

impl<'a> Problem<'a> {
    /// `read` names the columns that later steps read, if they take weights for the rest.
    pub fn new(
        node: &'a MatchGraph,
        input: &LogicalPlan,
        read: Option<&Names>,
        rules: Rules,
    ) -> Result<Self> {
        let graph = node.graph.as_ref();
        let conditions = graph.predicates.iter().map(|it| Condition::new(it, graph, &node.schema));
        let conditions: Vec<_> = conditions.collect();
        let sizes =
            graph.nodes.iter().map(|node| Ok(node.set.count()?.max(1) as f64)).collect::<Result<Vec<_>>>()?;
        let is_unread =
            |column: &String| rules.allow(Rule::CountBranches) && read.is_some_and(|it| !it.contains(column));
        let nodes = graph.nodes.iter().map(|node| !node.is_given && is_unread(&node.column));
        let edges = graph.edges.iter().map(|edge| edge.path.is_none() && is_unread(&edge.column));
        let mut problem = Self {
            graph,
            rules,
            rivals: uniqueness::rivals(graph, &conditions)?,
            conditions,
            edges: graph.edges.iter().map(|edge| EdgeStatistics::new(edge, &sizes)).collect::<Result<_>>()?,
            sizes,
            nearness: AHashMap::new(),
            is_unread: nodes.chain(edges).collect(),
            input_rows: estimated_rows(input)?,
            has_single_input: is_single_row(input),
        };
        problem.guess_selectivities();
        Ok(problem)
    }

    /// An edge's number among the variables.
    pub fn edge_variable(&self, edge: usize) -> usize {
        self.graph.nodes.len() + edge
    }

    pub fn edges_at(&self, node: usize) -> impl Iterator<Item = usize> {
        self.graph.edges.iter().enumerate().filter(move |(_, edge)| edge.ends.contains(&node)).map(|it| it.0)
    }

    /// The matches of an edge for each node at one of its ends.
    pub fn fanout(&self, edge: usize, from: usize) -> f64 {
        self.edges[edge].matches / self.sizes[from]
    }

    /// The work of listing them.
    pub fn walk_cost(&self, edge: usize, from: usize) -> f64 {
        self.edges[edge].walk_costs[usize::from(self.graph.edges[edge].ends[0] != from)]
    }

    /// The nodes of a set that are expected to pass the conditions on that node alone.
    pub fn filtered_size(&self, node: usize) -> f64 {
        let own = self.conditions.iter().filter(|it| it.whole.variables == [node] && !it.whole.reads_input);
        self.sizes[node] * own.map(|condition| condition.selectivity).product::<f64>()
    }
}
